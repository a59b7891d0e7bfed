"""The tasks of pybullet_envs, from their port to Gymnasium."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope.envs.families.packages import BULLET, replaced
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant

# Name: observations, actions, horizon, reward threshold.
_TASKS = {
    "Ant": (28, 8, 1000, 2500.0),
    "HalfCheetah": (26, 6, 1000, 3000.0),
    "Hopper": (15, 3, 1000, 2500.0),
    "Walker2D": (22, 6, 1000, 2500.0),
    "Humanoid": (44, 17, 1000, None),
    "HumanoidFlagrun": (44, 17, 1000, 2000.0),
    "HumanoidFlagrunHarder": (44, 17, 1000, None),
    "InvertedPendulum": (5, 1, 1000, 950.0),
    "InvertedPendulumSwingup": (5, 1, 1000, 800.0),
    "InvertedDoublePendulum": (9, 1, 1000, 9100.0),
    "Reacher": (9, 2, 150, 18.0),
    "Pusher": (55, 7, 150, 18.0),
    "Thrower": (48, 7, 100, 18.0),
}
# The camera's distance and pitch. From the package's own, the arm is a few pixels long.
_CLOSER_VIEWS = {"ReacherBulletEnv-v0": (0.6, -70)}


def own_simulation() -> AbstractContextManager[None]:
    """What is built meanwhile opens no window, and joins no physics server that runs on this machine."""
    import pybullet

    connect = pybullet.connect
    return replaced(pybullet, "connect", lambda *_, **__: connect(pybullet.DIRECT))


def _build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    BULLET.load(env_id)
    with own_simulation():
        env: Any = build_bare(env_id, args, render)
        # The first episode of an instance is unlike all later ones, which are those of training: a walker's
        # position is the mean of its parts, and the floor joins those during the first reset.
        env.reset(seed=0)
    if view := _CLOSER_VIEWS.get(env_id):
        env._cam_dist, env._cam_pitch = view
    return env


def _task(name: str, observations: int, actions: int, horizon: int, threshold: float | None) -> Task:
    env_id = f"{name}BulletEnv-v0"
    return Task(
        env_id,
        "PyBullet",
        partial(_build, env_id),
        horizon,
        (Variant(Layout.box(observations), Layout.box(actions)),),
        reward_threshold=threshold,
        simulators=("gymnasium", BULLET.name, "pybullet"),
    )


FAMILY = Listed([_task(name, *facts) for name, facts in _TASKS.items()], {}, is_optional=True)
