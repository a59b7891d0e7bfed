"""The stress tests of several policies on one task, perturbation by perturbation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.analysis import stress_words as words
from rollscope.analysis.comparison import labels
from rollscope.analysis.experiment import by_task
from rollscope.analysis.numbers import listed
from rollscope.analysis.stress import Point, Side, Stress
from rollscope.errors import BadInput

_MOST = 6


@dataclass(frozen=True, eq=False)
class Row:
    title: str
    sides: tuple[Side | None, ...]
    """One for each test."""

    @property
    def findings(self) -> list[str]:
        return [words.finding(side) if side else "not tried" for side in self.sides]


@dataclass(frozen=True, eq=False)
class Overlay:
    tests: tuple[Stress, ...]
    names: tuple[str, ...]
    rows: tuple[Row, ...]
    """In the order of the first test's fragility."""

    @property
    def verdict(self) -> str:
        if len(self.tests) == 1:
            return words.verdict(self.tests[0])
        sentences = []
        for index, name in enumerate(self.names):
            if hardier := [row.title for row in self.rows if self._outlasts(row, index)]:
                others = self.names[1 - index] if len(self.names) == 2 else "the others"
                sentences.append(f"{name} withstands {listed(hardier)} better than {others}.")
        lead = " ".join(sentences) or "None of them certainly withstands a level that breaks the rest."
        return f"{lead} Each is held to its own clean result."

    def _outlasts(self, row: Row, index: int) -> bool:
        """Whether it certainly survives a level at which, or before which, all the others certainly break."""
        own = row.sides[index]
        if not (own and own.survived and (limit := self.tests[index].severity(own.survived))):
            return False

        def is_within(point: Point) -> bool:
            return point.is_broken and point.is_certain and (self.tests[index].severity(point) or 0) <= limit

        return all(side and any(map(is_within, side.points)) for side in row.sides if side is not own)


def overlay(tests: Sequence[Stress]) -> Overlay:
    if len(tests) > _MOST:
        raise BadInput(f"At most {_MOST} stress tests can be drawn together. Choose fewer.")
    if len(tasks := by_task([one.clean for one in tests])) > 1:
        raise BadInput(
            f"These stress tests are of different tasks ({'; '.join(tasks)}), so their levels do not "
            "compare. Repeat one with the other's settings."
        )
    by_title = [{words.title(side): side for side in one.sides} for one in tests]
    titles = dict.fromkeys(title for sides in by_title for title in sides)
    rows = (Row(title, tuple(sides.get(title) for sides in by_title)) for title in titles)
    return Overlay(tuple(tests), tuple(labels([one.clean for one in tests])), tuple(rows))
