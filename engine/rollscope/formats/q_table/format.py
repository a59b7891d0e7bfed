"""Finds tables among the files, and plays the best action of each state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.formats.q_table.environment import RESULTS, published, with_environment
from rollscope.formats.q_table.saved import BLACKJACK, is_toy_text, read_saved
from rollscope.formats.q_table.scripts import stated_by_script
from rollscope.formats.q_table.states import Bins, Lookup, ask_states, describe
from rollscope.formats.q_table.tables import Table
from rollscope.policies.protocol import Batch, Policy, Setup, Streams

_COURSE_FILE = "q-learning.pkl"


class QTable(Format):
    name = "q_table"
    title = "Q-tables"
    upload = "the table, as .npy, .npz, a pickle, JSON or CSV, with q_table in its name"

    def find(self, bundle: Bundle) -> list[Found]:
        files, problems = [], []
        for file in bundle:
            try:
                files += [file] if read_saved(file).tables else []
            except BadInput as error:
                problems.append(error)
        if problems and not files:
            raise problems[0]
        return [
            Found(path, (*own, *filter(None, [_results(bundle, own[0])])))
            for path, own in COUNTED.trainings(files).items()
        ]

    def beside(self, path: Path) -> Iterable[Path]:
        return [path.with_name(RESULTS)] if path.name == _COURSE_FILE else []

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        from rollscope.formats.mlp.loops.reading import followed

        file = found.files[0]
        table = next(iter(read_saved(file).tables.values()))
        stated = stated_by_script(bundle.full_path(file), table.states, sources)
        stated = stated if stated and (stated.env or stated.answers) else None
        # A toy-text task leaves nothing open.
        if is_toy_text(table) and len(table.states) == 1:
            return stated
        played = followed(stated, [file], bundle.full_path(file), sources, found.files)
        # Nor does Blackjack's usual table, whose returns are too noisy for a trial to confirm a loop.
        is_usual = is_toy_text(table) and table.states[1:] == BLACKJACK[1:]
        return stated if is_usual and not (played and any(one.is_settled for one in played.loops)) else played

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        from rollscope.formats.mlp.loops.reading import ask_loop, read_loop

        files = [file for file in bundle if len(bundle) == 1 or read_saved(file).tables]
        file, snapshots = COUNTED.choose(files, questions)
        if loop := ask_loop(bundle.sorting.stated, questions):
            card = Card("Table", "Q-table", None, None, 0, snapshots=snapshots)
            return read_loop(loop, [file], card, bundle.full_path(file), questions)
        saved = read_saved(file)
        table = _choose(saved.tables, file, questions)
        # Minus infinity is how scripts bar an action.
        if not (table.cells < np.inf).all():
            raise BadInput(f"{file} has NaN or infinite values: training diverged. Use an earlier table.")
        stated = questions.heed(bundle.sorting.stated)
        table = _with_unlisted(table, questions)
        states = ask_states(table, saved.others, questions)
        are_levels = isinstance(states, Bins) and not table.holds_actions and _ask_levels(questions)
        help = "Which of several equally good actions is taken: the first, as numpy.argmax does, or any."
        ties = (
            "first" if table.holds_actions else questions.choose("ties", help, ("first", "random"), "first")
        )
        observations = states.layout if states else None
        actions = (
            Layout.box(1) if are_levels else None if table.holds_actions else Layout.discrete(table.actions)
        )

        def build(setup: Setup) -> Policy:
            assert states is not None
            samples = setup.stochastic and table.holds_probabilities
            choices = _choices(table, setup.action_space, are_levels)
            lookup = states.lookup(setup.observation_space)
            return _TablePolicy(lookup, choices, table.holds_actions, samples, ties == "random")

        is_policy = table.holds_actions or table.holds_probabilities
        content = "an action" if table.holds_actions else f"{table.actions} actions"
        sampling = "by the table's probabilities" if table.holds_probabilities else "the same as greedy ones"
        card = Card(
            "Table",
            "Tabular policy" if is_policy else "Q-table",
            observations,
            actions,
            table.cells.size,
            guess_env([bundle.full_path(file)], observations, actions),
            details=(
                ("Table", f"{describe(table.states)} states, {content} each"),
                ("Sampled actions", sampling),
            ),
            snapshots=snapshots,
        )
        card = with_scripts(with_environment(card, table, saved.others, file), stated)
        card = replace(card, records=published(_results(bundle, file), card.env))
        return Reading(card, build, Inputs(file, is_latest=COUNTED.is_latest(file, files)))


def _results(bundle: Bundle, file: File) -> File | None:
    return bundle.get(file.name.with_name(RESULTS)) if file.name.name == _COURSE_FILE else None


def _choose(tables: dict[str, Table], file: File, questions: Questions) -> Table:
    if not tables:
        raise BadInput(f"{file} holds no table of actions or of their values. {USE_OWN_CODE}")
    first, *rest = tables.values()
    if not rest:
        return first
    second = rest[0]
    is_pair = len(rest) == 1 and not first.holds_actions and first.cells.ndim == second.cells.ndim
    if is_pair and first.actions == second.actions and (first.is_sparse or first.states == second.states):
        states = np.maximum(first.states, second.states).tolist()
        tables = {"sum": replace(first, cells=first.covering(states) + second.covering(states)), **tables}
    help = "Which of the file's tables acts. Double Q-learning acts on the sum of its two."
    likely = ["sum"] if "sum" in tables else list(tables)
    unlikely = [name for name in tables if name not in likely]
    return tables.get(
        questions.ask("table", help, list(tables), likely=likely, unlikely=unlikely) or "", first
    )


def _with_unlisted(table: Table, questions: Questions) -> Table:
    if not table.is_sparse:
        return table
    filled = np.where(table.cells == -np.inf, 0, table.cells)
    if (filled.argmax(axis=-1) == table.cells.argmax(axis=-1)).all():
        return table
    help = "Whether an action that a state does not list has the value zero, or is barred."
    choices = ("zero", "barred")
    answer = questions.ask("unlisted", help, choices, likely=choices)
    return replace(table, cells=filled) if answer == "zero" else table


def _ask_levels(questions: Questions) -> bool:
    help = "Whether the best column is the action (argmax), or one of even steps between its bounds (bins)."
    heads = ("argmax", "bins")
    return questions.ask("head", help, heads, default="argmax", likely=heads) == "bins"


def _choices(table: Table, space: Space[Any], are_levels: bool) -> np.ndarray:
    """The environment's action for each index."""
    if are_levels and isinstance(space, spaces.Box) and space.is_bounded():
        return np.linspace(space.low, space.high, table.actions)
    if not isinstance(space, spaces.Discrete) or table.actions > space.n:
        raise BadInput(
            f"The table has {table.actions} actions, which do not fit {space}. Choose another --env."
        )
    return np.arange(space.n) + space.start


@dataclass(frozen=True)
class _TablePolicy:
    """No `Network`, whose single precision would make equals of values that differ."""

    lookup: Lookup
    choices: np.ndarray
    holds_actions: bool
    samples: bool
    breaks_ties: bool

    def start(self, streams: Streams) -> Streams:
        return streams

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Streams
    ) -> tuple[np.ndarray, Streams]:
        rows = self.lookup(observations)
        if self.holds_actions:
            indices = rows.astype(int)
        elif self.samples:
            indices = state.categorical(np.log(np.maximum(rows, 1e-300, dtype=float)))
        elif self.breaks_ties:
            indices = state.categorical(np.where(rows == rows.max(axis=1, keepdims=True), 0, -np.inf))
        else:
            indices = rows.argmax(axis=1)
        return self.choices[indices], state
