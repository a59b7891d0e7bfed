"""An environment that shows the same short episode whatever is done in it, in Gym's API of any age."""

import numpy as np

try:
    import gymnasium as gym
except ImportError:
    import gym

spaces = gym.spaces
STEPS = 8
RECEIVED = {}
"""The latest action at each step."""


def box(*shape):
    return spaces.Box(-5.0, 5.0, shape, np.float32)


def space(name):
    if name.startswith("image"):
        return spaces.Box(0, 255, tuple(int(size) for size in name.split("-")[1:]), np.uint8)
    return {
        "box": box(3),
        "matrix": box(2, 3),
        "frame": box(10, 10, 1),
        "ram": spaces.Box(0, 255, (128,), np.uint8),
        "discrete": spaces.Discrete(3),
        "multi": spaces.MultiDiscrete([2, 3]),
        "dict": spaces.Dict({"a": box(2), "b": spaces.Discrete(3), "c": spaces.Dict({"d": box(1)})}),
        "tuple": spaces.Tuple([spaces.Discrete(3), box(2)]),
        "mixed": spaces.Tuple([box(10, 10, 1), box(2)]),
        "torque": spaces.Box(np.float32([-0.4, 0.0]), np.float32([0.4, 3.0])),
    }[name]


def draw(of, random):
    if isinstance(of, spaces.Dict):
        return {key: draw(part, random) for key, part in of.spaces.items()}
    if isinstance(of, spaces.Tuple):
        return tuple(draw(part, random) for part in of.spaces)
    if isinstance(of, spaces.Discrete):
        return int(random.randint(of.n))
    if isinstance(of, spaces.MultiDiscrete):
        return random.randint(of.nvec)
    if of.dtype == np.uint8:
        return random.randint(0, 4 if len(of.shape) == 3 else 256, of.shape).astype(np.uint8)
    return random.uniform(-2, 3, of.shape).astype(np.float32)


class Toy(gym.Env):
    def __init__(self, config):
        self.observation_space, self.action_space = space(config["sees"]), space(config["does"])
        self.modern = gym.__name__ == "gymnasium"

    def reset(self, *, seed=None, options=None):
        # RandomState's stream is the same in every NumPy.
        self.random, self.time = np.random.RandomState(0), 0
        observation = draw(self.observation_space, self.random)
        return (observation, {}) if self.modern else observation

    def step(self, action):
        RECEIVED[self.time] = np.asarray(action).tolist()
        self.time += 1
        result = draw(self.observation_space, self.random), self.random.uniform(-2, 2), self.time == STEPS
        return (*result, False, {}) if self.modern else (*result, {})
