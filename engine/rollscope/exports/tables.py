"""Episodes as CSV and JSON."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rollscope.analysis.json_output import FORMAT_VERSION, episode_rows, run_document
from rollscope.analysis.result import Result

_COLUMNS = (
    *("run", "name", "env", "step", "seed", "status", "return", "length", "success", "terminated"),
    *("truncated", "error", "success_rule", "warnings"),
)
# Where decimals have commas, a spreadsheet splits at semicolons, so a cell may also start inside a text.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]{0,64}[-=+@\uff0d\uff1d\uff0b\uff20]|[\s"]{65})')


def _cell(value: Any) -> Any:
    return _FORMULA_START.sub("'", value.replace("\0", "")) if isinstance(value, str) else value


def write_csv(results: Iterable[Result], facts: Sequence[str], path: Path) -> None:
    """`facts` are the keys of the last columns."""
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        table = csv.DictWriter(stream, (*_COLUMNS, *facts), extrasaction="ignore")
        table.writerow({key: _cell(key) for key in table.fieldnames})
        for result in results:
            run = result.run
            shared = {
                "run": run.id,
                "name": _cell(run.name),
                "env": _cell(run.spec.env.label),
                "step": run.step,
                "success_rule": str(result.rule),
                "warnings": _cell(" | ".join(notice.message for notice in result.warnings)),
            }
            table.writerows(
                {**row["facts"], **row, **shared, "error": _cell(row.get("error"))}
                for row in episode_rows(result)
            )


def write_seeds(result: Result, seeds: Sequence[int], path: Path) -> None:
    """For `eval --seeds`."""
    title = " ".join(f"Seeds on which {result.run.name} fails: {result.protocol}".split())
    path.write_text("".join(f"{line}\n" for line in [f"# {title}", *seeds]), "utf-8", "replace")


def write_json(results: Iterable[Result], path: Path, several: bool) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as stream:
        stream.write(f'{{"format_version": {FORMAT_VERSION}, "runs": [' if several else "")
        for index, result in enumerate(results):
            stream.write(", " if index else "")
            json.dump(run_document(result), stream, allow_nan=False, ensure_ascii=False)
        stream.write("]}\n" if several else "\n")
