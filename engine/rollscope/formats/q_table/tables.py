"""A table in one array, whichever containers a script kept it in."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files import limits
from rollscope.files.records import Record

MOST_ACTIONS = 64
_NUMBER = (int, float, np.integer, np.floating, np.bool_)
_WRITTEN_STATE = re.compile(r"[-\d.()\[\], _|:;]*\d[-\d.()\[\], _|:;]*")


@dataclass(frozen=True)
class Table:
    cells: np.ndarray
    """[*state] for actions, and [*state, action] for values."""
    holds_actions: bool = False
    is_sparse: bool = False
    """It lists only the states that training met, so the environment may have more."""

    @property
    def states(self) -> tuple[int, ...]:
        return self.cells.shape if self.holds_actions else self.cells.shape[:-1]

    @property
    def actions(self) -> int:
        """For a table of actions, the fewest that there can be."""
        return int(self.cells.max()) + 1 if self.holds_actions else self.cells.shape[-1]

    @property
    def holds_probabilities(self) -> bool:
        sums = self.cells.sum(axis=-1)
        are_shares = np.isclose(sums, 1, atol=1e-3) | (self.is_sparse & (sums == 0))
        return not self.holds_actions and bool(self.cells.min() >= 0 and sums.any() and are_shares.all())

    def covering(self, states: Sequence[int]) -> np.ndarray:
        """The cells, with zeros for the states that training never met, as a `defaultdict` gives them."""
        shape = (*states, *self.cells.shape[len(states) :])
        if shape == self.cells.shape:
            return self.cells
        cells = _zeros(shape)
        cells[tuple(map(slice, self.cells.shape))] = self.cells
        return cells


def _zeros(shape: Sequence[int]) -> np.ndarray:
    if math.prod(shape) > limits.TABLE_CELLS:
        raise BadInput(f"its states span more than {limits.TABLE_CELLS:,} cells. {USE_OWN_CODE}")
    return np.zeros(shape)


def are_actions(cells: np.ndarray) -> bool:
    return bool(cells.max() > 0 and np.isin(cells, range(MOST_ACTIONS)).all())


def state_of(key: Any) -> tuple[float, ...] | None:
    """A key's numbers, flattened. JSON and text files have keys such as "(14, 10, False)"."""
    if isinstance(key, str):
        text = re.sub(r"(np|numpy)\.(int|float|bool)\d*_?", "", key[:200])
        text = re.sub("(?i)true_?", "1", re.sub("(?i)false_?", "0", text))
        numbers = re.findall(r"(?:(?<!\d)-)?\d+(?:\.\d*)?", text) if _WRITTEN_STATE.fullmatch(text) else []
        return tuple(map(float, numbers)) or None
    if isinstance(key, tuple):
        parts = [state_of(part) for part in key]
        return tuple(number for part in parts for number in part or ()) if parts and all(parts) else None
    return (float(key),) if isinstance(key, _NUMBER) else None


def cells_of(value: Any) -> tuple[np.ndarray, bool] | None:
    """The numbers of an array, nested lists or a dictionary of states, and whether it was the last."""
    if isinstance(value, Record):
        value = value.items
    cells = _of_dictionary(value) if isinstance(value, dict) else numbers_of(value)
    return None if cells is None else (cells, isinstance(value, dict))


def numbers_of(value: Any) -> np.ndarray | None:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.tolist()
    if isinstance(value, list | tuple) and _count(value) <= limits.TABLE_CELLS:
        with contextlib.suppress(ValueError):
            value = np.asarray(value)
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return value if is_numbers and value.ndim and value.size else None


def _count(value: Any) -> float:
    """Of the numbers in nested lists, which may name one array many times. Anything else is endless."""
    if isinstance(value, list | tuple):
        return sum(map(_count, value))
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return value.size if is_array else 1 if isinstance(value, _NUMBER) else math.inf


def _of_dictionary(saved: Mapping[Any, Any]) -> np.ndarray | None:
    entries: dict[tuple[float, ...], Any] = {}
    for key, value in saved.items():
        if (state := state_of(key)) is None:
            return None
        if isinstance(value, dict) and len(value) <= MOST_ACTIONS:
            row = {state_of(action): number for action, number in value.items()}
        elif isinstance(value, _NUMBER):
            entries[state] = value
            continue
        elif (numbers := numbers_of(value)) is not None and numbers.size == max(
            numbers.shape
        ) <= MOST_ACTIONS:
            row = {(action,): number for action, number in enumerate(numbers.flat)}
        else:
            return None
        if None in row or not all(isinstance(number, _NUMBER) for number in row.values()):
            return None
        if len(entries) > limits.TABLE_CELLS // 8:
            raise BadInput("it has too many entries for a dictionary. Save it as an array.")
        entries.update({(*state, *(action or ())): number for action, number in row.items()})
    if len(entries) < 4 or len(set(map(len, entries))) > 1:
        return None
    places = np.array(list(entries))
    if places.min() < 0 or (places % 1).any():
        raise BadInput(f"its states are not indices, so training made them in its own way. {USE_OWN_CODE}")
    cells = _zeros([int(most) + 1 for most in places.max(axis=0)])
    if all(isinstance(value, dict) for value in saved.values()):
        cells[tuple(places.astype(int).T[:-1])] = -np.inf  # the actions that a state does not list
    cells[tuple(places.astype(int).T)] = list(entries.values())
    return cells
