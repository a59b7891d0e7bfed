"""What is kept of an episode."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

LARGEST_RETURN = 1e150
"""Beyond it a simulation has blown up, and the return's square would overflow in the statistics."""


@dataclass(frozen=True)
class Facts:
    """An episode's numbers by key. The episodes of a shard share their keys, with NaN where one has none."""

    keys: tuple[str, ...]
    numbers: bytes
    """Little-endian float64."""

    @staticmethod
    def of(values: Mapping[str, float]) -> Facts:
        return Facts(tuple(values), np.array(list(values.values()), "<f8").tobytes())

    def as_dict(self) -> dict[str, float]:
        values = np.frombuffer(self.numbers, "<f8").tolist()
        return {key: value for key, value in zip(self.keys, values, strict=True) if math.isfinite(value)}


@dataclass(frozen=True)
class Episode:
    seed: int
    actions: np.ndarray = field(default_factory=lambda: np.empty(0))
    """[T, ...], in the dtype that `step` was given. Dict and Tuple actions are packed (`envs/actions.py`)."""
    rewards: np.ndarray = field(default_factory=lambda: np.empty(0))
    flags: np.ndarray | None = None
    """[T] success at each step, or None if the environment never mentioned it."""
    terminated: bool = False
    truncated: bool = False
    digest: str = ""
    """Of every observation, to tell whether a replay is the same episode."""
    error: str | None = None
    lost: bool = False
    """Its worker crashed, hung or left, so playing it again may succeed."""
    facts: Facts | None = None
    """None for an episode from before facts were kept, until it is replayed."""

    @property
    def length(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float | None:
        return None if self.error else math.fsum(self.rewards.tolist())
