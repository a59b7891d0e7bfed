"""The ways in which a network's outputs become actions."""

from __future__ import annotations

import numpy as np

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.mlp.chains import Chain
from rollscope.policies.distributions import pick
from rollscope.policies.feedforward import Head, bounds, gaussian
from rollscope.policies.protocol import Setup, Streams

HELP = (
    "Weights do not tell how the outputs become actions: argmax (logits or Q-values), linear (clipped), tanh "
    "(stretched to the action bounds), tanh_unscaled, or means followed by log standard deviations "
    "(gaussian, tanh_gaussian)."
)
_HALVED = ("gaussian", "tanh_gaussian")
_WHOLE = ("linear", "tanh", "tanh_unscaled")
NAMES = ("argmax", *_WHOLE, *_HALVED)
# The range that SAC implementations usually clamp to.
_LOG_STD_RANGE = (-20.0, 2.0)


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


def build(name: str, chain: Chain, setup: Setup) -> Head:
    if name == "argmax":
        first = int(getattr(setup.action_space, "start", 0))
        return lambda logits, streams: pick(logits, streams) + first
    if name == "linear":
        return gaussian(setup, chain.log_std)
    low, high = bounds(setup)
    stretched = name in ("tanh", "tanh_gaussian")
    if stretched and not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise BadInput(
            f"head={name} needs bounded actions, not {setup.action_space}. Use head=tanh_unscaled."
        )
    centre, reach = ((high + low) / 2, (high - low) / 2) if stretched else (0.0, 1.0)

    def head(outputs: np.ndarray, streams: Streams | None) -> np.ndarray:
        log_std = chain.log_std
        if name in _HALVED:
            outputs, log_std = outputs[:, : len(low)], outputs[:, len(low) :].clip(*_LOG_STD_RANGE)
        if streams is not None and log_std is not None:
            outputs = outputs + np.exp(log_std) * streams.normal(len(low))
        if name != "gaussian":
            outputs = centre + reach * np.tanh(outputs)
        return np.minimum(np.maximum(outputs, low), high)

    return head
