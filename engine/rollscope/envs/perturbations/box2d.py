"""The physics of Gymnasium's Box2D tasks, which build their bodies anew at each reset."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from rollscope.envs.perturbations.classic import REWRITTEN
from rollscope.envs.perturbations.world import World, along_a_line, has_constant, with_constants

_UNDAMPED = {"damping": "its joints have no damping"}


class _Box2D(World):
    def lacks(self) -> dict[str, str]:
        return _UNDAMPED

    def scale(self, factors: Mapping[str, float]) -> None:
        pass

    def scale_built(self, factors: Mapping[str, float]) -> None:
        world = self.env.world
        for body in world.bodies:
            for fixture in body.fixtures:
                fixture.density *= factors.get("mass", 1)
                # A contact takes the geometric mean of its two fixtures', so it is multiplied once.
                fixture.friction *= factors.get("friction", 1)
            if "mass" in factors:
                body.ResetMassData()
        for contact in world.contacts:
            contact.ResetFriction()


def _add_velocity(bodies: list[Any], x: float, y: float) -> None:
    """To the limbs too, or they would take some of it back at once."""
    for body in bodies:
        body.linearVelocity += (x, y)


class _Lander(_Box2D):
    _ENGINES = ("MAIN_ENGINE_POWER", "SIDE_ENGINE_POWER")

    def lacks(self) -> dict[str, str]:
        is_known = all(has_constant(self.env.step, name) for name in self._ENGINES)
        return _UNDAMPED | ({} if is_known else {"motor": REWRITTEN})

    def scale(self, factors: Mapping[str, float]) -> None:
        if "gravity" in factors:
            self.multiply(factors["gravity"], "gravity")
        if "motor" in factors:
            self.put(step=with_constants(self.env.step, dict.fromkeys(self._ENGINES, factors["motor"])))

    def shove(self, speed: float, angle: float) -> None:
        _add_velocity([self.env.lander, *self.env.legs], along_a_line(speed, angle), 0)


class _Geared:
    """A joint whose motor is given a multiple of the torque that is asked for."""

    def __init__(self, joint: Any, factor: float) -> None:
        vars(self).update(_joint=joint, _factor=factor)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._joint, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._joint, name, value * self._factor if name == "maxMotorTorque" else value)


class _Walker(_Box2D):
    _gravity: tuple[float, ...] | None = None

    def scale(self, factors: Mapping[str, float]) -> None:
        if "gravity" in factors:
            self._gravity = tuple(self.env.world.gravity)
            self.env.world.gravity = [one * factors["gravity"] for one in self._gravity]

    def scale_built(self, factors: Mapping[str, float]) -> None:
        super().scale_built(factors)
        if "motor" in factors:
            # Not by MOTORS_TORQUE, which also sets the cost of an action.
            self.env.joints = [_Geared(joint, factors["motor"]) for joint in self.env.joints]

    def restore(self) -> None:
        if self._gravity:
            self.env.world.gravity, self._gravity = self._gravity, None

    def shove(self, speed: float, angle: float) -> None:
        _add_velocity([self.env.hull, *self.env.legs], along_a_line(speed, angle), 0)


class _Car(_Box2D):
    _CONSTANTS = (
        ("mass", "WHEEL_MOMENT_OF_INERTIA"),
        ("friction", "FRICTION_LIMIT"),
        ("motor", "ENGINE_POWER"),
    )

    def lacks(self) -> dict[str, str]:
        return _UNDAMPED | {"gravity": "it is seen from above, and has no gravity"}

    def scale_built(self, factors: Mapping[str, float]) -> None:
        super().scale_built(factors)
        car = self.env.car
        car.step = with_constants(car.step, {name: factors.get(kind, 1) for kind, name in self._CONSTANTS})

    def shove(self, speed: float, angle: float) -> None:
        car = self.env.car
        _add_velocity([car.hull, *car.wheels], speed * math.cos(angle), speed * math.sin(angle))


WORLDS: dict[str, type[World]] = {"LunarLander": _Lander, "BipedalWalker": _Walker, "CarRacing": _Car}
"""By the name of Gymnasium's class."""
