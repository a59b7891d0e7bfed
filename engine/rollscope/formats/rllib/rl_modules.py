"""The default torch RLModules, recognised by the names of their weights."""

from __future__ import annotations

from rollscope.checkpoints.weights import WeightReader, Weights
from rollscope.formats.rllib.network import (
    Family,
    StockModel,
    activation_in,
    image_size,
    model_of,
    strides,
    support_of,
)
from rollscope.formats.rllib.saved import Config, SavedPolicy
from rollscope.policies.convolutions import Conv, Vision
from rollscope.policies.layers import Dense, QValues
from rollscope.policies.stages import Stage

_ENCODERS = ("encoder.actor_encoder.", "encoder.encoder.", "pi_encoder.", "_encoder.", "encoder.")
_NOT_ACTING = r"^(encoder\.critic_encoder|vf|_?(target|old|qf)\w*|\w+_target)\.|log_std_clip_param_const$"
_NORM_EPSILON = 1e-3


def is_rl_module(weights: Weights) -> bool:
    return any(key.startswith(_ENCODERS) and ".net." in key for key in weights)


def read_rl_module(saved: SavedPolicy, weights: Weights) -> StockModel:
    named, model = WeightReader(weights), model_of(saved)
    # In earlier versions the head's settings have the Policy API's names.
    model = {"head_fcnet_activation": model["post_fcnet_activation"], **model}
    between = activation_in(model, "head_fcnet_activation")
    prefix = next(filter(named.has, _ENCODERS), "encoder.")
    if memory := named.recurrent(f"{prefix}lstm"):
        prefix = f"{prefix}tokenizer."
    if named.has(f"{prefix}net.0.cnn."):
        encoder = [_vision(named, f"{prefix}net.0.cnn.", model, image_size(saved.observation_space))]
    else:
        activation = activation_in(model, "fcnet_activation")
        encoder = [*_mlp(named, prefix, activation), *activation]

    family: Family = "sac" if prefix == "pi_encoder." else "actor-critic"
    head: list[Stage]
    if named.has("af."):
        family, support = "dqn", support_of({**saved.config, **model})
        # From Ray 2.41, a distribution's dueling terms are the same for all atoms, and so cancel.
        is_dueling = named.has("vf.") and (support is None or "Rainbow" in (saved.module_class or ""))
        value = _mlp(named, "vf.", between) if is_dueling else None
        head = [QValues(_mlp(named, "af.", between), value, support)]
    else:
        head = _mlp(named, "_pi_head." if named.has("_pi_head.") else "pi.", between)
    return StockModel(family, encoder, head, named.finish(_NOT_ACTING), memory)


def _mlp(named: WeightReader, prefix: str, activation: list[Stage]) -> list[Stage]:
    """Without an activation at the end."""
    stages = named.sequential(f"{prefix}net.mlp", activation, _NORM_EPSILON)
    if named.dimensions(f"{prefix}log_std") and isinstance(stages[-1], Dense):
        stages[-1] = stages[-1].with_constants(named.take(f"{prefix}log_std"))
    return stages


def _vision(named: WeightReader, prefix: str, model: Config, size: tuple[int, int] | None) -> Stage:
    numbers = [one for one in named.numbers(prefix) if named.dimensions(f"{prefix}{one}.weight") == 4]
    filters = model.get("conv_filters") or [()] * len(numbers)
    stages: list[Stage] = []
    for number, stride, spec in zip(numbers, strides(model, size, len(numbers)), filters, strict=True):
        kernel, is_padded = named.dense(f"{prefix}{number}", 4), len(spec) < 4 or spec[3] == "same"
        stages.append(Conv(kernel, stride, "same or cropped" if is_padded else "valid"))
        stages += activation_in(model, "conv_activation")
    return Vision(size, stages, channels_last=True)
