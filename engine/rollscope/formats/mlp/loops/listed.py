"""A saved dictionary of states, whose keys may be any numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files import limits
from rollscope.formats.q_table.tables import MOST_ACTIONS, numbers_of, state_of

_FEWEST = 17
"""A smaller dictionary is followed as any other."""


@dataclass(frozen=True)
class Listed:
    cells: np.ndarray
    """A row for each state, and then one of zeros for those that training never met."""
    rows: Mapping[tuple[float, ...], int]
    actions: tuple[Any, ...] = ()
    """The keys of its rows, if those are dictionaries."""

    def holds(self, state: Sequence[Any]) -> bool:
        return self._place(state) in self.rows

    def row(self, state: Sequence[Any]) -> np.ndarray:
        return self.cells[self.rows.get(self._place(state), -1)]

    def _place(self, state: Sequence[Any]) -> tuple[float, ...]:
        place = _key(number for one in state for number in np.ravel(one))
        if len(place) != len(next(iter(self.rows))):
            raise ValueError
        return place


def has_states(value: Any) -> bool:
    return isinstance(value, dict) and len(value) >= _FEWEST and state_of(next(iter(value))) is not None


def listed(table: Mapping[Any, Any]) -> Listed | None:
    """None unless its keys are all alike, and so are its values."""
    first = next(iter(table.values()))
    actions = tuple(first) if isinstance(first, dict) else ()
    if len(actions) > MOST_ACTIONS or not all(
        isinstance(one, int | float | str | np.number) for one in actions
    ):
        return None
    if len(table) * max(len(actions), 1) > limits.TABLE_CELLS // 8:
        raise BadInput(f"it has too many entries for a dictionary. {USE_OWN_CODE}")
    values = list(table.values())
    if actions:
        if not all(isinstance(one, dict) and tuple(one) == actions for one in values):
            return None
        values = [list(one.values()) for one in values]
    cells, states = numbers_of(values), list(map(state_of, table))
    if cells is None or cells[0].size > MOST_ACTIONS or len({len(one or ()) for one in states}) > 1:
        return None
    rows = {_key(one or ()): at for at, one in enumerate(states)}
    return Listed(np.concatenate([cells, np.zeros_like(cells[:1])]), rows, actions)


def _key(numbers: Iterable[Any]) -> tuple[float, ...]:
    """The old gym observed in double precision, where a rounded 0.1 is not that of today's single."""
    return tuple(one if one.is_integer() else float(np.float32(one)) for one in map(float, numbers))
