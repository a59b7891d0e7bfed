"""Finds the training logs among a user's files, by their content."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rollscope.curves import progress, sb3, tensorboard
from rollscope.curves.curve import Curve, Curves
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading

_READERS = (sb3.read_evaluations, progress.read_json_lines, progress.read_progress_table, progress.read_pairs)
_LOG_NAME = re.compile(
    r"progress\.csv|result\.json|eval\.csv|evaluations\.npz|.*monitor\.csv|.*\.tfevents\..*", re.IGNORECASE
)


def find_curves(bundle: Iterable[File]) -> Curves:
    """Every curve in the bundle, sorted by file. A broken log gives a problem, never an error."""
    curves: list[Curve] = []
    from_events: list[Curve] = []
    monitors: list[sb3.Monitor] = []
    problems: list[str] = []
    files: list[File] = []
    for file in bundle:
        try:
            with reading(file.name):
                if log := tensorboard.read_events(file):
                    from_events += log.curves
                elif monitor := sb3.read_monitor(file):
                    monitors.append(monitor)
                elif log := next(filter(None, (read(file) for read in _READERS)), None):
                    curves += log.curves
                elif is_named_as_log(file):
                    raise BadInput(_why_unreadable(file))
                else:
                    continue
            problems += log.problems if log else ()
        except BadInput as error:
            problems.append(str(error))
        files.append(file)
    curves += [*tensorboard.join_resumed(from_events), *sb3.merge_monitors(monitors)]
    problems += sb3.missing_workers(curves)
    if not curves and not problems:
        problems = [f"{file} holds no episode returns, lengths or success rates." for file in files]
    return Curves(tuple(sorted(curves, key=lambda curve: curve.file)), tuple(problems), tuple(files))


def is_named_as_log(file: File) -> bool:
    return bool(_LOG_NAME.fullmatch(file.name.name))


def _why_unreadable(file: File) -> str:
    """For a file that is named like a log but is not one."""
    head = file.head().lstrip().lower()
    if not head:
        return f"{file} is empty. Training may not have written to it yet."
    if head.startswith(b"version https://git-lfs"):
        return f"{file} is a Git LFS pointer, not the log itself. Run `git lfs pull` and add it again."
    if head.startswith((b"<!doctype html", b"<html")):
        return f"{file} is a web page, not the log itself. Download the raw file."
    if file.name.suffix.lower() == ".csv":
        return (
            f"{file} has no row of column names with episode returns, lengths or success rates. "
            "Add the log as training wrote it, with commas, semicolons or tabs between columns."
        )
    if file.name.suffix.lower() == ".json":
        return (
            f"{file} does not hold one JSON report per line with steps and returns. Add it as it was written."
        )
    return f"{file} is cut off, damaged or not the log that its name suggests. Copy it again."
