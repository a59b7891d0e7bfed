"""The environment that a script's `gym.make` names, as far as the catalogue knows it without building it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollscope.checkpoints.contacts import OF_MUJOCO_PY
from rollscope.checkpoints.fitting import with_same_spaces
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task
from rollscope.envs.usual_arguments import changing_arguments
from rollscope.errors import BadInput
from rollscope.formats.mlp.loops.values import Unknown, plain

_OF_ATARI = ("frameskip", "repeat_action_probability", "full_action_space", "obs_type", "mode", "difficulty")
_WITHOUT_FIRE = (
    r"\b(Asterix|CrazyClimber|Freeway|Frogger|JourneyEscape|Koolaid|KungFuMaster|LostLuggage|MsPacman|Pacman"
    r"|Skiing|Surround|Tutankham)(No|De|-)"
)
_FOR_DRAWING = ("render_mode", "tile_size", "screen_size", "highlight", "agent_pov")
_OF_SPACES = ("continuous", "full_action_space", "obs_type", "frameskip")
NEEDED = (*_OF_SPACES, *_OF_ATARI, "map_name")
"""The arguments without which a loop may not fit its environment."""


@dataclass(eq=False)
class Game:
    id: str
    args: dict[str, Any]
    observations: Layout
    actions: Layout
    skips: bool | None = None
    """For Atari, whether the emulator skips frames."""
    cell: dict[str, Any] = field(default_factory=dict)
    """Holds its latest episode."""
    is_grid: bool = False
    """It is MiniGrid's, and its observations are the entry `image` of what a script gets."""
    floats: str = "float32"

    @property
    def has_old_contacts(self) -> bool:
        """Whether its observations end with contact forces that may have read zero, as under mujoco-py 2."""
        return bool(OF_MUJOCO_PY.fullmatch(self.id))

    @property
    def has_goals(self) -> bool:
        return _has_goals(self.observations)

    @property
    def goal_parts(self) -> list[tuple[str, int]]:
        return [(name, part.width) for name, part in self.observations.parts if self.has_goals]

    @property
    def counts_back(self) -> bool:
        """Whether it looks its actions up in a list, so that -1 is the last."""
        return self.skips is not None or self.id.startswith("Acrobot-")

    @property
    def frame(self) -> np.ndarray:
        """One of an observation's shape and type. A dictionary's parts are joined, sorted by their names."""
        if self.has_goals:
            return np.zeros(self.observations.width, self.floats)
        if self.observations.kind in ("discrete", "tuple"):
            return np.zeros(len(self.observations.parts) or (), np.int64)
        is_bytes = self.skips is not None or len(self.observations.sizes) > 2
        return np.zeros(self.observations.sizes, np.uint8 if is_bytes else self.floats)


def game_named(env_id: str, named: Mapping[str, Any]) -> Game:
    """Raises `ValueError` unless its spaces are known, and are plain."""
    if any(isinstance(named.get(key), Unknown) for key in _OF_SPACES):
        raise ValueError
    given = {key: one for key, one in named.items() if isinstance(one, str | int | float)}
    versions = [one.id for one in catalogue.tasks() if one.id.rpartition("-v")[0] == env_id]
    try:
        found = catalogue.match(with_same_spaces(max(versions, default=env_id), given))
    except BadInput:
        raise ValueError from None
    task, chosen = found.task, {**found.args, **given}
    # An id without a version is no default, so its arguments would be lost.
    if versions and (task.family in ("Atari", "MiniGrid") or changing_arguments(task, given)):
        raise ValueError
    if task.family == "MiniGrid":
        return _grid(env_id, task, named)
    if OF_MUJOCO_PY.fullmatch(env_id):
        chosen["use_contact_forces"] = True
    fitting = [one for one in task.variants if one.args and one.args.items() <= chosen.items()]
    variant = [*fitting, *task.variants[:1]][0]
    seen = variant.observations
    is_row = _has_goals(seen) or (
        seen.kind == "tuple" and all(one.kind == "discrete" for _, one in seen.parts)
    )
    if {"box" if is_row else seen.kind, variant.actions.kind} - {"box", "discrete"}:
        raise ValueError
    # A lake's own map decides how many states it has.
    if named.get("desc") is not None and sum(map(len, plain(named["desc"]))) != variant.observations.width:
        raise ValueError
    if task.family != "Atari":
        floats = "float64" if "mujoco" in task.simulators else "float32"
        args = changing_arguments(task, given)
        return Game(env_id, args, variant.observations, variant.actions, floats=floats)
    args = {key: given[key] for key in _OF_ATARI if key in given}
    screens = {"ram": Layout.box(128), "grayscale": Layout.box(*variant.observations.sizes[:2])}
    skips = args["frameskip"] != 1 if "frameskip" in args else "NoFrameskip" not in env_id
    return Game(
        env_id, args, screens.get(str(args.get("obs_type")), variant.observations), variant.actions, skips
    )


def _has_goals(observations: Layout) -> bool:
    rows = [name for name, part in observations.parts if part.kind == "box" and len(part.sizes) == 1]
    return rows == ["achieved_goal", "desired_goal", "observation"] and len(observations.parts) == len(rows)


def _grid(env_id: str, task: Task, named: Mapping[str, Any]) -> Game:
    """Its reward depends on its step limit. Any other argument may change the view or the world."""
    args = {key: one for key, one in named.items() if key not in _FOR_DRAWING}
    if args.keys() - {"max_steps"} or not all(type(one) is int for one in args.values()):
        raise ValueError
    (view,) = (one for one in task.variants if one.args == {"obs": "image"})
    return Game(env_id, args, view.observations, view.actions, is_grid=True)


def meanings_of(game: Game) -> list[str]:
    """As far as wrappers look at them. The catalogue knows only how many there are."""
    if game.skips is None:
        return []
    has_fire = game.args.get("full_action_space") or not re.search(_WITHOUT_FIRE, game.id)
    return ["NOOP", "FIRE" if has_fire else "UP", *["?"] * (game.actions.sizes[0] - 2)]
