"""Names for a MuJoCo model's coordinates and actuators, from those of its joints."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollscope.envs.facts.measures import Measure, unnamed

# MuJoCo's mjtJoint and mjtTrn.
_FREE, _BALL, _SLIDE = 0, 1, 2
_ON_A_JOINT = 0

_FINGERS = {"FF": "index finger", "MF": "middle finger", "RF": "ring finger", "LF": "little finger"}
_KNUCKLES = ("tip", "middle joint", "knuckle", "spread", "base")
_THUMB = ("tip", "middle joint", "spread", "base", "rotation")
# The Shadow hand, and the Adroit hand that is built on it, count each finger's joints from its tip.
_HAND = {
    **{
        f"{code}J{n}": f"{finger} {part}"
        for code, finger in _FINGERS.items()
        for n, part in enumerate(_KNUCKLES)
    },
    **{f"THJ{n}": f"thumb {part}" for n, part in enumerate(_THUMB)},
    **{"WRJ0": "wrist bend", "WRJ1": "wrist sideways"},
}
_GLOSSARY = {
    **_HAND,
    **{"ARTx": "arm sideways", "ARTy": "arm vertical", "ARTz": "arm forward"},
    **{"ARRx": "arm pitch", "ARRy": "arm yaw", "ARRz": "arm roll"},
    **{f"{end[0]}{bone}": f"{end} {bone}" for end in ("back", "front") for bone in ("thigh", "shin", "foot")},
    **{"rootx": "forward", "rootz": "vertical", "rooty": "torso", "slider": "cart"},
}
_HEIGHT = {"vertical position": "torso height"}
_FREE_POSITIONS = ("", "", "torso height", *unnamed(4))
_FREE_SPEEDS = ("x", "y", "vertical", "roll", "pitch", "yaw")


def plain(name: str) -> str:
    """`robot0:r_elbow_flex_joint` is "elbow flex", and `shoulder1` is "shoulder 1"."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"^r_|_joint$", "", name).lower())
    return " ".join(words)


def part(name: str, glossary: Mapping[str, str]) -> str:
    name = name.rpartition(":")[2]
    return glossary.get(name, _GLOSSARY.get(name, plain(name)))


def coordinates(model: Any, glossary: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """A name for each entry of `qpos`, and of `qvel`. Only the first joint may be the torso's."""
    positions: list[str] = []
    speeds: list[str] = []
    for joint, kind in enumerate(model.jnt_type.tolist()):
        word = part(model.joint(joint).name, glossary)
        if kind == _FREE:
            positions += unnamed(7) if joint else _FREE_POSITIONS
            speeds += unnamed(6) if joint else [f"torso {axis} velocity" for axis in _FREE_SPEEDS]
        elif kind == _BALL:
            positions += unnamed(4)
            speeds += unnamed(3)
        else:
            position, speed = ("position", "velocity") if kind == _SLIDE else ("angle", "angular velocity")
            positions.append(word and _HEIGHT.get(f"{word} {position}", f"{word} {position}"))
            speeds.append(word and f"{word} {speed}")
    return positions, speeds


def actuators(
    model: Any, glossary: Mapping[str, str], *, hinge: str = "torque", slide: str = "force"
) -> list[str]:
    names = []
    for actuator, (kind, (joint, _)) in enumerate(
        zip(model.actuator_trntype, model.actuator_trnid, strict=True)
    ):
        if kind == _ON_A_JOINT:
            word = part(model.joint(joint).name, glossary)
            names.append(
                f"{word or f'motor {actuator}'} {slide if model.jnt_type[joint] == _SLIDE else hinge}"
            )
        else:
            names.append(part(model.actuator(actuator).name, glossary) or f"motor {actuator}")
    return names


def attitude(at: int) -> dict[str, Measure]:
    """Of a torso that faces along x, from its quaternion. Forwards and to the left are positive."""

    def parts(seen: np.ndarray) -> np.ndarray:
        # A reset adds its noise to the quaternion, which is then no longer of unit length.
        turn = seen[:, at : at + 4]
        return (turn / np.linalg.norm(turn, axis=1, keepdims=True).clip(1e-12)).T

    def tilt(seen: np.ndarray) -> np.ndarray:
        _, x, y, _ = parts(seen)
        return np.arccos((1 - 2 * (x * x + y * y)).clip(-1, 1))

    def lean(seen: np.ndarray) -> np.ndarray:
        w, x, y, z = parts(seen)
        return np.arcsin((2 * (w * y - x * z)).clip(-1, 1))

    def heading(seen: np.ndarray) -> np.ndarray:
        w, x, y, z = parts(seen)
        return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))

    return {"torso tilt": tilt, "forward lean": lean, "heading": heading}
