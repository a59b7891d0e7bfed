"""Tables of numbers in text files, as a program wrote them or as a spreadsheet saved them again."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.numbers import decimal_mark, parse_number
from rollscope.files.text import decode, is_binary, read_text

_DELIMITERS = ",;\t|"
_HEADER_LINES = 30
_HEADER_BYTES = 1 << 18
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|summe|average|mean|gesamt)\b", re.IGNORECASE)

IsHeader = Callable[[Sequence[str]], bool]
"""Says whether a row, given as `column_key`s, is the header of the table that is wanted."""


def column_key(name: str) -> str:
    """A column's name without regard to letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b\"']+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    name: str
    delimiter: str
    preamble: tuple[str, ...]
    """The lines above the header."""
    header: tuple[str, ...]
    rows: tuple[Sequence[str], ...]
    """Each is at least as long as the header."""
    lines: tuple[int, ...]
    """Where each row ends in the file, counted from 1."""

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)

    def numbers(self, column: str) -> np.ndarray:
        """The column as float64 (rows,), with NaN for missing values."""
        places = [place for place, name in enumerate(self.header) if column_key(name) == column_key(column)]
        cells, *twins = ([row[place] for row in self.rows] for place in places)
        if any(twin != cells for twin in twins):
            raise BadInput(f"{self.name} has {len(places)} columns named {column}. Remove all but one.")
        decimal = _first_mark(cells) or self._settle(column, cells)
        if decimal == ".":
            # Much faster, and enough for a table that a program wrote.
            with contextlib.suppress(ValueError):
                return np.array([float(cell or "nan") for cell in cells], np.float64)
        values = [parse_number(cell, decimal) for cell in cells]
        if None in values:
            row = values.index(None)
            mixed = decimal_mark(cells[row])
            cause = "has another decimal mark than the rows above" if mixed else "is not a number"
            raise BadInput(f"{self._where(column, cells, row)}, which {cause}. Correct or empty that cell.")
        return np.array(values, np.float64)

    def _settle(self, column: str, cells: list[str]) -> str:
        """The decimal mark for a column that does not show its own, such as one of 1,500 and 2,250."""
        marked = (row for row, cell in enumerate(cells) if "." in cell or "," in cell)
        doubtful = next((row for row in marked if parse_number(cells[row], ".") is not None), None)
        if doubtful is None:
            return "."
        if mark := _first_mark(cell for row in self.rows for cell in row):
            return mark
        if self.delimiter == "," and not any("," in cell for cell in cells):
            return "."
        raise BadInput(
            f"{self._where(column, cells, doubtful)}, where the mark could separate decimals or thousands. "
            "Save the table without thousands separators, with decimal points and commas between columns."
        )

    def _where(self, column: str, cells: list[str], row: int) -> str:
        return f"{self.name}, line {self.lines[row]}: {column} is {cells[row].strip()[:40]!r}"


def read_table(file: File, is_header: IsHeader) -> Table | None:
    """The table under the first row that `is_header` accepts. None if the file starts with no such row.

    Blank rows, comments, repeated headers, totals and notes at the end, and a half-written last row are
    left out.
    """
    if is_binary(file) or _find_header(decode(file.head(_HEADER_BYTES)), is_header) is None:
        return None
    text = read_text(file)
    found = _find_header(text[:_HEADER_BYTES], is_header)
    if found is None:
        return None
    above, delimiter = found
    *preamble, body = text.split("\n", above)
    with reading(file.name):
        (_, header), *rows = _rows(body, delimiter, above)
    if rows and not text.endswith("\n") and len(rows[-1][1]) < len(header):
        rows.pop()
    while rows and _is_footer(rows[-1][1]):
        rows.pop()
    rows = [(line, row) for line, row in rows if row != header and not row[0].startswith("# ")]
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    for line, row in rows:
        if "".join(row[len(header) :]).strip():
            raise BadInput(
                f"{file}, line {line}: there are {len(row)} values under {width} column names. If the "
                "numbers have commas in them, save the table with semicolons between columns."
            )
        row.extend([""] * (len(header) - len(row)))
    cells, lines = tuple(row for _, row in rows), tuple(line for line, _ in rows)
    return Table(str(file), delimiter, tuple(preamble), tuple(header), cells, lines)


def _find_header(text: str, is_header: IsHeader) -> tuple[int, str] | None:
    """How many lines lie above the header, and the delimiter."""
    for above, line in enumerate(text.split("\n", _HEADER_LINES)[:_HEADER_LINES]):
        if "\0" in line:
            return None
        for delimiter in _DELIMITERS:
            if delimiter in line and is_header([column_key(name) for name in line.split(delimiter)]):
                return above, delimiter
    return None


def _rows(text: str, delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    # A logger may put a whole list in one cell, which passes the csv module's default of 128 KiB.
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_BYTES))
    reader = csv.reader(io.StringIO(text.rstrip("\x1a\0")), delimiter=delimiter, skipinitialspace=True)
    cells = width = 0
    for row in reader:
        width = width or len(row)
        cells += max(len(row), width)
        if cells > limits.TABLE_CELLS:
            raise ValueError(f"it has more than {limits.TABLE_CELLS:,} cells")
        if "".join(row).strip():
            yield above + reader.line_num, row


def _is_footer(row: Sequence[str]) -> bool:
    first, *rest = (cell.strip() for cell in row if cell.strip())
    is_words = parse_number(first, ".") is None and parse_number(first, ",") is None
    return is_words and (not rest or bool(_SUMMARY.match(first)))


def _first_mark(cells: Iterable[str]) -> str | None:
    marked = (cell for cell in cells if "." in cell or "," in cell)
    return next(filter(None, map(decimal_mark, itertools.islice(marked, 100_000))), None)
