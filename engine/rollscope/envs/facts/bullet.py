"""The tasks of pybullet_envs. Their walkers observe each joint's angle scaled to its range, from -1 to 1."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.facts.classic import SWING_UP
from rollscope.envs.facts.joints import part
from rollscope.envs.facts.measures import angle, distance, ended, length, place, timed_out, unnamed
from rollscope.envs.facts.mujoco_tasks import ANT_LEGS, ONE_LEG, TWO_LEGS
from rollscope.envs.facts.mujoco_tasks import VOCABULARIES as ORIGINALS
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary

_TORSO = (
    *("torso height", "", "", "forward velocity", "sideways velocity", "vertical velocity"),
    *("torso roll", "torso pitch"),
)
_ANT_FEET = {
    **{"front_right_foot": "back left foot", "left_back_foot": "back right foot"},
    "right_back_foot": "front right foot",
}


def _walker_names(env: Any, glossary: Mapping[str, str]) -> Names:
    robot = env.robot
    joints = [part(joint.joint_name, glossary) for joint in robot.ordered_joints]
    return Names(
        (
            *_TORSO,
            *(f"{joint} {what}" for joint in joints for what in ("angle", "angular velocity")),
            *(f"{part(foot, glossary)} contact" for foot in robot.foot_list),
        ),
        {"angle to goal": angle(sin=1, cos=2)},
        at_end=lambda env: {"x position": env.robot.body_real_xyz[0]},
        actions=[f"{joint} torque" for joint in joints],
    )


_STAYED = Kind("ended near the start", lambda f: timed_out(f) & (np.abs(f["end.x_position"]) < 1))


def _walker(glossary: Mapping[str, str], *kinds: Kind, falls: bool = True) -> Vocabulary:
    leading = ("end.x_position", "end.torso_pitch", "end.torso_height")
    return Vocabulary(partial(_walker_names, glossary=glossary), kinds, leading, ending_is_failure=falls)


_FALLS = (
    Kind("fell forwards", lambda f: ended(f) & (f["end.torso_pitch"] > 0.7)),
    Kind("leaned too far back", lambda f: ended(f) & (f["end.torso_pitch"] < -0.7)),
    Kind("fell sideways", lambda f: ended(f) & (np.abs(f["end.torso_roll"]) > 0.7)),
    Kind("sank too low", lambda f: ended(f) & (np.abs(f["end.torso_pitch"]) < 1)),
)

_pole_angle = angle(cos=2, sin=3)
_POLE = Names(
    ("cart position", "cart velocity", "", "", "pole angular velocity"),
    {"pole angle": _pole_angle},
    actions=("cart force",),
)
_SWINGING_POLE = replace(
    _POLE, derived={**_POLE.derived, "angle from upright": lambda seen: np.abs(_pole_angle(seen))}
)
_POLES = Names(
    (
        *("cart position", "cart velocity", "upper pole x position"),
        *("", "", "lower pole angular velocity", "", "", "upper pole angular velocity"),
    ),
    {"lower pole angle": angle(cos=3, sin=4), "upper pole angle": angle(cos=6, sin=7)},
    actions=("cart force",),
)
_REACHER = Names(
    (*place("goal")[:2], *unnamed(4), "shoulder angular velocity", "elbow angle", "elbow angular velocity"),
    {"shoulder angle": angle(cos=4, sin=5), "distance to goal": length(2, 2)},
    actions=("shoulder torque", "elbow torque"),
)


def _arm(env: Any) -> Names:
    joints = [part(joint.joint_name, {}) for joint in env.robot.ordered_joints[:7]]
    # Three places end the observation.
    hand = env.observation_space.shape[0] - 9
    return Names(
        (
            *(f"{joint} {what}" for joint in joints for what in ("angle", "angular velocity")),
            *(*unnamed(hand - 2 * len(joints)), *place("hand"), *place("object"), *place("goal")),
        ),
        {"distance to object": distance(hand, hand + 3), "distance to goal": distance(hand + 3, hand + 6)},
        actions=[f"{joint} torque" for joint in joints],
    )


VOCABULARIES = {
    r"HopperBulletEnv-v0": _walker(ONE_LEG, *_FALLS, _STAYED),
    r"Walker2DBulletEnv-v0": _walker(
        {**TWO_LEGS, "foot": "right foot", "foot_left": "left foot"}, *_FALLS, _STAYED
    ),
    r"HalfCheetahBulletEnv-v0": _walker({}, _STAYED, falls=False),
    r"AntBulletEnv-v0": _walker(ANT_LEGS | _ANT_FEET, Kind("dropped its body to the ground", ended), _STAYED),
    r"HumanoidBulletEnv-v0": _walker({}, *_FALLS, _STAYED),
    r"HumanoidFlagrunBulletEnv-v0": _walker({}, *_FALLS),
    r"HumanoidFlagrunHarderBulletEnv-v0": _walker({}, Kind("stayed on the ground too long", ended)),
    r"InvertedPendulumBulletEnv-v0": replace(ORIGINALS[r"InvertedPendulum-v[45]"], names=lambda env: _POLE),
    r"InvertedPendulumSwingupBulletEnv-v0": Vocabulary(
        lambda env: _SWINGING_POLE, SWING_UP, ("end.angle_from_upright", "min.angle_from_upright")
    ),
    r"InvertedDoublePendulumBulletEnv-v0": replace(
        ORIGINALS[r"InvertedDoublePendulum-v[45]"], names=lambda env: _POLES
    ),
    r"ReacherBulletEnv-v0": replace(ORIGINALS[r"Reacher-v[45]"], names=lambda env: _REACHER),
    r"(Pusher|Thrower)BulletEnv-v0": Vocabulary(
        _arm, leading=("end.distance_to_goal", "min.distance_to_object")
    ),
}
