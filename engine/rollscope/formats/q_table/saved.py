"""The tables in a file, told from statistics, logs and demonstrations by their names and sizes."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rollscope.checkpoints.statistics.moments import words_of
from rollscope.errors import BadInput
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Record
from rollscope.files.signatures import kind_of
from rollscope.files.structure import require_walkable
from rollscope.files.text import read_text
from rollscope.formats.q_table.tables import MOST_ACTIONS, Table, are_actions, cells_of, state_of
from rollscope.formats.q_table.text import parse_text

_VALUES = re.compile(r"\b(q[ab12]?|q(tab|val|learn|mat|func)[a-z]*|sarsa|action values?|tabular)\b")
_TABLE = re.compile(r"\bq ?(tab|val|mat)|^q$")
_POLICY = re.compile(r"\b(policy|pi)\b")
_OTHER = re.compile(
    r"\b(rewards?|returns?|scores?|loss(es)?|errors?|logs?|history|results?|metrics?|progress|curves?|stats?"
    r"|statistics|means?|stds?|vars?|counts?|visits?|visited|n|e|v|traces?|eligibility|demos?|demonstrations?"
    r"|trajector(y|ies)|rollouts?|buffer|memory|obs|observations?|transitions?|weights?|bias|w|kernel|theta|lengths?"
    r"|epsilons?|seeds?|bins|edges|bounds|images?|frames?|reference|monitor|net|network)\b"
)
BLACKJACK = (32, 11, 2)
# The states and actions of Gymnasium's toy-text tasks, with the grids that people keep them in.
TOY_TEXT = {
    (16,): 4, (4, 4): 4, (64,): 4, (8, 8): 4, (48,): 4, (4, 12): 4, (500,): 6, (5, 5, 5, 4): 6, BLACKJACK: 2,
    (22, 11, 2): 2,  # without the sums that end the game
}  # fmt: skip
# The observations and actions of MountainCar, CartPole, Acrobot and LunarLander.
_BINNED = {2: 3, 4: 2, 6: 3, 8: 4}
_LARGEST_UNNAMED, _LARGEST_ARRAY, _LARGEST_TEXT = 1 << 20, 1 << 26, 1 << 17
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".json")
# Beside such arrays, `q` is a robot's joint positions, or the values that were met in an episode.
_RECORDED = re.compile(r"qd|dq|q ?dot|qvel|(.* )?(obs|observations?|actions?)")
_ONE_ARRAY = re.compile(rb"(?s)\x80.(\x95.{8})?(c|\x8c.)numpy")
_DEEPEST, _MOST_ENTRIES = 3, 300


@dataclass(frozen=True)
class Saved:
    tables: dict[str, Table]
    others: dict[str, Any]
    """What else the file holds, by its last name in lower case."""


def read_saved(file: File) -> Saved:
    """Without tables for a file that holds none. A file that is named like one says why it is unusable."""
    stem = " ".join(words_of(file.name.stem))
    # Of `lake_q_rewards`, only the shape can tell whether it holds the table or the rewards.
    stem = "" if re.search(r"\bq( \d+)? rewards?$", stem) else stem
    # In `q_table_mean_reward_8`, the other words only describe the table, as do those of `car_v_30_seed_1`.
    if _OTHER.search(re.sub(r" ([a-z]|seed|epsilon|bins) \d+", "", stem)) and not re.match(r"q ?tab", stem):
        return Saved({}, {})
    name = f"{stem} q table" if _TABLE.search(" ".join(words_of(file.name.parent.name))) else stem
    try:
        with reading(file.name):
            return _search(_content(file, bool(_VALUES.search(name) or _POLICY.search(name))), name)
    except BadInput as error:
        if not _TABLE.search(stem):
            return Saved({}, {})
        raise error if str(error).startswith(str(file)) else BadInput(f"{file}: {error}") from None


def _content(file: File, is_named: bool) -> Any:
    is_wanted = is_named or file.size <= _LARGEST_UNNAMED
    if is_npz(file):
        return read_npz(file) if is_wanted else None
    if is_npy(file):
        return read_npy(file) if is_wanted or file.size <= _LARGEST_ARRAY else None
    if is_pickle(file) or is_torch_file(file):
        is_wanted |= file.size <= _LARGEST_ARRAY and bool(_ONE_ARRAY.match(file.head(32)))
        is_wanted = is_wanted or mentions(file, "q_table", "qtable", "Q_table", "q_values", within=1 << 16)
        return read_pickle(file) if is_wanted and not mentions(file, ".weight", within=1 << 16) else None
    is_likely = file.size <= _LARGEST_TEXT and file.name.suffix.lower() in _TEXT_SUFFIXES
    if not (is_named or is_likely) or kind_of(file) not in ("table", "text", "settings"):
        return None
    text = read_text(file)
    try:
        content = json.loads(text)
    except json.JSONDecodeError:
        if text.lstrip().startswith("{"):
            raise
        return parse_text(text)
    require_walkable(content)
    return content


def _search(content: Any, stem: str) -> Saved:
    entries = dict(islice(_entries(content, ()), _MOST_ENTRIES))
    names = {path: " ".join(words_of(path[-1])) if path else "" for path in entries}
    others = {names[path].replace(" ", "_"): value for path, value in entries.items()}
    shapes = {
        path: one.shape for path, one in entries.items() if isinstance(one, np.ndarray) and one.ndim > 1
    }
    is_recording = any(_RECORDED.fullmatch(names[path]) for path in shapes)
    ranked: dict[int, dict[str, Table]] = {}
    for path, value in entries.items():
        name = names[path]
        if _OTHER.search(name) or re.fullmatch("states?|actions?|.*target.*", name):
            continue
        # Among a network's matrices, one may well have a table's sizes.
        is_unnamed = not (_VALUES.search(name) or _POLICY.search(name))
        if (is_unnamed and len(set(shapes.values())) > 1) or (is_recording and "tab" not in name):
            continue
        # A file's name speaks for an entry that has no name of its own.
        words = stem if re.fullmatch(r"(arr )?\d*|table|values|data", name) else name
        if (table := _table(value, words)) is not None:
            rank = 2 * table.holds_actions + (not _VALUES.search(words))
            ranked.setdefault(rank, {})[".".join(path)] = table
    return Saved(ranked[min(ranked)] if ranked else {}, others)


def _entries(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, np.ndarray) and value.dtype.hasobject and value.size == 1:
        value = value.item()
    parts: dict[Any, Any] = {}
    if isinstance(value, Record) and not value.items:
        parts = value.attributes
    elif isinstance(value, dict) and value and state_of(next(iter(value))) is None:
        parts = value
    elif isinstance(value, tuple | list) and not path and len(value) < 4:
        parts = dict(enumerate(value))
    if not parts or len(path) == _DEEPEST:
        yield path, value
        return
    for key, part in parts.items():
        yield from _entries(part, (*path, f"{key!s:.80}"))


def _table(value: Any, name: str) -> Table | None:
    found = cells_of(value)
    if found is None:
        return None
    cells, is_sparse = found
    as_values, as_actions = Table(cells, False, is_sparse), Table(cells, True, is_sparse)
    may_be_values = (
        cells.ndim > 1 and 2 <= cells.shape[-1] <= MOST_ACTIONS and math.prod(cells.shape[:-1]) > 2
    )
    if may_be_values and as_values.holds_probabilities and cells.shape[1:] != BLACKJACK[1:]:
        return as_values if is_toy_text(as_values) or _POLICY.search(name) or _VALUES.search(name) else None
    is_policy = bool(_POLICY.search(name))
    may_be_actions = are_actions(cells) and (is_policy or not _TABLE.search(name))
    if may_be_actions and (is_toy_text(as_actions) or (is_policy and cells.size > 8)):
        return as_actions
    if cells.ndim == 2 and _VALUES.search(name) and TOY_TEXT.get(cells.shape[1:]) == len(cells):
        return Table(cells.T, False, is_sparse)
    if not may_be_values:
        return None
    if _VALUES.search(name):
        return as_values
    # A picture has no negative numbers, and MountainCar has no other rewards.
    is_binned = _BINNED.get(cells.ndim - 1) == cells.shape[-1] and (cells.ndim > 3 or cells.min() < 0)
    is_usual = is_toy_text(as_values) or (is_binned and 5 <= max(as_values.states) <= 200)
    return as_values if is_usual and cells.dtype.kind == "f" else None


def is_toy_text(table: Table) -> bool:
    states = table.states
    for known, actions in TOY_TEXT.items():
        if table.actions > actions if table.holds_actions else table.actions != actions:
            continue
        # A dictionary lacks the last states if no action is ever taken in them.
        if states == known or (
            table.is_sparse and states[1:] == known[1:] and 0.6 * known[0] < states[0] <= known[0]
        ):
            return True
    return False
