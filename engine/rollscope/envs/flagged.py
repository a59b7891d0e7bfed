"""Success flags for the tasks that have a goal but do not report it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym


class Flagged(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `success` to each step's info. `judge` gets the observation, reward, terminated and info."""

    def __init__(
        self, env: gym.Env[Any, Any], judge: Callable[[Any, Any, bool, dict[str, Any]], Any]
    ) -> None:
        super().__init__(env)
        self._judge = judge

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        success = bool(self._judge(observation, reward, terminated, info))
        return observation, reward, terminated, truncated, {**info, "success": success}
