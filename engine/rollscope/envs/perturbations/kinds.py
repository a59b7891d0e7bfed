"""The perturbations by name, and the levels that each accepts. It imports no simulator."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollscope.errors import BadInput, did_you_mean


@dataclass(frozen=True)
class Perturbation:
    name: str
    neutral: float
    """The level that changes nothing."""
    is_multiplier: bool
    is_whole: bool
    most: float
    """The largest level that is accepted."""
    meaning: str


def _amount(name: str, most: float, meaning: str, *, is_whole: bool = False) -> Perturbation:
    return Perturbation(name, 0.0, False, is_whole, most, meaning)


def _multiplier(name: str, of: str) -> Perturbation:
    return Perturbation(name, 1.0, True, False, 1000.0, f"a multiplier of {of}")


PERTURBATIONS: dict[str, Perturbation] = {
    one.name: one
    for one in (
        _amount("obs-noise", 1e6, "the standard deviation of noise on each observation, in its own units"),
        _amount("action-noise", 100.0, "the standard deviation of noise on each action, in half ranges"),
        _amount("random-action", 1.0, "the chance that a step's action is replaced by a uniform one"),
        _amount("action-delay", 1000.0, "the number of steps by which actions arrive late", is_whole=True),
        _amount("obs-delay", 1000.0, "the number of steps by which observations arrive late", is_whole=True),
        _multiplier("mass", "every body's mass and inertia"),
        _multiplier("friction", "sliding friction"),
        _multiplier("gravity", "gravity"),
        _multiplier("motor", "the actuators' gear"),
        _multiplier("damping", "the joints' damping"),
        _amount("push", 1000.0, "the change of speed that a shove gives the main body, in the task's units"),
    )
}
MULTIPLIERS = tuple(name for name, one in PERTURBATIONS.items() if one.is_multiplier)
FAINTEST_ON_PICTURES = 0.2
"""Of `obs-noise`, in grey levels. It changes one pixel in eighty, and less is soon rounded away."""


def named(text: str) -> Perturbation:
    name = str(text).strip().lower().replace("_", "-")
    if name not in PERTURBATIONS:
        raise BadInput(
            f"The perturbation {text!r:.60} is unknown.{did_you_mean(name, PERTURBATIONS)} "
            f"Choose from {', '.join(PERTURBATIONS)} and arg:KEY."
        )
    return PERTURBATIONS[name]


def checked(levels: Mapping[str, Any]) -> dict[str, float]:
    """Sorted by name. Neutral levels are kept, since even they are refused where they cannot apply."""
    found: dict[str, float] = {}
    for text, value in levels.items():
        kind = named(text)
        if kind.name in found:
            raise BadInput(f"The perturbation {kind.name} is given twice. Give it one level.")
        found[kind.name] = _level(kind, value)
    return dict(sorted(found.items()))


def in_effect(levels: Mapping[str, float]) -> dict[str, float]:
    """Of checked levels, those that are not neutral."""
    return {name: level for name, level in levels.items() if level != PERTURBATIONS[name].neutral}


def _level(kind: Perturbation, value: Any) -> float:
    try:
        level = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        level = math.nan
    takes_zero = kind.name != "mass"
    if not 0 <= level <= kind.most or not (level or takes_zero) or (kind.is_whole and level % 1):
        raise BadInput(
            f"{kind.name} cannot be {value!r:.60}. It is {kind.meaning}, so give a "
            f"{'whole ' * kind.is_whole}number {'from 0 to' if takes_zero else 'above 0, up to'} "
            f"{kind.most:,.0f}."
        )
    return abs(level)  # -0.0 would make another label
