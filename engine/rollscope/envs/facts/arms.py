"""The Fetch and Panda arms, which bring their gripper or an object to a goal."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.facts.measures import (
    between,
    by_part,
    distance,
    ever_succeeded,
    located,
    never_succeeded,
    offsets,
    orientation,
    place,
    span,
    turn_between,
    unnamed,
    velocity,
)
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary

_TOLERANCE = 0.05
MOVES = ("move along x", "move along y", "move up")


def _fetch(env: Any, thing: str = "") -> Names:
    at = offsets(env.observation_space)
    gripper, achieved = at["observation"], at["achieved_goal"]
    derived = {"distance to goal": distance(achieved, at["desired_goal"])}
    between = unnamed(2)
    if thing:
        derived[f"distance to {thing}"] = distance(gripper, achieved)
        # The object's velocity is observed only relative to the gripper's.
        between = (*place(thing), *unnamed(5), *orientation(thing), *unnamed(6))
    if not env.block_gripper:
        derived["gripper opening"] = lambda seen: seen[:, gripper + 9] + seen[:, gripper + 10]
    return Names(
        by_part(env.observation_space, {"observation": (*place("gripper"), *between, *velocity("gripper"))}),
        derived,
        at_start=lambda env: located("goal", env.goal),
        actions=(*MOVES, "open gripper"),
    )


def _panda_arm(env: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of its own part of the observation, and of its actions."""
    grips = not env.robot.block_gripper
    moves = MOVES if env.robot.control_type == "ee" else tuple(f"turn joint {n}" for n in range(1, 8))
    seen = (*place("gripper"), *velocity("gripper"), *["gripper opening"] * grips)
    return seen, (*moves, *["open gripper"] * grips)


def _panda(env: Any, things: tuple[str, ...] = ()) -> Names:
    at, (arm, actions) = offsets(env.observation_space), _panda_arm(env)
    gripper, achieved = at["observation"], at["achieved_goal"]
    objects = [
        name for one in things for name in (*place(one), *orientation(one), *velocity(one), *unnamed(3))
    ]
    return Names(
        by_part(env.observation_space, {"observation": (*arm, *objects)}),
        {
            "distance to goal": distance(achieved, at["desired_goal"], 3 * max(1, len(things))),
            **{f"distance to {one}": distance(gripper, achieved + 3 * n) for n, one in enumerate(things)},
        },
        at_start=lambda env: located("goal", env.task.goal[:3]),
        actions=actions,
    )


def _panda_flip(env: Any) -> Names:
    at, (arm, actions) = offsets(env.observation_space), _panda_arm(env)
    return Names(
        by_part(env.observation_space, {"observation": (*arm, *place("block"))}),
        {
            "angle to goal": turn_between(at["achieved_goal"], at["desired_goal"]),
            "distance to block": distance(at["observation"], at["observation"] + len(arm)),
        },
        actions=actions,
    )


def _is_away(facts: Columns) -> np.ndarray:
    return facts["end.distance_to_goal"] > _TOLERANCE


_REACHING = (
    Kind(
        "reached the goal and left it again", lambda f: ever_succeeded(f) & (f["end.distance_to_goal"] >= 0.1)
    ),
    Kind(
        "reached the goal but ended just outside it",
        lambda f: ever_succeeded(f) & between(f["end.distance_to_goal"], _TOLERANCE, 0.1),
    ),
    Kind(
        "came close to the goal but missed it",
        lambda f: never_succeeded(f) & (f["min.distance_to_goal"] < 0.1),
    ),
    Kind("never came near the goal", lambda f: f["min.distance_to_goal"] >= 0.1),
)


def _rise(facts: Columns, key: str, thing: str = "block") -> np.ndarray:
    """Above the height at which the object started, on the table."""
    return facts[key] - facts[f"start.{thing}_height"]


def _lay_still(facts: Columns, thing: str = "block") -> np.ndarray:
    """It may still settle, since a puck begins a little above the table."""
    level = span(facts, f"{thing}_x_position", f"{thing}_y_position") < 0.005
    return level & (_rise(facts, f"max.{thing}_height", thing) < 0.005)


def _mishaps(thing: str) -> tuple[Kind, ...]:
    return (
        Kind(f"sent the {thing} off the table", lambda f: _rise(f, f"end.{thing}_height", thing) < -0.05),
        Kind(f"never moved the {thing}", lambda f: _is_away(f) & _lay_still(f, thing)),
    )


def _gain(facts: Columns) -> np.ndarray:
    return facts["start.distance_to_goal"] - facts["end.distance_to_goal"]


_MISSES = (
    Kind("had the block at the goal and lost it", lambda f: ever_succeeded(f) & _is_away(f)),
    Kind("moved the block away from the goal", lambda f: _is_away(f) & (_gain(f) < -0.02)),
    Kind("moved the block closer, but not to the goal", lambda f: _is_away(f) & (_gain(f) > 0.02)),
    Kind(
        "moved the block, but hardly any closer", lambda f: _is_away(f) & ~_lay_still(f) & (_gain(f) <= 0.02)
    ),
)


def _is_left_below(facts: Columns) -> np.ndarray:
    return (_rise(facts, "start.goal_height") > _TOLERANCE) & (_rise(facts, "end.block_height") < 0.015)


_LIFTING = (
    Kind("never lifted the block", lambda f: _is_left_below(f) & (_rise(f, "max.block_height") < 0.02)),
    Kind(
        "lifted the block but did not keep it up",
        lambda f: _is_left_below(f) & (_rise(f, "max.block_height") > 0.04),
    ),
)


def _overshoot(facts: Columns) -> np.ndarray:
    """The goal lies beyond the arm's reach along x."""
    return facts["end.puck_x_position"] - facts["start.goal_x_position"]


_SLIDING = (
    Kind("slid the puck past the goal", lambda f: _overshoot(f) > _TOLERANCE),
    Kind("left the puck short of the goal", lambda f: _overshoot(f) < -_TOLERANCE),
    Kind("slid the puck wide of the goal", lambda f: _is_away(f) & (np.abs(_overshoot(f)) <= _TOLERANCE)),
)

_DISTANCES = ("end.distance_to_goal", "start.distance_to_goal")
# Task: its object, its kinds of failure, and its leading facts.
_TASKS = {
    "Reach": ("", _REACHING, _DISTANCES),
    "Push": ("block", (*_mishaps("block"), *_MISSES), (*_DISTANCES, "min.distance_to_block")),
    "Slide": ("puck", (*_mishaps("puck"), *_SLIDING), (*_DISTANCES, "min.distance_to_puck")),
    "PickAndPlace": (
        "block",
        (*_mishaps("block"), *_LIFTING, *_MISSES),
        ("end.distance_to_goal", "start.goal_height", "max.block_height"),
    ),
}

VOCABULARIES = {
    **{
        rf"Fetch{task}(Dense)?-v4": Vocabulary(partial(_fetch, thing=thing), kinds, leading)
        for task, (thing, kinds, leading) in _TASKS.items()
    },
    **{
        rf"Panda{task}(Joints)?(Dense)?-v[123]": Vocabulary(
            partial(_panda, things=(thing,) if thing else ()), kinds, leading
        )
        for task, (thing, kinds, leading) in _TASKS.items()
    },
    r"PandaStack(Joints)?(Dense)?-v[123]": Vocabulary(
        partial(_panda, things=("first block", "second block")),
        (
            Kind(
                "sent a block off the table",
                lambda f: np.minimum(f["end.first_block_height"], f["end.second_block_height"]) < -0.05,
            ),
            Kind("never got both blocks to their goals", never_succeeded),
        ),
        _DISTANCES,
    ),
    r"PandaFlip(Joints)?(Dense)?-v[23]": Vocabulary(
        _panda_flip,
        (
            _mishaps("block")[0],
            Kind("barely turned the block", lambda f: never_succeeded(f) & (span(f, "angle_to_goal") < 0.05)),
            Kind(
                "turned the block, but not to the goal",
                lambda f: never_succeeded(f) & (span(f, "angle_to_goal") >= 0.05),
            ),
        ),
        ("end.angle_to_goal", "start.angle_to_goal"),
    ),
}
