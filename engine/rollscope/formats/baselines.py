"""`baseline:random` and `baseline:zero`: what a task gives away without any skill."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.policies.protocol import Batch, Policy, Setup, Streams

PREFIX = "baseline:"
KINDS = ("random", "zero")


def _whole_range(space: Space[Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """The lowest and highest value of each entry of a space of integers."""
    match space:
        case spaces.Discrete():
            return np.asarray(space.start), np.asarray(space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            return np.zeros(space.shape), np.ones(space.shape)
        case spaces.Box() if np.issubdtype(space.dtype, np.integer):
            return space.low, space.high
    return None


class _Baseline:
    def __init__(self, space: Space[Any], random: bool) -> None:
        self._dtype, self._random = space.dtype, random
        whole = _whole_range(space)
        self._whole = whole is not None
        if whole is not None:
            self._low, self._high = whole
        elif isinstance(space, spaces.Box):
            self._low, self._high = space.low, space.high
        else:
            raise BadInput(f"The baselines cannot act in {space}. Flatten the actions with a wrapper.")

    def start(self, streams: Streams) -> Streams:
        return streams

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Streams
    ) -> tuple[np.ndarray, Streams]:
        low, high = self._low, self._high
        if not self._random:
            actions = np.zeros((len(state), *low.shape))
        elif np.isfinite(low).all() and np.isfinite(high).all():
            actions = low + state.uniform(*low.shape) * (high.astype(float) - low + self._whole)
        else:
            actions = state.normal(*low.shape)
        return np.clip(np.floor(actions) if self._whole else actions, low, high).astype(self._dtype), state


class Baselines(Format):
    name = "baseline"
    title = "Baselines"
    upload = "nothing: baseline:random and baseline:zero are built in"

    def find(self, bundle: Bundle) -> list[Found]:
        return []

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        kind = questions.choose("actions", "Uniformly random actions, or always zero.", KINDS, "random")

        def build(setup: Setup) -> Policy:
            return _Baseline(setup.action_space, random=kind == "random")

        return Reading(Card("Baseline", f"{kind} actions", None, None, parameters=0), build)


FORMAT = Baselines()
