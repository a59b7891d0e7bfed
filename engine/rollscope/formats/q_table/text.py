"""Tables that NumPy, pandas, the csv module or a spreadsheet wrote as text."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.numbers import decimal_mark, parse_number
from rollscope.files.tables import column_key
from rollscope.formats.q_table.tables import state_of

_STATE = re.compile(
    r"s|(state|obs|observation)(s|id|index|number|\d+)?|player.*|dealer.*|.*ace|row|col(umn)?"
)
_COUNTER = re.compile(r"|#|index|id|no\.?|nr\.?|unnamed:0")
_ACTION = re.compile(r"a|(best|optimal|greedy)?action|policy")
_SUMMARY = re.compile(r"(best|optimal|greedy|max).*|policy|v|value|visits?|count|notes?|comments?")
_OF_LOGS = re.compile(
    r"episodes?|(time)?steps?|epoch|iteration|rewards?|returns?|loss|done|nextstate|mean|std"
)
_TOTAL = re.compile(r"(?i)(grand |sub)?(total|sum|average|mean)")
_SAMPLED_LINES = 60

Rows = list[tuple[int, list[str]]]


def parse_text(text: str) -> Any:
    """An array, a dictionary by state, or None for text that is no such table."""
    if text.lstrip().startswith("[["):  # as `print` shows an array
        text = re.sub(r"[\[\]]|,(?=\s)", " ", text)
    lines = text.rstrip("\x1a\0").split("\n")
    delimiter = max(";\t|, ", key=lambda one: _score(_split(lines[:_SAMPLED_LINES], one)))
    rows = _split(lines, delimiter)
    widths = Counter(len(row) for _, row in rows if _is_data(row))
    if not widths:
        return None
    header, rows = _body(rows, widths.most_common(1)[0][0])
    if len(rows) < 2 or any(map(_OF_LOGS.fullmatch, header)):
        return None
    columns = [
        (name, [row[place] for _, row in rows])
        for place, name in enumerate(header)
        if any(re.search(r"(?i)\d|true|false|nan|inf", row[place]) for _, row in rows)
    ]
    return _arrange(columns, [line for line, _ in rows])


def _split(lines: Sequence[str], delimiter: str) -> Rows:
    reader = csv.reader(
        (line.strip() if delimiter == " " else line for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
    )
    rows, cells = [], 0
    for row in reader:
        if (cells := cells + len(row)) > limits.TABLE_CELLS:
            raise BadInput(f"it has more than {limits.TABLE_CELLS:,} cells. Save it with numpy.save.")
        while row and not row[-1].strip():
            row.pop()
        if row and not re.match(r"#(?![A-Z/0]{3})\s*\S", row[0]):
            rows.append((reader.line_num, [cell.strip() for cell in row]))
    return rows


def _is_number(cell: str) -> bool:
    return bool(cell) and any(parse_number(cell, mark) is not None for mark in ".,")


def _is_data(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    numbers = sum(bool(re.search(r"\d", cell) and (_is_number(cell) or state_of(cell))) for cell in cells)
    return 2 * numbers >= len(cells) and not _TOTAL.match(cells[0])


def _score(rows: Rows) -> tuple[int, int]:
    numbers = [sum(map(_is_number, row)) for _, row in rows]
    others = sum(len(row) for _, row in rows) - sum(numbers)
    return sum(numbers) - 2 * others, sum(numbers)


def _body(rows: Rows, width: int) -> tuple[list[str], Rows]:
    """The columns' keys, and the rows between the titles above and any totals and notes below."""
    data = [at for at, (_, row) in enumerate(rows) if _is_data(row) and 2 * len(row) > width]
    start, header = data[0], [""] * width
    first = rows[start][1]
    numbered = [cell for cell in first if cell]
    # pandas numbers the columns that have no names.
    if len(numbered) > 1 and numbered == [str(number) for number in range(len(numbered))]:
        start, header = start + 1, first
    elif width > 1:
        header = next(
            (row for _, row in rows[:start] if len(row) in (width, width - 1) and len(row) > 1), header
        )
    body = [(line, row) for line, row in rows[start : data[-1] + 1] if row != header]
    width = max(width, len(header))
    for line, row in body:
        if len(row) != width:
            raise BadInput(f"line {line} has {len(row)} values, and the others {width}. Correct that line.")
    return [column_key(name) for name in [""] * (width - len(header)) + header], body


def _arrange(columns: list[tuple[str, list[str]]], lines: Sequence[int]) -> Any:
    counts = [[str(number) for number in range(first, first + len(lines))] for first in (0, 1)]
    states = [cells for name, cells in columns if _STATE.fullmatch(name)]
    name, first = columns[0]
    is_headed = any(name for name, _ in columns)
    if len(columns) > 1 and not _STATE.fullmatch(name):
        if first in counts:
            columns = columns[1:]
        elif (is_headed and _COUNTER.fullmatch(name)) or not any(map(_is_number, first)):
            states, columns = states or [first], columns[1:]
    rest = [(name, cells) for name, cells in columns if not _STATE.fullmatch(name)]
    if states and len(rest) == 2 and _ACTION.fullmatch(rest[0][0]):  # a line for each state and action
        states, rest = [*states, rest[0][1]], rest[1:]
    elif len(rest) > 2:
        rest = [one for one in rest if not _SUMMARY.fullmatch(one[0]) and not _ACTION.fullmatch(one[0])]
    if not rest:
        return None
    numbered = {int(match[1]): one for one in rest if (match := re.fullmatch(r"\D*(\d{1,3})\D*", one[0]))}
    if len(numbered) == len(rest):
        rest = [numbered[number] for number in sorted(numbered)]
    marks = (decimal_mark(cell) for _, cells in rest for cell in cells if "," in cell or "." in cell)
    mark = next(filter(None, marks), None) or ("," if any("," in "".join(one) for _, one in rest) else ".")
    values = np.array([[parse_number(cell, mark) for cell in cells] for _, cells in rest], float).T
    for row, place in np.argwhere(np.isnan(values))[:1]:
        cell = rest[place][1][row]
        raise BadInput(f"line {lines[row]} has {cell[:40]!r} where a number belongs. Correct that cell.")
    values = values[:, 0] if len(rest) == 1 else values
    if not states or states == counts[:1]:
        return values
    by_state: dict[tuple[float, ...], Any] = {}
    for line, value, *parts in zip(lines, values, *states, strict=True):
        state = state_of(tuple(parts))
        if state is None or not np.array_equal(by_state.setdefault(state, value), value):
            raise BadInput(f"line {line} names no state, or one that came before. Correct that line.")
    return by_state
