"""What vocabularies are built from: numbers derived from flat observations, and tests on facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rollscope.envs.facts.vocabulary import Columns

Measure: TypeAlias = Callable[[np.ndarray], np.ndarray]


def place(thing: str) -> tuple[str, str, str]:
    return f"{thing} x position", f"{thing} y position", f"{thing} height"


def velocity(thing: str) -> tuple[str, str, str]:
    return f"{thing} x velocity", f"{thing} y velocity", f"{thing} vertical velocity"


def orientation(thing: str) -> tuple[str, str, str]:
    return f"{thing} roll", f"{thing} pitch", f"{thing} yaw"


def unnamed(count: int) -> tuple[str, ...]:
    return ("",) * count


def located(thing: str, position: Iterable[float]) -> dict[str, float]:
    """For a point in space or in the plane."""
    return dict(zip(place(thing), map(float, position), strict=False))


def offsets(space: Any) -> dict[str, int]:
    """Where each part of a dictionary of vectors begins in the flat observation, in their order."""
    found, at = {}, 0
    for key, part in space.items():
        found[key] = at
        at += _width(part)
    return found


def by_part(space: Any, names: Mapping[str, Sequence[str]]) -> list[str]:
    """The flat observation's names, from those of some of its parts."""
    flat: list[str] = []
    for key, at in offsets(space).items():
        flat += (*unnamed(at - len(flat)), *names.get(key, ()))
    return flat


def _width(space: Any) -> int:
    return sum(map(_width, space.values())) if space.shape is None else math.prod(space.shape)


def length(at: int, size: int = 3) -> Measure:
    return lambda seen: _norm(seen[:, at : at + size])


def distance(one: int, other: int, size: int = 3) -> Measure:
    return lambda seen: _norm(seen[:, one : one + size] - seen[:, other : other + size])


def _norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def angle(*, cos: int, sin: int) -> Measure:
    return lambda seen: np.arctan2(seen[:, sin], seen[:, cos])


def angle_between(one: int, other: int, size: int = 3) -> Measure:
    return lambda seen: np.arccos(_cosine(seen[:, one : one + size], seen[:, other : other + size]))


def turn_between(one: int, other: int) -> Measure:
    """The smallest rotation from one quaternion to another."""
    return lambda seen: 2 * np.arccos(np.abs(_cosine(seen[:, one : one + 4], seen[:, other : other + 4])))


def _cosine(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.einsum("ij,ij->i", one, other) / (_norm(one) * _norm(other)).clip(1e-12)).clip(-1, 1)


def ended(facts: Columns) -> np.ndarray:
    """By the task's own rule, and not by the clock."""
    return facts["terminated"] > 0


def timed_out(facts: Columns) -> np.ndarray:
    return facts["terminated"] == 0


def ever_succeeded(facts: Columns) -> np.ndarray:
    return facts["flagged_steps"] > 0


def never_succeeded(facts: Columns) -> np.ndarray:
    return facts["flagged_steps"] == 0


def between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low <= values) & (values < high)


def span(facts: Columns, *keys: str) -> np.ndarray:
    """The widest range that any of these numbers covered in an episode."""
    return np.max([facts[f"max.{key}"] - facts[f"min.{key}"] for key in keys], axis=0)
