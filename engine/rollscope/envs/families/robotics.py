"""The Adroit hand and the Fetch arm, from gymnasium-robotics."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rollscope.envs.families.packages import ROBOTICS
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant

# Name: observations, actions, steps of the binary task.
_ADROIT = {"Door": (39, 28, 200), "Hammer": (46, 26, 200), "Pen": (45, 24, 100), "Relocate": (39, 30, 200)}
_FETCH = {"Reach": 10, "Push": 25, "Slide": 25, "PickAndPlace": 25}
_FETCH_NAMES = [(f"Fetch{name}{kind}", size) for name, size in _FETCH.items() for kind in ("", "Dense")]
# From the package's own cameras, the goal or the nail is a few pixels wide. The last that matches counts.
_CLOSER_VIEWS: dict[str, dict[str, Any]] = {
    "Fetch": {"distance": 1.5, "elevation": -20.0, "lookat": np.array([1.3, 0.75, 0.6])},
    "FetchSlide": {"distance": 2.1},
    "AdroitHandHammer": {"distance": 1.2},
}


class _BinaryReward(gym.Wrapper[Any, Any, Any, Any]):
    """0 on a successful step and -1 on any other, as in the tasks of AWAC and N-PPAC."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(info["success"]) - 1.0, terminated, truncated, info


def build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    ROBOTICS.load(env_id)
    env: Any = build_bare(env_id, args, render)
    for prefix, view in _CLOSER_VIEWS.items():
        if render and env_id.startswith(prefix):
            renderer = env.mujoco_renderer
            renderer.default_cam_config = {**renderer.default_cam_config, **view}
    return env


def _build_binary(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    return _BinaryReward(build(env_id, args, render))


task = partial(
    Task,
    success="final",
    reusable=True,
    simulators=("gymnasium", "gymnasium-robotics", "mujoco"),
    needs_gl=True,
)


def _adroit_tasks(name: str, observations: int, actions: int, binary_steps: int) -> list[Task]:
    spaces = (Variant(Layout.box(observations), Layout.box(actions)),)
    dense, sparse = f"AdroitHand{name}-v1", f"AdroitHand{name}Sparse-v1"
    return [
        task(f"{name.lower()}-binary-v0", "Adroit", partial(_build_binary, dense), binary_steps, spaces),
        task(dense, "Adroit", partial(build, dense), 200, spaces),
        task(sparse, "Adroit", partial(build, sparse), 200, spaces),
    ]


def _fetch_task(name: str, size: int) -> Task:
    goal = Layout.box(3)
    observations = Layout.named(observation=Layout.box(size), achieved_goal=goal, desired_goal=goal)
    env_id = f"{name}-v4"
    return task(env_id, "Fetch", partial(build, env_id), 50, (Variant(observations, Layout.box(4)),))


_TASKS = [
    *(one for name, sizes in _ADROIT.items() for one in _adroit_tasks(name, *sizes)),
    *(_fetch_task(name, size) for name, size in _FETCH_NAMES),
]
PORTED = "It is the same task ported to today's MuJoCo, so results may differ from the published ones."
_PEN = " There, a dropped pen costs 5 a step and does not end the episode."
_RETIRED = {
    **{f"{name}-v{version}": (f"{name}-v4", PORTED) for name, _ in _FETCH_NAMES for version in range(4)},
    **{
        f"{name.lower()}{data}-v{version}": (f"AdroitHand{name}-v1", PORTED + _PEN * (name == "Pen"))
        for name in _ADROIT
        for data in ("", "-human", "-cloned", "-expert")  # D4RL named its data sets as environments
        for version in (0, 1)
    },
}

FAMILY = Listed(_TASKS, _RETIRED, {name: 100 for name in _RETIRED if name.startswith("pen")})
