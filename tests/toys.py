"""A plugin of toy environments whose right answers are known, and of a format for them."""

import json
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import rollscope


class Counter(gym.Env):
    """Seed s ends after s % 5 + 1 steps, each paying 1 + the action. Even seeds terminate; odd ones time out.

    With `flag`, success is reported on the first two steps. With `fault`, seed `at` goes wrong on step 1.
    With `wait_for`, seeds from `at` stall until that file exists.
    """

    metadata = {"render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, flag=None, fault=None, at=0, wait_for=None, steps=None, bonus_from=None):
        self.flag, self.fault, self.at, self.wait_for, self.steps = flag, fault, at, wait_for, steps
        self.bonus = float(Path(bonus_from).read_text()) if bonus_from else 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode_seed, self.step_count = seed, 0
        return np.array([seed, 0.0]), {}

    def step(self, action):
        seed, reward = self.episode_seed, 1 + float(action[0]) + self.bonus
        if self.wait_for and seed >= self.at:
            Path(f"{self.wait_for}.stalled").touch()
            while not Path(self.wait_for).exists():
                time.sleep(0.02)
        if self.fault and seed == self.at:
            reward = self.go_wrong()
        self.step_count += 1
        over = self.step_count == (self.steps or seed % 5 + 1)
        info = {self.flag: self.step_count <= 2} if self.flag else {}
        return np.array([seed, self.step_count]), reward, over and seed % 2 == 0, over and seed % 2 == 1, info

    def go_wrong(self):
        if self.fault == "raise":
            raise RuntimeError("the gearbox fell off")
        if self.fault == "segfault":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # In a worker that has drawn a video, pygame would turn it into an abort.
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "memory":
            self.ballast = np.ones(50_000_000)
        if self.fault in ("hang", "memory"):
            time.sleep(600)
        return {"nan": np.nan, "huge": 1e308}[self.fault]

    def render(self):
        return np.full((32, 321, 3), self.step_count % 256, np.uint8)


def noisy(**args):
    print("chatter from a plugin")
    return Counter(**args)


def load_constant(path):
    """A `.toy` file holds the action to take at every step."""
    action = json.loads(path.read_text())
    return lambda observation: [action]


rollscope.register_env("Counter", Counter, horizon=50)
rollscope.register_env("Noisy", noisy, horizon=50)
rollscope.register_env("Endless", lambda: Counter(steps=-1))
rollscope.register_format("toy", "*.toy", load_constant, env="Counter")
