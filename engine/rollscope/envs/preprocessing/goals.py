"""The row that a script makes of a dictionary of observations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from rollscope.envs.task import Task
from rollscope.errors import BadInput


def _join_parts(env: gym.Env[Any, Any], task: Task, names: Sequence[str]) -> gym.Env[Any, Any]:
    parts = getattr(env.observation_space, "spaces", {})
    if (
        not isinstance(parts, dict)
        or not names
        or not all(isinstance(parts.get(one), spaces.Box) for one in names)
    ):
        raise BadInput(f"The observations of {task.id} have no {' and '.join(names)}. Use observations=raw.")
    space = spaces.flatten_space(spaces.Tuple(parts[one] for one in names))
    return wrappers.TransformObservation(
        env, lambda seen: np.concatenate([np.ravel(seen[one]) for one in names], dtype=space.dtype), space
    )


STEPS = {"join_parts": _join_parts}
