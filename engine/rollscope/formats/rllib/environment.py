"""The environment that a configuration names, and the Atari preprocessing that it implies."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Doubt, EnvHint
from rollscope.checkpoints.questions import Questions
from rollscope.envs.families.atari import FAMILY as ATARI
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice
from rollscope.formats.rllib.network import StockModel
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name

_GYM_ID = re.compile(r"([\w.]+:)?([\w.-]+/)?[\w.-]+-v\d+")
_ORIGIN = "the checkpoint's configuration"
_MOST_ATARI_ACTIONS = 18
_PREPROCESSING_HELP = "Whether the observations are Atari screens behind RLlib's wrappers."


@dataclass(frozen=True)
class Environment:
    hint: EnvHint | None
    preprocessing: tuple[Step, ...] = ()
    observation_space: Space[Any] | None = None
    """After `preprocessing`, where that decides it."""
    warnings: tuple[Notice, ...] = ()
    doubts: tuple[Doubt, ...] = ()


def environment_of(saved: SavedPolicy, network: StockModel, questions: Questions) -> Environment:
    settings = as_dict(saved.config.get("env_config"))
    vision = next(network.visions, None)
    game = settings.get("game")
    if isinstance(game, str) and vision and settings.keys() & {"frame_stack", "color_reduction"}:
        return _supersuit(game, settings, vision.channels)
    hint, warnings = _hint(saved.config.get("env"), settings, questions)
    if vision is None or not isinstance(saved.observation_space, spaces.Box | None):
        return Environment(hint, warnings=warnings)

    is_game = hint is not None and ATARI.match(hint.id) is not None
    wrappers = _new_stack_wrappers(saved) if saved.module_class else _deepmind(saved, vision.channels, hint)
    if wrappers is None or (not is_game and not _could_be_atari(saved, hint)):
        if is_game and not saved.module_class and saved.config.get("preprocessor_pref") == "rllib":
            raise BadInput(
                f'{saved.file} was trained with preprocessor_pref="rllib", whose cropping of screens is '
                "not supported. Register your own format with rollscope.register_format in a --plugin."
            )
        return Environment(hint, warnings=warnings)
    if not is_game:
        choices = ("atari", "none")
        if questions.choose("preprocessing", _PREPROCESSING_HELP, choices, "atari", "the shapes") == "none":
            return Environment(hint, warnings=warnings)
    if not is_game or saved.module_class:
        message = (
            "The checkpoint does not record its wrappers. Going by its observations, RLlib's usual Atari "
            "wrappers were applied, which suit a game that skips no frames itself, like PongNoFrameskip-v4."
        )
        warnings += (Notice("preprocessing-guessed", message),)
        doubt = Doubt(
            "RLlib's usual Atari wrappers were assumed.", "Supply training's own in a --plugin.", True
        )
        return Environment(hint, (wrappers[0],), wrappers[1], warnings, (doubt,))
    return Environment(hint, (wrappers[0],), wrappers[1], warnings)


def _hint(
    env: Any, settings: dict[str, Any], questions: Questions
) -> tuple[EnvHint | None, tuple[Notice, ...]]:
    name = class_name(env)
    if not name:
        return None, ()
    if name != env:
        # A class of the user's own may differ from a catalogued task that has its name.
        return EnvHint(name.rpartition(".")[2], _ORIGIN, guessed=not name.startswith("ray.rllib.")), ()
    if not _GYM_ID.fullmatch(name):
        is_example = name.startswith("ray.rllib.")
        return EnvHint(name.rpartition(".")[2] if is_example else name, _ORIGIN), ()
    # RLlib hands `env_config` to `gym.make`. What a registered creator made of it is unknown.
    arguments, left_out = {}, []
    for key, value in settings.items():
        try:
            arguments[key] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError):
            left_out.append(str(key))
    arguments.pop("render_mode", None)
    if not left_out:
        return EnvHint(name, _ORIGIN, arguments, whole=True), ()
    help = (
        f"env_config gives {name} the Python objects {', '.join(left_out)}, which cannot be read. Give "
        "their values as arguments, or register the environment in a --plugin, and confirm that only plain "
        "values carry over."
    )
    questions.confirm("env_config", help, "plain")
    message = (
        f"As you chose, {name} did not get {', '.join(left_out)} from env_config, which are no plain values."
    )
    return EnvHint(name, _ORIGIN, arguments), (Notice("env-args-dropped", message),)


def _supersuit(game: str, settings: dict[str, Any], channels: int) -> Environment:
    colour = settings.get("color_reduction", True)
    frames = settings.get("frame_stack", channels if colour else channels // 3) or 1
    step = Step("supersuit", {"frame_stack": int(frames), "color_reduction": colour})
    space = spaces.Box(0, 1, (84, 84, int(frames) * (1 if colour else 3)), np.float32)
    return Environment(EnvHint(game, "env_config"), (step,), space)


def _deepmind(saved: SavedPolicy, channels: int, hint: EnvHint | None) -> tuple[Step, Space[Any]] | None:
    """The Policy API wraps every Atari game so, unless told otherwise."""
    side, observation_space = saved.model.get("dim", 84), saved.observation_space
    if saved.config.get("preprocessor_pref", "deepmind") != "deepmind":
        return None
    if observation_space is not None and (
        observation_space.dtype != np.uint8 or (observation_space.shape or ())[:2] != (side, side)
    ):
        return None
    arguments = {"dim": side, "framestack": channels if channels > 1 else None}
    if hint and ATARI.match(hint.id):
        # Frames are skipped by the id up to Ray 2.2, and after that by `env_config` alone.
        by_id, by_setting = "NoFrameskip" in hint.id, hint.args.get("frameskip") == 1
        skips = by_setting if saved.config.keys() & {"is_atari", "_is_atari"} else by_id
        if not skips and (by_id or by_setting):
            arguments["frameskip"] = 1
    return Step("rllib_deepmind", arguments), spaces.Box(0, 255, (side, side, channels), np.uint8)


def _new_stack_wrappers(saved: SavedPolicy) -> tuple[Step, Space[Any]] | None:
    """The training script applies these, and they show only in the observation space."""
    observation_space = saved.observation_space
    if (
        not isinstance(observation_space, spaces.Box)
        or len(observation_space.shape) != 3
        or observation_space.shape[0] != observation_space.shape[1]
    ):
        return None
    side, _, channels = observation_space.shape
    if observation_space != spaces.Box(-1, 1, observation_space.shape, np.float32):
        return None
    arguments: dict[str, Any] = {"dim": side, "frameskip": 4, "framestack": None}
    if channels > 1:
        arguments |= {"grayscale": False} if channels == 3 else {"framestack": channels}
    return Step("rllib_new_stack", arguments), observation_space


def _could_be_atari(saved: SavedPolicy, hint: EnvHint | None) -> bool:
    """For a name that was registered only in the training script."""
    observation_space, action_space = saved.observation_space, saved.action_space
    if (
        observation_space is None
        or not isinstance(action_space, spaces.Discrete)
        or action_space.n > _MOST_ATARI_ACTIONS
    ):
        return False
    return not (hint and _GYM_ID.fullmatch(hint.id)) and (observation_space.shape or ())[2:] in ((1,), (4,))
