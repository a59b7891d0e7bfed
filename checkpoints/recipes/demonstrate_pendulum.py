"""Records a scripted swing-up of Pendulum-v1, as demonstrations for `train_gp.py`.

python checkpoints/recipes/demonstrate_pendulum.py checkpoints/gp-pendulum/demonstrations.npz
"""

from __future__ import annotations

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np

ENV_ID = "Pendulum-v1"
TRAJECTORIES, STEPS = 25, 70
# Far from the seeds that evaluations use.
FIRST_SEED = 1_000_000
# Pushes the pendulum off the controller's path, so that the recordings show how to recover.
DISTURBANCE = 0.5


def controller(observation: np.ndarray) -> np.ndarray:
    """Pumps in the energy of standing upright, then balances with a proportional-derivative law."""
    cos, sin, speed = observation
    if cos > 0.85:
        torque = -10 * np.arctan2(sin, cos) - 2 * speed
    else:
        missing = 15 * (1 - cos) - speed**2 / 2
        torque = 0.5 * missing * speed
    return np.clip([torque], -2, 2).astype(np.float32)


def record() -> tuple[np.ndarray, np.ndarray]:
    """Observations and the controller's actions, [trajectories, steps, size]."""
    env, noise = gym.make(ENV_ID), np.random.default_rng(0)
    observations = np.empty((TRAJECTORIES, STEPS, 3), np.float32)
    actions = np.empty((TRAJECTORIES, STEPS, 1), np.float32)
    for trajectory in range(TRAJECTORIES):
        observation, _ = env.reset(seed=FIRST_SEED + trajectory)
        for step in range(STEPS):
            action = controller(observation)
            observations[trajectory, step], actions[trajectory, step] = observation, action
            observation, *_ = env.step(action + DISTURBANCE * noise.standard_normal(1))
    return observations, actions


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    observations, actions = record()
    output.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(output, observations=observations, actions=actions, env_id=ENV_ID)


if __name__ == "__main__":
    main()
