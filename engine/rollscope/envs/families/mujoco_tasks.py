"""Gymnasium's MuJoCo tasks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope.envs import old_capsules
from rollscope.envs.families.registered import Listed, build_bare, maker_of
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant
from rollscope.envs.truth import require_truth

# Name: observations in v4, observations in v5, actions. Pusher-v4 needs a mujoco older than 3.
_SIZES = {
    "Ant": (27, 105, 8),
    "HalfCheetah": (17, 17, 6),
    "Hopper": (11, 11, 3),
    "Humanoid": (376, 348, 17),
    "HumanoidStandup": (376, 348, 17),
    "InvertedDoublePendulum": (11, 9, 1),
    "InvertedPendulum": (4, 4, 1),
    "Pusher": (None, 23, 7),
    "Reacher": (11, 10, 2),
    "Swimmer": (8, 8, 2),
    "Walker2d": (17, 17, 6),
}
_OLD_ANT = {"use_contact_forces": True}
_REBOUND = (
    "It uses today's MuJoCo instead of mujoco-py, so returns may differ from the published ones. "
    f"Limbs weigh a little more now; --env-arg {old_capsules.ARGUMENT}=true restores their old masses."
)
_CONTACTS = (
    " Contact forces in the observation always read zero under mujoco-py 2, and a policy that never saw "
    "real ones can be ruined by them."
)


def _build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    rest = dict(args)
    is_old = require_truth(old_capsules.ARGUMENT, rest.pop(old_capsules.ARGUMENT, False))
    env = build_bare(env_id, rest, render)
    if is_old:
        old_capsules.restore_old_masses(env)
    return env


def _task(name: str, version: int, observations: int, actions: int) -> Task:
    spec = gym.spec(f"{name}-v{version}")
    variants = [Variant(Layout.box(observations), Layout.box(actions))]
    if spec.id == "Ant-v4":
        variants.append(Variant(Layout.box(111), Layout.box(actions), _OLD_ANT))
    return Task(
        spec.id,
        "MuJoCo",
        partial(_build, spec.id),
        spec.max_episode_steps,
        tuple(variants),
        reusable=True,
        reward_threshold=spec.reward_threshold,
        simulators=("gymnasium", "mujoco"),
        needs_gl=True,
        maker=partial(maker_of, spec.id),
    )


_TASKS = [
    _task(name, version, observations, actions)
    for name, (in_v4, in_v5, actions) in _SIZES.items()
    for version, observations in ((5, in_v5), (4, in_v4))
    if observations is not None
]
# v4 kept the observations of v2 and v3; v5 did not.
_RETIRED = {
    f"{name}-v{version}": (
        f"{name}-v4" if in_v4 else f"{name}-v5",
        _REBOUND + (_CONTACTS if name.startswith(("Ant", "Humanoid")) else ""),
    )
    for name, (in_v4, _, _) in _SIZES.items()
    for version in (1, 2, 3)
} | {"Pusher-v4": ("Pusher-v5", "Its object is heavier there, so returns may differ.")}

FAMILY = Listed(_TASKS, _RETIRED)
