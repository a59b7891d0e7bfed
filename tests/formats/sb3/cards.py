"""A plugin with a game in which a card can be played only once."""

import gymnasium as gym
import numpy as np

import rollscope


class Cards(gym.Env):
    """Each of three steps pays the sum of the cards played, one from each hand."""

    def __init__(self, hands=1):
        self.action_space = gym.spaces.MultiDiscrete([5] * hands) if hands > 1 else gym.spaces.Discrete(5)
        self.observation_space = gym.spaces.Dict(luck=gym.spaces.Box(-1, 1, (3,)))
        self.hands = hands

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.held = np.ones((self.hands, 5), bool)
        return self.look(), {}

    def look(self):
        return {"luck": self.np_random.uniform(-1, 1, 3).astype(np.float32)}

    def step(self, action):
        if not self.held[range(self.hands), action].all():
            raise ValueError("that card is gone")
        self.held[range(self.hands), action] = False
        return self.look(), float(np.sum(action)), self.held[0].sum() == 2, False, {}

    def action_masks(self):
        assert self.held[0].sum() > 2
        return self.held.ravel()


rollscope.register_env("Cards", Cards)
