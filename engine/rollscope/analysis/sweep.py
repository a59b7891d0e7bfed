"""The runs of a sweep, in training order, with the best one and its confirmation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.analysis.numbers import number, percent, percent_span, span
from rollscope.analysis.result import Result


def headline(result: Result) -> str:
    """The lead number with its interval."""
    summary = result.summary
    if summary.success_rate is not None and summary.success_ci is not None:
        return f"{percent(summary.success_rate)} success (95% interval {percent_span(summary.success_ci)})"
    if summary.mean_return is None:
        return "no played episodes"
    interval = f" (95% interval {span(summary.return_ci)})" if summary.return_ci else ""
    return f"a mean return of {number(summary.mean_return, summary.return_ci)}{interval}"


@dataclass(frozen=True, eq=False)
class Sweep:
    points: tuple[Result, ...]
    best: Result | None
    """Among those that played all their episodes. Of equals, the latest."""
    confirmation: Result | None

    @staticmethod
    def of(results: Sequence[Result]) -> Sweep:
        points = sorted(
            (result for result in results if result.run.confirms is None),
            key=lambda result: (result.run.method, result.run.step is None, result.run.step or 0),
        )
        best = max((one for one in reversed(points) if one.complete), key=lambda one: one.score, default=None)
        confirming = (result for result in results if best and result.run.confirms == best.run.id)
        return Sweep(tuple(points), best, next(confirming, None))

    @property
    def verdict(self) -> str:
        if self.best is None:
            return "No checkpoint has played all its episodes yet."
        lead = f"The best of {len(self.points)} is {self.best.run.name}, with {headline(self.best)}."
        if self.confirmation is None or not self.confirmation.complete:
            return f"{lead} Picking the maximum flatters it; it is not yet confirmed on other seeds."
        seeds = self.confirmation.run.spec.seeds
        return (
            f"{lead} On fresh seeds ({seeds[0]}–{seeds[-1]}) it has {headline(self.confirmation)}, "
            "which is the figure to report."
        )
