"""The DeepMind Control Suite, as TD-MPC2 plays it and as it is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from rollscope.envs.families.registered import Listed
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput

PIXELS = Layout.box(9, 64, 64)
_DOG = (
    "joint_angles:73 joint_velocites:73 torso_pelvis_height:2 z_projection:9 torso_com_velocity:3 "
    "inertial_sensors:9 foot_forces:12 touch_sensors:4 actuator_state:38"
)
_HUMANOID = "joint_angles:{} head_height extremities:12 torso_vertical:3 com_velocity:3 velocity:{}"
_QUADRUPED = "egocentric_state:44 torso_velocity:3 torso_upright imu:6 force_torque:24"
_ARM = "arm_pos:8x2 arm_vel:8 touch:5 hand_pos:4"
# dm_control's domain, its tasks, the parts of an observation with their shapes, and the number of actions.
_SUITE = (
    ("acrobot", "swingup swingup_sparse", "orientations:4 velocity:2", 1),
    ("ball_in_cup", "catch", "position:4 velocity:4", 2),
    ("cartpole", "balance balance_sparse swingup swingup_sparse", "position:3 velocity:2", 1),
    ("cartpole", "two_poles", "position:5 velocity:3", 1),
    ("cartpole", "three_poles", "position:7 velocity:4", 1),
    ("cheetah", "run", "position:8 velocity:9", 6),
    ("dog", "stand walk trot run", _DOG, 38),
    ("dog", "fetch", f"{_DOG} ball_state:6 target_position:3", 38),
    ("finger", "spin", "position:4 velocity:3 touch:2", 2),
    ("finger", "turn_easy turn_hard", "position:4 velocity:3 touch:2 target_position:2 dist_to_target", 2),
    ("fish", "upright", "joint_angles:7 upright velocity:13", 5),
    ("fish", "swim", "joint_angles:7 upright target:3 velocity:13", 5),
    ("hopper", "stand hop", "position:6 velocity:7 touch:2", 4),
    ("humanoid", "stand walk run", _HUMANOID.format(21, 27), 21),
    ("humanoid", "run_pure_state", "position:28 velocity:27", 21),
    ("humanoid_CMU", "stand walk run", _HUMANOID.format(56, 62), 56),
    (
        "manipulator",
        "bring_ball bring_peg insert_ball insert_peg",
        f"{_ARM} object_pos:4 object_vel:3 target_pos:4",
        5,
    ),
    ("pendulum", "swingup", "orientation:2 velocity:1", 1),
    ("point_mass", "easy hard", "position:2 velocity:2", 2),
    ("quadruped", "walk run", _QUADRUPED, 12),
    ("quadruped", "fetch", f"{_QUADRUPED} ball_state:9 target_position:3", 12),
    ("reacher", "easy hard", "position:2 to_target:2 velocity:2", 2),
    ("stacker", "stack_2", f"{_ARM} box_pos:2x4 box_vel:6 target_pos:2", 5),
    ("stacker", "stack_4", f"{_ARM} box_pos:4x4 box_vel:12 target_pos:2", 5),
    ("swimmer", "swimmer6", "joints:5 to_target:2 body_velocities:18", 5),
    ("swimmer", "swimmer15", "joints:14 to_target:2 body_velocities:45", 14),
    ("walker", "stand walk run", "orientations:14 height velocity:9", 6),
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


@dataclass(frozen=True)
class SuiteTask:
    domain: str
    name: str
    parts: Mapping[str, Layout]
    """Of an observation, in dm_control's order."""
    actions: Layout

    @property
    def plain_id(self) -> str:
        """Shimmy's, for the task as dm_control itself has it."""
        return f"dm_control/{self.domain}-{self.name}-v0"

    @property
    def short_id(self) -> str:
        """TD-MPC2's."""
        return f"{_SHORT_DOMAINS.get(self.domain, self.domain)}-{self.name.replace('_', '-')}"

    @property
    def width(self) -> int:
        return sum(one.width for one in self.parts.values())


def _parts(text: str) -> dict[str, Layout]:
    pairs = (one.partition(":") for one in text.split())
    return {name: Layout.box(*map(int, re.findall(r"\d+", shape))) for name, _, shape in pairs}


_ALL = [
    SuiteTask(domain, name, _parts(parts), Layout.box(actions))
    for domain, names, parts, actions in _SUITE
    for name in names.split()
]
BY_PLAIN_ID = {one.plain_id: one for one in _ALL}


def _simulation() -> Any:
    if not find_spec("dm_control"):
        raise BadInput(
            "DeepMind Control tasks need dm_control, which is not installed: from Python 3.13 on, pip cannot "
            "install labmaze, which it asks for and these tasks do not use. With Rollscope's virtual "
            "environment activated, run `pip install --no-deps dm_control==1.0.41`."
        )
    return import_module("rollscope.envs.families.dm_control_env")


def _build(domain: str, task: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    return _simulation().ControlTask(domain, task, render=render, **args)


def _build_plain(domain: str, task: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    return _simulation().plain_task(domain, task, render=render, **args)


def _task(one: SuiteTask) -> Task:
    return Task(
        one.short_id,
        "DeepMind Control",
        partial(_build, one.domain, one.name),
        500,
        (Variant(Layout.box(one.width), one.actions), Variant(PIXELS, one.actions, {"obs": "rgb"})),
        reusable=True,
        simulators=("dm_control", "mujoco"),
        needs_gl=True,
    )


def _plain_task(one: SuiteTask) -> Task:
    build, variant = (
        partial(_build_plain, one.domain, one.name),
        Variant(Layout.named(**one.parts), one.actions),
    )
    return replace(_task(one), id=one.plain_id, build=build, horizon=1000, variants=(variant,))


class _Suite(Listed):
    def match(self, name: str) -> Match | None:
        if plain := BY_PLAIN_ID.get(name):
            return Match(_plain_task(plain))
        # TD-MPC2 reads hyphens and underscores alike.
        name = name.replace("_", "-").replace("ball-in-cup", "cup").replace("point-mass", "pointmass")
        if name in ADDED_BY_TDMPC2:
            raise BadInput(
                f"{name} is a task that TD-MPC2 defines for itself, and dm_control does not have it. "
                f"Supply it in a --plugin, with rollscope.register_env({name!r}, make, horizon=500)."
            )
        return super().match(name)


FAMILY = _Suite(list(map(_task, _ALL)), retired={})
