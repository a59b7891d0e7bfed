"""A policy's network, and the settings that its weights do not show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space

from rollscope.checkpoints.weights import Mismatch
from rollscope.formats.rllib.saved import Config, SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name
from rollscope.policies.activations import Activation, activation_name
from rollscope.policies.convolutions import Vision
from rollscope.policies.inputs import Recall, Stack
from rollscope.policies.memory import AttentionUnit
from rollscope.policies.stages import Stage, Stages, walk

Family = Literal["actor-critic", "dqn", "sac"]

MODEL_DEFAULTS: Config = {
    "fcnet_hiddens": [256, 256],
    "fcnet_activation": "tanh",
    "conv_activation": "relu",
    "post_fcnet_hiddens": [],
    "post_fcnet_activation": "relu",
    "vf_share_layers": True,
    "attention_num_transformer_units": 1,
    "attention_memory_inference": 50,
}
# RLlib's `get_filter_config` by image size. Only the strides matter, since the weights show the rest.
_DEFAULT_STRIDES: dict[tuple[int, int] | None, Sequence[Any]] = {
    (10, 10): (2, 2),
    (42, 42): (2, 2, 1),
    (64, 64): (2, 2, 2, 2),
    (84, 84): (4, 2, 1),
    (96, 96): (4, 2, 2),
    (240, 320): ((7, 9), 4, 1),
    (480, 640): ((14, 18), 4, 1),
}
_LONGEST_HISTORY = 10_000


@dataclass(frozen=True)
class StockModel:
    """What the weights and settings show of a network, before the environment's spaces are known."""

    family: Family
    encoder: Stages
    head: Stages
    parameters: int
    memory: Stages = ()
    recall: Recall | None = None
    """What is appended to the encoder's features on their way into the memory."""
    inputs: Stages = ()
    """The history that the model itself asks for."""
    noisy: bool = False

    @property
    def visions(self) -> Iterator[Vision]:
        return (stage for stage in walk(self.encoder) if isinstance(stage, Vision))


def model_of(saved: SavedPolicy) -> Config:
    return {**MODEL_DEFAULTS, **saved.model}


def actor_model_of(saved: SavedPolicy) -> Config:
    """SAC's actor has settings of its own."""
    given = as_dict(saved.config.get("policy_model_config")) or as_dict(saved.config.get("policy_model"))
    # Later versions replace SAC's defaults by what is given, where earlier ones merge the two.
    defaults = {} if saved.has_defaults else {"fcnet_activation": "relu", "post_fcnet_activation": None}
    return {**MODEL_DEFAULTS, **defaults, **given}


def activation_in(model: Config, key: str, *, keras: bool = False) -> list[Stage]:
    if key == "fcnet_activation" and not model["fcnet_hiddens"]:
        key = "post_fcnet_activation"
    name = activation_name((class_name(model[key]) or "linear").rpartition(".")[2])
    if name == "identity":
        return []
    return [Activation("tf_leaky_relu" if keras and name == "leakyrelu" else name)]


def image_size(space: Space[Any] | None) -> tuple[int, int] | None:
    shape = space.shape if space else None
    return (shape[0], shape[1]) if shape and len(shape) >= 2 else None


def strides(model: Config, size: tuple[int, int] | None, layers: int) -> list[tuple[int, int]]:
    if model.get("conv_filters"):
        given = [spec[2] for spec in model["conv_filters"]]
    else:
        given = list(_DEFAULT_STRIDES.get(size, ()) if size else [1] * layers)
    if len(given) != layers:
        raise Mismatch(f"its settings give strides for {len(given)} convolutions, and it has {layers}")
    return [(int(down), int(across)) for down, across in (np.broadcast_to(one, 2) for one in given)]


def history_length(value: Any) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value <= _LONGEST_HISTORY:
        raise ValueError(f"it asks for a history of {value!r} steps")
    return int(value)


def recall_for(memory: Stages, model: Config) -> Recall | None:
    if any(isinstance(stage, AttentionUnit) for stage in memory):
        counts = [model.get(f"attention_use_n_prev_{what}") or 0 for what in ("actions", "rewards")]
    else:
        # Ray 1.0 has one setting for both. Later versions mark it as unused with -1.
        both = model.get("lstm_use_prev_action_reward") is True
        counts = [int(both or bool(model.get(f"lstm_use_prev_{what}"))) for what in ("action", "reward")]
    actions, rewards = map(history_length, counts)
    return Recall(actions, rewards) if memory and (actions or rewards) else None


def frame_stack_inputs(model: Config) -> Stages:
    """The history of RLlib's example model in `trajectory_view_utilizing_models`."""
    frames = history_length(as_dict(model.get("custom_model_config")).get("num_frames", 3))
    return Stack(frames, repeat_first=True), Recall(frames, frames)


def support_of(settings: Config) -> np.ndarray | None:
    atoms = settings.get("num_atoms") or 1
    if atoms == 1:
        return None
    return np.linspace(settings.get("v_min", -10.0), settings.get("v_max", 10.0), history_length(atoms))
