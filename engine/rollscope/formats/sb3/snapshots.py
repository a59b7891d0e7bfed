"""Chooses one of the models that a run saved."""

from __future__ import annotations

from collections.abc import Sequence

from rollscope.formats.card import Snapshot
from rollscope.formats.questions import Questions
from rollscope.formats.sb3.runs import Zip
from rollscope.formats.snapshots import choose_snapshot


def choose_zip(zips: Sequence[Zip], questions: Questions) -> tuple[Zip, tuple[Snapshot, ...]]:
    if len(zips) == 1:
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
    return choose_snapshot(
        questions, by_value, last=last, best="best" if "best" in by_value else None
    ), snapshots


def _value(saved: Zip) -> str:
    return "best" if saved.is_best else str(saved.numbering[1]) if saved.numbering else "last"


def _step(saved: Zip) -> int | None:
    return saved.numbering[1] if saved.numbering and saved.step is None else saved.step
