"""Results go to standard output and everything else to standard error."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from rollscope.errors import Notice

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_results: list[TextIO] = []


@contextmanager
def results_only() -> Iterator[None]:
    """Sends whatever plugins and libraries print to standard error, so that JSON output stays JSON."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as results:
        os.dup2(2, 1)
        _results.append(results)
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(_results.pop().fileno(), 1)


def printable(text: str) -> str:
    """A name from a file must not be able to steer the terminal."""
    return _CONTROL.sub("?", text)


def _console() -> Console:
    # A pipe has no width, and a wrapped id or path cannot be copied.
    return Console(file=_results[-1], width=None if _results[-1].isatty() else 400, highlight=False)


def _rendered(what: RenderableType, **options: Any) -> str:
    console = _console()
    with console.capture() as captured:
        console.print(what, **options)
    return captured.get()


def _write(text: str) -> None:
    try:
        print(text, end="", file=_results[-1], flush=True)
    except BrokenPipeError:
        # The reader has had enough, as `head` does. click would exit with 1, which here means a missed gate.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), _results[-1].fileno())


def print_json(document: Any) -> None:
    _write(json.dumps(document, allow_nan=False, ensure_ascii=False) + "\n")


def say(text: str, style: str = "") -> None:
    _write(_rendered(Text(printable(text), style), soft_wrap=True))


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        say(f"Warning: {notice.message}", "yellow")


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    table = Table(*header, box=None, show_header=bool(header), pad_edge=False, padding=(0, 2, 0, 0))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    _write(re.sub(r" +$", "", _rendered(table), flags=re.M))
