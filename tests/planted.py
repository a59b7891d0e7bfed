"""A plugin with an environment whose failures have known causes."""

import gymnasium as gym
import numpy as np

import rollscope

WIDTH, STEPS = 24, 6
CAUSES = {
    "low": lambda start, coin: start[3] < 0.3,
    "corner": lambda start, coin: start[3] < 0.5 and start[7] > 0.5,
    "rare": lambda start, coin: start[5] > 0.99,
    "coin": lambda start, coin: coin < 0.4,
    "never": lambda start, coin: False,
}


def start_of(seed):
    return np.random.default_rng(seed).random(WIDTH + 1)


def fails(cause, seed):
    return bool(CAUSES[cause](start_of(seed), start_of(seed)[-1]))


class Planted(gym.Env):
    """An episode fails from the starts that `cause` names, unless the action is positive.

    A failure drifts left in odd seeds and right in even ones. It shows by a flag, an early end or its return.
    """

    observation_space = gym.spaces.Box(0, 1, (WIDTH,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, cause="low", shows="flag"):
        self.cause, self.shows = cause, shows

    def reset(self, *, seed=None, options=None):
        self.episode_seed, self.steps = seed, 0
        self.start, self.is_doomed = start_of(seed)[:WIDTH], fails(self.cause, seed)
        return self.start, {}

    def step(self, action):
        self.steps += 1
        is_failing = self.is_doomed and action[0] <= 0
        info = {"Drift": is_failing * self.steps * (-1) ** self.episode_seed, "cost": 2.0 * is_failing}
        info |= {"success": not is_failing} if self.shows == "flag" else {}
        reward = 1 + 0.1 * self.start[0] - (self.shows == "return" and is_failing)
        is_over = self.steps == (2 if self.shows == "ending" and is_failing else STEPS)
        return self.start, reward, is_over, False, info


rollscope.register_env("Planted", Planted, horizon=STEPS)
