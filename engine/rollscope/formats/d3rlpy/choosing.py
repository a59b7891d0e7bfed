"""The stages by which offline algorithms keep their actions near those of their data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.stages import Forward, NetworkState, Stages, build


@dataclass(frozen=True)
class Columns:
    start: int | None
    end: int | None

    def build(self, on: Backend) -> Forward:
        return lambda x, _: x[:, self.start : self.end]


@dataclass(frozen=True)
class Perturbed:
    """From an observation beside an action to that action, moved by at most `scale`."""

    layers: Stages
    scale: float

    def build(self, on: Backend) -> Forward:
        layers = build(self.layers, on)

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            change = self.scale * on.xp.tanh(layers(x, state))
            return (x[:, -change.shape[1] :] + change).clip(-1, 1)

        return forward


@dataclass(frozen=True)
class AmongLikely:
    """Discrete BCQ. From values beside an imitator's logits, to scores that only likely actions have."""

    flexibility: float
    floor: float
    """What the worst action scores. Without it, the worst of the likely actions ties with the others."""

    def build(self, on: Backend) -> Forward:
        threshold = math.log(self.flexibility) if self.flexibility > 0 else -math.inf

        def forward(x: np.ndarray, _: NetworkState) -> np.ndarray:
            values, logits = np.split(x, 2, axis=1)
            is_likely = logits - logits.max(axis=1, keepdims=True) > threshold
            return (values - values.min(axis=1, keepdims=True) + self.floor) * is_likely

        return forward


@dataclass(frozen=True)
class BestOfSamples:
    """From an observation to one of `count` sampled actions. It needs random streams, and runs on NumPy."""

    count: int
    noise: int
    proposal: Stages
    """From an observation beside so many standard normal numbers, to an action."""
    critic: Stages
    is_greedy: bool = True
    """Otherwise the action is drawn by the softmax of the values."""

    def build(self, on: Backend) -> Forward:
        propose, judge = build(self.proposal, Backend()), build(self.critic, Backend())

        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            assert state.streams is not None
            repeated = x.repeat(self.count, axis=0)
            noise = state.streams.normal(self.count, self.noise).reshape(len(repeated), -1)
            actions = propose(np.hstack([repeated, noise]), state)
            values = judge(np.hstack([repeated, actions]), state).reshape(len(x), -1)
            chosen = values.argmax(axis=1) if self.is_greedy else state.streams.categorical(values)
            return actions.reshape(len(x), self.count, -1)[np.arange(len(x)), chosen]

        return forward


@dataclass(frozen=True)
class Reparameterised:
    """From means, log standard deviations and standard normal numbers, side by side, to a sample."""

    def build(self, on: Backend) -> Forward:
        def forward(x: np.ndarray, _: NetworkState) -> np.ndarray:
            mean, log_std, noise = np.split(x, 3, axis=1)
            return mean + np.exp(log_std) * noise

        return forward
