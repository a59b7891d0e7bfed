"""The Shadow hand, the mazes and the kitchen, from gymnasium-robotics."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.families import robotics
from rollscope.envs.families.packages import replaced
from rollscope.envs.families.registered import Listed
from rollscope.envs.flagged import Flagged
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant
from rollscope.errors import BadInput

_OBJECTS = (
    *("Block", "BlockRotateZ", "BlockRotateParallel", "BlockRotateXYZ", "BlockFull"),
    *("Egg", "EggRotate", "EggFull", "Pen", "PenRotate", "PenFull"),
)
_SENSORS = {"": 61, "_BooleanTouchSensors": 153, "_ContinuousTouchSensors": 153}
# Maze: the horizons of the point and of the ant.
_MAZES = {"UMaze": (300, 700)} | {
    size + places: horizons
    for size, horizons in {"Open": (300, 700), "Medium": (600, 1000), "Large": (800, 1000)}.items()
    for places in ("", "_Diverse_G", "_Diverse_GR")
}
_MAZE_REACH = 0.45
_CHORES = {
    **dict.fromkeys(("bottom burner", "top burner", "light switch", "hinge cabinet"), 2),
    **{"slide cabinet": 1, "microwave": 1, "kettle": 7},
}
_REWARDS = ("", "Dense")


def _spaces(observations: int, goal: Layout, actions: int) -> tuple[Variant]:
    seen = Layout.named(observation=Layout.box(observations), achieved_goal=goal, desired_goal=goal)
    return (Variant(seen, Layout.box(actions)),)


def _hand(env_id: str, observations: int, goal: int, horizon: int) -> Task:
    spaces = _spaces(observations, Layout.box(goal), 20)
    return robotics.task(env_id, "Shadow hand", partial(robotics.build, env_id), horizon, spaces)


def _reached(seen: Any, reward: Any, terminated: bool, info: dict[str, Any]) -> bool:
    return bool(np.linalg.norm(seen["achieved_goal"] - seen["desired_goal"]) <= _MAZE_REACH)


def _build_maze(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    # It leaves its model in the temporary folder, in v3 under a name that every other maze overwrites.
    with tempfile.TemporaryDirectory() as folder, replaced(tempfile, "tempdir", folder):
        env: Any = robotics.build(env_id, args, render)
    is_ant = env_id.startswith("Ant")
    body, maze = env.ant_env if is_ant else env.point_env, env.maze
    starts, goals = (
        {tuple(one) for one in own} for own in (maze.unique_reset_locations, maze.unique_goal_locations)
    )
    # Its reset would look for one for ever.
    if not starts or not goals or (len(starts) == 1 and starts <= goals):
        env.close()
        raise BadInput(
            "This maze_map has no start away from its goal. Give one with at least two free cells."
        )
    env.metadata = {**env.metadata, "render_fps": 1 / body.dt}
    # From above, since walls hide the goal from the package's cameras.
    body.mujoco_renderer.default_cam_config = {
        "lookat": np.zeros(3),
        "distance": 1.3 * maze.maze_size_scaling * max(maze.map_width, maze.map_length),
        "azimuth": 90.0,
        "elevation": -90.0,
    }
    if not is_ant:
        return env
    floor = body.model.geom("floor")
    floor.matid, floor.rgba = -1, (0.1, 0.15, 0.25, 1)  # the ant is lost on its chequers
    return Flagged(env, _reached) if env_id.endswith("-v3") else env


def _maze(env_id: str, observations: int, actions: int, horizon: int) -> Task:
    spaces = _spaces(observations, Layout.box(2), actions)
    # An episode goes on at the goal, which the agent may leave again.
    return robotics.task(env_id, "Maze", partial(_build_maze, env_id), horizon, spaces, success="any")


def _all_done(seen: Any, reward: Any, terminated: bool, info: dict[str, Any]) -> bool:
    return len(info["episode_task_completions"]) == len(seen["desired_goal"])


def _build_kitchen(args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    return Flagged(robotics.build("FrankaKitchen-v1", args, render), _all_done)


_HANDS = [
    *(_hand(f"HandReach{reward}-v3", 63, 15, 50) for reward in _REWARDS),
    *(
        _hand(f"HandManipulate{thing}{sensors}{reward}-v1", _SENSORS[sensors], 7, 100)
        for thing, sensors, reward in itertools.product(_OBJECTS, _SENSORS, _REWARDS)
        if not (sensors and thing.endswith("Full"))
    ),
]
_GOALS = Layout.named(**{chore: Layout.box(size) for chore, size in _CHORES.items()})
_TASKS = [
    *_HANDS,
    *(_maze(f"PointMaze_{maze}{reward}-v3", 4, 2, _MAZES[maze][0]) for maze in _MAZES for reward in _REWARDS),
    *(
        _maze(f"AntMaze_{maze}{reward}-v{version}", observations, 8, _MAZES[maze][1])
        for version, observations in ((5, 105), (4, 27), (3, 27))
        for maze, reward in itertools.product(_MAZES, _REWARDS)
    ),
    robotics.task("FrankaKitchen-v1", "Kitchen", _build_kitchen, 280, _spaces(59, _GOALS, 9)),
]
_RETIRED = {
    f"{hand.id[:-1]}{version}": (hand.id, robotics.PORTED)
    for hand in _HANDS
    for version in range(int(hand.id[-1]))
}

FAMILY = Listed(_TASKS, _RETIRED)
