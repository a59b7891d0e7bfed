"""Stages for outputs that stand for actions in a roundabout way. They run on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.policies.backend import Backend
from rollscope.policies.stages import Forward, NetworkState


class Logarithm:
    """From probabilities to logits."""

    def build(self, on: Backend) -> Forward:
        return np.errstate(divide="ignore", invalid="ignore")(lambda probabilities, _: np.log(probabilities))


@dataclass(frozen=True)
class TwoChoices:
    """From the one number that speaks for the second action, or the first, to the logits of both."""

    takes_probability: bool
    is_of_first: bool

    def build(self, on: Backend) -> Forward:
        @np.errstate(divide="ignore", invalid="ignore")
        def forward(x: np.ndarray, _: NetworkState) -> np.ndarray:
            logits = np.log(np.hstack([1 - x, x])) if self.takes_probability else np.hstack([0 * x, x])
            return logits[:, ::-1] if self.is_of_first else logits

        return forward


@dataclass(frozen=True)
class Levels:
    """From a row of indices to evenly spaced values, from one bound to the other."""

    sizes: Sequence[int]
    low: np.ndarray
    high: np.ndarray

    def build(self, on: Backend) -> Forward:
        step = (self.high - self.low) / (np.array(self.sizes) - 1)
        return lambda indices, _: self.low + indices * step


@dataclass(frozen=True)
class BetaMean:
    """To [0, 1]. Softplus makes the two halves of the outputs into α and β."""

    added: float = 1.0
    """To both. One keeps the distribution unimodal (Chou et al., 2017)."""

    def build(self, on: Backend) -> Forward:
        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            alpha, beta = np.split(on.softplus(x) + self.added, 2, axis=1)
            if state.streams is None or np.isnan(x).any():
                return alpha / (alpha + beta)
            rows = zip(state.streams.generators, alpha, beta, strict=True)
            return np.stack([stream.beta(first, second) for stream, first, second in rows])

        return forward
