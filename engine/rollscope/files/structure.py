"""Refuses data that no later step could walk through: too deep, endless, or vast by repetition."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from rollscope.files import limits
from rollscope.files.records import Record

_KEY_PARTS = 1000
# As many entries as pickle itself adds to a container at a time.
_BATCH = 1000
_CONTAINERS = frozenset((dict, list, tuple, set, frozenset, Record, np.ndarray))


def parts_of(value: Any) -> Collection[Any]:
    kind = type(value)
    if kind not in _CONTAINERS:
        return ()
    if kind is dict:
        return value.values()
    if kind is Record:
        return [*value.args, *value.kwargs.values(), value.state, *value.items.values(), *value.elements]
    if kind is np.ndarray:
        return list(value.flat) if value.dtype.hasobject else ()
    return value


def require_walkable(root: Any, parts: Callable[[Any], Collection[Any]] = parts_of) -> None:
    """Raises `ValueError` unless `root` is of a sensible size when written out as a tree.

    A loop through a `Record` passes, since real objects do point back at their owners.
    """
    measured: dict[int, tuple[int, int]] = {}
    records_above: dict[int, int] = {}
    repeated = 0

    def measure(value: Any, depth: int, records: int) -> tuple[int, int]:
        """The number of values in the tree, and its height."""
        nonlocal repeated
        key = id(value)
        if key in records_above:
            if records_above[key] == records:
                raise ValueError("it holds a list or dictionary that contains itself")
            return 1, 0
        size, height = measured.get(key, (0, 0))
        repeated += size
        if repeated > limits.REPEATED_VALUES:
            raise ValueError(f"it repeats its own parts to more than {limits.REPEATED_VALUES:,} values")
        if depth + height > limits.STRUCTURE_DEPTH:
            raise ValueError(f"it is nested more than {limits.STRUCTURE_DEPTH} levels deep")
        if size or not (inside := parts(value)):
            return size or 1, height
        records_above[key] = records
        for part in inside:
            part_size, part_height = measure(part, depth + 1, records + isinstance(value, Record))
            size, height = size + part_size, max(height, part_height + 1)
        del records_above[key]
        measured[key] = size + 1, height
        return measured[key]

    measure(root, 0, 0)


def require_keys(keys: Collection[Any]) -> None:
    """Python compares keys by unchecked recursion: a deep one crashes it, and a shared one never ends."""
    for key in keys:
        if type(key) is not str:
            _require_small(key)
    if len(keys) > _BATCH:
        # A set is built in one step that nothing interrupts, so it is first tried in pieces.
        listed, trial, started = list(keys), set(), time.thread_time()
        for start in range(0, len(listed), _BATCH):
            trial.update(listed[start : start + _BATCH])
            require_in_time(started)


def _require_small(key: Any) -> None:
    pending, seen = [key], 0
    while pending:
        part = pending.pop()
        if type(part) is int:
            seen += part.bit_length() // 64
        elif type(part) in (tuple, frozenset):
            seen += len(part)
            pending += part
        if seen > _KEY_PARTS:
            raise ValueError(f"it has a key of more than {_KEY_PARTS:,} parts")


def require_in_time(started: float) -> None:
    """`started` is a reading of `time.thread_time`, which a busy machine does not advance."""
    if time.thread_time() - started > limits.PICKLE_CPU_SECONDS:
        raise ValueError(f"it takes more than {limits.PICKLE_CPU_SECONDS} s to read")
