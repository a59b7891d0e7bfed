"""The runs of a sweep, in training order, with the best one and its confirmation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.analysis.numbers import counted, number, percent, percent_span, span
from rollscope.analysis.result import Result
from rollscope.jobs.controls import shares_doubts


def headline(result: Result) -> str:
    """The lead number with its interval."""
    summary = result.summary
    if summary.success_rate is not None and summary.success_ci is not None:
        return f"{percent(summary.success_rate)} success (95% interval {percent_span(summary.success_ci)})"
    if summary.success_rate is not None:
        return f"success on {summary.successes:,} of {counted(summary.played, 'chosen seed')}"
    if result.run.spec.hunts and result.successes is not None:
        return (
            f"a failure in {int((~result.successes).sum()):,} of {counted(summary.played, 'hunted episode')}"
        )
    if summary.mean_return is None:
        return "no result that can be trusted" if result.withheld else "no played episodes"
    interval = f" (95% interval {span(summary.return_ci)})" if summary.return_ci else ""
    return f"a mean return of {number(summary.mean_return, summary.return_ci)}{interval}"


def _ranked(points: Sequence[Result]) -> list[Result]:
    """An early checkpoint's record refutes nothing, but a later one's does, if both are played alike."""
    refuted = [one.run for one in points if one.complete and one.withheld]
    scored = (one for one in points if one.complete and one.scored)
    return [one for one in scored if not any(shares_doubts(one.run, run) for run in refuted)]


@dataclass(frozen=True, eq=False)
class Sweep:
    points: tuple[Result, ...]
    best: Result | None
    """Among those that played all their episodes. Of equals, the latest."""
    confirmation: Result | None
    """Only on seeds that had no part in choosing the best."""
    baselines: tuple[Result, ...] = ()
    superseded: tuple[Result, ...] = ()
    """The confirmations that no longer count."""

    @staticmethod
    def of(results: Sequence[Result]) -> Sweep:
        # A data folder may hold a run twice, from imports before and after it was extended.
        by_length = sorted(results, key=lambda one: len(one.seeds))
        longest = {(one.run.created, one.run.name, one.run.step): one for one in by_length}
        kept = set(longest.values())
        results = [one for one in results if one in kept]
        points = sorted(
            (result for result in results if result.run.confirms is None and not result.is_baseline),
            key=lambda result: (result.run.method, result.run.step is None, result.run.step or 0),
        )
        ranked = _ranked(points)[::-1]
        # Success rates under different rules are not comparable, but returns still are.
        first = 0 if len({one.rule for one in ranked}) == 1 else 1
        best = max(ranked, key=lambda one: one.score[first:], default=None)
        unused = max((one.run.spec.seeds[-1] + 1 for one in points), default=0)
        confirming = [
            one for one in results if best and one.run.confirms == best.run.id and one.run.spec.seed >= unused
        ]
        baselines = tuple(one for one in results if one.is_baseline)
        current = next(reversed(confirming), None)
        superseded = tuple(one for one in results if points and one.run.confirms and one is not current)
        return Sweep(tuple(points), best, current, baselines, superseded)

    @property
    def verdict(self) -> str:
        ranked = _ranked(self.points)
        left_out = [one.run.name for one in self.points if not one.complete and not one.run.active]
        note = (
            f" Not ranked, since episodes failed or are missing: {', '.join(left_out)}." if left_out else ""
        )
        if withheld := [one.run.name for one in self.points if one.withheld and one.complete]:
            note += f" Not ranked, since their results are withheld: {', '.join(withheld)}."
        if self.best is None and withheld:
            return f"There is no best checkpoint, since the settings are in doubt.{note}"
        if self.best is None:
            return f"No checkpoint has played all its episodes{'' if left_out else ' yet'}.{note}"
        if len({one.rule for one in ranked}) > 1:
            note += " Their success rules differ, so they are ranked by return."
        lead = f"The best of {len(ranked)} is {self.best.run.name}, with {headline(self.best)}."
        if self.confirmation is None or self.confirmation.run.active:
            return f"{lead} Picking the maximum flatters it; it is not yet confirmed on other seeds.{note}"
        seeds = self.confirmation.run.spec.seeds
        worth = (
            "which is the figure to report"
            if self.confirmation.complete and self.confirmation.scored
            else "since a check contradicts it"
            if self.confirmation.withheld
            else "but episodes failed or are missing"
        )
        fresh = f"On fresh seeds ({seeds[0]}–{seeds[-1]}) it has {headline(self.confirmation)}"
        return f"{lead} {fresh}, {worth}.{note}"
