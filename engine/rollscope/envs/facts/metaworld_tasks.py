"""Meta-World, whose tasks share one layout: the hand, up to two objects, the step before, and the goal."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.facts.arms import MOVES
from rollscope.envs.facts.measures import distance, located, never_succeeded, place, span, unnamed
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary
from rollscope.envs.families.metaworld_tasks import NAMES

_HAND, _FIRST, _SECOND, _GOAL = 0, 4, 11, 36


def _names(env: Any, things: tuple[str, ...]) -> Names:
    """The hand goes to the first of the things, and the last of them to the goal."""
    derived = {"distance to goal": distance((_HAND, _FIRST, _SECOND)[len(things)], _GOAL)}
    if things:
        derived[f"distance to {things[0]}"] = distance(_HAND, _FIRST)
    return Names(
        (
            *place("hand"),
            "gripper opening",
            *(name for thing in things for name in (*place(thing), *unnamed(4))),
        ),
        derived,
        at_start=lambda env: located("goal", env._target_pos),
        actions=(*MOVES, "close gripper"),
    )


def _handling(*things: str) -> Vocabulary:
    first = things[0]

    def lay_still(facts: Columns) -> np.ndarray:
        # Some objects begin with a short drop onto the table.
        level = span(facts, f"{first}_x_position", f"{first}_y_position") < 0.01
        return level & (span(facts, f"{first}_height") < 0.03)

    return Vocabulary(
        partial(_names, things=things),
        (
            Kind(f"never came near the {first}", lambda f: f[f"min.distance_to_{first}"] > 0.15),
            Kind(f"barely moved the {first}", lambda f: never_succeeded(f) & lay_still(f)),
        ),
        ("end.distance_to_goal", f"min.distance_to_{first}"),
    )


VOCABULARIES = {
    r"mw-reach(-wall)?": Vocabulary(
        partial(_names, things=()),
        (Kind("never reached the goal", never_succeeded),),
        ("end.distance_to_goal", "start.distance_to_goal"),
    ),
    r"mw-hammer": _handling("hammer", "nail"),
    r"mw-stick-(push|pull)": _handling("stick", "object"),
    "|".join(NAMES): _handling("object"),
}
