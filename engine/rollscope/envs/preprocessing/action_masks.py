"""Puts the environment's mask of allowed actions beside each observation, where a policy can read it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.task import Task
from rollscope.envs.truth import endings
from rollscope.errors import BadInput

OBSERVATION, MASK = "observation", "allowed_actions"
# The name that sb3-contrib calls, then those of the methods that people hand to its `ActionMasker`.
MASK_NAMES = ("action_masks", "action_mask", "valid_action_mask", "get_action_mask", "get_action_masks")

Source = Callable[[Any, Mapping[str, Any]], Any]
"""From a step's observation and `info` to the mask."""


def branches(space: Space[Any]) -> list[int]:
    """How many entries of a mask each choice takes. A switch takes two, for off and on."""
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return space.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * spaces.flatdim(space)
    raise BadInput(f"Only discrete actions can be masked, not {space}. Choose another environment.")


def has_mask(observations: Space[Any]) -> bool:
    return isinstance(observations, spaces.Dict) and set(observations.keys()) == {OBSERVATION, MASK}


class _WithMask(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], task: Task) -> None:
        super().__init__(env)
        self._id, self._width = task.id, sum(branches(env.action_space))
        mask = spaces.MultiBinary(self._width)
        self.observation_space = spaces.Dict([(OBSERVATION, env.observation_space), (MASK, mask)])
        self._source = _method(env, MASK_NAMES[0]) or self._other_source()

    def _other_source(self) -> Source:
        """Only a reset shows what `info` holds, and a run without a mask must not start."""
        observation, info = self.env.reset(seed=0)
        for name in MASK_NAMES:
            if name in info:
                return lambda _, info: info[name]
            if isinstance(observation, Mapping) and name in observation:
                return lambda observation, _: observation[name]
            if source := _method(self.env, name):
                return source
        raise BadInput(
            f"The policy chooses among the allowed actions, but {self._id} has no action_masks() method and "
            'no info["action_mask"]. Register the environment in a --plugin with the mask that training '
            "used. If training allowed every action, set action_mask=off."
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return {OBSERVATION: observation, MASK: self._mask(observation, info)}, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # Training never asks for the mask of an episode that has ended, so an environment need not have one.
        is_over = any(endings(terminated, truncated))
        mask = np.ones(self._width, np.int8) if is_over else self._mask(observation, info)
        return {OBSERVATION: observation, MASK: mask}, reward, terminated, truncated, info

    def _mask(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        given = self._source(observation, info)
        # Gymnasium's own masks have an array for each choice.
        is_nested = isinstance(given, list | tuple) and len(given) and np.ndim(given[0])
        mask = np.concatenate([np.ravel(part) for part in given]) if is_nested else np.ravel(given)
        if mask.size != self._width:
            raise BadInput(
                f"The action mask of {self._id} has {mask.size} entries, but its actions need {self._width}. "
                "Make it true or false for each action."
            )
        return mask.astype(bool).view(np.int8)


def _method(env: gym.Env[Any, Any], name: str) -> Source | None:
    """Of the environment or one of its wrappers, if it needs no arguments."""
    try:
        method = env.get_wrapper_attr(name)
        inspect.signature(method).bind()
    except (AttributeError, TypeError):
        return None
    return lambda *_: method()


STEPS = {"action_mask": _WithMask}
