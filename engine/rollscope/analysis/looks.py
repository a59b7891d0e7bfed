"""Which test a reading of some runs may use, so that no way of looking makes false verdicts likelier."""

from __future__ import annotations

from dataclasses import replace

from numpy.typing import ArrayLike

from rollscope.stats.intervals import Interval, finite_sample, wilson_interval
from rollscope.stats.multiplicity import corrected_confidence
from rollscope.stats.returns import RATE, return_interval
from rollscope.stats.sequential import (
    ANYTIME_CONFIDENCE,
    BUDGET_CONFIDENCE,
    FIXED_CONFIDENCE,
    SEQUEL_CONFIDENCE,
    running_interval,
    running_return_interval,
)
from rollscope.stats.verdicts import Look
from rollscope.store.runs import Run

# A gate can be wrong in one direction only, so each of its two kinds of look costs half of this.
_OF_ONE_RUN = 0.95
PLANNED = Look(_OF_ONE_RUN, is_planned=True)


def look_at_run(run: Run, stored: int) -> Look:
    """`stored` is the number of its episodes that the reader has."""
    until = run.schedule.until
    if run.length_changed or stored < run.spec.episodes:
        return Look(_OF_ONE_RUN)
    if until is None:
        return PLANNED
    return Look(_OF_ONE_RUN, budget=until.budget if stored <= until.budget else None, step=until.step)


def look_at_pair(a: Run, b: Run, stored: tuple[int, int], paired: bool, comparisons: int = 1) -> Look:
    """A length that was changed before the other run existed was not chosen by looking at this pair."""
    look, first, second = Look(ANYTIME_CONFIDENCE), a.schedule.until, b.schedule.until
    is_whole = stored == (a.spec.episodes, b.spec.episodes)
    is_unseen = a.length_changed <= b.first_seen and b.length_changed <= a.first_seen
    if is_whole and is_unseen and first is None and second is None:
        look = Look(FIXED_CONFIDENCE, is_planned=True)
    elif is_whole and paired and first and are_rivals(a, b) and min(stored) <= first.budget:
        if is_unseen:
            look = Look(BUDGET_CONFIDENCE, budget=first.budget, step=first.step)
        elif first.is_sequel:
            look = Look(SEQUEL_CONFIDENCE, budget=first.budget, step=first.step)
    return replace(look, confidence=corrected_confidence(comparisons, look.confidence))


def are_rivals(a: Run, b: Run) -> bool:
    """Whether the two were set to play until one is better than the other."""
    first, second = a.schedule.until, b.schedule.until
    return bool(first and second and first.question == "pair" and first.group == second.group)


def mean_return_interval(returns: ArrayLike, bounds: Interval | None, look: Look) -> Interval | None:
    if look.is_planned:
        return return_interval(returns, bounds, look.confidence)
    return running_return_interval(returns, look.confidence, bounds, look.budget, step=look.step)


def rate_interval(flags: ArrayLike, look: Look) -> Interval | None:
    sample = finite_sample(flags)
    if look.is_planned:
        return wilson_interval(int(sample.sum()), len(sample), look.confidence)
    return running_interval(sample, look.confidence, RATE, look.budget, step=look.step)


def explained(look: Look) -> str:
    """Why a comparison has the test that it has."""
    if look.is_planned:
        return "The number of episodes was set beforehand, so this is the one planned test."
    if look.budget:
        earlier = "the earlier look, and for " * (look.confidence >= SEQUEL_CONFIDENCE)
        return f"The test allows for {earlier}stopping once it is decided, within {look.budget:,} episodes."
    return (
        "This number of episodes was not set beforehand, so the test is a stricter one that holds however "
        "often you look."
    )
