"""`PointGoal-v0`: move a point in a square to a goal.

The rules are those of `SimpleTransferEnvironment` in ML-Agents' `transfer_test_envs.py` (commit 05e998b),
in two dimensions. Outside Rollscope: `gymnasium.make("rollscope.envs.point_goal:PointGoal-v0")`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.errors import BadInput, did_you_mean

ID = "PointGoal-v0"
# The original counts each dimension's move against its limit of 1000.
HORIZON = 500
STEP = 0.1
TOLERANCE = 0.1
REWARD = -0.01
_DISTRACTORS = 10


@dataclass(frozen=True)
class View:
    """How the position is shown. The goal's two coordinates always come first."""

    width: int
    show: Callable[[float, float, np.random.Generator], tuple[float, ...]]


VIEWS = {
    "normal": View(4, lambda x, y, rng: (x, y)),
    "rich1": View(5, lambda x, y, rng: (x + y, x - y, x * y)),
    "rich2": View(5, lambda x, y, rng: (x * y, 2 * x + y, 2 * x - y)),
    "long-n": View(14, lambda x, y, rng: (x, y, *rng.standard_normal(_DISTRACTORS).tolist())),
    "longpre-n": View(14, lambda x, y, rng: (*rng.standard_normal(_DISTRACTORS).tolist(), x, y)),
}


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))


class PointGoal(gym.Env[np.ndarray, np.ndarray]):
    """Each step costs 0.01. `reset(options={"start": …, "goal": …})` sets up a chosen episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, obs: str = "normal", goal: str = "hard", discrete: bool = False, render_mode: str | None = None
    ) -> None:
        if obs in ("long", "longpre"):
            raise BadInput(
                f"{ID} has no obs={obs}: that observation type has no public definition, and {obs}-n is a "
                "different one. Register your own environment with --plugin and choose it with --env."
            )
        if not isinstance(obs, str) or obs not in VIEWS:
            raise BadInput(
                f"{ID} has no obs={obs}.{did_you_mean(str(obs), VIEWS)} Choose one of: {', '.join(VIEWS)}."
            )
        if goal not in ("hard", "easy"):
            raise BadInput(f"{ID} has no goal={goal}. Choose hard or easy.")
        if discrete not in (True, False):
            raise BadInput(f"{ID} has no discrete={discrete}. Choose true or false.")
        self._view, self._easy, self._discrete = VIEWS[obs], goal == "easy", discrete
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self._view.width,), np.float32)
        self.action_space = gym.spaces.MultiDiscrete([2, 2]) if discrete else gym.spaces.Box(-1, 1, (2,))
        self.goal = (0.0, 0.0)
        self.trail = [(0.0, 0.0)]
        self._success = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        rng, options = self.np_random, options or {}
        gx, gy = options.get("goal", rng.choice([-1.0, 1.0], 2) if self._easy else rng.uniform(-1, 1, 2))
        x, y = options.get("start", rng.uniform(-1, 1, 2))
        self.goal, self.trail, self._success = (float(gx), float(gy)), [(float(x), float(y))], False
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        dx, dy = np.asarray(action).tolist()
        if self._discrete:
            dx, dy = 1 if dx else -1, 1 if dy else -1
        x, y = self.trail[-1]
        x, y = _clip(x + _clip(dx, STEP), 1.0), _clip(y + _clip(dy, STEP), 1.0)
        self.trail.append((x, y))
        self._success = abs(x - self.goal[0]) <= TOLERANCE and abs(y - self.goal[1]) <= TOLERANCE
        # An easy episode ends in any corner, but succeeds only in the goal's.
        terminated = abs(x) == abs(y) == 1 if self._easy else self._success
        return self._observe(), REWARD, terminated, False, {"success": self._success}

    def render(self) -> Any:
        from rollscope.envs.point_goal_picture import draw

        return draw(self.goal, TOLERANCE, self.trail, self._success) if self.render_mode else None

    def _observe(self) -> np.ndarray:
        return np.array((*self.goal, *self._view.show(*self.trail[-1], self.np_random)), np.float32)


gym.register(ID, f"{__name__}:PointGoal", max_episode_steps=HORIZON)
