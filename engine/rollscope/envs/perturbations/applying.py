"""Which perturbations apply to an environment, and where they go among its wrappers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium as gym

from rollscope.envs.perturbations import box2d, classic
from rollscope.envs.perturbations.channels import Levels, is_continuous, is_picture, simple_parts
from rollscope.envs.perturbations.kinds import FAINTEST_ON_PICTURES, MULTIPLIERS, PERTURBATIONS, in_effect
from rollscope.envs.perturbations.mujoco_world import MujocoWorld, simulation_in
from rollscope.envs.perturbations.world import World
from rollscope.envs.perturbations.wrappers import Disturbed, Scaled
from rollscope.envs.preprocessing.atari import Stack
from rollscope.envs.spec import Step
from rollscope.errors import BadInput

Env: TypeAlias = gym.Env[Any, Any]

_PHYSICAL = (*MULTIPLIERS, "push")
_OF_THE_AGENT = frozenset(
    [
        *("time_feature", "history", "frame_stack", "frame_stack_axis", "action_mask", "zero_contact_forces"),
        *("channels_last", "flatten", "end_on_success", "action_smoothing", "rescale_action", "clip_action"),
    ]
)
"""Steps that remember, count or rearrange for the policy, and take one step for each of its own."""
_UNKNOWN = "Rollscope can change the physics only of MuJoCo, classic control and Box2D tasks"


def split(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
    """The steps beneath noise and delay, and those above them."""
    count = max((place for place, step in enumerate(steps, 1) if step.name not in _OF_THE_AGENT), default=0)
    return steps[:count], steps[count:]


def world_of(env: Env) -> World | None:
    inner, worlds = env.unwrapped, classic.WORLDS | box2d.WORLDS
    for cls in type(inner).__mro__:
        if cls.__module__.startswith("gymnasium.envs.") and cls.__name__ in worlds:
            return worlds[cls.__name__](inner)
    return MujocoWorld(inner) if simulation_in(inner) else None


def obstacles(env_id: str, env: Env, names: Sequence[str] = tuple(PERTURBATIONS)) -> dict[str, str]:
    """A sentence for each of `names` that cannot apply. `env` has the first steps of `split`."""
    reasons = {}
    if not any(is_continuous(one) or is_picture(one) for one in simple_parts(env.observation_space)):
        reasons["obs-noise"] = "its observations are discrete or text"
    continuous = list(filter(is_continuous, simple_parts(env.action_space)))
    if not continuous:
        reasons["action-noise"] = "its actions are discrete"
    elif not all(one.is_bounded() for one in continuous):
        reasons |= dict.fromkeys(("action-noise", "random-action"), "its actions have no bounded range")
    if any(name in _PHYSICAL for name in names):
        reasons |= world.lacks() if (world := world_of(env)) else dict.fromkeys(_PHYSICAL, _UNKNOWN)
    return {name: f"{name} cannot apply to {env_id}: {reasons[name]}." for name in names if name in reasons}


def perturb(env_id: str, env: Env, levels: Levels) -> Env:
    """`env` has the first steps of `split`, and `levels` are checked."""
    if refused := obstacles(env_id, env, list(levels)):
        raise BadInput(" ".join(refused.values()))
    levels, world = in_effect(levels), world_of(env)
    is_faint = levels.get("obs-noise", FAINTEST_ON_PICTURES) < FAINTEST_ON_PICTURES
    if is_faint and not any(map(is_continuous, simple_parts(env.observation_space))):
        raise BadInput(
            f"obs-noise={levels['obs-noise']:g} would be rounded away, since the pictures of {env_id} are "
            f"whole numbers from 0 to 255. Give it in those units, and at least {FAINTEST_ON_PICTURES}."
        )
    if world and (factors := {name: levels.pop(name) for name in MULTIPLIERS if name in levels}):
        env = Scaled(env, world, factors)
    if levels and isinstance(env, Stack):
        # Some Atari steps end in a stack of their own, in which a frame must keep its noise.
        env.env = Disturbed(env.env, world, levels)
        return env
    return Disturbed(env, world, levels) if levels else env
