"""Chooses one of the models that a run saved."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rollscope.checkpoints.card import Snapshot
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot
from rollscope.formats.sb3.runs import Zip, label_of


def choose_zip(
    zips: Sequence[Zip], broken: Sequence[str], questions: Questions
) -> tuple[Zip, tuple[Snapshot, ...]]:
    """`broken` are the names of the run's models that cannot be read."""
    lost = next((name for name in broken if _would_be_last(name, zips)), None)
    if len(zips) == 1 and not lost:
        return zips[0], ()
    ordered = sorted(zips, key=lambda one: (_step(one) or 0, _value(one) == "last"))
    by_value = {_value(one): one for one in ordered}
    snapshots = tuple(Snapshot(value, _step(one)) for value, one in by_value.items())
    # A run that was interrupted has no final model.
    last = (
        "last"
        if "last" in by_value
        else _value(max(ordered, key=lambda one: (not one.is_best, _step(one) or 0)))
    )
    best = "best" if "best" in by_value else None
    return choose_snapshot(questions, by_value, last=last, best=best, lost=lost), snapshots


def _would_be_last(name: str, zips: Sequence[Zip]) -> bool:
    label = label_of(name)
    if label == "best_model" or any(_value(one) == "last" for one in zips):
        return False
    step = re.fullmatch(r".*_(\d+)_steps", label)
    return step is None or int(step[1]) > max(_step(one) or 0 for one in zips)


def _value(saved: Zip) -> str:
    return "best" if saved.is_best else str(saved.numbering[1]) if saved.numbering else "last"


def _step(saved: Zip) -> int | None:
    return saved.numbering[1] if saved.numbering and saved.step is None else saved.step
