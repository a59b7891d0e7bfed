"""Getting to a goal in the plane: the mazes and PointGoal."""

from __future__ import annotations

from typing import Any

import numpy as np

from rollscope.envs.facts.joints import actuators, attitude, coordinates
from rollscope.envs.facts.measures import (
    by_part,
    distance,
    ended,
    located,
    never_succeeded,
    offsets,
    place,
    span,
    velocity,
)
from rollscope.envs.facts.mujoco_tasks import ANT_LEGS, UPSIDE_DOWN
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary

_AGENT = place("agent")[:2]
_LEADING = ("min.distance_to_goal", "end.distance_to_goal", "start.distance_to_goal")
# The ant's own `info` repeats its place, and lists the terms of a reward that the maze does not pay.
_OF_THE_ANT = frozenset(
    {"x_position", "y_position", "x_velocity", "y_velocity", "distance_from_origin", "forward_reward"}
    | {f"reward_{term}" for term in ("forward", "ctrl", "contact", "survive")}
)


def _goal(env: Any) -> dict[str, float]:
    return located("goal", env.goal)


def _maze(env: Any) -> Names:
    at = offsets(env.observation_space)
    derived = {"distance to goal": distance(at["achieved_goal"], at["desired_goal"], 2)}
    if hasattr(env, "ant_env"):
        positions, speeds = coordinates(env.ant_env.model, ANT_LEGS)
        body, actions = (*positions[2:], *speeds), actuators(env.ant_env.model, ANT_LEGS)
        derived |= attitude(at["observation"] + 1)
    else:
        body, actions = ("", "", *velocity("agent")[:2]), ["push along x", "push along y"]
    return Names(
        by_part(env.observation_space, {"achieved_goal": _AGENT, "observation": body}),
        derived,
        at_start=_goal,
        actions=actions,
        ignored=_OF_THE_ANT,
    )


def _misses(near: float) -> tuple[Kind, ...]:
    def stayed(facts: Columns) -> np.ndarray:
        return never_succeeded(facts) & (span(facts, "agent_x_position", "agent_y_position") < near / 2)

    return (
        Kind("stayed near the start", stayed),
        Kind(
            "came close to the goal but missed it",
            lambda f: never_succeeded(f) & (f["min.distance_to_goal"] < near),
        ),
        Kind("never came near the goal", lambda f: f["min.distance_to_goal"] >= near),
    )


# The position as a matrix product with what follows the goal in the observation.
_VIEWS = {
    "normal": ((1, 0), (0, 1)),
    "long-n": ((1, 0), (0, 1)),
    "longpre-n": ((*[0] * 10, 1, 0), (*[0] * 10, 0, 1)),
    "rich1": ((0.5, 0.5), (0.5, -0.5)),
    "rich2": ((0, 0.25, 0.25), (0, 0.5, -0.5)),
}


def _point_goal(env: Any) -> Names:
    from rollscope.envs.point_goal import VIEWS

    weights = np.array(next(_VIEWS[name] for name, view in VIEWS.items() if view is env._view))

    def along(seen: np.ndarray, axis: int) -> np.ndarray:
        return (seen[:, 2 : 2 + weights.shape[1]] * weights[axis]).sum(axis=1)

    return Names(
        derived={
            _AGENT[0]: lambda seen: along(seen, 0),
            _AGENT[1]: lambda seen: along(seen, 1),
            "distance to goal": lambda seen: np.hypot(
                along(seen, 0) - seen[:, 0], along(seen, 1) - seen[:, 1]
            ),
        },
        at_start=_goal,
        actions=("move along x", "move along y"),
    )


VOCABULARIES = {
    r"PointMaze_\w+-v3": Vocabulary(_maze, _misses(1), _LEADING),
    r"AntMaze_\w+-v[345]": Vocabulary(_maze, (UPSIDE_DOWN, *_misses(2)), _LEADING),
    r"PointGoal-v0": Vocabulary(
        _point_goal,
        (Kind("went to the wrong corner", lambda f: ended(f) & never_succeeded(f)), *_misses(0.25)),
        _LEADING,
    ),
}
