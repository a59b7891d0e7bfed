"""Classic control, with its copies in JAX and those whose velocities are hidden."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rollscope.envs.facts.measures import angle, ended, timed_out
from rollscope.envs.facts.vocabulary import Kind, Names, Reader, Vocabulary

_POLE_LIMIT, _TRACK_END = math.radians(12), 2.4
_CART = Names(
    ("cart position", "cart velocity", "pole angle", "pole angular velocity"),
    actions=("push left", "push right"),
)
_CARTPOLE = Vocabulary(
    lambda env: _CART,
    (
        Kind("ran off the left end of the track", lambda f: f["end.cart_position"] <= -_TRACK_END),
        Kind("ran off the right end of the track", lambda f: f["end.cart_position"] >= _TRACK_END),
        Kind("let the pole tip over to the left", lambda f: f["end.pole_angle"] <= -_POLE_LIMIT),
        Kind("let the pole tip over to the right", lambda f: f["end.pole_angle"] >= _POLE_LIMIT),
    ),
    ("end.pole_angle", "end.cart_position"),
    ending_is_failure=True,
)

_pole_angle = angle(cos=0, sin=1)
_POLE = Names(
    ("", "", "pole angular velocity"),
    # The signed angle jumps at the bottom, so no threshold on it means "hanging down".
    {"pole angle": _pole_angle, "angle from upright": lambda seen: np.abs(_pole_angle(seen))},
    actions=("torque",),
)
SWING_UP = (
    Kind("never swung the pole up", lambda f: f["min.angle_from_upright"] > 0.5),
    Kind(
        "had the pole up but did not keep it there",
        lambda f: (f["min.angle_from_upright"] < 0.3) & (f["end.angle_from_upright"] > 0.8),
    ),
)
_PENDULUM = Vocabulary(lambda env: _POLE, SWING_UP, ("start.angle_from_upright", "end.angle_from_upright"))


def _tip_height(seen: np.ndarray) -> np.ndarray:
    """Above the pivot, in links. The line is at 1."""
    return -seen[:, 0] - (seen[:, 0] * seen[:, 2] - seen[:, 1] * seen[:, 3])


_LINKS = Names(
    ("", "", "", "", "shoulder angular velocity", "elbow angular velocity"),
    {"shoulder angle": angle(cos=0, sin=1), "elbow angle": angle(cos=2, sin=3), "tip height": _tip_height},
    actions=("clockwise torque", "no torque", "anticlockwise torque"),
)
_ACROBOT = Vocabulary(
    lambda env: _LINKS,
    (
        Kind("barely swung", lambda f: f["max.tip_height"] < -1.5),
        Kind("swung, but not up to the line", lambda f: timed_out(f) & (f["max.tip_height"] >= -1.5)),
    ),
    ("max.tip_height", "start.shoulder_angle"),
)

_CAR = Names(("car position", "car velocity"), actions=("push left", "no push", "push right"))
_THROTTLED_CAR = replace(_CAR, actions=("push",))
_MOUNTAIN_CAR = Vocabulary(
    lambda env: _CAR if env.action_space.shape == () else _THROTTLED_CAR,
    (
        # The valley's floor is at -0.52, and the slope is steepest at 0.
        Kind(
            "stayed in the valley", lambda f: (f["max.car_position"] < -0.1) & (f["min.car_position"] > -0.95)
        ),
        Kind(
            "climbed the hill, but not to the flag", lambda f: timed_out(f) & (f["max.car_position"] >= -0.1)
        ),
        Kind(
            "climbed only the hill behind it",
            lambda f: (f["max.car_position"] < -0.1) & (f["min.car_position"] <= -0.95),
        ),
        Kind("took over 150 steps to reach the flag", lambda f: ended(f) & (f["length"] > 150)),
    ),
    ("max.car_position", "start.car_position"),
)


def masked(full: Vocabulary, hidden: Sequence[int], read: Reader, *, dropped: bool = False) -> Vocabulary:
    """The hidden entries are zero, or `dropped`. The reset still draws them, and `read` gives those."""

    def names(env: object) -> Names:
        known = full.names(env)
        shown = ["" if at in hidden else name for at, name in enumerate(known.observations)]
        kept = [name for at, name in enumerate(shown) if not (dropped and at in hidden)]
        also = known.at_start or (lambda env: {})
        return replace(known, observations=kept, at_start=lambda env: {**also(env), **read(env)})

    return replace(full, names=names)


def _state(entries: Mapping[str, int]) -> Reader:
    return lambda env: {name: env.state[at] for name, at in entries.items()}


_cart_speeds = _state({"cart velocity": 1, "pole angular velocity": 3})
_pole_speed = _state({"pole angular velocity": 1})

VOCABULARIES = {
    r"(phys2d/)?CartPole-v[01]": _CARTPOLE,
    r"CartPoleNoVel-v1": masked(_CARTPOLE, (1, 3), _cart_speeds),
    r"StatelessCartPole": masked(_CARTPOLE, (1, 3), _cart_speeds, dropped=True),
    r"Pendulum-v1|phys2d/Pendulum-v0": _PENDULUM,
    r"PendulumNoVel-v1": masked(_PENDULUM, (2,), _pole_speed),
    r"StatelessPendulum": masked(_PENDULUM, (2,), _pole_speed, dropped=True),
    r"Acrobot-v1": _ACROBOT,
    r"MountainCar(Continuous)?-v0": _MOUNTAIN_CAR,
    # The car always starts at rest.
    r"MountainCar(Continuous)?NoVel-v0": masked(_MOUNTAIN_CAR, (1,), _state({})),
}
