"""The Adroit hand's four tasks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rollscope.envs.facts.joints import actuators, coordinates
from rollscope.envs.facts.measures import (
    angle_between,
    between,
    distance,
    ever_succeeded,
    length,
    located,
    never_succeeded,
    orientation,
    place,
    unnamed,
)
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary


def _joints(env: Any) -> list[str]:
    return coordinates(env.model, {})[0]


def _targets(env: Any) -> list[str]:
    return actuators(env.model, {}, hinge="target", slide="target")


def _door(env: Any) -> Names:
    return Names(
        # The handle has no name, since its place at the start only repeats the door's.
        (*_joints(env)[1:-2], "handle angle", "door angle", *place("palm")),
        {"distance to handle": length(35)},
        at_start=lambda env: located("door", env.model.body_pos[env.door_body_id]),
        actions=_targets(env),
    )


# The task's own stages: it pays from 0.2 on, and counts the door as open at 1.35.
_AJAR, _OPEN = 0.2, 1.35
_DOOR = Vocabulary(
    _door,
    (
        Kind("barely moved the door", lambda f: f["max.door_angle"] < _AJAR),
        Kind(
            "opened the door and let it fall back",
            lambda f: (f["max.door_angle"] >= _OPEN) & (f["end.door_angle"] < _OPEN),
        ),
        Kind("opened the door too little", lambda f: between(f["max.door_angle"], _AJAR, _OPEN)),
    ),
    ("max.door_angle", "end.door_angle", "start.door_height"),
)


def _hammer(env: Any) -> Names:
    return Names(
        (
            *(*_joints(env)[:26], "nail depth", *unnamed(6)),
            *(*place("palm"), *place("hammer"), *orientation("hammer"), *unnamed(3), "force on the nail"),
        ),
        {"distance to hammer": distance(33, 36)},
        at_start=lambda env: {"board height": env.model.body_pos[env.target_body_id, 2]},
        actions=_targets(env),
    )


def _lifted_in_vain(facts: Columns) -> np.ndarray:
    return never_succeeded(facts) & (facts["max.hammer_height"] >= 0.06)


_HAMMER = Vocabulary(
    _hammer,
    (
        Kind("never lifted the hammer", lambda f: f["max.hammer_height"] < 0.06),
        Kind("lost hold of the hammer", lambda f: _lifted_in_vain(f) & (f["end.distance_to_hammer"] > 0.15)),
        Kind(
            "lifted the hammer but barely moved the nail",
            lambda f: _lifted_in_vain(f) & (f["max.nail_depth"] < 0.01),
        ),
        Kind(
            "drove the nail only part of the way",
            lambda f: never_succeeded(f) & (f["max.nail_depth"] >= 0.01),
        ),
    ),
    ("end.nail_depth", "max.hammer_height", "start.board_height"),
)


def _pen_goal(env: Any) -> dict[str, float]:
    x, y, z = (env.data.site_xpos[env.tar_t_site_id] - env.data.site_xpos[env.tar_b_site_id]) / env.tar_length
    # The two angles that the reset draws.
    return {"goal roll": math.atan2(-y, z), "goal pitch": math.asin(x)}


def _pen(env: Any) -> Names:
    return Names(
        (*_joints(env)[:24], *place("pen")),
        {"angle to goal": angle_between(33, 36), "distance to goal": length(39)},
        at_start=_pen_goal,
        actions=_targets(env),
    )


_ALIGNED, _IN_PLACE = math.acos(0.95), 0.075
_PEN = Vocabulary(
    _pen,
    (
        Kind("dropped the pen", lambda f: f["end.pen_height"] < 0.075),
        Kind(
            "had the pen in line with the goal and lost it",
            lambda f: ever_succeeded(f) & (f["end.angle_to_goal"] > _ALIGNED),
        ),
        Kind(
            "held the pen but never lined it up",
            lambda f: (f["min.angle_to_goal"] > _ALIGNED) & (f["end.distance_to_goal"] < _IN_PLACE),
        ),
        Kind("let the pen slip out of place", lambda f: f["end.distance_to_goal"] > _IN_PLACE),
    ),
    ("end.angle_to_goal", "start.angle_to_goal", "end.pen_height"),
)


def _relocate(env: Any) -> Names:
    return Names(
        _joints(env)[:30],
        {
            "distance to ball": length(30),
            "distance to goal": length(36),
            # Only differences are observed, so the ball's own height is unknown.
            "ball height above the goal": lambda seen: seen[:, 38],
        },
        at_start=lambda env: {
            **located("ball", env.model.body_pos[env.obj_body_id, :2]),
            **located("goal", env.model.site_pos[env.target_obj_site_id]),
        },
        actions=_targets(env),
    )


def _lifted_the_ball(facts: Columns) -> np.ndarray:
    return facts["max.ball_height_above_the_goal"] > facts["start.ball_height_above_the_goal"] + 0.03


def _is_away(facts: Columns) -> np.ndarray:
    return facts["end.distance_to_goal"] > 0.1


_RELOCATE = Vocabulary(
    _relocate,
    (
        Kind("never lifted the ball", lambda f: ~_lifted_the_ball(f)),
        Kind(
            "lifted the ball and lost it",
            lambda f: _lifted_the_ball(f) & _is_away(f) & (f["end.distance_to_ball"] > 0.1),
        ),
        Kind("lifted the ball, but not to the goal", lambda f: _lifted_the_ball(f) & never_succeeded(f)),
        Kind("had the ball at the goal and moved it away", lambda f: ever_succeeded(f) & _is_away(f)),
    ),
    ("end.distance_to_goal", "end.distance_to_ball", "start.goal_height"),
)

VOCABULARIES = {
    rf"AdroitHand{name}(Sparse)?-v1|{name.lower()}-binary-v0": vocabulary
    for name, vocabulary in {"Door": _DOOR, "Hammer": _HAMMER, "Pen": _PEN, "Relocate": _RELOCATE}.items()
}
