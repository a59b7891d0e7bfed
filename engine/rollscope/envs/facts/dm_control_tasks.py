"""The DeepMind Control suite. Each domain names parts of dm_control's own dictionary of observations."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rollscope.envs.facts.classic import SWING_UP
from rollscope.envs.facts.joints import actuators, attitude, coordinates
from rollscope.envs.facts.measures import (
    Measure,
    angle,
    by_part,
    distance,
    length,
    offsets,
    unnamed,
    velocity,
)
from rollscope.envs.facts.mujoco_tasks import ON_ITS_BACK
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary
from rollscope.envs.families.dm_control_tasks import BY_PLAIN_ID


@dataclass(frozen=True)
class _Scene:
    model: Any
    at: Mapping[str, int]
    """Where each part of the observation begins."""
    positions: Sequence[str]
    speeds: Sequence[str]


_Parts: TypeAlias = tuple[Mapping[str, Sequence[str]], Mapping[str, Measure]]
"""The names within parts of the observation, and what is derived from it."""
_OWN_VELOCITY = ("forward velocity", "sideways velocity", "vertical velocity")


def _names(env: Any, describe: Callable[[_Scene], _Parts], glossary: Mapping[str, str]) -> Names:
    model, parts = env._physics.model.ptr, env._env.observation_spec()
    actions = actuators(model, glossary, hinge="control", slide="control")
    named, derived = describe(_Scene(model, offsets(parts), *coordinates(model, glossary)))
    names = Names(by_part(parts, named), derived, actions=actions)
    if env._frames is None:
        return names
    read = partial(_state_behind_pixels, names)
    return Names(at_start=read, at_end=read, actions=actions)


def _state_behind_pixels(names: Names, env: Any) -> dict[str, float]:
    state = np.concatenate(list(env._task.get_observation(env._physics).values()), None)
    found = {name: value for name, value in zip(names.observations, state, strict=False) if name}
    return found | {name: derive(state[None])[0] for name, derive in names.derived.items()}


def _pole(cos: int, sin: int) -> dict[str, Measure]:
    signed = angle(cos=cos, sin=sin)
    return {"pole angle": signed, "angle from upright": lambda seen: np.abs(signed(seen))}


def _acrobot(scene: _Scene) -> _Parts:
    return {"velocity": scene.speeds}, {
        "inner link angle": angle(sin=0, cos=2),
        "outer link angle": angle(sin=1, cos=3),
        "tip height": lambda seen: seen[:, 2] + seen[:, 3],
    }


def _cartpole(scene: _Scene) -> _Parts:
    further = enumerate(("second", "third")[: len(scene.speeds) - 2])
    return {"position": ("cart position",), "velocity": scene.speeds}, {
        **_pole(1, 2),
        **{f"{nth} pole angle": angle(cos=3 + 2 * n, sin=4 + 2 * n) for n, nth in further},
    }


def _pendulum(scene: _Scene) -> _Parts:
    return {"velocity": scene.speeds}, _pole(0, 1)


def _cup(scene: _Scene) -> _Parts:
    # The joints are measured from where the model puts each body.
    model = scene.model
    drop = model.body("cup").pos[2] + model.site("target").pos[2] - model.body("ball").pos[2]
    return {"position": scene.positions, "velocity": scene.speeds}, {
        "distance to cup": lambda seen: np.hypot(seen[:, 0] - seen[:, 2], seen[:, 1] + drop - seen[:, 3])
    }


def _runner(scene: _Scene) -> _Parts:
    return {
        "position": scene.positions[1:],
        "velocity": scene.speeds,
        "touch": ("toe force", "heel force"),
    }, {}


def _walker(scene: _Scene) -> _Parts:
    return {"height": ("torso height",), "velocity": scene.speeds}, {"torso angle": angle(cos=0, sin=1)}


def _finger(scene: _Scene) -> _Parts:
    named = {
        "position": scene.positions[:2],
        "velocity": scene.speeds,
        "dist_to_target": ("distance to goal",),
    }
    return named, {"spinner angle": lambda seen: np.arctan2(-seen[:, 2], seen[:, 3])}


def _fish(scene: _Scene) -> _Parts:
    # It faces along y, so the usual names for a torso's turning do not hold.
    speeds = (*scene.speeds[:3], *unnamed(3), *scene.speeds[6:])
    named = {"joint_angles": scene.positions[7:], "upright": ("uprightness",), "velocity": speeds}
    return named, {"distance to goal": length(scene.at["target"])} if "target" in scene.at else {}


def _humanoid(scene: _Scene) -> _Parts:
    if "position" in scene.at:
        return {"position": scene.positions, "velocity": scene.speeds}, attitude(3)
    named = {"head_height": ("head height",), "com_velocity": velocity("body")}
    return {**named, "joint_angles": scene.positions[7:], "torso_vertical": (*unnamed(2), "uprightness")}, {}


def _cmu_humanoid(scene: _Scene) -> _Parts:
    """Its 56 joints are too many to follow, and its thorax has y for up."""
    return {
        "head_height": ("head height",),
        "com_velocity": velocity("body"),
        "torso_vertical": ("", "uprightness"),
    }, {}


def _fetching(scene: _Scene) -> dict[str, Measure]:
    if "ball_state" not in scene.at:
        return {}
    ball = scene.at["ball_state"]
    return {"distance to ball": length(ball), "distance to goal": distance(ball, scene.at["target_position"])}


def _dog(scene: _Scene) -> _Parts:
    return {
        "torso_pelvis_height": ("torso height", "pelvis height"),
        "z_projection": (*unnamed(5), "uprightness"),
        "torso_com_velocity": _OWN_VELOCITY,
    }, _fetching(scene)


def _quadruped(scene: _Scene) -> _Parts:
    return {
        "egocentric_state": [name for name in scene.positions[7:] if name],
        "torso_velocity": _OWN_VELOCITY,
        "torso_upright": ("uprightness",),
    }, _fetching(scene)


def _upright_place(thing: str) -> tuple[str, str]:
    return f"{thing} x position", f"{thing} height"


def _manipulator(scene: _Scene) -> _Parts:
    at = scene.at
    things = {"hand_pos": "hand", "object_pos": "object", "target_pos": "goal"}
    return {part: _upright_place(thing) for part, thing in things.items()}, {
        "distance to object": distance(at["hand_pos"], at["object_pos"], 2),
        "distance to goal": distance(at["object_pos"], at["target_pos"], 2),
    }


def _stacker(scene: _Scene) -> _Parts:
    at = scene.at
    boxes = range(at["box_pos"], at["box_vel"], 4)

    def nearest(to: int) -> Measure:
        return lambda seen: np.min([distance(box, to, 2)(seen) for box in boxes], axis=0)

    return {
        "hand_pos": _upright_place("hand"),
        "box_pos": [name for n in range(len(boxes)) for name in (*_upright_place(f"box {n + 1}"), "", "")],
        "target_pos": _upright_place("goal"),
    }, {"distance to nearest box": nearest(at["hand_pos"]), "distance to goal": nearest(at["target_pos"])}


def _point_mass(scene: _Scene) -> _Parts:
    return {"position": scene.positions, "velocity": scene.speeds}, {"distance to goal": length(0, 2)}


def _reacher(scene: _Scene) -> _Parts:
    derived = {"distance to goal": length(scene.at["to_target"], 2)}
    return {"position": scene.positions, "velocity": scene.speeds}, derived


def _swimmer(scene: _Scene) -> _Parts:
    return {"joints": scene.positions[3:]}, {"distance to goal": length(scene.at["to_target"], 2)}


def _domain(
    describe: Callable[[_Scene], _Parts], leading: Sequence[str], *kinds: Kind, **glossary: str
) -> Vocabulary:
    return Vocabulary(partial(_names, describe=describe, glossary=glossary), kinds, leading)


def _unpaid(text: str) -> Kind:
    """For a task that pays only at its goal."""
    return Kind(text, lambda f: f["return"] == 0)


def _grounded(key: str, height: float) -> Kind:
    return Kind("ended on the ground", lambda f: f[f"end.{key}"] < height)


_OVERTURNED = Kind("ended on its back", lambda f: f["end.uprightness"] < -0.7)
_NO_CLOSER = Kind(
    "got hardly any closer to the goal",
    lambda f: (
        (f["min.distance_to_goal"] > 0.9 * f["start.distance_to_goal"]) & (f["min.distance_to_goal"] > 0.1)
    ),
)
_TO_GOAL = ("end.distance_to_goal", "start.distance_to_goal")
_UPRIGHT = ("end.angle_from_upright", "start.angle_from_upright")
_STANDING = ("end.head_height", "end.uprightness")
_FINGER = {"proximal": "knuckle", "distal": "fingertip", "hinge": "spinner"}
_LEGS = {
    f"{joint}_{end}_{side}": f"{end} {side} {joint}"
    for joint in ("yaw", "pitch", "knee", "ankle", "lift", "extend")
    for end in ("front", "back")
    for side in ("left", "right")
}

VOCABULARIES = {
    r"acrobot-swingup(-sparse)?": _domain(
        _acrobot,
        ("end.tip_height", "max.tip_height"),
        Kind("never swung the tip up", lambda f: f["max.tip_height"] < 1.5),
        Kind(
            "had the tip up but did not keep it there",
            lambda f: (f["max.tip_height"] >= 1.5) & (f["end.tip_height"] < 1),
        ),
    ),
    r"cartpole-((balance|swingup)(-sparse)?|(two|three)-poles)": _domain(
        _cartpole, _UPRIGHT, *SWING_UP, hinge_1="pole", hinge_2="second pole", hinge_3="third pole"
    ),
    r"pendulum-swingup": _domain(_pendulum, _UPRIGHT, *SWING_UP, hinge="pole"),
    r"cup-catch": _domain(
        _cup, ("end.distance_to_cup", "min.distance_to_cup"), _unpaid("never caught the ball")
    ),
    r"cheetah-run": _domain(_runner, ("end.forward_velocity", "end.torso_angle"), ON_ITS_BACK),
    r"hopper-(stand|hop)": _domain(_runner, ("end.torso_height", "end.forward_velocity")),
    r"walker-(stand|walk|run)": _domain(
        _walker, ("end.torso_height", "end.forward_velocity"), _grounded("torso_height", 0.5)
    ),
    r"finger-spin": _domain(
        _finger, ("end.spinner_angular_velocity", "min.spinner_angular_velocity"), **_FINGER
    ),
    r"finger-turn-(easy|hard)": _domain(
        _finger, _TO_GOAL, _unpaid("never turned the spinner to the goal"), **_FINGER
    ),
    r"fish-upright": _domain(_fish, ("end.uprightness", "start.uprightness"), _OVERTURNED),
    r"fish-swim": _domain(_fish, _TO_GOAL, _NO_CLOSER),
    r"humanoid-(stand|walk|run)": _domain(_humanoid, _STANDING, _grounded("head_height", 0.5)),
    r"humanoid-run-pure-state": _domain(
        _humanoid, ("end.torso_height", "end.torso_tilt"), _grounded("torso_height", 0.4)
    ),
    r"humanoid-cmu-(stand|walk|run)": _domain(_cmu_humanoid, _STANDING, _grounded("head_height", 0.5)),
    r"dog-(stand|walk|trot|run|fetch)": _domain(
        _dog, ("end.torso_height", "end.uprightness"), _OVERTURNED, _grounded("torso_height", 0.2)
    ),
    r"quadruped-(walk|run|fetch)": _domain(
        _quadruped, ("end.uprightness", "start.uprightness"), _OVERTURNED, **_LEGS
    ),
    r"manipulator-(bring|insert)-(ball|peg)": _domain(_manipulator, _TO_GOAL, _NO_CLOSER),
    r"stacker-stack-[24]": _domain(_stacker, _TO_GOAL),
    r"pointmass-(easy|hard)": _domain(
        _point_mass, _TO_GOAL, _NO_CLOSER, root_x="x", root_y="y", t1="first motor", t2="second motor"
    ),
    r"reacher-(easy|hard)": _domain(_reacher, _TO_GOAL, _unpaid("never reached the goal")),
    r"swimmer-swimmer(6|15)": _domain(_swimmer, _TO_GOAL, _NO_CLOSER),
}
VOCABULARIES |= {
    re.escape(plain_id): vocabulary
    for plain_id, task in BY_PLAIN_ID.items()
    for pattern, vocabulary in VOCABULARIES.items()
    if re.fullmatch(pattern, task.short_id)
}
