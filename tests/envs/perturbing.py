"""A plain loop, against which the tests of perturbations compare."""

import numpy as np
from gymnasium import spaces

from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec

SEED = 5
STREAMS = {"obs-noise": 3, "action-noise": 4, "random-action": 5, "push": 6}
"""Stored episodes replay only with these spawn keys, so the tests state them again."""


def make(env_id, levels=None, preprocessing=(), **args):
    return catalogue.make(EnvSpec(env_id, args, tuple(preprocessing), perturbations=levels or {}))


def stream(name, part=0, seed=SEED):
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS[name], part)))


def some_actions(env, count):
    """Each is held for a few steps, so that the body gets somewhere."""
    env.action_space.seed(0)
    return [action for _ in range(0, count, 4) for action in [env.action_space.sample()] * 4][:count]


def unchanged(value):
    return value


def trace(env, actions, *, seed=SEED, act=unchanged, see=unchanged, after_reset=lambda: None):
    """A row for the reset and for each step: the flattened observation, then the reward."""

    def row(observation, reward):
        space, seen = env.observation_space, see(observation)
        parts = seen.values() if isinstance(space, spaces.Dict) else [seen]
        return np.concatenate([*parts, reward], axis=None, dtype=float)

    rows = [row(env.reset(seed=seed)[0], 0)]
    after_reset()
    for action in actions:
        observation, reward, terminated, *_ = env.step(act(action))
        rows.append(row(observation, reward))
        if terminated:
            break
    return np.array(rows)


def differ(one, other):
    """By more than rounding."""
    return one.shape != other.shape or not np.allclose(one, other, rtol=0, atol=1e-5)
