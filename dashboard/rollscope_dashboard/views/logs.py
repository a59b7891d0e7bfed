"""The training curves that lie beside checkpoints, or came alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from rollscope.analysis.result import Result
from rollscope.curves import Curve, Curves, Metric, main_curve
from rollscope.library import Library
from rollscope_dashboard.visit import Visit


@lru_cache(maxsize=256)
def _read(library: Library, files: tuple[tuple[str, str], ...]) -> Curves:
    return library.curves(dict(files))


def curves_in(library: Library, files: Mapping[str, str]) -> Curves:
    """Stored files never change, so what was read from them is kept."""
    return _read(library, tuple(files.items()))


def curves_of(visit: Visit, result: Result) -> Curves:
    source = result.run.source
    if not source.files:
        return Curves()
    files = source.files
    # An experiment's folder holds the logs of every trial, and the run is of one.
    trial = next((one.value for one in result.run.card.settings if one.key == "trial"), None)
    if trial:
        files = {
            name: hash
            for name, hash in files.items()
            if PurePosixPath(trial).name in PurePosixPath(name).parts
        }
    return curves_in(visit.holder(result.run.id).library, files)


def logged(visit: Visit, results: Sequence[Result], metric: Metric) -> list[Curve]:
    """One curve per result that has a log."""
    return [curve for result in results if (curve := main_curve(curves_of(visit, result), metric))]
