"""How a run came by its length. That decides which verdicts its episodes can bear (docs/stopping.md)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Question = Literal["gate", "pair", "best"]


@dataclass(frozen=True)
class Until:
    """The run ends once a question is decided. Its spec's `episodes` is then cut to where it ended."""

    question: Question
    group: str
    """Shared by the runs that answer it together."""
    budget: int
    step: int
    """The rule looks only at multiples of this many episodes, and at the budget."""
    kept: int = 0
    """It had played this far before the question was put, and is never cut shorter."""
    is_sequel: bool = False
    """The pair had had its planned test, and no other, when the question was put."""
    dropped_under: str = ""
    """The success rule under which it turned out not to be a sweep's best."""


@dataclass(frozen=True)
class Schedule:
    """A run that repeats another's episodes inherits when they were first seen."""

    first_seen: float = 0
    """0 for a run of a release that did not record it."""
    changed: float = 0
    """When its length was last chosen by someone who could have seen some of its episodes."""
    until: Until | None = None
