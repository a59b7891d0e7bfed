"""Stable-Baselines3's own two logs: the `Monitor` wrapper's tables and `EvalCallback`'s evaluations.npz."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from rollscope.curves.curve import Curve, Curves, Quantity, make_curves
from rollscope.errors import BadInput
from rollscope.files.arrays import is_npz, read_npz
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.tables import read_table

_EVALUATIONS = (
    Quantity("results", "return", "evaluation"),
    Quantity("ep_lengths", "length", "evaluation"),
    Quantity("successes", "success", "evaluation"),
)
_EPISODES = (
    Quantity("r", "return", "training"),
    Quantity("l", "length", "training"),
    Quantity("is_success", "success", "training"),
)
# A spreadsheet splits this line of JSON into cells and doubles its quotes, so it is searched, not parsed.
_START = re.compile(r"t_start\W+(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_ENVIRONMENT = re.compile(r"env_id\W+([\w/.-]+)", re.IGNORECASE)
# A number in a file's name is its worker's, unless it is a seed's, a run's or a copy's.
_WORKER = re.compile(r"((?:seed|run|trial|[\W_]s|^s)[\W_]?\d+|\(\d+\))|\d+")


@dataclass(frozen=True, eq=False)
class Monitor:
    """One worker's episodes."""

    file: File
    environment: str
    ended: np.ndarray
    """The wall-clock time at each episode's end (n,)."""
    columns: np.ndarray
    """Return, length and success (n, 3)."""

    @property
    def run(self) -> tuple[PurePosixPath, str, str]:
        """The same for all the workers of one training run."""
        name = _WORKER.sub(lambda match: match[1] or "", self.file.name.name.lower())
        return self.file.name.parent, name, self.environment


def read_evaluations(file: File) -> Curves | None:
    if not is_npz(file):
        return None
    with reading(file.name):
        with zipfile.ZipFile(file.location) as archive:
            if not {"timesteps.npy", "results.npy"} <= set(archive.namelist()):
                return None
        arrays = read_npz(file)
        steps = arrays["timesteps"].ravel()
        # Successes are logged only by the evaluations that saw any flag, and then cannot be placed.
        present = [each for each in _EVALUATIONS if len(arrays.get(each.name, ())) == len(steps)]
        if _EVALUATIONS[0] not in present:
            raise ValueError(f"it has {len(arrays['results'])} evaluations for {len(steps)} steps")
        series = [(each, steps, [_mean(episodes) for episodes in arrays[each.name]]) for each in present]
        return Curves(make_curves(file, series), files=(file,))


def read_monitor(file: File) -> Monitor | None:
    table = read_table(file, lambda keys: {"r", "l", "t"} <= set(keys))
    if table is None:
        return None
    if "eval" in re.split(r"[\W_]+", file.name.name.lower()) or file.name.parent.name.lower() == "eval":
        raise BadInput(
            f"{file} seems to list evaluation episodes, without the steps at which they were played. "
            "Add evaluations.npz, or take eval out of its path if these are training episodes."
        )
    missing = np.full(len(table.rows), np.nan)
    columns = np.stack([table.numbers(each.name) if each.name in table else missing for each in _EPISODES], 1)
    times = table.numbers("t")
    if (unknown := np.flatnonzero(~(columns[:, 1] >= 0) | ~np.isfinite(times))).size:
        raise BadInput(
            f"{file}, line {table.lines[unknown[0]]}: the episode has no length or time, so later steps "
            "cannot be counted. Correct or remove that line."
        )
    preamble = " ".join(table.preamble)
    start, environment = _START.search(preamble), _ENVIRONMENT.search(preamble)
    ended = _elapsed(times) + (float(start[1].replace(",", ".")) if start else 0.0)
    return Monitor(file, environment[1].lower() if environment else "", ended, columns)


def merge_monitors(monitors: Iterable[Monitor]) -> list[Curve]:
    """One set of curves per run: its workers' episodes in the order in which they ended."""
    runs: dict[object, list[Monitor]] = {}
    for monitor in monitors:
        runs.setdefault(monitor.run, []).append(monitor)
    curves = []
    for workers in runs.values():
        order = np.argsort(np.concatenate([worker.ended for worker in workers]), kind="stable")
        columns = np.concatenate([worker.columns for worker in workers])[order]
        steps = np.cumsum(columns[:, 1])
        series = [(quantity, steps, values) for quantity, values in zip(_EPISODES, columns.T, strict=True)]
        where = workers[0].file.name.name if len(workers) == 1 else f"{len(workers)} monitor files"
        for curve in make_curves(workers[0].file, series, counted=True):
            curves.append(replace(curve, label=f"episode {curve.metric} in {where}"))
    return curves


def missing_workers(curves: Sequence[Curve]) -> list[str]:
    """A doubt for each run whose counted steps fall well short of the steps logged in the same folder."""
    logged: dict[PurePosixPath, int] = {}
    for curve in curves:
        if not curve.counted:
            logged[curve.file.parent] = max(logged.get(curve.file.parent, 0), int(curve.steps[-1]))
    return [
        f"The episodes in {curve.file} add up to {curve.steps[-1]:,} steps, but training ran for "
        f"{logged[curve.file.parent]:,}. Add the other workers' monitor files to place them rightly."
        for curve in curves
        if curve.counted and curve.metric == "length"
        if curve.steps[-1] < 0.75 * logged.get(curve.file.parent, 0)
    ]


def _elapsed(times: np.ndarray) -> np.ndarray:
    """A resumed run appends to its file with the clock back at zero.

    A clock that falls back in many rows means instead that the table was sorted by another column.
    """
    restarts = np.flatnonzero(np.diff(times) < 0)
    if len(restarts) > max(1, len(times) // 20):
        return times
    lost = np.zeros(len(times))
    lost[restarts + 1] = times[restarts]
    return times + np.cumsum(lost)


def _mean(episodes: object) -> float:
    values = np.asarray(episodes, np.float64)
    return float(values.mean()) if values.size else np.nan
