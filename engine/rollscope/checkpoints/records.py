"""What a run's logs recorded at one checkpoint."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from rollscope.checkpoints.card import Recorded
from rollscope.curves import Curve, find_curves
from rollscope.files.bundle import File
from rollscope.stats.agreement import Sample

RECENT_EPISODES = 20
# A point of a log describes a checkpoint if it lies within this share of the steps trained.
_NEAR = 0.02


def is_near(logged: float, step: float) -> bool:
    return abs(logged - step) <= _NEAR * step


def logged_at(logs: Iterable[File], step: int | None) -> tuple[Recorded, ...]:
    """One record of evaluations and one of training, where the logs have them. None means their end."""
    files = tuple(logs)
    curves = _returns_in(files, tuple(file.location.stat().st_mtime_ns for file in files))
    records: list[Recorded] = []
    for source in ("evaluation", "training"):
        own = [curve for curve in curves if curve.source == source and not (curve.counted and step)]
        # Two logs of one kind are of two runs, and nothing says which is this one.
        if own and len({curve.label for curve in own}) == len(own):
            records += filter(None, [_at(min(own, key=lambda curve: curve.counted), step)])
    return tuple(records)


@lru_cache(maxsize=8)
def _returns_in(files: tuple[File, ...], stamps: tuple[int, ...]) -> list[Curve]:
    """A sweep asks once for each of its checkpoints."""
    return [curve for curve in find_curves(files).curves if curve.metric == "return"]


def _at(curve: Curve, step: int | None) -> Recorded | None:
    index = len(curve.steps) - 1 if step is None else int(np.abs(curve.steps - step).argmin())
    if step is not None and not is_near(curve.steps[index], step):
        return None
    origin = f"{curve.label} at step {curve.steps[index]:,}" + (", the last" if step is None else "")
    # CleanRL and monitors log every episode. The others log a mean.
    if curve.counted or "episodic_return" in curve.label:
        sample = Sample.of(curve.values[: index + 1][-RECENT_EPISODES:])
        return Recorded(sample, origin, curve.source) if sample else None
    return Recorded(Sample(float(curve.values[index])), origin, curve.source)
