"""The wrappers of a perturbed environment: one around its physics, and one between it and its policy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, SupportsFloat

import gymnasium as gym

from rollscope.envs.perturbations import channels
from rollscope.envs.perturbations.channels import Channel, Levels
from rollscope.envs.perturbations.draws import draws
from rollscope.envs.perturbations.world import World

STEPS_PER_SHOVE = 50


class Scaled(gym.Wrapper[Any, Any, Any, Any]):
    """Multiplies the physics at each reset, always from the task's own values, and restores it at the end."""

    def __init__(self, env: gym.Env[Any, Any], world: World, factors: Levels) -> None:
        super().__init__(env)
        self._world, self._factors = world, factors

    def reset(self, **settings: Any) -> tuple[Any, dict[str, Any]]:
        world = self._world
        # Before the reset, since some tasks let their bodies settle in it, or observe their masses.
        world.restore()
        world.scale(self._factors)
        start = self.env.reset(**settings)
        if world.was_rewritten():
            # It draws its physics anew, perhaps from the values that it finds.
            world.restore()
            start = self.env.reset(**settings)
            world.scale(self._factors)
        world.scale_built(self._factors)
        return start

    def close(self) -> None:
        self._world.restore()
        super().close()


class Disturbed(gym.Wrapper[Any, Any, Any, Any]):
    """Noise, delays, random actions and shoves. Each of its steps is one of the policy's."""

    def __init__(self, env: gym.Env[Any, Any], world: World | None, levels: Levels) -> None:
        super().__init__(env)
        self.levels, self._world = levels, world
        self.episode_seed: int | None = None
        self._act: Channel | None = None
        self._observe: Channel | None = None
        self.shoves: Iterator[None] | None = None
        """Advanced once before each step."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        levels, self.episode_seed = self.levels, seed
        if channels.OF_ACTIONS & levels.keys():
            self._act = channels.for_one(channels.for_actions, levels, self.action_space, seed)
        if channels.OF_OBSERVATIONS & levels.keys():
            self._observe = channels.for_one(channels.for_observations, levels, self.observation_space, seed)
        if self._world and "push" in levels:
            self.shoves = _shoves(self._world, levels["push"], seed)
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation) if self._observe else observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.shoves:
            next(self.shoves)
        result = self.env.step(self._act(action) if self._act else action)
        return (self._observe(result[0]), *result[1:]) if self._observe else result


def _shoves(world: World, speed: float, seed: int | None) -> Iterator[None]:
    """One in each stretch of steps, so that no episode is spared by chance."""
    for ((when, where),) in draws("push", 0, [seed], (2,)):
        moment = int(when * STEPS_PER_SHOVE)
        for step in range(STEPS_PER_SHOVE):
            if step == moment:
                world.shove(speed, 2 * math.pi * where)
            yield
