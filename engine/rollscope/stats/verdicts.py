"""The differences that verdicts rest on, a − b: at the one look that was planned, and at any other."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats import planning
from rollscope.stats.differences import (
    Difference,
    gaps_between,
    independent_samples,
    paired_return_difference,
    paired_samples,
    unpaired_return_difference,
)
from rollscope.stats.intervals import Floats, Interval, mean_and_deviation, t_quantile, tail
from rollscope.stats.rates import paired_success_difference, unpaired_success_difference
from rollscope.stats.returns import RATE, gap_bounds, is_constant, return_interval, share_unseen
from rollscope.stats.sequential import FEWEST, level_of_look, running_difference, running_interval

# Below this, a confidence cannot be told from 1.
_LEAST_P = 1e-14


@dataclass(frozen=True)
class Look:
    """One reading of the episodes so far."""

    confidence: float
    is_planned: bool = False
    """It is the only one, at a length that was set beforehand."""
    budget: int | None = None
    """It is one of those at the multiples of `step`, up to this many episodes. None allows any."""
    step: int = 1


def return_difference(
    a: ArrayLike, b: ArrayLike, look: Look, bounds: Interval | None = None, *, paired: bool
) -> Difference:
    """Of returns `a` (n,) and `b` (m,) within `bounds`, by the intervals of `return_interval`."""
    first, second = (paired_samples if paired else independent_samples)(a, b)
    if look.is_planned:
        found = _planned(first, second, look.confidence, bounds, paired)
    else:
        found = _running(first, second, look, bounds, paired)
    return _with_plan(found, first, second, bounds, paired)


def success_difference(a: ArrayLike, b: ArrayLike, look: Look, *, paired: bool) -> Difference:
    """Of success flags `a` (n,) and `b` (m,)."""
    first, second = (paired_samples if paired else independent_samples)(a, b)
    if look.is_planned:
        test = paired_success_difference if paired else unpaired_success_difference
        found = test(first, second, look.confidence)
    else:
        found = _running(first, second, look, RATE, paired)
    return _with_plan(found, first, second, RATE, paired)


def _planned(a: Floats, b: Floats, confidence: float, bounds: Interval | None, paired: bool) -> Difference:
    plain = (paired_return_difference if paired else unpaired_return_difference)(a, b, confidence)
    if plain.p_value is None:
        return plain
    gaps = gaps_between(a, b) if paired else np.zeros(0)

    def interval_at(level: float) -> Interval | None:
        return return_interval(gaps, gap_bounds(bounds), level) if paired else _welch(a, b, bounds, level)

    if (interval := interval_at(confidence)) is None:
        return replace(plain, interval=None, caveat=_all_alike(share_unseen(min(len(a), len(b)))))
    method = "paired t test" if paired else "Welch's t test"
    return Difference(plain.estimate, interval, _p_value(interval_at, confidence), confidence, method)


def _welch(a: Floats, b: Floats, bounds: Interval | None, confidence: float) -> Interval | None:
    """Welch's interval, with each sample's part lengthened by what `return_interval` adds to its own."""
    samples = a, b
    intervals = [return_interval(one, bounds, confidence) for one in samples]
    if not any(intervals):
        return None
    means, deviations = np.array([mean_and_deviation(one) for one in samples]).T
    sizes = np.array([len(a), len(b)])
    errors = deviations / np.sqrt(sizes)
    shares = np.square(errors / math.hypot(*errors)) if errors.any() else np.full(2, 0.5)
    margins = t_quantile(confidence, 1 / float(np.sum(shares**2 / (sizes - 1)))) * errors
    below, above = [], []
    for interval, mean, error, size, margin in zip(intervals, means, errors, sizes, margins, strict=True):
        low, high = interval or (mean, mean)
        own = t_quantile(confidence, size - 1) * error
        below.append(margin + max(mean - low - own, 0))
        above.append(margin + max(high - mean - own, 0))
    gap = float(means[0] - means[1])
    return Interval(gap - math.hypot(below[0], above[1]), gap + math.hypot(above[0], below[1]))


def _p_value(interval_at: Callable[[float], Interval | None], confidence: float) -> float:
    """The least error at which the interval leaves out zero, by bisection of its logarithm."""

    def decides(error: float) -> bool:
        return 0 not in (interval_at(1 - error) or (0,))

    error = 2 * tail(confidence)
    # Starting from the error in use keeps the p-value on the same side of it as the interval.
    low, high = (_LEAST_P, error) if decides(error) else (error, 1.0)
    while high > low * (1 + 1e-7):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if decides(middle) else (middle, high)
    return low if high <= error else high


def _running(a: Floats, b: Floats, look: Look, bounds: Interval | None, paired: bool) -> Difference:
    confidence, played = look.confidence, min(len(a), len(b))
    if paired:
        gaps = gaps_between(a, b)
        gap = mean_and_deviation(gaps)[0]
        interval = running_interval(gaps, confidence, gap_bounds(bounds), look.budget, step=look.step)
    else:
        gap = float(gaps_between(*(np.array([mean_and_deviation(one)[0]]) for one in (a, b)))[0])
        interval = running_difference(a, b, confidence, bounds)
    found = Difference(gap, interval, None, confidence, "sequential test")
    if interval:
        return replace(found, is_certain=0 not in interval)
    if played < FEWEST:
        return replace(found, caveat=f"A look that was not planned needs at least {FEWEST} episodes of each.")
    # Every difference is the same, so all that can be tested is whether most of them have that sign.
    alike = running_interval(np.ones(played), confidence, RATE, look.budget, step=look.step) or RATE
    return replace(
        found,
        method="sequential sign test",
        is_certain=bool(gap) and alike.low > 0.5,
        caveat=_all_alike(1 - alike.low),
    )


def _all_alike(share: float) -> str:
    return (
        "Every episode gave the same difference, and the task's range of returns is unknown, so there is no "
        f"interval. Up to {100 * share:.2g}% of episodes could still differ."
    )


def _with_plan(found: Difference, a: Floats, b: Floats, bounds: Interval | None, paired: bool) -> Difference:
    """The episodes that follow a look are judged at the stricter levels. This plans for the strictest."""
    played = min(len(a), len(b))
    if found.decided or not found.estimate or played < 2:
        return replace(found, episodes_needed=None)
    samples = [gaps_between(a, b)] if paired else [a, b]
    deviation = math.hypot(*(mean_and_deviation(one)[1] for one in samples))
    width = bounds.high - bounds.low if bounds else math.inf
    needed = max(played, FEWEST)
    for _ in range(3):
        level = level_of_look(needed)
        if all(map(is_constant, samples)):
            # The share of other outcomes that is still possible must be too small to outweigh the gap.
            share = abs(found.estimate) / (abs(found.estimate) + width) if math.isfinite(width) else 0.5
            planned = planning.rounded(min(math.log(tail(level)) / math.log1p(-share), 1e12), played)
        else:
            planned = (
                planning.episodes_for_means(found.estimate, deviation, level, played, paired=paired) or 0
            )
        if not planned:
            return replace(found, episodes_needed=None)
        needed = max(planned, FEWEST)
    return replace(found, episodes_needed=needed)
