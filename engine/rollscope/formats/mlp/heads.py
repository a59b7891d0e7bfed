"""The ways in which a network's outputs become actions."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.mlp.chains import Chain
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import SAC_LOG_STD, Categorical, Gaussian, bounds, from_first_action
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.stages import Stage, Stages

HELP = (
    "Weights do not tell how the outputs become actions: argmax (logits or Q-values), linear (clipped), tanh "
    "(stretched to the action bounds), tanh_unscaled, or means followed by log standard deviations "
    "(gaussian, tanh_gaussian)."
)
_HALVED = ("gaussian", "tanh_gaussian")
_WHOLE = ("linear", "tanh", "tanh_unscaled")
NAMES = ("argmax", *_WHOLE, *_HALVED)


def choices(chain: Chain) -> list[str]:
    discrete = ["argmax"] if chain.outputs > 1 and chain.log_std is None else []
    halved = _HALVED if chain.outputs % 2 == 0 and chain.log_std is None else ()
    return [*discrete, *_WHOLE, *halved]


def layout(name: str, chain: Chain) -> Layout:
    if name == "argmax":
        return Layout.discrete(chain.outputs)
    return Layout.box(chain.outputs // 2 if name in _HALVED else chain.outputs)


def describe_sampling(name: str, chain: Chain) -> str:
    if name == "argmax":
        return "from the softmax of the outputs"
    if name in _HALVED or chain.log_std is not None:
        return "from a Gaussian, before any tanh"
    return "the same as deterministic ones: the file holds no standard deviation"


def distribution(name: str, chain: Chain, space: Space[Any]) -> Stages:
    if name == "argmax":
        return [Categorical(), *from_first_action(space)]
    low, high = bounds(space)
    stages: list[Stage] = []
    if name in _HALVED or chain.log_std is not None:
        stages.append(Gaussian("outputs" if chain.log_std is None else chain.log_std, SAC_LOG_STD))
    stages += [TANH] if "tanh" in name else []
    if name in ("tanh", "tanh_gaussian"):
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise BadInput(f"head={name} needs bounded actions, not {space}. Use head=tanh_unscaled.")
        stages.append(Affine((high - low) / 2, (high + low) / 2))
    return [*stages, Clip(low, high)]
