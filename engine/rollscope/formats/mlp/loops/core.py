"""The functions that reach a follower's own state: the stand-ins' `core`, and those that load files."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rollscope.envs.preprocessing.minigrid_views import WITH_POSE
from rollscope.envs.spaces import Layout
from rollscope.envs.usual_arguments import task_of_class
from rollscope.files.records import Record
from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import sessions, syntax
from rollscope.formats.mlp.loops.arrays import Extremes, as_array
from rollscope.formats.mlp.loops.episodes import Episodes
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.finiteness import is_finite
from rollscope.formats.mlp.loops.games import Game, game_named, meanings_of, seen_through
from rollscope.formats.mlp.loops.invocations import CommandLine
from rollscope.formats.mlp.loops.sources import read_settings
from rollscope.formats.mlp.loops.values import (
    LIVES,
    RANDOM,
    TYPED,
    UNKNOWN,
    VARYING,
    Array,
    Deferred,
    Instance,
    Ordered,
    Parameter,
    Unknown,
    defines,
    plain,
    unconverted,
)
from rollscope.formats.mlp.loops.weights import Binder

_POSE = re.compile(r"""["']direction["']|\.agent_(pos|dir)\b""")
_OF_GRIDS = ("shape", "size", "has_pose", "is_flat")


def _is_module(value: Any) -> bool:
    return isinstance(value, Instance) and value.kind.extends("Module")


class Core:
    def __init__(
        self,
        on: Expressions,
        binder: Binder,
        episodes: Episodes,
        scripts: list[Script],
        command: CommandLine,
        revive: Callable[[Record], Any],
    ) -> None:
        self._on, self._binder, self._command, self._scripts = on, binder, command, scripts
        tape, holdings = on.tape, binder.holdings
        has_five, has_pair = syntax.interface(self._scripts)
        self.functions: dict[str, Callable[..., Any]] = {
            "<core>.apply": tape.apply,
            "<core>.as_kind": lambda x, kind: Array(x.node, kind),
            "<core>.unknown": Unknown,
            "<core>.has_five": lambda: has_five,
            "<core>.has_pair": lambda: has_pair,
            "<core>.game": self._game,
            "<core>.task_of_class": lambda entry_point: list(task_of_class(plain(entry_point))),
            "<core>.space": self._space,
            "<core>.parts": lambda game: game.parts,
            "<core>.grid": lambda game: [getattr(game.grid, one) for one in _OF_GRIDS],
            "<core>.view": lambda game, *wrapper: seen_through(game, game.grid.behind(*wrapper)),
            "<core>.reset": episodes.reset,
            "<core>.step": episodes.step,
            "<core>.screen": episodes.screen,
            **{
                f"<core>.{mark}": partial(Unknown, frozenset([mark]))
                for mark in (LIVES, TYPED, RANDOM, VARYING)
            },
            "<core>.extremes": lambda *both: Extremes(both),
            "<core>.parameter": Parameter,
            "<core>.is_modern": lambda: any("gymnasium" in (one.text or "") for one in self._scripts),
            "<core>.modules": lambda of: list(filter(_is_module, of.names.values())),
            "<core>.defines": defines,
            "<core>.follows_convolution": lambda x: x.node.is_weighted and x.ndim == 4,
            "<core>.is_true": lambda value: value is True,
            "<core>.is_list": lambda value: isinstance(value, list),
            "<core>.is_ordered": lambda value: isinstance(value, Ordered),
            "<core>.is_module": _is_module,
            "<core>.state": binder.state,
            "<core>.places": binder.places,
            "<core>.fill": binder.fill,
            "copy.deepcopy": lambda value: binder.deep_copy(value, {}),
            "<core>.fields": lambda of: of.kind.fields,
            "<core>.option": command.option,
            "<core>.id": lambda game: command.told(game.id),
            "<core>.is_weighted": lambda x: isinstance(x, Array) and x.node.is_weighted,
            "<core>.is_finite": lambda x: isinstance(x, Array) and is_finite(x.node, on.budget),
            "<core>.made_by": lambda x: unconverted(x.node).name,
            "<core>.is_set": lambda key: any(key in syntax.variables_set(one) for one in self._scripts),
            "<core>.load_state": binder.load_state,
            "<core>.bind_keras": binder.bind_keras,
            "<core>.note_path": binder.loaded.append,
            "<core>.outputs": lambda: holdings.outputs,
            "<core>.network": self._network,
            "<core>.placeholder": sessions.placeholder,
            "<core>.variable": binder.variable,
            "<core>.later": lambda function, *args: Deferred(
                lambda *given: on.call(function, list(given), {}), args
            ),
            "<core>.run": self.run_session,
            # As where a script takes either one archive or a file for each layer.
            "os.path.isdir": lambda _: bool(holdings.parts) or UNKNOWN,
            # Nobody presses a key during an episode.
            "pygame.event.get": lambda *_, **__: [] if episodes.are_under_way else UNKNOWN,
            "torch.load": lambda f, *_, **__: binder.load(f, "torch", revive),
            "safetensors.torch.load_file": lambda path, **_: binder.load(path, "torch", revive),
            **dict.fromkeys(
                ("numpy.load", "pickle.load", "cPickle.load", "_pickle.load", "dill.load", "joblib.load"),
                lambda file, **_: binder.load(file, "numpy", revive),
            ),
            # Any other argument picks rows or columns.
            **dict.fromkeys(
                ("numpy.loadtxt", "numpy.genfromtxt"),
                lambda fname, *, delimiter=None: binder.load(fname, "numpy", revive),
            ),
            **dict.fromkeys(
                ("json.load", "json.loads", "yaml.load", "yaml.safe_load", "yaml.full_load"),
                lambda file, *_, **__: self._parsed(getattr(file, "path", file)),
            ),
        }
        """By their dotted names."""

    def _game(self, env_id: Any, named: dict[str, Any]) -> tuple[Game, list[str], bool]:
        """With the names of its actions if it is an Atari game, and whether it is MiniGrid's."""
        game = game_named(plain(self._command.made(env_id)), named)
        if game.grid and any(_POSE.search(one.text or "") for one in self._scripts):
            game = seen_through(game, ((WITH_POSE, {}),))
        return game, meanings_of(game), bool(game.grid)

    def _space(self, game: Game, which: str) -> Any:
        """The number of choices, a tuple of those, or a list of the two bounds."""
        layout: Layout = game.observations if which == "observations" else game.actions
        if layout.kind in ("discrete", "tuple"):
            return tuple(part.width for _, part in layout.parts) or layout.width
        tape = self._on.tape
        if which == "observations" and game.frame.dtype == np.uint8:
            return [tape.apply("full", layout.sizes, value, "uint8") for value in (0, 255)]
        sample = np.zeros(layout.width if layout.parts else layout.sizes, np.float32)
        ends = (tape.leaf("bound", (which, side), sample) for side in ("low", "high"))
        return [Array(node, "numpy") for node in ends]

    def run_session(self, fetches: Any, feed: Any) -> Any:
        self._binder.uses += bool(self._binder.variables)
        return sessions.run(self._on, fetches, feed)

    def _network(self, x: Any, output: int) -> Array:
        self._binder.uses += 1
        tape = self._on.tape
        return tape.apply(
            "network",
            self._binder.weight("model", ""),
            as_array(tape, self._on.unwrapped(x)),
            output,
            kind="numpy",
        )

    def _parsed(self, path: Any) -> Any:
        """A file of text holds settings, unless it may be the weights."""
        own = self._binder.holdings.name
        if own.suffix == ".json" and (not isinstance(path, str) or PurePosixPath(path).name == own.name):
            return self._binder.load(path, "python", lambda _: UNKNOWN)
        return self._inert(read_settings(self._command.settings(path)))

    def _inert(self, value: Any) -> Any:
        """A file of settings, without the objects that YAML can name."""
        self._on.budget.spend()
        if isinstance(value, dict):
            return {key: self._inert(one) for key, one in value.items() if isinstance(key, str | int)}
        if isinstance(value, list | tuple):
            return list(map(self._inert, value))
        return value if value is None or isinstance(value, int | float | str) else UNKNOWN
