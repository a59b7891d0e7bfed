"""Gymnasium's own tasks that are written in JAX."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope.envs.families.packages import JAX
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.task import Task


def _build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    JAX.load(env_id)
    from gymnasium.wrappers.jax_to_numpy import JaxToNumpy

    return JaxToNumpy(build_bare(env_id, args, render))


# Without their spaces, so that they are not offered beside the tasks that they copy.
FAMILY = Listed(
    [
        Task(
            spec.id,
            "JAX",
            partial(_build, spec.id),
            spec.max_episode_steps,
            reusable=True,
            reward_threshold=spec.reward_threshold,
            simulators=("gymnasium", "jax"),
        )
        for spec in list(gym.registry.values())
        if spec.namespace in ("phys2d", "tabular")
    ],
    {},
)
