"""Noise, delay and random actions: what happens to values on their way between a policy and its world.

A channel takes one step's values [episodes, ...] of a simple space. An episode alone is a batch of one, so
vectorised tasks share all of this arithmetic.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.actions import is_composite, parts_of
from rollscope.envs.perturbations.draws import Seeds, draws
from rollscope.envs.preprocessing.action_masks import MASK_NAMES
from rollscope.envs.spaces import is_image

Levels: TypeAlias = Mapping[str, float]
Channel: TypeAlias = Callable[[Any], Any]

OF_ACTIONS = frozenset(["random-action", "action-noise", "action-delay"])
OF_OBSERVATIONS = frozenset(["obs-noise", "obs-delay"])


def is_continuous(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"


def is_picture(space: Space[Any]) -> bool:
    """Of whole grey levels. Other whole numbers are codes or counts, for which noise means nothing."""
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and is_image(space.shape[-3:])


def simple_parts(space: Space[Any]) -> list[Any]:
    """Without masks of allowed actions, which always stay true and current."""
    if not is_composite(space):
        return [space]
    return [one for key, part in parts_of(space) if key not in MASK_NAMES for one in simple_parts(part)]


def for_actions(levels: Levels, space: Any, seeds: Seeds, part: int = 0) -> Channel:
    stages = []
    if chance := levels.get("random-action"):
        # Every part of an action sees the same coins.
        coins = draws("random-action", 0, seeds, (1,) * len(space.shape))
        stages.append(_replacing(chance, space, coins, draws("random-action", part + 1, seeds, space.shape)))
    if (share := levels.get("action-noise")) and is_continuous(space):
        low, high = _bounds(space)
        noise = draws("action-noise", part, seeds, space.shape, normal=True)
        stages.append(_adding(share * (high - low) / 2, noise, lambda x: x.clip(low, high), space.dtype))
    if steps := levels.get("action-delay"):
        idle = np.zeros((len(seeds), *space.shape)).clip(*_bounds(space)).astype(space.dtype)
        stages.append(_delaying(int(steps), idle))
    return _chained(stages)


def for_observations(levels: Levels, space: Any, seeds: Seeds, part: int = 0) -> Channel:
    stages = []
    if (spread := levels.get("obs-noise")) and (is_continuous(space) or is_picture(space)):
        noise = draws("obs-noise", part, seeds, space.shape, normal=True)
        fit: Channel = np.asarray if is_continuous(space) else lambda x: x.round().clip(0, 255)
        stages.append(_adding(spread, noise, fit, space.dtype))
    if steps := levels.get("obs-delay"):
        stages.append(_delaying(int(steps)))
    return _chained(stages)


def for_one(
    make: Callable[[Levels, Any, Seeds, int], Channel], levels: Levels, space: Space[Any], seed: int | None
) -> Channel:
    """For the values of one episode in any space, as `step` takes and gives them."""
    numbers = itertools.count()

    def build(space: Space[Any]) -> Channel:
        if not is_composite(space):
            channel = make(levels, space, [seed], next(numbers))
            if space.shape is None or isinstance(space, spaces.Discrete):
                return lambda value: channel(np.array([value])).item()
            return lambda value: channel(np.array([value]))[0]
        parts = {key: build(part) for key, part in parts_of(space) if key not in MASK_NAMES}
        if isinstance(space, spaces.Dict):
            return lambda value: {**value, **{key: part(value[key]) for key, part in parts.items()}}
        return lambda value: tuple(part(value[key]) for key, part in parts.items())

    return build(space)


def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest action, both allowed."""
    if isinstance(space, spaces.Box):
        return space.low.astype(float), space.high.astype(float)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    low = np.asarray(space.start, float)
    return low, low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1


def _replacing(
    chance: float, space: Any, coins: Iterator[np.ndarray], shares: Iterator[np.ndarray]
) -> Channel:
    (low, high), is_whole = _bounds(space), not is_continuous(space)
    span = high - low + is_whole

    def replace(actions: np.ndarray) -> np.ndarray:
        offset = next(shares) * span
        uniform = low + (np.floor(offset) if is_whole else offset)
        return np.where(next(coins) < chance, uniform.astype(space.dtype), actions)

    return replace


def _adding(spread: float | np.ndarray, noise: Iterator[np.ndarray], fit: Channel, dtype: Any) -> Channel:
    return lambda values: fit(values + spread * next(noise)).astype(dtype)


def _delaying(steps: int, until_then: np.ndarray | None = None) -> Channel:
    """Without `until_then`, the first value is repeated."""
    waiting: deque[np.ndarray] = deque()

    def delay(values: np.ndarray) -> np.ndarray:
        # Copies, since either side may change an array in place.
        if not waiting:
            waiting.extend((values if until_then is None else until_then).copy() for _ in range(steps))
        waiting.append(values.copy())
        return waiting.popleft()

    return delay


def _chained(stages: list[Channel]) -> Channel:
    def through(values: np.ndarray) -> np.ndarray:
        for stage in stages:
            values = stage(values)
        return values

    return through
