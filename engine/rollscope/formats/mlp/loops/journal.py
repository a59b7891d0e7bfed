"""Keeps every change to a script's values, so that both branches of a condition can be followed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    OBSERVED,
    RANDOM,
    SPOILT,
    UNKNOWN,
    VARIED,
    VARYING,
    Array,
    Budget,
    Names,
    Node,
    Unknown,
    bounded,
    settled,
    unknown,
)

MISSING: Any = object()
LOADED = "loaded tensor"
"""The key in a parameter's cell."""
Changes: TypeAlias = dict[tuple[int, Any], tuple[Any, Any, Any]]
"""The holder, key and value of each place. A list is one place, without a key."""


class Journal:
    def __init__(self, tape: Tape, budget: Budget) -> None:
        self._tape, self._budget = tape, budget
        self._entries: list[tuple[Any, Any, Any]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def write(self, holder: Any, key: Any, value: Any) -> None:
        self._budget.spend(1 + len(holder) // 16 * isinstance(holder, list))
        self._entries.append((holder, key, _read(holder, key)))
        _write(holder, key, value)

    @contextmanager
    def lasting(self) -> Iterator[None]:
        """The changes within are never undone."""
        mark = len(self._entries)
        try:
            yield
        finally:
            del self._entries[mark:]

    def remove(self, holder: dict[Any, Any], key: Any) -> None:
        self.write(holder, key, MISSING)

    def refill(self, items: list[Any], new: list[Any]) -> None:
        most = getattr(items, "maxlen", None)
        self.write(items, None, bounded(new[-most:] if most else new))

    def overwrite(self, array: Array, node: Any) -> None:
        """Its slices change with it, as does what it is a slice of. Other views become unknown."""
        while array.part and isinstance(node, Node):
            array, index = array.part
            node = self._tape.apply("put", array, index, node).node
        old, changed = array.cell["node"], set[Array]()
        for view in list(array.views.values()):
            if view.cell["node"] is old:
                new = node
            elif not isinstance(node, Node):
                new = UNKNOWN
            elif view.part and view.part[0] in changed:
                new = self._tape.apply("item", *view.part).node
            else:
                new = VARIED
            changed.update([view] * isinstance(new, Node))
            self.write(view.cell, "node", new)

    def spoil(self, value: Any) -> None:
        """For something that is changed in place in an unknown way."""
        if isinstance(value, Array):
            self.overwrite(value, UNKNOWN)
        elif isinstance(value, list):
            self.write(value, None, [SPOILT])
        elif isinstance(value, Names):
            for key in list(value):
                self.write(value, key, UNKNOWN)
        elif isinstance(value, dict):
            self.write(value, SPOILT, True)

    def since(self, mark: int) -> Changes:
        return {
            (id(holder), key): (holder, key, _read(holder, key)) for holder, key, _ in self._entries[mark:]
        }

    def undo(self, mark: int) -> Changes:
        changes = self.since(mark)
        while len(self._entries) > mark:
            _write(*self._entries.pop())
        return changes

    def redo(self, changes: Changes) -> None:
        for change in changes.values():
            self.write(*change)

    def spoil_since(self, mark: int) -> None:
        for holder, key, _ in self.since(mark).values():
            if key != LOADED:
                self.write(holder, key, [SPOILT] if isinstance(holder, list) else UNKNOWN)

    def join(self, condition: Any, first: Changes, second: Changes) -> None:
        """Makes the changes of two branches that were undone, the first where the condition holds."""
        for place, (holder, key, _) in (first | second).items():
            a, b = (one[place][2] if place in one else _read(holder, key) for one in (first, second))
            if isinstance(holder, list):
                is_even = len(a) == len(b) and SPOILT not in (*a[:1], *b[:1])
                value: Any = (
                    [self.either(condition, *two) for two in zip(a, b, strict=True)] if is_even else [SPOILT]
                )
            elif key == LOADED:
                # Any path may stand for the file, and it is taken to have been loaded.
                is_alike = a is MISSING or b is MISSING or _key_of(a) == _key_of(b)
                value = (b if a is MISSING else a) if is_alike else UNKNOWN
            elif isinstance(a, Node) and isinstance(b, Node):
                value = self.either(condition, Array(a, "numpy"), Array(b, "numpy"))
                value = value.node if isinstance(value, Array) else UNKNOWN
            elif isinstance(holder, Names) and (a is MISSING or b is MISSING):
                # The script would fail if it went the other way and used the name.
                value = a if b is MISSING else b
            else:
                value = self.either(condition, a, b)
            self.write(holder, key, value)

    def either(self, condition: Any, a: Any, b: Any) -> Any:
        self._budget.spend()
        if a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b):
            return a
        a, b = settled(a), settled(b)
        if isinstance(a, Array) and isinstance(b, Array) and a.node.likeliest == b.node.likeliest:
            return b if b.node.draws > a.node.draws else a
        # As in ε-greedy, however its random action is come by.
        if (
            isinstance(condition, Unknown)
            and condition.marks <= {RANDOM, VARYING}
            and RANDOM in condition.marks
        ):
            for own, other in ((a, b), (b, a)):
                if isinstance(own, Array) and own.node.is_weighted and unknown(other).marks == {RANDOM}:
                    return own
        if (
            isinstance(a, list | tuple)
            and type(a) is type(b)
            and type(a) in (list, tuple)
            and len(a) == len(b)
        ):
            return type(a)(self.either(condition, *two) for two in zip(a, b, strict=True))
        shapes = {getattr(one, "shape", ()) for one in (a, b)}
        are_numbers = all(isinstance(one, Array | int | float) for one in (a, b))
        if isinstance(condition, Array) and are_numbers and len(shapes) == 1:
            with suppress(*FAULTS):
                kind: Any = next((one.kind for one in (a, b) if isinstance(one, Array)), "python")
                chosen = self._tape.apply(
                    "where", self._tape.apply("reshape", condition, ()), a, b, kind=kind
                )
                # It is one of the two, so a change in place may change either.
                for view in [view for one in (a, b) if chosen.ndim for view in one.views.values()]:
                    self._budget.spend()
                    view.views, chosen.views[id(view)] = chosen.views, view
                return chosen
        # Scripts often blank the last observation of an episode that they cut short.
        acts = any(isinstance(one, Array) and one.node.is_weighted for one in (a, b))
        is_tally = all(isinstance(one, int | float) for one in (a, b))
        if isinstance(condition, Unknown) and not acts and not is_tally:
            condition = Unknown(condition.marks - VARIED.marks)
        result = unknown(condition, a, b)
        # A schedule stays one, even if it moves on only where an observation shows a success.
        return Unknown(result.marks - {OBSERVED}) if VARYING in unknown(a, b).marks else result


def _key_of(weight: Any) -> Any:
    return weight.operands[0] if isinstance(weight, Node) else None


def _read(holder: Any, key: Any) -> Any:
    return list(holder) if isinstance(holder, list) else holder.get(key, MISSING)


def _write(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, list):
        holder[:] = value
    elif value is MISSING:
        holder.pop(key, None)
    else:
        holder[key] = value
