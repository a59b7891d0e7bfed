"""An interval for a mean return that allows for skew, and for outcomes too rare to have been seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import (
    Floats,
    Interval,
    finite_sample,
    mean_and_deviation,
    normal_quantile,
    t_quantile,
    tail,
)

RATE = Interval(0, 1)
"""The range of a success flag."""

# Values this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-11
# With this many values off a pile, they show the spread themselves and the range is no longer needed.
_ENOUGH_OFF_PILE = 20
# A small sample understates its skew, most of all when it missed the long tail. Chosen by simulation.
_SKEW_GAIN = 2.4


def return_interval(
    values: ArrayLike, bounds: Interval | None = None, confidence: float = 0.95
) -> Interval | None:
    """An interval for the mean of `values` (n,), which can only lie within `bounds`.

    Student's t interval, lengthened on the side of a long tail and, where most values are equal, towards the
    ends of `bounds`. An end that some value passes counts as unknown. None below two values, and where all
    are equal and an end is unknown.
    """
    sample, chance = finite_sample(values), tail(confidence)
    n = len(sample)
    if n < 2:
        return None
    floor, cap = known_range(sample, bounds)
    middle, off_pile = _pile(sample)
    if not off_pile and math.isinf(cap - floor):
        return None

    # Below a cap, many near misses do not rule out a rare early failure, so the range always counts there.
    enough = n / 2 if math.isclose(middle, cap, rel_tol=_ROUNDING) else min(n / 2, _ENOUGH_OFF_PILE)
    weight = max(1 - (off_pile / enough) ** 2, 0)
    mean, deviation = mean_and_deviation(sample)
    low = high = mean
    if off_pile:
        margin = t_quantile(confidence, n - 1) * deviation / math.sqrt(n)
        stretch = _stretch((sample - mean) / deviation, normal_quantile(confidence))
        if math.isfinite(floor if stretch < 0 else cap):
            # The bound from a known end allows for the skew already.
            stretch *= 1 - weight
        low, high = mean - margin * (1 - min(stretch, 0)), mean + margin * (1 + max(stretch, 0))
    if weight:
        low = min(low, lowest_mean(sample, floor, weight, chance))
        high = max(high, -lowest_mean(-sample, -cap, weight, chance))
    return Interval(max(low, floor), min(high, cap))


def share_unseen(n: int, confidence: float = 0.95) -> float:
    """The share of episodes that could still differ after `n` equal ones (Clopper and Pearson's bound)."""
    return -math.expm1(math.log(tail(confidence)) / n) if n else 1.0


def is_constant(sample: Floats) -> bool:
    """Whether the values of a non-empty `sample` (n,) differ only by rounding."""
    return not _pile(sample)[1]


def gap_bounds(bounds: Interval | None) -> Interval | None:
    """The range of the difference between two values that lie within `bounds`."""
    return bounds and Interval(bounds.low - bounds.high, bounds.high - bounds.low)


def known_range(sample: Floats, bounds: Interval | None) -> Interval:
    """`bounds`, with an infinite end wherever a value of `sample` (n,) shows the given one to be wrong."""
    floor, cap = bounds or (-math.inf, math.inf)
    if not floor < cap:
        raise ValueError(f"A range must run from low to high, not from {floor} to {cap}.")
    least, most = float(sample.min()), float(sample.max())
    return Interval(
        min(float(floor), least) if least >= floor - _ROUNDING * abs(floor) else -math.inf,
        max(float(cap), most) if most <= cap + _ROUNDING * abs(cap) else math.inf,
    )


def _pile(sample: Floats) -> tuple[float, int]:
    """The middle value of `sample` (n,), and how many values differ from it."""
    middle = float(np.partition(sample, len(sample) // 2)[len(sample) // 2])
    return middle, int(np.count_nonzero(np.abs(sample - middle) > _ROUNDING * abs(middle)))


def _stretch(scores: Floats, z: float) -> float:
    """The share by which to lengthen the long-tailed side of standard `scores` (n,); negative for left.

    This is the first term of the t statistic's Cornish-Fisher expansion. A skew below 1 is shrunk, since
    samples of symmetric returns show one by chance.
    """
    n = len(scores)
    skew = float((scores * scores) @ scores) * n / ((n - 1) * (n - 2)) if n > 2 else 0.0
    return _SKEW_GAIN * skew * min(abs(skew), 1) * (2 * z * z + 1) / (6 * z * math.sqrt(n))


def lowest_mean(sample: Floats, floor: float, weight: float, chance: float) -> float:
    """The `chance` quantile of the mean of `sample` (n,) and `weight` of one more value at `floor`.

    The values get Dirichlet weights, and a beta distribution with the same two moments stands in for their
    mean. For two outcomes and a weight of 1 this is exactly Clopper and Pearson's bound.
    """
    from scipy.special import betaincinv

    top = float(sample.max())
    floor = floor if math.isfinite(floor) else float(sample.min())
    if floor == top:
        return top
    depths, total = (top - sample) / (top - floor), len(sample) + weight
    mean = (float(depths.sum()) + weight) / total
    variance = (float(np.square(depths - mean).sum()) + weight * (1 - mean) ** 2) / (total * (total + 1))
    if not variance:
        return floor
    size = mean * (1 - mean) / variance - 1
    return floor + (top - floor) * float(betaincinv((1 - mean) * size, mean * size, chance))
