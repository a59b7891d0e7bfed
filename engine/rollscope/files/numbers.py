"""Numbers as programs and spreadsheets write them, with either decimal mark."""

from __future__ import annotations

import math
import re

_MISSING = {"", "-", "--", "–", "—", "nan", "none", "null", "na", "n/a", "#n/a", "#nv", "<na>"}
# Spreadsheets translate True and False.
_WORDS = {
    **dict.fromkeys(_MISSING, math.nan),
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1.0),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), 0.0),
    "inf": math.inf,
    "-inf": -math.inf,
}
_SIGNS = str.maketrans("−–\u00a0\u202f\u2009’", "--   '")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def parse_number(cell: str, decimal: str) -> float | None:
    """The cell's value if `decimal` is the decimal mark; NaN for a missing value; None for anything else."""
    text = cell.strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    text = text.translate(_SIGNS).removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if len(text) > 400 or not _NUMBER[decimal].fullmatch(text):
        return None
    return float(text.translate(_TO_PLAIN[decimal])) / divisor


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that the cell proves: "." for 1.5 or 1,000,000, and none for 1.500 or 15."""
    possible = [mark for mark in ".," if parse_number(cell, mark) is not None]
    return possible[0] if len(possible) == 1 else None
