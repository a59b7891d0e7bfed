"""The Shadow hand, which reaches with its fingertips or turns an object."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.facts.joints import actuators, coordinates
from rollscope.envs.facts.measures import (
    Measure,
    by_part,
    distance,
    ever_succeeded,
    located,
    never_succeeded,
    offsets,
    place,
    turn_between,
)
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary

_JOINTS = 24
_FINGERS = ("index finger", "middle finger", "ring finger", "little finger", "thumb")


def _reach(env: Any) -> Names:
    at = offsets(env.observation_space)
    tips, goals = at["achieved_goal"], at["desired_goal"]
    return Names(
        by_part(env.observation_space, {"observation": coordinates(env.model, {})[0]}),
        {
            "distance to goal": distance(tips, goals, 3 * len(_FINGERS)),
            **{
                f"{finger} distance to goal": distance(tips + 3 * n, goals + 3 * n)
                for n, finger in enumerate(_FINGERS)
            },
        },
        actions=actuators(env.model, {}, hinge="target"),
    )


_REACH = Vocabulary(
    _reach,
    (
        Kind(
            "reached the pose and left it again",
            lambda f: ever_succeeded(f) & (f["end.distance_to_goal"] > 0.01),
        ),
        Kind(
            "came close to the pose but missed it",
            lambda f: never_succeeded(f) & (f["min.distance_to_goal"] < 0.02),
        ),
        Kind("never came near the pose", lambda f: f["min.distance_to_goal"] >= 0.02),
    ),
    ("end.distance_to_goal", "start.distance_to_goal"),
)


def _between_long_axes(one: int, other: int) -> Measure:
    def axis(turns: np.ndarray) -> np.ndarray:
        w, x, y, z = turns.T
        return np.array([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])

    return lambda seen: np.arccos(
        (axis(seen[:, one : one + 4]) * axis(seen[:, other : other + 4])).sum(axis=0).clip(-1, 1)
    )


def _manipulate(env: Any, thing: str) -> Names:
    at = offsets(env.observation_space)
    held, goal = at["achieved_goal"], at["desired_goal"]
    # A pen's turn about its own length does not count.
    turn = _between_long_axes if env.ignore_z_target_rotation else turn_between
    is_placed = env.target_position != "ignore"
    return Names(
        by_part(
            env.observation_space,
            {"achieved_goal": place(thing), "observation": coordinates(env.model, {})[0][:_JOINTS]},
        ),
        {"angle to goal": turn(held + 3, goal + 3)}
        | ({"distance to goal": distance(held, goal)} if is_placed else {}),
        at_start=(lambda env: located("goal", env.goal[:3])) if is_placed else None,
        actions=actuators(env.model, {}, hinge="target"),
    )


def _turning(thing: str) -> Vocabulary:
    return Vocabulary(
        partial(_manipulate, thing=thing),
        (
            Kind(f"dropped the {thing}", lambda f: f[f"end.{thing}_height"] < 0.08),
            Kind(
                f"had the {thing} at the goal and lost it",
                lambda f: ever_succeeded(f) & (f["end.angle_to_goal"] > 0.1),
            ),
            Kind(
                f"held the {thing} but never lined it up",
                lambda f: (f["min.angle_to_goal"] > 0.1) & (f[f"end.{thing}_height"] >= 0.08),
            ),
        ),
        ("end.angle_to_goal", "start.angle_to_goal", f"end.{thing}_height"),
    )


VOCABULARIES = {
    r"HandReach(Dense)?-v3": _REACH,
    **{rf"HandManipulate{thing}\w*-v1": _turning(thing.lower()) for thing in ("Block", "Egg", "Pen")},
}
