"""Gymnasium's MuJoCo tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.facts.joints import actuators, attitude, coordinates
from rollscope.envs.facts.measures import (
    angle,
    between,
    distance,
    ended,
    length,
    located,
    place,
    span,
    timed_out,
    unnamed,
)
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary

# The first repeats the torso's height, and the others are arrays.
_IGNORED = frozenset({"z_distance_from_origin", "tendon_length", "tendon_velocity"})
_BONES = {"thigh": "hip", "leg": "knee", "foot": "ankle"}
ONE_LEG = {f"{bone}_joint": joint for bone, joint in _BONES.items()}
TWO_LEGS = {
    f"{bone}{mark}_joint": f"{side} {joint}"
    for bone, joint in _BONES.items()
    for mark, side in (("", "right"), ("_left", "left"))
}
# By where they are on an ant that faces along x, which its model's own names for them do not follow.
ANT_LEGS = {
    f"{joint}_{number}": f"{leg} {joint}"
    for number, leg in enumerate(("front left", "back left", "back right", "front right"), 1)
    for joint in ("hip", "ankle")
}
_SWIMMER = {
    **{"slider1": "forward", "slider2": "sideways", "free_body_rot": "head"},
    **{"motor1_rot": "first joint", "motor2_rot": "second joint"},
}
_POLES = {"hinge": "lower pole", "hinge2": "upper pole"}
_ARM = {"joint0": "shoulder", "joint1": "elbow"}


def _body(env: Any, glossary: Mapping[str, str], travels: int) -> Names:
    """`travels` counts the leading coordinates that say where it is, which `info` reports too."""
    positions, speeds = coordinates(env.model, glossary)
    shown = 0 if getattr(env, "_exclude_current_positions_from_observation", True) else travels
    is_free = env.model.jnt_type[0] == 0
    return Names(
        (*unnamed(shown), *positions[travels:], *speeds),
        attitude(shown + 1) if is_free else {},
        actions=actuators(env.model, glossary),
        ignored=_IGNORED,
    )


_STAYED = Kind("stayed near the start", lambda f: timed_out(f) & (span(f, "x_position") < 1))
_WENT_BACK = Kind("went backwards", lambda f: f["end.x_position"] < -1)


def _walker(
    glossary: Mapping[str, str], leans: tuple[str, str], steepest: float, lowest: float, *first: Kind
) -> Vocabulary:
    return Vocabulary(
        partial(_body, glossary=glossary, travels=1),
        (
            *first,
            Kind(leans[0], lambda f: ended(f) & (f["end.torso_angle"] >= steepest)),
            Kind(leans[1], lambda f: ended(f) & (f["end.torso_angle"] <= -steepest)),
            Kind("sank too low", lambda f: ended(f) & (f["end.torso_height"] <= lowest)),
            Kind("jumped too high", lambda f: ended(f) & (f["end.torso_height"] >= 2)),
            _STAYED,
        ),
        ("end.x_position", "end.torso_angle", "end.torso_height"),
        ending_is_failure=True,
    )


def _has_toppled(facts: Columns) -> np.ndarray:
    """A hopper falls with its torso still upright, far ahead of its foot."""
    thigh = facts["end.torso_angle"] - facts["end.hip_angle"]
    ahead = 0.45 * np.sin(thigh) + 0.5 * np.sin(thigh - facts["end.knee_angle"])
    return ended(facts) & (ahead > 0.5) & (facts["end.torso_height"] < 1.1)


ON_ITS_BACK = Kind("flipped onto its back", lambda f: np.cos(f["end.torso_angle"]) < -0.7)
_CHEETAH = Vocabulary(
    partial(_body, glossary={}, travels=1),
    (ON_ITS_BACK, _WENT_BACK, _STAYED),
    ("end.x_position", "end.torso_angle"),
)
UPSIDE_DOWN = Kind("flipped onto its back", lambda f: f["end.torso_tilt"] > 2.3)
_ANT = Vocabulary(
    partial(_body, glossary=ANT_LEGS, travels=2),
    (
        UPSIDE_DOWN,
        Kind("jumped too high", lambda f: ended(f) & (f["end.torso_height"] >= 1)),
        Kind("stayed near the start", lambda f: timed_out(f) & (span(f, "x_position", "y_position") < 1)),
        _WENT_BACK,
    ),
    ("end.x_position", "end.torso_height", "end.torso_tilt"),
    ending_is_failure=True,
)


def _fell(facts: Columns) -> np.ndarray:
    return ended(facts) & (facts["end.torso_height"] <= 1)


_HUMANOID = Vocabulary(
    partial(_body, glossary={}, travels=2),
    (
        Kind("fell forwards", lambda f: _fell(f) & (f["end.forward_lean"] > 0.5)),
        Kind("fell backwards", lambda f: _fell(f) & (f["end.forward_lean"] < -0.5)),
        Kind(
            "fell sideways",
            lambda f: _fell(f) & (np.cos(f["end.torso_tilt"]) < 0.8 * np.cos(f["end.forward_lean"])),
        ),
        Kind("sank too low", _fell),
    ),
    ("end.x_position", "end.torso_height", "end.forward_lean"),
    ending_is_failure=True,
)
_STANDUP = Vocabulary(
    # Its model is drawn lying down, so its quaternion does not measure a tilt from upright.
    lambda env: replace(_body(env, {}, travels=2), derived={}),
    (
        Kind("stayed lying down", lambda f: f["max.torso_height"] < 0.35),
        Kind("got partly up, but never stood", lambda f: between(f["max.torso_height"], 0.35, 1)),
        Kind(
            "got up and went down again",
            lambda f: (f["max.torso_height"] >= 1) & (f["end.torso_height"] < 0.7),
        ),
    ),
    ("max.torso_height", "end.torso_height"),
)

_PENDULUM = Vocabulary(
    partial(_body, glossary={"hinge": "pole"}, travels=0),
    (
        Kind("let the pole tip over to the left", lambda f: f["end.pole_angle"] < -0.2),
        Kind("let the pole tip over to the right", lambda f: f["end.pole_angle"] > 0.2),
    ),
    ("end.pole_angle", "end.cart_position"),
    ending_is_failure=True,
)


def _double_pendulum(env: Any) -> Names:
    return Names(
        ("cart position", *unnamed(4), *coordinates(env.model, _POLES)[1]),
        {"lower pole angle": angle(sin=1, cos=3), "upper pole angle": angle(sin=2, cos=4)},
        actions=actuators(env.model, _POLES),
    )


_DOUBLE_PENDULUM = Vocabulary(
    _double_pendulum,
    (
        Kind("ran into the end of the rail", lambda f: ended(f) & (np.abs(f["end.cart_position"]) > 0.95)),
        Kind("let the poles fall", ended),
    ),
    ("end.lower_pole_angle", "end.upper_pole_angle", "end.cart_position"),
    ending_is_failure=True,
)


def _reacher(env: Any) -> Names:
    return Names(
        (*unnamed(6), *coordinates(env.model, _ARM)[1][:2]),
        {
            "shoulder angle": angle(cos=0, sin=2),
            "elbow angle": angle(cos=1, sin=3),
            "distance to goal": length(8, 2),
        },
        at_start=lambda env: {
            **located("goal", env.goal),
            "goal distance from the base": np.hypot(*env.goal),
        },
        actions=actuators(env.model, _ARM),
    )


_REACHER = Vocabulary(
    _reacher,
    (
        Kind("never reached the goal", lambda f: f["min.distance_to_goal"] > 0.03),
        Kind(
            "reached the goal and left it again",
            lambda f: (f["min.distance_to_goal"] < 0.02) & (f["end.distance_to_goal"] > 0.04),
        ),
    ),
    ("end.distance_to_goal", "start.distance_to_goal"),
)


def _pusher(env: Any) -> Names:
    positions, speeds = coordinates(env.model, {})
    return Names(
        (*positions[:7], *speeds[:7], *place("hand"), *place("object")[:2]),
        {"distance to object": distance(14, 17), "distance to goal": distance(17, 20, 2)},
        actions=actuators(env.model, {}),
    )


def _shift(facts: Columns) -> np.ndarray:
    return span(facts, "object_x_position", "object_y_position")


_PUSHER = Vocabulary(
    _pusher,
    (
        Kind("never moved the object", lambda f: _shift(f) < 0.005),
        Kind(
            "pushed the object away from the goal",
            lambda f: f["end.distance_to_goal"] > np.maximum(f["start.distance_to_goal"] + 0.02, 0.1),
        ),
        Kind(
            "moved the object, but not to the goal",
            lambda f: (_shift(f) >= 0.005) & (f["min.distance_to_goal"] > 0.1),
        ),
    ),
    ("end.distance_to_goal", "min.distance_to_object"),
)

VOCABULARIES = {
    # The hopper's episode ends at a lean of 11°, long before it would be on the ground.
    r"Hopper-v[45]": _walker(
        ONE_LEG, ("tipped forwards", "tipped backwards"), 0.2, 0.7, Kind("fell forwards", _has_toppled)
    ),
    # Its hips bend only backwards, so the torso can fold back while the legs fall the other way.
    r"Walker2d-v[45]": _walker(TWO_LEGS, ("fell forwards", "leaned too far back"), 1.0, 0.8),
    r"HalfCheetah-v[45]": _CHEETAH,
    r"Swimmer-v[45]": Vocabulary(
        partial(_body, glossary=_SWIMMER, travels=2), (_WENT_BACK,), ("end.x_position", "end.y_position")
    ),
    r"Ant-v[45]": _ANT,
    r"Humanoid-v[45]": _HUMANOID,
    r"HumanoidStandup-v[45]": _STANDUP,
    r"InvertedPendulum-v[45]": _PENDULUM,
    r"InvertedDoublePendulum-v[45]": _DOUBLE_PENDULUM,
    r"Reacher-v[45]": _REACHER,
    r"Pusher-v5": _PUSHER,
}
