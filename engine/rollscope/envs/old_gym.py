"""Environments written for `gym` before 0.26, behind today's interface."""

from __future__ import annotations

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.envs.truth import require_truth
from rollscope.errors import BadInput


def modernise(env: Any, render: bool) -> gym.Env[Any, Any]:
    """A Gymnasium environment as it is, and any other behind an adapter."""
    return env if isinstance(env, gym.Env) and _seeds_at_reset(env) else _Adapter(env, render)


def _seeds_at_reset(env: Any) -> bool:
    # Wrappers take **kwargs whatever the environment inside them takes.
    inner = getattr(env, "unwrapped", env)
    parameters = inspect.signature(inner.reset).parameters.values()
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
    return _takes(inner.reset, "seed") or (takes_any and not hasattr(inner, "seed"))


def _takes(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def _space(space: Any) -> gym.Space[Any]:
    if isinstance(space, gym.Space):
        return space
    match type(space).__name__:
        case "Box":
            return spaces.Box(np.array(space.low), np.array(space.high), dtype=space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Dict":
            return spaces.Dict([(key, _space(part)) for key, part in space.spaces.items()])
        case "Tuple":
            return spaces.Tuple([_space(part) for part in space.spaces])
    raise BadInput(f"{type(space).__name__} spaces are not supported. Wrap the environment to use a Box.")


class _Adapter(gym.Env[Any, Any]):
    def __init__(self, env: Any, render: bool) -> None:
        self._env = env
        self.observation_space, self.action_space = _space(env.observation_space), _space(env.action_space)
        metadata = getattr(env, "metadata", None) or {}
        fps = metadata.get("render_fps") or metadata.get("video.frames_per_second")
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}
        self.render_mode = "rgb_array" if render else None
        self._seeds_at_reset = _seeds_at_reset(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if not self._seeds_at_reset and hasattr(self._env, "seed"):
            self._env.seed(seed)
        result = self._env.reset(seed=seed) if self._seeds_at_reset else self._env.reset()
        with_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if with_info else (result, {})

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        done = require_truth("done", done)
        truncated = done and require_truth("TimeLimit.truncated", info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def render(self) -> Any:
        inner = getattr(self._env, "unwrapped", self._env)
        if not hasattr(inner, "render"):
            return None
        return self._env.render(mode="rgb_array") if _takes(inner.render, "mode") else self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()
