"""The round levels among which a stress test searches, and a scale on which all perturbations compare."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rollscope.envs.perturbations.kinds import FAINTEST_ON_PICTURES, PERTURBATIONS

HARSHEST = 1000.0


@dataclass(frozen=True)
class Ladder:
    name: str
    levels: tuple[float, ...]
    """From mild to harsh."""
    first: int
    """The index of the level that is tried first."""


def _decades(low: int, high: int) -> tuple[float, ...]:
    return (*(float(f"{digit}e{power}") for power in range(low, high) for digit in (1, 2, 3, 5)), 10.0**high)


_MORE = (1.05, 1.1, 1.2, 1.3, 1.4, 1.5, 1.75, 2, 2.5, 3, 4, 5, 10), 1.5
_LESS = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1), 0.7
_STEPS = (*range(1, 17), 20, 24, 32), 3
_GREY_LEVELS = (FAINTEST_ON_PICTURES, 0.5, *_decades(0, 2), 200), 10
_LEVELS: dict[str, tuple[tuple[float, ...], float]] = {
    "obs-noise": (_decades(-4, 2), 0.1),
    "action-noise": ((0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 5), 0.4),
    "random-action": ((0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1), 0.3),
    "action-delay": _STEPS,
    "obs-delay": _STEPS,
    "push": (_decades(-2, 2), 1),
}
# A convention: about the least of each that one would mention when describing a robot.
_SLIGHT = {"obs-noise": 0.01, "action-noise": 0.05, "random-action": 0.02, "push": 0.1}
_SLIGHT_FACTOR, _SLIGHT_GREY_LEVELS = 1.1, 1.0


def ladders(name: str, on_pictures: bool = False) -> list[Ladder]:
    """One for each way in which the level can leave its neutral value."""
    if PERTURBATIONS[name].is_multiplier:
        ways = [_MORE, _LESS]
    else:
        ways = [_GREY_LEVELS if name == "obs-noise" and on_pictures else _LEVELS[name]]
    return [Ladder(name, tuple(map(float, levels)), levels.index(first)) for levels, first in ways]


def severity(name: str, level: float, on_pictures: bool = False) -> float:
    """How many slight changes the level amounts to, up to `HARSHEST`."""
    if PERTURBATIONS[name].is_multiplier:
        return abs(math.log(level, _SLIGHT_FACTOR)) if level else HARSHEST
    slight = _SLIGHT_GREY_LEVELS if name == "obs-noise" and on_pictures else _SLIGHT.get(name, 1)
    return min(level / slight, HARSHEST)
