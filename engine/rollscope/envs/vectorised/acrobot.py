"""Acrobot's equations, for the episodes that are still playing.

They are in plain floats. On a shard's short arrays their 200 operations would cost more, not least since
the episodes end at different times. The order of operations is Gymnasium's, so that the last bits agree.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import cos, pi, sin
from typing import Any

import numpy as np

from rollscope.envs.perturbations.classic import GRAVITY_FACTOR
from rollscope.envs.vectorised.classic import invalid
from rollscope.envs.vectorised.protocol import Transitions

_Accelerations = Callable[[float, float, float, float, float], tuple[float, float]]


def _accelerations_of(env: Any) -> _Accelerations:
    """Of both joints, by Sutton and Barto's equations. Products of constants are taken out."""
    g, inertia, quarter = 9.8 * getattr(env, GRAVITY_FACTOR, 1), env.LINK_MOI, pi / 2.0
    upper, lower, length = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1
    upper_centre, centre = env.LINK_COM_POS_1, env.LINK_COM_POS_2
    own, squares, square = upper * upper_centre**2, length**2 + centre**2, centre**2
    reach, twice_reach, swing = length * centre, 2 * length * centre, lower * length * centre
    twice_swing, loose = 2 * lower * length * centre, lower * centre**2 + inertia
    lower_weight, upper_weight = lower * centre * g, (upper * upper_centre + lower * length) * g

    def accelerations(
        first: float, second: float, spin1: float, spin2: float, torque: float
    ) -> tuple[float, float]:
        cosine, sine = cos(second), sin(second)
        whole = own + lower * (squares + twice_reach * cosine) + inertia + inertia
        shared = lower * (square + reach * cosine) + inertia
        pull2 = lower_weight * cos(first + second - quarter)
        pull1 = (
            -swing * spin2**2 * sine
            - twice_swing * spin2 * spin1 * sine
            + upper_weight * cos(first - quarter)
            + pull2
        )
        lower_joint = (torque + shared / whole * pull1 - swing * spin1**2 * sine - pull2) / (
            loose - shared**2 / whole
        )
        return -(shared * lower_joint + pull1) / whole, lower_joint

    return accelerations


def _wrapped(angle: float) -> float:
    while angle > pi:
        angle -= 2 * pi
    while angle < -pi:
        angle += 2 * pi
    return angle


class Acrobots:
    def __init__(self, envs: Sequence[Any]) -> None:
        self._envs, self._accelerations = envs, _accelerations_of(envs[0])
        self._observations = np.zeros((len(envs), 6), np.float32)

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> Transitions:
        env, taken, failures = self._envs[0], actions.tolist(), invalid(actions, 3, rows)
        observations, is_up = self._observations.copy(), np.zeros(len(actions), bool)
        played, seen = [], list[float]()
        for row in rows:
            if row in failures:
                continue
            one = self._envs[row]
            try:
                one.state = first, second, spin1, spin2 = self._advanced(
                    one.state, env.AVAIL_TORQUE[taken[row]]
                )
            except (OverflowError, ValueError) as error:
                failures[row] = error
                continue
            height = cos(first)
            played.append(row)
            seen += height, sin(first), cos(second), sin(second), spin1, spin2
            if -height - cos(second + first) > 1.0:
                is_up[row] = True
        observations[played] = np.array(seen).reshape(-1, 6)
        return Transitions(observations, is_up - 1.0, is_up, failures=failures)

    def _advanced(self, state: Any, torque: float) -> tuple[float, float, float, float]:
        """By one step of the classic Runge-Kutta method."""
        env, accelerations = self._envs[0], self._accelerations
        first, second, u1, v1 = state if type(state) is tuple else state.tolist()
        whole, half, sixth = env.dt, env.dt / 2.0, env.dt / 6.0
        a1, b1 = accelerations(first, second, u1, v1, torque)
        u2, v2 = u1 + half * a1, v1 + half * b1
        a2, b2 = accelerations(first + half * u1, second + half * v1, u2, v2, torque)
        u3, v3 = u1 + half * a2, v1 + half * b2
        a3, b3 = accelerations(first + half * u2, second + half * v2, u3, v3, torque)
        u4, v4 = u1 + whole * a3, v1 + whole * b3
        a4, b4 = accelerations(first + whole * u3, second + whole * v3, u4, v4, torque)
        spin1, spin2 = u1 + sixth * (a1 + 2 * a2 + 2 * a3 + a4), v1 + sixth * (b1 + 2 * b2 + 2 * b3 + b4)
        return (
            _wrapped(first + sixth * (u1 + 2 * u2 + 2 * u3 + u4)),
            _wrapped(second + sixth * (v1 + 2 * v2 + 2 * v3 + v4)),
            min(max(spin1, -env.MAX_VEL_1), env.MAX_VEL_1),
            min(max(spin2, -env.MAX_VEL_2), env.MAX_VEL_2),
        )
