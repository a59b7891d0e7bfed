"""From a network's outputs to actions. These stages run on the host, and sample if the state has streams."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import BadInput
from rollscope.policies.backend import Backend
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.protocol import Streams
from rollscope.policies.stages import Forward, NetworkState, Stages, build

SAC_LOG_STD = (Clip(-20, 2),)
# The logit that ML-Agents and sb3_contrib give an action that is not allowed.
_BARRED = -1e8


def bounds(space: Space[Any]) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(space, spaces.Box):
        raise BadInput(f"The policy gives continuous actions, not {space}. Choose another environment.")
    return space.low.ravel(), space.high.ravel()


def stretch(low: np.ndarray, high: np.ndarray) -> Affine:
    """From [-1, 1] to the bounds."""
    return Affine((high - low) * np.float32(0.5), low, origin=-1)


def from_first_action(space: Space[Any]) -> Stages:
    """From indices to the actions of a space that may not start at 0."""
    start = np.ravel(getattr(space, "start", 0))
    return [Affine(1, start)] if start.any() else []


def _pick(logits: np.ndarray, streams: Streams | None) -> np.ndarray:
    """The likeliest index of each row or, given streams, a sampled one.

    A row with NaN gives NaN, so that the loop reports the episode; `argmax` would hide it as action 0.
    """
    indices = logits.argmax(axis=1) if streams is None else streams.categorical(logits)
    broken = np.isnan(logits)
    return np.where(broken.any(axis=1), np.nan, indices) if broken.any() else indices


@dataclass(frozen=True)
class Categorical:
    branches: Sequence[int] = ()
    """The sizes of several choices whose logits lie side by side. The actions are then a row of indices."""
    mask: str | None = None
    """The entry of the observation that is positive for each action that is allowed."""
    samples: bool = True

    def build(self, on: Backend) -> Forward:
        ranges = list(pairwise([0, *accumulate(self.branches)]))

        def forward(logits: np.ndarray, state: NetworkState) -> np.ndarray:
            streams = state.streams if self.samples else None
            if self.mask is not None:
                logits = np.where(state.observations[self.mask].reshape(logits.shape) > 0, logits, _BARRED)
            if not ranges:
                return _pick(logits, streams)
            return np.stack([_pick(logits[:, start:end], streams) for start, end in ranges], axis=1)

        return forward


def categorical(space: Space[Any], mask: str | None = None, *, samples: bool = True) -> Categorical:
    """For a Discrete or a MultiDiscrete space."""
    branches = space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else ()
    return Categorical(branches, mask, samples)


@dataclass(frozen=True)
class EpsilonGreedy:
    epsilon: float

    def build(self, on: Backend) -> Forward:
        def forward(values: np.ndarray, state: NetworkState) -> np.ndarray:
            greedy = _pick(values, None)
            if state.streams is None or not self.epsilon:
                return greedy
            explore, which = state.streams.uniform(2).T
            return np.where(explore < self.epsilon, (which * values.shape[1]).astype(int), greedy)

        return forward


@dataclass(frozen=True)
class Bernoulli:
    takes_logits: bool = True
    """Otherwise it takes probabilities."""
    samples: bool = True

    def build(self, on: Backend) -> Forward:
        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            if state.streams is not None and self.samples:
                is_on = (on.sigmoid(x) if self.takes_logits else x) > state.streams.uniform(x.shape[1])
            else:
                is_on = x > (0 if self.takes_logits else 0.5)
            return np.where(np.isnan(x), np.nan, is_on)

        return forward


@dataclass(frozen=True)
class Gaussian:
    log_std: np.ndarray | Literal["outputs", "layers"]
    """Constants, the second half of the outputs, or what the network's `deviation` layers give."""
    limits: Stages = ()
    """What holds a computed log standard deviation in its range."""

    def build(self, on: Backend) -> Forward:
        constant = None if isinstance(self.log_std, str) else np.exp(self.log_std.ravel())
        is_halved, limit = constant is None and self.log_std == "outputs", build(self.limits, on)

        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            mean = x[:, : x.shape[1] // 2] if is_halved else x
            if state.streams is None:
                return mean
            width, spread = mean.shape[1], constant
            if spread is None:
                spread = np.exp(limit(x[:, width:] if is_halved else state.deviation, state))
            return mean + spread * state.streams.normal(width)

        return forward


@dataclass(frozen=True, eq=False)
class StateDependentNoise:
    """gSDE: a random linear map of what the network's `deviation` layers give."""

    deviation: np.ndarray
    """[features, actions or 1]"""
    period: int
    """The steps after which the map is drawn again. Below 1, it is drawn once an episode."""

    def build(self, on: Backend) -> Forward:
        def forward(mean: np.ndarray, state: NetworkState) -> np.ndarray:
            if state.streams is None:
                return mean
            if self not in state.memory or (self.period > 0 and state.step % self.period == 0):
                state.memory[self] = self.deviation * state.streams.normal(len(self.deviation), mean.shape[1])
            return mean + (state.deviation[:, None] @ state.memory[self])[:, 0]

        return forward
