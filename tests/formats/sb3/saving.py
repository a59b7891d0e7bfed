"""Small models saved by the real library, in environments that are nothing but spaces."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from rollscope.policies.protocol import Setup

VECTOR = spaces.Box(-5, 5, (4,))
TORQUE = spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5]))


class Noise(gym.Env):
    """Observations drawn from the space, the same for the same seed."""

    def __init__(self, observations=VECTOR, actions=TORQUE):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def make_model(algorithm, env=None, policy="MlpPolicy", *, options=None, **settings):
    """Its weights are shaken, since fresh ones give nearly the same action everywhere."""
    if algorithm.__name__ in ("SAC", "TQC", "CrossQ", "TD3", "DDPG", "DQN", "QRDQN"):
        settings = {"buffer_size": 50, **settings}
    elif algorithm.__name__ != "ARS":
        settings = {"n_steps": 8, **({} if algorithm.__name__ == "A2C" else {"batch_size": 8}), **settings}
    options = dict(options or {}) if policy == "LinearPolicy" else {"net_arch": [8, 6], **(options or {})}
    model = algorithm(policy, env or Noise(), policy_kwargs=options, seed=0, device="cpu", **settings)
    for name, weight in model.policy.state_dict().items():
        if name.endswith("ra_var"):
            weight += torch.rand_like(weight)
        elif weight.is_floating_point():
            weight += torch.randn_like(weight) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2)
    return model


def sample(space, count, seed=0):
    space.seed(seed)
    return concatenate(
        space, [space.sample() for _ in range(count)], create_empty_array(space, count, np.zeros)
    )


def build(checkpoint, env, **options):
    return checkpoint.build(Setup(env.observation_space, env.action_space, cache=None, **options))
