"""The DeepMind Control Suite, under TD-MPC2's task names."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from rollscope.envs.families.registered import Listed
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput

PIXELS = Layout.box(9, 64, 64)
# dm_control's domain, its tasks, observations, actions.
_SUITE = (
    ("acrobot", "swingup swingup_sparse", 6, 1),
    ("ball_in_cup", "catch", 8, 2),
    ("cartpole", "balance balance_sparse swingup swingup_sparse", 5, 1),
    ("cartpole", "two_poles", 8, 1),
    ("cartpole", "three_poles", 11, 1),
    ("cheetah", "run", 17, 6),
    ("dog", "stand walk trot run", 223, 38),
    ("dog", "fetch", 232, 38),
    ("finger", "spin", 9, 2),
    ("finger", "turn_easy turn_hard", 12, 2),
    ("fish", "upright", 21, 5),
    ("fish", "swim", 24, 5),
    ("hopper", "stand hop", 15, 4),
    ("humanoid", "stand walk run", 67, 21),
    ("humanoid", "run_pure_state", 55, 21),
    ("humanoid_CMU", "stand walk run", 137, 56),
    ("manipulator", "bring_ball bring_peg insert_ball insert_peg", 44, 5),
    ("pendulum", "swingup", 3, 1),
    ("point_mass", "easy hard", 4, 2),
    ("quadruped", "walk run", 78, 12),
    ("quadruped", "fetch", 90, 12),
    ("reacher", "easy hard", 6, 2),
    ("stacker", "stack_2", 49, 5),
    ("stacker", "stack_4", 63, 5),
    ("swimmer", "swimmer6", 25, 5),
    ("swimmer", "swimmer15", 61, 14),
    ("walker", "stand walk run", 24, 6),
)
_SHORT_DOMAINS = {"ball_in_cup": "cup", "point_mass": "pointmass", "humanoid_CMU": "humanoid-cmu"}
_ADDED_BY_DOMAIN = {
    "cheetah": "run-backwards stand-front stand-back jump run-front run-back lie-down legs-up flip "
    "flip-backwards",
    "cup": "spin",
    "fish": "obstacles",
    "hopper": "hop-backwards flip flip-backwards",
    "pendulum": "spin",
    "reacher": "three-easy three-hard four-easy four-hard",
    "walker": "walk-backwards run-backwards arabesque lie-down legs-up headstand flip backflip",
}
# Their rewards and models are in TD-MPC2's repository (tdmpc2/envs/tasks), not in dm_control.
ADDED_BY_TDMPC2 = tuple(
    f"{domain}-{task}" for domain, tasks in _ADDED_BY_DOMAIN.items() for task in tasks.split()
)


def _build(domain: str, task: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    if not find_spec("dm_control"):
        raise BadInput(
            "DeepMind Control tasks need dm_control, which is not installed: from Python 3.13 on, pip cannot "
            "install labmaze, which it asks for and these tasks do not use. With Rollscope's virtual "
            "environment activated, run `pip install --no-deps dm_control==1.0.41`."
        )
    from rollscope.envs.families.dm_control_env import ControlTask

    return ControlTask(domain, task, render=render, **args)


def _task(domain: str, task: str, observations: int, actions: int) -> Task:
    return Task(
        f"{_SHORT_DOMAINS.get(domain, domain)}-{task.replace('_', '-')}",
        "DeepMind Control",
        partial(_build, domain, task),
        500,
        (
            Variant(Layout.box(observations), Layout.box(actions)),
            Variant(PIXELS, Layout.box(actions), {"obs": "rgb"}),
        ),
        reusable=True,
        simulators=("dm_control", "mujoco"),
        needs_gl=True,
    )


class _Suite(Listed):
    def match(self, name: str) -> Match | None:
        # TD-MPC2 reads hyphens and underscores alike.
        name = name.replace("_", "-").replace("ball-in-cup", "cup").replace("point-mass", "pointmass")
        if name in ADDED_BY_TDMPC2:
            raise BadInput(
                f"{name} is a task that TD-MPC2 defines for itself, and dm_control does not have it. "
                f"Supply it in a --plugin, with rollscope.register_env({name!r}, make, horizon=500)."
            )
        return super().match(name)


FAMILY = _Suite(
    [_task(domain, task, *sizes) for domain, tasks, *sizes in _SUITE for task in tasks.split()], retired={}
)
