"""The environment that a script's `gym.make` names, as far as the catalogue knows it without building it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rollscope.checkpoints.contacts import OF_MUJOCO_PY
from rollscope.checkpoints.fitting import with_same_spaces
from rollscope.envs import catalogue
from rollscope.envs.families.dm_control_tasks import BY_PLAIN_ID
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task
from rollscope.envs.usual_arguments import changing_arguments
from rollscope.errors import BadInput
from rollscope.files.bundle import Played, Views
from rollscope.formats.mlp.loops.grids import Grid, grid_of
from rollscope.formats.mlp.loops.values import Unknown, plain

_OF_ATARI = ("frameskip", "repeat_action_probability", "full_action_space", "obs_type", "mode", "difficulty")
_WITHOUT_FIRE = (
    r"\b(Asterix|CrazyClimber|Freeway|Frogger|JourneyEscape|Koolaid|KungFuMaster|LostLuggage|MsPacman|Pacman"
    r"|Skiing|Surround|Tutankham)(No|De|-)"
)
_FOR_DRAWING = ("render_mode", "tile_size", "screen_size", "highlight", "agent_pov")
_WITH_GOALS = ("observation", "achieved_goal", "desired_goal")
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
    floats: str = "float32"
    grid: Grid | None = None

    @property
    def has_old_contacts(self) -> bool:
        """Whether its observations end with contact forces that may have read zero, as under mujoco-py 2."""
        return bool(OF_MUJOCO_PY.fullmatch(self.id))

    @property
    def has_goals(self) -> bool:
        return _has_goals(self.observations)

    @property
    def parts(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Where each entry of a dictionary lies in the frame, and its shape, in the task's own order."""
        if self.observations.kind != "dict":
            return {}
        places, start = {}, 0
        for name, part in self.observations.parts:
            places[name], start = (slice(start, start + part.width), part.sizes), start + part.width
        return {
            name: places[name] for name in (_WITH_GOALS if self.has_goals else BY_PLAIN_ID[self.id].parts)
        }

    @property
    def counts_back(self) -> bool:
        """Whether it looks its actions up in a list, so that -1 is the last."""
        return self.skips is not None or self.id.startswith("Acrobot-")

    @property
    def frame(self) -> np.ndarray:
        """One of an observation's shape and type. A dictionary's parts are joined, sorted by their names."""
        if self.observations.kind == "dict":
            return np.zeros(self.observations.width, self.floats)
        if self.observations.kind in ("discrete", "tuple"):
            return np.zeros(len(self.observations.parts) or (), np.int64)
        is_bytes = self.skips is not None or len(self.observations.sizes) > 2
        return np.zeros(self.observations.sizes, np.uint8 if is_bytes else self.floats)


def game_of(loop: Played) -> Game:
    game = game_named(loop.env, loop.env_args)
    return seen_through(game, loop.views) if loop.views else game


def seen_through(game: Game, views: Views) -> Game:
    """For one of MiniGrid's."""
    grid = grid_of(game.id, views)
    return replace(game, observations=grid.observations, floats=grid.dtype, grid=grid, cell={})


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
    if {"box" if _is_row(task, seen) else seen.kind, variant.actions.kind} - {"box", "discrete"}:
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
    return dict(observations.parts).keys() == set(_WITH_GOALS)


def _is_row(task: Task, seen: Layout) -> bool:
    """Whether a frame can hold all of its parts."""
    kinds = {part.kind for _, part in seen.parts}
    is_known = _has_goals(seen) or task.id in BY_PLAIN_ID
    return kinds == {"discrete"} if seen.kind == "tuple" else kinds == {"box"} and is_known


def _grid(env_id: str, task: Task, named: Mapping[str, Any]) -> Game:
    """Its reward depends on its step limit. Any other argument may change the view or the world."""
    args = {key: one for key, one in named.items() if key not in _FOR_DRAWING}
    if args.keys() - {"max_steps"} or not all(type(one) is int for one in args.values()):
        raise ValueError
    (view,) = (one for one in task.variants if one.args == {"obs": "image"})
    return Game(env_id, args, view.observations, view.actions, grid=Grid((), view.observations.sizes))


def meanings_of(game: Game) -> list[str]:
    """As far as wrappers look at them. The catalogue knows only how many there are."""
    if game.skips is None:
        return []
    has_fire = game.args.get("full_action_space") or not re.search(_WITHOUT_FIRE, game.id)
    return ["NOOP", "FIRE" if has_fire else "UP", *["?"] * (game.actions.sizes[0] - 2)]
