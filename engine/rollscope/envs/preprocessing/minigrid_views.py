"""The wrappers by which MiniGrid shows its grid and its mission to a network."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, cast

import gymnasium as gym
import numpy as np

from rollscope.errors import BadInput

PREFIX = "minigrid_"
WRAPPERS = {
    "FlatObsWrapper": "minigrid_flat",
    "ImgObsWrapper": "minigrid_image",
    "RGBImgObsWrapper": "minigrid_rgb",
    "RGBImgPartialObsWrapper": "minigrid_rgb_view",
    "FullyObsWrapper": "minigrid_whole",
    "OneHotPartialObsWrapper": "minigrid_one_hot",
    "DictObservationSpaceWrapper": "minigrid_words",
    "ViewSizeWrapper": "minigrid_view_size",
}
"""The classes of `minigrid.wrappers`, and their steps."""
WITH_POSE, POSE_WIDTH = "minigrid_pose", 3
_CHARACTERS = 28


def _wrap(name: str, env: gym.Env[Any, Any], task: object, /, **args: Any) -> gym.Env[Any, Any]:
    space = env.observation_space
    if not (
        isinstance(space, gym.spaces.Dict) and "image" in space.spaces and hasattr(env.unwrapped, "grid")
    ):
        raise BadInput(
            f"The policy was trained behind MiniGrid's {name}, which does not apply to {space}. "
            "Choose the environment that it was trained on."
        )
    try:
        return getattr(import_module("minigrid.wrappers"), name)(env, **args)
    except (TypeError, ValueError, AssertionError) as error:
        raise BadInput(
            f"{name} cannot take {args} ({error!s:.200}). Correct the run's config.yml."
        ) from error


def _old_flat(env: gym.Env[Any, Any], task: object, **args: Any) -> gym.Env[Any, Any]:
    """The FlatObsWrapper of gym-minigrid 1.0, which had no code for a comma and repeated the last instead."""

    def without_commas(seen: dict[str, Any]) -> dict[str, Any]:
        return {**seen, "mission": re.sub(r"(.),", r"\1\1", seen["mission"])}

    env = gym.wrappers.TransformObservation(env, without_commas, env.observation_space)
    flat: Any = _wrap("FlatObsWrapper", env, task, **args)
    (size,) = flat.observation_space.shape
    kept = np.delete(np.arange(size), size - 1 - _CHARACTERS * np.arange(flat.maxStrLen))
    space = gym.spaces.Box(0, 255, kept.shape, np.uint8)
    return gym.wrappers.TransformObservation(flat, lambda vector: vector[kept], space)


def _with_pose(env: gym.Env[Any, Any], task: object) -> gym.Env[Any, Any]:
    """The image as a row, and after it the agent's direction, column and row."""
    images, grid = _wrap("ImgObsWrapper", env, task), cast(Any, env.unwrapped)
    space = gym.spaces.Box(0, 255, (gym.spaces.flatdim(images.observation_space) + POSE_WIDTH,), np.uint8)
    return gym.wrappers.TransformObservation(
        images, lambda image: np.append(image, (grid.agent_dir, *grid.agent_pos)).astype(np.uint8), space
    )


STEPS: dict[str, Callable[..., gym.Env[Any, Any]]] = {
    **{step: partial(_wrap, name) for name, step in WRAPPERS.items()},
    "minigrid_old_flat": _old_flat,
    WITH_POSE: _with_pose,
}
