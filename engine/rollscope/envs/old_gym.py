"""Environments written for `gym` before 0.26, behind today's interface."""

from __future__ import annotations

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.errors import BadInput


def modernise(env: Any, render: bool) -> gym.Env[Any, Any]:
    """A Gymnasium environment as it is, and any other behind an adapter."""
    if isinstance(env, gym.Env) and _takes(env.reset, "seed"):
        return env
    return _Adapter(env, render)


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
        # Wrappers take **kwargs whatever the environment inside them takes.
        self._seeds_at_reset = _takes(getattr(env, "unwrapped", env).reset, "seed")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if not self._seeds_at_reset:
            if hasattr(self._env, "seed"):
                self._env.seed(seed)
            return self._env.reset(), {}
        result = self._env.reset(seed=seed)
        with_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if with_info else (result, {})

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated", False))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        return self._env.render(mode="rgb_array") if _takes(self._env.render, "mode") else self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()
