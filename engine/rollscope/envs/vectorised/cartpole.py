"""CartPole's equations of motion on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rollscope.envs.vectorised.protocol import Transitions


class CartPoles:
    def __init__(self, envs: Sequence[Any]) -> None:
        self._env = env = envs[0]
        self._state = np.stack([one.state for one in envs], axis=1)
        for one, column in zip(envs, self._state.T, strict=True):
            one.state = column  # so that a shove reaches it
        self._limits = np.array([[env.x_threshold], [env.theta_threshold_radians]])

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> Transitions:
        env, (_, speed, angle, spin) = self._env, self._state
        cosine, sine = np.cos(angle), np.sin(angle)
        force = np.where(actions, env.force_mag, -env.force_mag)
        push = (force + env.polemass_length * (spin * spin) * sine) / env.total_mass
        inertia = env.length * (4.0 / 3.0 - env.masspole * (cosine * cosine) / env.total_mass)
        turning = (env.gravity * sine - cosine * push) / inertia
        acceleration = push - env.polemass_length * turning * cosine / env.total_mass
        self._state += env.tau * np.array([speed, acceleration, spin, turning])

        beyond = np.abs(self._state[::2]) > self._limits
        failures = {}
        if (invalid := actions >> 1).any():
            failures = {
                row: ValueError(f"{actions[row]} is an invalid action") for row in rows if invalid[row]
            }
        observations = self._state.T.astype(np.float32, order="C")
        return Transitions(observations, np.ones(len(actions)), beyond[0] | beyond[1], failures=failures)
