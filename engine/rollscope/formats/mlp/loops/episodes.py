"""Stands in for a script's environments, and notes the actions that each episode is given."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rollscope.envs.preprocessing.pace import MOST_STEPS
from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.games import Game
from rollscope.formats.mlp.loops.journal import Journal
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    LIVES,
    UNKNOWN,
    Array,
    Misfits,
    Node,
    Unknown,
    Varies,
    plain,
)
from rollscope.formats.mlp.loops.weights import Binder

DECISIONS = 26
"""How many of an episode's are followed."""
_MOST_DRAWN, _LONGEST_REPEAT = 40, 32


@dataclass(eq=False)
class Loop:
    node: ast.For | ast.While
    doubts: int
    compares: bool = False
    """Each round may play another experiment, so none is left out."""


class Finished(Exception):
    """An episode has shown all that it can. Leaves the outermost loop that plays it."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


class Restarts(Exception):
    """A branch that may not be taken begins another episode."""


@dataclass(eq=False)
class Episode:
    game: Game
    uses: int
    """How often weights had been used when it began."""
    moves: list[list[Any]] = field(default_factory=lambda: [[]])
    """As `envs/preprocessing/pace.py` has them: the opening, then those of each decision."""
    actions: list[Node] = field(default_factory=list)
    doubts: tuple[object, ...] | None = None
    """The branches within which it steps."""
    latest: Node | None = None
    each_life: bool = False
    is_over: bool = False
    is_whole: bool = False
    """All its decisions were followed."""
    may_be_cut: bool = False
    """The repeats of its latest action may have stopped early, which the script must take for its end."""
    departs: bool = False
    """It is seen to do what no program does."""
    misfits: bool = False
    has_weights: bool = False
    is_blind: bool = False
    """Its layers were given something other than what is known to come of a row of observed numbers."""
    learns: bool = False
    is_forced: bool = False
    """It lies in a branch that the script, as it stands, does not take."""
    loaded: list[Any] = field(default_factory=list)
    """The paths from which the script had loaded weights."""


class Episodes:
    def __init__(self, tape: Tape, journal: Journal, binder: Binder) -> None:
        self._tape, self._journal, self._binder = tape, journal, binder
        self._games: list[Game] = []
        self._loops: list[Loop] = []
        self._doubts: list[tuple[object, bool]] = []
        self.finished: list[Episode] = []
        self.steps = 0

    @property
    def count(self) -> int:
        return len(self.finished)

    @property
    def are_under_way(self) -> bool:
        return bool(self._loops and self._open())

    @property
    def have_stepped(self) -> bool:
        return any(one.doubts is not None for one in self._open())

    @property
    def are_opening(self) -> bool:
        return self.are_under_way and not any(one.actions for one in self._open())

    @property
    def have_weights(self) -> bool:
        return self._binder.has_loaded

    def _open(self) -> list[Episode]:
        return [one for game in self._games if (one := game.cell.get("episode")) and not one.is_over]

    @contextmanager
    def looping(self, node: ast.For | ast.While) -> Iterator[Loop]:
        self._loops.append(Loop(node, len(self._doubts)))
        try:
            yield self._loops[-1]
        finally:
            self._loops.pop()

    @contextmanager
    def doubting(self, is_forced: bool = False) -> Iterator[None]:
        self._doubts.append((object(), is_forced))
        try:
            yield
        finally:
            self._doubts.pop()

    def pass_over(self, condition: Any) -> None:
        """For one under which the script would end an episode early."""
        for episode in self._open():
            episode.each_life |= isinstance(condition, Unknown) and LIVES in condition.marks
            episode.may_be_cut = False

    def expect_end(self) -> None:
        """For a loop of steps that the script may leave early."""
        for episode in self._open():
            episode.may_be_cut = bool(episode.actions)

    def idling(self, counts: tuple[int, ...]) -> Iterator[Any]:
        """One round of a loop of random length. It stands for the last, and an idle move for the others."""
        episode = next(reversed(self._open()), None)
        if not episode:
            yield UNKNOWN
            return
        moves, before, idle = episode.moves[-1], self.steps, {"idle": 0, "counts": [0]}
        moves += [] if episode.actions else [idle]
        yield UNKNOWN
        if taken := self.steps - before:
            if episode.actions or not isinstance(moves[-1], int) or moves[-taken:] != moves[-1:] * taken:
                self._finish(episode)
            idle |= {"idle": moves[-1], "counts": [max(count - 1, 0) * taken for count in counts]}

    def reset(self, game: Game) -> Array:
        old: Episode | None = game.cell.get("episode")
        if (
            old
            and not old.is_over
            and self._loops
            and old.doubts is not None
            and len(self._doubts) > len(old.doubts)
        ):
            raise Restarts
        self._games = [*(one for one in self._games[-8:] if one is not game), game]
        self._journal.write(game.cell, "episode", episode := Episode(game, self._binder.uses))
        return self._frame(episode)

    def step(self, game: Game, action: Any) -> Any:
        episode: Episode | None = game.cell.get("episode")
        self.steps += 1
        if not episode or episode.is_over:
            return self._leave(len(self._doubts))
        doubts = tuple(one for one, _ in self._doubts)
        episode.doubts = doubts if episode.doubts is None else episode.doubts
        try:
            if doubts != episode.doubts:
                raise ValueError
            self._note(episode, action)
        except FAULTS as fault:
            episode.departs, episode.misfits = isinstance(fault, Varies), isinstance(fault, Misfits)
            return self._finish(episode)
        episode.is_whole = len(episode.actions) > DECISIONS
        return self._finish(episode) if episode.is_whole else self._frame(episode)

    def screen(self, game: Game) -> Array:
        return Array(game.cell["episode"].latest, "numpy")

    def _note(self, episode: Episode, action: Any) -> None:
        moves = episode.moves[-1]
        if len(moves) >= (_LONGEST_REPEAT if episode.actions else MOST_STEPS):
            raise ValueError
        if (
            isinstance(action, Unknown)
            and action.options
            and not episode.actions
            and len(moves) < _MOST_DRAWN
        ):
            moves.append({"any": list(action.options)})
            return
        if episode.may_be_cut:
            raise Varies
        array = action if isinstance(action, Array) else self._tape.apply("array", action)
        node, is_discrete = array.node, episode.game.actions.kind == "discrete"
        if node.sample.size != (1 if is_discrete else episode.game.actions.width):
            raise Misfits
        if node.is_known:
            values = node.sample.ravel().tolist()
            moves.append(int(values[0]) if is_discrete else plain(values))
        elif not node.is_weighted or node.episode not in (episode, None):
            raise ValueError
        elif episode.actions[-1:] == [node]:
            moves.append(None)
        else:
            episode.actions.append(node)
            episode.moves.append([None])

    def _frame(self, episode: Episode) -> Array:
        # The frame of the reset comes before those of the opening.
        place = len(episode.moves[-1]) - bool(episode.actions)
        traits = {"round": len(episode.actions), "episode": episode, "is_observed": True}
        episode.latest = self._tape.leaf("frame", (place,), episode.game.frame, **traits)
        return Array(episode.latest, "numpy")

    def _finish(self, episode: Episode) -> Unknown:
        depth = len(episode.doubts or ())
        loops = self._playing(depth)
        has_layers, game = self._binder.uses > episode.uses, episode.game
        episode.is_over, episode.has_weights = True, has_layers or self._binder.has_arrays
        is_row = game.frame.ndim == 1 and game.skips is None
        episode.is_blind = (
            has_layers and is_row and not episode.actions and not self._tape.has_weighed(episode)
        )
        episode.learns = any(syntax.learns(one.node) for one in loops)
        episode.is_forced = any(is_forced for _, is_forced in self._doubts)
        episode.loaded = list(self._binder.loaded)
        self.finished.append(episode)
        return self._leave(depth)

    def _playing(self, depth: int) -> list[Loop]:
        return [one for one in self._loops if one.doubts >= depth and not one.compares]

    def _leave(self, depth: int) -> Unknown:
        for loop in self._playing(depth):
            raise Finished(loop)
        return UNKNOWN
