"""The arguments of well-known tasks that change a return."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rollscope.envs.families.packages import ROBOTICS
from rollscope.envs.task import Task
from rollscope.errors import BadInput

CHANGING_SPACES = ("map_name", "continuous")
CHANGING_RETURNS = (
    "desc", "is_slippery", "success_rate", "reward_schedule", "natural", "sab", "is_rainy",
    "fickle_passenger", "g", "goal_velocity", "sutton_barto_reward", "gravity", "enable_wind", "wind_power",
    "turbulence_power", "hardcore", "domain_randomize", "lap_complete_percent", "frame_skip",
    "reset_noise_scale", "forward_reward_weight", "ctrl_cost_weight", "contact_cost_weight", "healthy_reward",
    "healthy_z_range", "healthy_angle_range", "terminate_when_unhealthy", "reward_dist_weight",
    "reward_control_weight", "reward_near_weight", "uph_cost_weight", "impact_cost_weight", "reward_type",
    "mode", "difficulty", "maze_map", "continuing_task", "reset_target", "max_steps",
)  # fmt: skip


TIME_LIMIT = "max_episode_steps"
"""It is an argument of `gym.make` itself, and becomes the run's horizon."""


def task_of_class(entry_point: str) -> tuple[str, dict[str, Any]]:
    """The id for a class of Gymnasium's, with the arguments that give the class's own defaults."""
    import gymnasium as gym

    named = re.fullmatch(r"gym(?:nasium)?\.envs\.([\w.]+?(?:_(v\d))?):(\w+?)(?:Env)?", entry_point)
    if not named:
        return "", {}
    # MuJoCo's classes without a version are those of v2.
    version = named[2] or ("v2" if named[1].startswith("mujoco") else "")
    newest = max((one for one in gym.registry if one.startswith(f"{named[3]}-v")), default="")
    return f"{named[3]}-{version}" if version else newest, {"sab": False} if named[3] == "Blackjack" else {}


def usual_arguments(task: Task) -> dict[str, Any]:
    """Those of `CHANGING_RETURNS` that the task takes, with the values that it has without them."""
    rewarded: dict[str, Any] = {"reward_type": "dense" if "Dense" in task.id else "sparse"}
    match task.family:
        case "highway-env":
            return {"config": {}}
        case "Atari":
            return {"mode": None, "difficulty": None}
        case "Fetch" | "Panda" | "Shadow hand":
            return rewarded
        case "MiniGrid" if task.own_limit:
            with suppress(BadInput):
                return {"max_steps": task.own_limit({})}
        case "Maze":
            return rewarded | {"continuing_task": True, "reset_target": False} | _map_of(task)
        case "Classic control" | "Box2D" | "Toy text" | "MuJoCo" if task.maker:
            import gymnasium as gym

            # Whatever keeps the class from being imported is reported when the environment is built.
            with suppress(Exception):
                parameters = inspect.signature(task.maker()).parameters
                usual = {key: one.default for key, one in parameters.items()} | gym.spec(task.id).kwargs
                return {key: usual[key] for key in CHANGING_RETURNS if key in usual}
    return {}


def _map_of(maze: Task) -> dict[str, Any]:
    import gymnasium as gym

    with suppress(BadInput):
        ROBOTICS.load(maze.id)
        return {"maze_map": gym.spec(maze.id).kwargs["maze_map"]}
    return {}


def changing_arguments(task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    usual = {} if given.keys().isdisjoint(CHANGING_RETURNS) else usual_arguments(task)
    usual |= {"map_name": "4x4", "continuous": None}
    return {key: given[key] for key, value in usual.items() if given.get(key, value) != value}
