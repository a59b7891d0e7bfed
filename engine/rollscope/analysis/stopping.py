"""Whether runs that play until decided may stop, and how they ended."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rollscope.analysis.comparison import Pair, compare_pair
from rollscope.analysis.gates import checks, is_decided
from rollscope.analysis.looks import are_rivals
from rollscope.analysis.numbers import counted
from rollscope.analysis.result import Result
from rollscope.stats.returns import RATE
from rollscope.stats.sequential import FEWEST, cannot_be_best

# Later looks lie this far apart, so that their number stays small however large the budget.
_GROWTH = 1.04


@dataclass(frozen=True)
class Stopped:
    decided: bool
    episodes: int
    budget: int

    @property
    def sentence(self) -> str:
        if self.decided:
            return f"Decided after {self.episodes:,} of at most {counted(self.budget, 'episode')}."
        return f"Not decided after {self.episodes:,} of at most {counted(self.budget, 'episode')}."


def looks(budget: int, step: int, after: int = 0) -> Iterator[int]:
    """The numbers of episodes at which a rule looks. They are whole shards, but for the budget."""
    count = step * math.ceil(FEWEST / step)
    while count < budget:
        if count > after:
            yield count
        count = step * max(count // step + 1, int(count * _GROWTH / step))
    yield budget


def is_settled(results: Sequence[Result]) -> bool:
    """For one run's gate, or for a pair. An episode that failed to run ends the play too."""
    if not all(result.complete for result in results):
        return True
    if len(results) == 1:
        return is_decided(results[0])
    return compare_pair(results[0], results[1], ("", "")).winner is not None


def beaten(points: Sequence[Result], budget: int, step: int) -> list[bool]:
    """For each checkpoint of a sweep, whether it cannot be the best by what the sweep ranks on."""
    # One whose episodes failed or that a check contradicts is not ranked, so it must not drop another.
    sound = [one for one in points if len(one.seeds) and one.outcomes.ok.all() and not one.withheld]
    by_success = len({one.rule for one in sound}) == 1 and sound[0].successes is not None
    ranges = {one.bounds for one in sound}
    scores = [
        () if one not in sound else one.returns if one.successes is None or not by_success else one.successes
        for one in points
    ]
    bounds = RATE if by_success else ranges.pop() if len(ranges) == 1 else None
    return cannot_be_best(scores, bounds=bounds, budget=budget, step=step)


def stopped_run(result: Result) -> Stopped | None:
    """None unless it played, or plays, until its gate is decided."""
    until = result.run.schedule.until
    if until is None or until.question != "gate":
        return None
    decided = is_decided(result) and any(check.decided for check in checks(result))
    return Stopped(decided, len(result.outcomes.seeds), until.budget)


def stopped_pair(pair: Pair, was_asked: bool = False) -> Stopped | None:
    """`was_asked` is for a pair that was to play until decided, even if it then had no need to."""
    until, played = pair.a.run.schedule.until, min(pair.episodes)
    if until and are_rivals(pair.a.run, pair.b.run):
        return Stopped(pair.winner is not None, played, until.budget)
    return Stopped(pair.winner is not None, played, played) if was_asked else None
