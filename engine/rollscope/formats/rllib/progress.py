"""The training reward and step count at each checkpoint, from Tune's logs."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rollscope.curves.vocabulary import RLLIB, RLLIB_STEPS
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.tables import column_key, read_table
from rollscope.formats.rllib.layout import Save, Trial
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.serialised import small_pickle, tune_metadata

_REWARDS = tuple(one.name for one in RLLIB if (one.metric, one.source) == ("return", "training"))
_ITERATION, _FOLDER = "training_iteration", "checkpoint_dir_name"


@dataclass(frozen=True)
class Report:
    reward: float | None = None
    """None where no episode had ended."""
    steps: int | None = None


def reports(trial: Trial) -> list[Report]:
    """One for each of the trial's checkpoints. A log that cannot be read counts as absent."""
    found = [Report()] * len(trial.saves)
    # Both logs hold the same rows, and the table is the smaller. Its columns are those of the first
    # iteration, though, which may have had no reward.
    for log in sorted(trial.logs, key=lambda file: file.name.suffix.lower()):
        if all(report.reward is None for report in found):
            with suppress(BadInput):
                found = _matched(trial, list(_rows(log))) or found
    return [
        report if report.steps is not None else _report(tune_metadata(save).get("last_result", {}))
        for save, report in zip(trial.saves, found, strict=True)
    ]


def _matched(trial: Trial, rows: list[Mapping[str, Any]]) -> list[Report]:
    if not rows:
        return []
    # A resumed trial repeats iterations, and overwrites their checkpoints: the later row counts.
    by_folder = {row[_FOLDER]: row for row in rows if isinstance(row.get(_FOLDER), str)}
    by_iteration = {_number(row, _ITERATION): row for row in rows}
    by_iteration.pop(None, None)
    return [
        _report(by_folder.get(save.path.name) or by_iteration.get(_iteration(save, _FOLDER in rows[0]), {}))
        for save in trial.saves
    ]


def _iteration(save: Save, counts_saves: bool) -> int | None:
    """From Ray 2.7, Tune numbers the folders from 0 as it saves them, and not by iteration."""
    for file in save.having(Role.ALGORITHM):
        if isinstance(iteration := small_pickle(file).get(_ITERATION), int):
            return iteration
    return None if counts_saves else save.number


def _rows(log: File) -> Iterator[Mapping[str, Any]]:
    if log.name.suffix.lower() == ".csv":
        table = read_table(log, lambda keys: column_key(_ITERATION) in keys)
        if table is not None:
            names = [name for name in (_ITERATION, *_REWARDS, *RLLIB_STEPS) if name in table]
            columns: dict[str, Any] = {name: table.numbers(name) for name in names}
            if _FOLDER in table.header:
                columns[_FOLDER] = [row[table.header.index(_FOLDER)] for row in table.rows]
            yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    elif log.name.suffix.lower() == ".json":
        with log.location.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in lines:
                with suppress(ValueError, RecursionError):
                    if isinstance(row := json.loads(line), dict):
                        numbers = {name: _number(row, name) for name in (_ITERATION, *_REWARDS, *RLLIB_STEPS)}
                        yield numbers | ({_FOLDER: row[_FOLDER]} if _FOLDER in row else {})


def _report(row: Mapping[str, Any]) -> Report:
    reward, steps = _number(row, *_REWARDS), _number(row, *RLLIB_STEPS)
    return Report(reward, None if steps is None else int(steps))


def _number(row: Any, *names: str) -> float | None:
    """The first finite value under the names, where "a/b" is also "b" inside "a"."""
    for name in names if isinstance(row, dict) else ():
        section, _, rest = name.partition("/")
        value: Any = row[name] if name in row else _number(row.get(section), rest)
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(value):
                return float(value)
    return None
