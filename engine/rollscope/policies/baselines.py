"""Uniformly random actions, or always zero."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.actions import is_composite
from rollscope.errors import BadInput
from rollscope.policies.flattening import leaves
from rollscope.policies.protocol import Batch, Streams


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


class _Part:
    """Acts in a space that has no parts."""

    def __init__(self, space: Space[Any], random: bool) -> None:
        self._dtype, self._random = space.dtype, random
        whole = _whole_range(space)
        self._whole = whole is not None
        if whole is not None:
            self._low, self._high = whole
        elif isinstance(space, spaces.Box):
            self._low, self._high = space.low, space.high
        else:
            raise BadInput(f"The baselines cannot act in {space}. Wrap the environment to take a Box.")

    def draw(self, state: Streams) -> np.ndarray:
        low, high = self._low, self._high
        if not self._random:
            actions = np.zeros((len(state), *low.shape))
        elif np.isfinite(low).all() and np.isfinite(high).all():
            actions = low + state.uniform(*low.shape) * (high.astype(float) - low + self._whole)
        else:
            actions = state.normal(*low.shape)
        return np.clip(np.floor(actions) if self._whole else actions, low, high).astype(self._dtype)


class BaselinePolicy:
    def __init__(self, space: Space[Any], random: bool) -> None:
        self._parts = [_Part(leaf, random) for leaf in leaves(space)]
        self._packs = is_composite(space)

    def start(self, streams: Streams) -> Streams:
        return streams

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Streams
    ) -> tuple[np.ndarray, Streams]:
        drawn = [part.draw(state) for part in self._parts]
        if not self._packs:
            return drawn[0], state
        return np.concatenate([one.reshape(len(state), -1) for one in drawn], axis=1, dtype=float), state
