"""Gathers the facts of a shard's episodes. It works on many steps at once, so a step costs little."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from rollscope.envs.facts.keys import key_of
from rollscope.envs.facts.vocabulary import Reader
from rollscope.rollout.episode import LARGEST_RETURN, Facts
from rollscope.rollout.signals import Signals, numbers_in

MOST_FACTS = 2048
_MOST_INFO_KEYS = 128


class Collector:
    def __init__(self, signals: Signals, envs: Sequence[Any]) -> None:
        self._signals, self._envs = signals, envs
        self._columns: dict[str, np.ndarray] = {}
        self._infos: dict[str, np.ndarray] = {}
        """The sum, the last, the lowest and the highest [4, rows] of each key."""

    def start(self, infos: Mapping[int, Any]) -> None:
        """`infos` are those of the rows that were reset."""
        signals = self._signals
        signals.catch_up(list(infos))
        self._read("start", signals.names.at_start, infos)
        if signals.keys:
            first = signals.of(signals.parts)
            self._columns |= {f"start.{key}": first[:, index] for index, key in enumerate(signals.keys)}
            self._last = self._lowest = self._highest = first[:, : signals.followed]
        kept = {
            row: {key: value for key, value in numbers_in(info).items() if signals.keeps(key)}
            for row, info in infos.items()
            if info
        }
        self._add("start", kept)

    def add_observations(self, parts: Sequence[np.ndarray]) -> None:
        """Each is [steps, rows, width]. A row that has ended repeats its last observation."""
        if self._signals.keys and len(parts[0]):
            values = self._signals.of(parts)[..., : self._signals.followed]
            self._last = values[-1]
            self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
            self._highest = np.fmax(self._highest, np.fmax.reduce(values))

    def add_infos(self, rows: Sequence[int], infos: Sequence[Mapping[str, Any]]) -> None:
        """Dictionaries of plain numbers in order of time, each with its row."""
        owners = np.array(rows, np.intp)
        for key in sorted(filter(self._signals.keeps, set().union(*infos)), key=str):
            try:
                self.add_info(key, owners, np.fromiter(map(itemgetter(key), infos), float, len(infos)))
            except KeyError:
                self.add_info(key, owners, np.array([one.get(key, np.nan) for one in infos], float))

    def add_info(self, key: str, rows: np.ndarray, values: np.ndarray) -> None:
        name = key_of(key)
        if not self._signals.keeps(key) or (name not in self._infos and len(self._infos) == _MOST_INFO_KEYS):
            return
        if name not in self._infos:
            self._infos[name] = np.full((4, len(self._envs)), np.nan)
            self._infos[name][0] = 0
        usable = np.abs(values) < LARGEST_RETURN
        rows, values, (total, last, lowest, highest) = rows[usable], values[usable], self._infos[name]
        np.add.at(total, rows, values)
        np.fmin.at(lowest, rows, values)
        np.fmax.at(highest, rows, values)
        last[rows] = values

    def starts(self) -> Mapping[str, np.ndarray]:
        return self._columns

    def finish(self, rows: Iterable[int]) -> list[Facts]:
        """For every row. `rows` are those that ended without an error."""
        signals, columns = self._signals, self._columns
        self._read("end", signals.names.at_end, rows)
        for index, key in enumerate(signals.keys[: signals.followed]):
            for part, values in (("end", self._last), ("min", self._lowest), ("max", self._highest)):
                columns.setdefault(f"{part}.{key}", values[:, index])
        for key in sorted(self._infos):
            for part, values in zip(("info", "end", "min", "max"), self._infos[key], strict=True):
                columns.setdefault(f"{part}.{key}", values)
        keys = tuple(columns)[:MOST_FACTS]
        table = np.array([columns[key] for key in keys], "<f8").reshape(len(keys), len(self._envs)).T.copy()
        table[~(np.abs(table) < LARGEST_RETURN)] = np.nan
        return [Facts(keys, row.tobytes()) for row in table]

    def _read(self, part: str, read: Reader | None, rows: Iterable[int]) -> None:
        if read:
            self._add(part, {row: numbers_in(read(self._envs[row].unwrapped)) for row in rows})

    def _add(self, part: str, by_row: Mapping[int, Mapping[str, float]]) -> None:
        for name in dict.fromkeys(name for found in by_row.values() for name in found):
            values = [by_row.get(row, {}).get(name, np.nan) for row in range(len(self._envs))]
            self._columns.setdefault(f"{part}.{key_of(name)}", np.array(values))
