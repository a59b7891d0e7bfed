"""Completes a policy's file to a model. What only a zip records comes from the weights, or is asked."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import WeightReader, require_finite
from rollscope.envs.preprocessing.zoo import is_channels_first, is_image
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.records import Global, Record
from rollscope.formats.sb3.model import Family, SavedModel, activation_of, require_stock, require_stock_policy
from rollscope.formats.sb3.policy_files import PolicyFile, read_policy_file
from rollscope.formats.sb3.runs import Zip
from rollscope.policies.activations import NAMES

_OPTIONS = ("normalize_images", "squash_output", "use_expln", "clip_mean", "sde_net_arch", "batch_norm_eps")
# A module's path and class. The policy's own activation may be anywhere.
_STOCK_MODULES = re.compile(
    r"\S* (stable_baselines3|sb3_contrib|imitation)\..*"
    r"|\S* torch\.nn\.[\w.]+\.(Linear|Conv2d|Flatten|Sequential|ModuleDict|ModuleList|LSTM)"
    r"|\S*normalize\. torch\.nn\.[\w.]+\.(BatchNorm1d|LayerNorm)"
    r"|.*features_extractor\..* torch\.nn\.[\w.]+\.ReLU"
    r"|\S*(mu|action_net)\.\d+\. torch\.nn\.[\w.]+\.(Tanh|Hardtanh)"
)
_ATARI_SIDE = 84


def read_policy_model(saved: Zip, questions: Questions) -> SavedModel:
    name, file = saved.title, read_policy_file(saved.weights)
    assert file is not None
    require_finite(file.weights, name)
    named = WeightReader(file.weights, f"{name} is not a stock Stable-Baselines3 policy", USE_OWN_CODE)
    settings = {key: _named(value) for key, value in file.settings.items()}
    settings["features_extractor_class"] = settings.get("features_extractor_class") or settings.get(
        "features_extractor"
    )
    if file.classes:
        _require_stock_modules(file, settings, name)
    require_stock(settings, name)
    family, algorithm = _kind(named, file)
    options = {key: settings[key] for key in _OPTIONS if settings.get(key) is not None}
    if file.settings:
        activation = activation_of(settings, family, name)
        observations, actions = (
            rebuild_space(file.settings[key], name) for key in ("observation_space", "action_space")
        )
    else:
        activation = _ask_activation(named, family, questions)
        observations, actions = _stand_in_spaces(named, family)
        # With gSDE, SAC's mean lies in a `Sequential` only if it is clipped.
        options["clip_mean"] = 2.0 * named.has("actor.mu.0.")
    may_squash = family == "search" or (not file.settings and named.dimensions("log_std") == 2)
    if may_squash and isinstance(actions, spaces.Box) and "squash_output" not in options:
        help = "The file does not say whether a tanh squashes the actions."
        usual = ("on", "off") if named.has("action_net.2.") else ("off", "on")
        options["squash_output"] = questions.ask("squash_output", help, ("on", "off"), likely=usual) == "on"
    return SavedModel(
        name,
        family,
        algorithm,
        "",
        activation,
        observations,
        actions,
        file.weights,
        {"policy_kwargs": options},
        has_spaces=bool(file.settings),
        statistics=file.statistics,
    )


def _named(value: Any) -> Any:
    """With classes and objects as their names, much as a zip has them."""
    if isinstance(value, dict):
        return {key: _named(part) for key, part in value.items()}
    return value.name if isinstance(value, Global | Record) else value


def _require_stock_modules(file: PolicyFile, settings: Mapping[str, Any], name: str) -> None:
    require_stock_policy(file.classes[""], name)
    require_stock(settings, name)
    for path, kind in file.classes.items():
        if kind != settings.get("activation_fn") and not _STOCK_MODULES.fullmatch(f"{path} {kind}"):
            raise BadInput(f"{name} is not a stock policy: {path[:-1]:.80} is a {kind:.120}. {USE_OWN_CODE}")


def _kind(named: WeightReader, file: PolicyFile) -> tuple[Family, str]:
    if named.has("quantile_net."):
        return "q-network", "QR-DQN"
    if named.has("q_net."):
        return "q-network", "DQN"
    if named.has("actor.log_std"):
        if any(key.endswith(".ra_mean") for key in named.weights):
            return "soft-actor", "CrossQ"
        is_quantiles = named.has("critic.qf0.") and _last(named, "critic.qf0").shape[0] > 1
        return "soft-actor", "TQC" if is_quantiles else "SAC"
    if named.has("actor."):
        return "deterministic-actor", "TD3 or DDPG"
    if named.has("lstm_actor."):
        return "actor-critic", "RecurrentPPO"
    if not named.has("value_net."):
        return "search", "ARS"
    # Of the actor-critics, only MaskablePPO's has no gSDE.
    is_masked = file.settings and "use_sde" not in file.settings
    return "actor-critic", "MaskablePPO" if is_masked else "actor-critic"


def _ask_activation(named: WeightReader, family: Family, questions: Questions) -> str:
    usual = ("tanh", "relu") if family == "actor-critic" else ("relu", "tanh")
    hidden = r"(mlp_extractor\.(policy|shared)_net|actor\.latent_pi)\.|(actor\.mu|\w+_net\.\w+_net)\.2\."
    if not any(re.match(hidden, key) for key in named.weights):
        return usual[0]
    help = f"A state_dict does not name its activation. The library's default is {usual[0]}."
    rare = ("elu", "leakyrelu", "silu", "gelu")
    return questions.ask("activation", help, NAMES, likely=usual, unlikely=rare) or usual[0]


def _last(named: WeightReader, name: str) -> np.ndarray:
    numbers = named.numbers(f"{name}.")
    return named.take(f"{name}.{numbers[-1]}.weight" if numbers else f"{name}.weight")


def _stand_in_spaces(named: WeightReader, family: Family) -> tuple[Space[Any], Space[Any]]:
    """Spaces of the weights' sizes, which serve until the environment is known."""
    matrices = {key: value for key, value in named.weights.items() if value.ndim == 2 and "weight" in key}
    firsts = (
        r"lstm_actor\.weight_ih_l0",
        *(rf"mlp_extractor\.{side}_net\.0" for side in ("shared", "policy")),
        *(r"action_net", r"actor\.latent_pi\.[01]", r"actor\.mu(\.0)?", r"\w+_net\.\w+_net\.0"),
    )
    first = next(value for start in firsts for key, value in matrices.items() if re.match(rf"{start}\b", key))
    observations: Space[Any] = spaces.Box(-np.inf, np.inf, first.shape[1:])
    for key, kernel in named.weights.items():
        if key.endswith("features_extractor.cnn.0.weight"):
            # NatureCNN ends in 64 maps. Their side grows by one for every 8 pixels.
            side = 28 + 8 * math.isqrt(named.take(key.replace("cnn.0", "linear.0")).shape[1] // 64)
            observations = spaces.Box(0, 255, (kernel.shape[1], side, side), np.uint8)
    heads = ("action_net", "actor.mu", "q_net.q_net", "quantile_net.quantile_net")
    outputs = len(_last(named, next(head for head in heads if named.has(f"{head}."))))
    is_continuous = named.has("log_std") or named.has("actor.")
    return observations, spaces.Box(-1, 1, (outputs,)) if is_continuous else spaces.Discrete(outputs)


def open_layouts(model: SavedModel) -> tuple[Layout | None, Layout | None]:
    """As much of the observations and actions as a state_dict shows."""
    shape, actions = model.observation_space.shape or (), Layout.of(model.action_space)
    screen = Layout.box(*shape[1:], shape[0]) if shape[1:] == (_ATARI_SIDE, _ATARI_SIDE) else None
    observations = Layout.flat(*shape) if len(shape) == 1 else screen
    if model.algorithm == "QR-DQN":
        return observations, None
    is_choices = model.family == "actor-critic" and actions.kind == "discrete"
    return observations, Layout.flat(actions.width) if is_choices else actions


def in_spaces(model: SavedModel, observations: Space[Any], actions: Space[Any]) -> SavedModel:
    """A state_dict's model in the environment's spaces, with images turned as the library turns them."""
    outputs, width = spaces.flatdim(model.action_space), spaces.flatdim(actions)
    fits = outputs % width == 0 if model.algorithm == "QR-DQN" else outputs == width
    if not fits or isinstance(actions, spaces.Box) != isinstance(model.action_space, spaces.Box):
        raise BadInput(
            f"{model.name} cannot act in {actions}. Choose the environment that it was trained on."
        )
    if is_image(model.observation_space) != is_image(observations):
        raise BadInput(
            f"The weights in {model.name} do not show how they read {Layout.of(observations)}. "
            "Choose the environment that it was trained on, or add the zip that model.save() writes."
        )
    if is_image(observations) and not is_channels_first(observations):
        height, side, channels = observations.shape or ()
        observations = spaces.Box(0, 255, (channels, height, side), np.uint8)
    return replace(model, observation_space=observations, action_space=actions)
