"""The physics of Gymnasium's classic control tasks."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rollscope.envs.perturbations.world import World, along_a_line, has_constant, with_constants

REWRITTEN = "its equations are not those that Rollscope knows"
GRAVITY_FACTOR, MOTOR_FACTOR = "gravity_factor", "motor_factor"
"""Attributes that tell a vectorised task of a constant that was multiplied in Gymnasium's code."""
_SMOOTH = {"friction": "its equations have no friction", "damping": "its equations have no damping"}
_MASSLESS = {**_SMOOTH, "mass": "its equations have no mass"}


class _Classic(World):
    _pushed = 1
    """The entry of the state that a shove adds to."""

    def lacks(self) -> dict[str, str]:
        return _SMOOTH

    def shove(self, speed: float, angle: float) -> None:
        # In place, since a vectorised task's state is a view.
        self.env.state = state = np.asarray(self.env.state)
        state[self._pushed] += along_a_line(speed, angle)


class _CartPole(_Classic):
    def scale(self, factors: Mapping[str, float]) -> None:
        env = self.env
        if "mass" in factors:
            self.multiply(factors["mass"], "masscart", "masspole")
            self.put(total_mass=env.masspole + env.masscart, polemass_length=env.masspole * env.length)
        if "gravity" in factors:
            self.multiply(factors["gravity"], "gravity")
        if "motor" in factors:
            self.multiply(factors["motor"], "force_mag")


class _Acrobot(_Classic):
    _pushed, _GRAVITY = 2, 9.8

    def lacks(self) -> dict[str, str]:
        return _SMOOTH | ({} if has_constant(self.env._dsdt, self._GRAVITY) else {"gravity": REWRITTEN})

    def scale(self, factors: Mapping[str, float]) -> None:
        if "mass" in factors:
            self.multiply(factors["mass"], "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI")
        if "gravity" in factors:
            self.put(_dsdt=with_constants(self.env._dsdt, {self._GRAVITY: factors["gravity"]}))
            self.put(**{GRAVITY_FACTOR: factors["gravity"]})
        if "motor" in factors:
            self.put(AVAIL_TORQUE=[torque * factors["motor"] for torque in self.env.AVAIL_TORQUE])


class _MountainCar(_Classic):
    def lacks(self) -> dict[str, str]:
        return _MASSLESS

    def scale(self, factors: Mapping[str, float]) -> None:
        if "gravity" in factors:
            self.multiply(factors["gravity"], "gravity")
        if "motor" in factors:
            self.multiply(factors["motor"], "force")


class _ContinuousMountainCar(_Classic):
    _GRAVITY = 0.0025

    def lacks(self) -> dict[str, str]:
        return _MASSLESS | ({} if has_constant(self.env.step, self._GRAVITY) else {"gravity": REWRITTEN})

    def scale(self, factors: Mapping[str, float]) -> None:
        if "gravity" in factors:
            self.put(step=with_constants(self.env.step, {self._GRAVITY: factors["gravity"]}))
            self.put(**{GRAVITY_FACTOR: factors["gravity"]})
        if "motor" in factors:
            self.multiply(factors["motor"], "power")


class _Pendulum(_Classic):
    _GEAR = 3.0
    """What its torque is multiplied by. `max_torque` is only a limit."""

    def lacks(self) -> dict[str, str]:
        weightless = {} if self.env.g else {"gravity": "its gravity is zero"}
        return (
            _SMOOTH | weightless | ({} if has_constant(self.env.step, self._GEAR) else {"motor": REWRITTEN})
        )

    def scale(self, factors: Mapping[str, float]) -> None:
        if "mass" in factors:
            self.multiply(factors["mass"], "m")
        if "gravity" in factors:
            self.multiply(factors["gravity"], "g")
        if "motor" in factors:
            self.put(step=with_constants(self.env.step, {self._GEAR: factors["motor"]}))
            self.put(**{MOTOR_FACTOR: factors["motor"]})


WORLDS: dict[str, type[World]] = {
    "CartPoleEnv": _CartPole,
    "AcrobotEnv": _Acrobot,
    "MountainCarEnv": _MountainCar,
    "Continuous_MountainCarEnv": _ContinuousMountainCar,
    "PendulumEnv": _Pendulum,
}
"""By the name of Gymnasium's class."""
