"""The loop that a user would write, as the reference."""

import gymnasium as gym
import numpy as np

CARTPOLE = ("--env", "CartPole-v1", "--episodes", 3, "--horizon", 200)


def returns_of(act, env_id="CartPole-v1", episodes=3, horizon=200):
    env, totals = gym.make(env_id), []
    for seed in range(episodes):
        observation, total = env.reset(seed=seed)[0], 0.0
        for _ in range(horizon):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
            if terminated or truncated:
                break
        totals.append(total)
    return totals


def linear_returns(*weights, episodes=3):
    return returns_of(lambda observation: int(np.dot(weights, observation) > 0), episodes=episodes)


def returns_in(document):
    return [episode["return"] for episode in document["episodes"]]
