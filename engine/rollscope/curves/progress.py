"""Logs with one row per report: CSV tables, JSON lines and `step:value` lines."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rollscope.curves import vocabulary
from rollscope.curves.curve import Curves, Quantity, make_curves
from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.tables import Table, column_key, read_table
from rollscope.files.text import decode, is_binary, read_text

_STEP_KEYS = frozenset(map(column_key, vocabulary.STEPS))
_VALUE_KEYS = frozenset(column_key(quantity.name) for quantity in vocabulary.columns_of(""))
_LAST_PARTS = frozenset(f'{quantity.name.rpartition("/")[2]}"' for quantity in vocabulary.columns_of(""))
_PAIR = re.compile(r"\d[\d.,e+]{0,30}\s*:\s*(?:[-+−.,\de]{1,40}|nan|-?inf|none)", re.IGNORECASE)
_TITLE_LINES = 3


def read_progress_table(file: File) -> Curves | None:
    """RLlib's and SB3's progress.csv, TD-MPC2's eval.csv, ML-Agents' CSV, and TensorBoard's CSV export."""
    exported = vocabulary.quantity_of(file.name.name)

    def is_header(keys: Sequence[str]) -> bool:
        return not _VALUE_KEYS.isdisjoint(keys) or bool(exported and {"step", "value"} <= set(keys))

    table = read_table(file, is_header)
    if table is None:
        return None
    if _STEP_KEYS.isdisjoint(map(column_key, table.header)):
        if file.name.suffix.lower() != ".csv":
            return None
        raise BadInput(f"{file} has no column of environment steps. Add one named step.")
    steps = table.numbers(next(name for name in vocabulary.STEPS if name in table))
    quantities = [quantity for quantity in vocabulary.columns_of(file.name.name) if quantity.name in table]
    if exported and not quantities:
        quantities = [Quantity("Value", exported.metric, exported.source)]
    series = [(quantity, steps, table.numbers(quantity.name)) for quantity in quantities]
    return Curves(make_curves(file, series), files=(file,))


def read_json_lines(file: File) -> Curves | None:
    """RLlib's result.json and SB3's progress.json."""
    if not decode(file.head(64)).lstrip().startswith("{"):
        return None
    head = decode(file.head(1 << 20)).lstrip()
    first = _parsed(head.partition("\n")[0])
    if not any(part in head for part in _LAST_PARTS) or math.isnan(_step(first)):
        return None
    quantities = vocabulary.columns_of(file.name.name)
    steps, rows, broken = [], [], []
    for number, line in enumerate(_lines(file), 1):
        if (report := _parsed(line)) is not None:
            steps.append(_step(report))
            rows.append([_number(report, quantity.name) for quantity in quantities])
        elif line.strip() and line.endswith("\n"):
            broken.append(number)
    series = zip(quantities, zip(*rows, strict=True), strict=False)
    curves = make_curves(file, ((quantity, steps, values) for quantity, values in series))
    problems = [f"{file}, line {line} is not valid JSON. Such lines are left out." for line in broken[:1]]
    return Curves(curves, tuple(problems), (file,))


def read_pairs(file: File) -> Curves | None:
    """Lines of `step:value`. They hold returns unless the file's name says otherwise."""
    if is_binary(file):
        return None
    start = _filled(decode(file.head(4096)))[: _TITLE_LINES + 3]
    titles = next((place for place, (_, line) in enumerate(start) if _PAIR.fullmatch(line)), len(start))
    sample = start[titles : titles + 2]
    if titles > _TITLE_LINES or len(sample) < 2 or not all(_PAIR.fullmatch(line) for _, line in sample):
        return None
    quantity = vocabulary.quantity_of(file.name.name)
    problems = []
    if quantity is None:
        quantity = vocabulary.quantity_of(f"return {file.name.name}")
        problems.append(
            f"{file} does not say what its values are, and they are taken for returns. "
            "Put return, length or success in its name to settle it."
        )
    if quantity is None:
        return None
    text = read_text(file)
    lines = _filled(text)[titles:]
    if not text.endswith("\n") and not _PAIR.fullmatch(lines[-1][1]):
        lines.pop()
    rows = tuple(line.partition(":")[::2] for _, line in lines)
    # Programs write these files, so as in a comma-separated table, a lone point is a decimal point.
    table = Table(str(file), ",", (), ("step", "value"), rows, tuple(number for number, _ in lines))
    curves = make_curves(file, [(quantity, table.numbers("step"), table.numbers("value"))])
    return Curves(curves, tuple(problems), (file,))


def _filled(text: str) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def _lines(file: File) -> Iterator[str]:
    """RLlib repeats its whole configuration on every line, so a long run's log is read piece by piece."""
    if file.size <= limits.TEXT_BYTES >> 4:
        yield from re.findall(r".*\n|.+", read_text(file))
        return
    with file.location.open(encoding="utf-8-sig", errors="replace") as stream:
        yield from iter(lambda: stream.readline(limits.TEXT_BYTES >> 4), "")


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _step(report: Any) -> float:
    steps = (_number(report, name) for name in vocabulary.STEPS)
    return next((step for step in steps if not math.isnan(step)), math.nan)


def _number(report: Any, name: str) -> float:
    """The number under a flat key "a/b", or under "b" inside "a". NaN if there is none."""
    if not isinstance(report, dict):
        return math.nan
    if name not in report:
        section, _, rest = name.partition("/")
        return _number(report.get(section), rest)
    try:
        return float(report[name])
    except (TypeError, ValueError, OverflowError):
        return math.nan
