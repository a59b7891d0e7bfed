"""Control tasks with their velocities hidden, which only a policy with memory can solve."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.families import classic
from rollscope.envs.families.registered import Listed
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant

_FULL = {task.id: task for task in classic.FAMILY.tasks()}
# RLlib's example environments drop the velocities. Name: the full task, the elements that remain.
_STATELESS = {"StatelessCartPole": ("CartPole-v1", [0, 2]), "StatelessPendulum": ("Pendulum-v1", [0, 1])}
# The RL Zoo's MaskVelocityWrapper keeps the shape and sets these elements to zero.
_VELOCITIES = {
    "CartPole-v1": [1, 3],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
}


def _build_stateless(full: Task, kept: list[int], args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    env = full.build(args, render)
    space = env.observation_space
    assert isinstance(space, gym.spaces.Box)
    shown = gym.spaces.Box(space.low[kept], space.high[kept], dtype=np.float32)
    indices = np.array(kept)
    return gym.wrappers.TransformObservation(env, lambda observation: observation[indices], shown)


def _build_zeroed(full: Task, hidden: list[int], args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    env = full.build(args, render)
    mask = np.ones(full.variants[0].observations.sizes, np.float32)
    mask[hidden] = 0
    return gym.wrappers.TransformObservation(env, mask.__mul__, env.observation_space)


def _stateless(name: str, full: Task, kept: list[int]) -> Task:
    spaces = Variant(Layout.box(len(kept)), full.variants[0].actions)
    build = partial(_build_stateless, full, kept)
    return replace(full, id=name, family="Hidden velocities", build=build, variants=(spaces,))


def _no_velocity_id(full_id: str) -> str:
    return full_id.replace("-v", "NoVel-v")


def _zeroed(full: Task, hidden: list[int]) -> Task:
    build = partial(_build_zeroed, full, hidden)
    return replace(full, id=_no_velocity_id(full.id), family="Hidden velocities", build=build)


class _Masked(Listed):
    def match(self, name: str) -> Match | None:
        # RLlib has no id for its examples, so each script registers its own spelling of the class name.
        plain = name.lower().removesuffix("-v0").removesuffix("-v1").replace("_", "").replace("-", "")
        return super().match(next((known for known in _STATELESS if known.lower() == plain), name))


FAMILY = _Masked(
    [
        *(_stateless(name, _FULL[full], kept) for name, (full, kept) in _STATELESS.items()),
        *(_zeroed(_FULL[full], hidden) for full, hidden in _VELOCITIES.items()),
    ],
    {
        _no_velocity_id(old): (_no_velocity_id(new), why)
        for old, (new, why) in classic.FAMILY.retired.items()
        if new in _VELOCITIES
    },
)
