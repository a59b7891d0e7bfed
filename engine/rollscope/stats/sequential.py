"""Intervals for a mean that hold at every look together, so that play may stop at any of them.

Each look gets an ordinary interval at a stricter level. The levels trace a boundary that a random walk
crosses with a chance of 1 − confidence in all (Jennison and Turnbull's repeated confidence intervals).
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import (
    Floats,
    Interval,
    finite_sample,
    mean_and_deviation,
    normal_quantile,
    tail,
)
from rollscope.stats.rates import tango_low
from rollscope.stats.returns import RATE, gap_bounds, known_range, lowest_mean, return_interval

# A pair gets one planned verdict, one play until decided after it, and any number of further looks. The
# chances of error add up, so they share the 5%. Most goes to the planned verdict, which most pairs end with.
FIXED_CONFIDENCE = 0.96
"""For the one test of complete runs whose length was set beforehand."""
BUDGET_CONFIDENCE = 0.96
"""For fresh runs that play until decided, within a budget. It takes the place of the fixed test."""
SEQUEL_CONFIDENCE = 0.995
"""For playing until decided, within a budget, straight after the fixed test."""
ANYTIME_CONFIDENCE = 0.995
"""For every other look at a pair, with no budget."""

FEWEST = 10
"""Fewer values than this say too little about their spread to stop on."""

# From the usual length of a run on, a gate trusts the spread that it has seen.
_WARY_UNTIL = 100
# The boundary without a budget is tightest at about ten times this many episodes.
_PRIOR_EPISODES = 10
# Within a budget, z² falls by this much for each factor of e in episodes: late looks get more of the error.
_SLOPE = 1.0
# The boundary within a budget spends this share of the error. The rest is for values that are not normal.
_SPENT = 0.9


def running_interval(
    values: ArrayLike,
    confidence: float = 0.95,
    bounds: Interval | None = None,
    budget: int | None = None,
    *,
    step: int = 1,
) -> Interval | None:
    """An interval for the mean of `values` (n,), which can only lie within `bounds`.

    Without a `budget` it holds for all n together. With one, fixed before play, it holds for the multiples of
    `step` below the budget and for the budget itself. None below `FEWEST` values, and where all are equal and
    an end of `bounds` is unknown.
    """
    sample, error = finite_sample(values), 2 * tail(confidence)
    n = len(sample)
    if step < 1:
        raise ValueError(f"The step between looks must be at least 1, not {step}.")
    if budget is not None and n > budget:
        raise ValueError(f"{n} values are more than the budget of {budget}. Leave the budget out.")
    if n < FEWEST:
        return None
    return _look(sample, bounds, _boundary(n, error, budget, step))


def running_return_interval(
    returns: ArrayLike,
    confidence: float = 0.95,
    bounds: Interval | None = None,
    budget: int | None = None,
    *,
    step: int = 1,
) -> Interval | None:
    """`running_interval` for one policy's `returns` (n,), lowered at first for a failure not yet seen.

    A rule that stops at its first chance would else pass a policy just because it has not fallen yet. The
    failure is an episode that earns nothing, or loses twice the usual, if `bounds` allows that.
    """
    interval = running_interval(returns, confidence, bounds, budget, step=step)
    sample = finite_sample(returns)
    if interval is None or len(sample) >= _WARY_UNTIL:
        return interval
    mean = mean_and_deviation(sample)[0]
    failure = max(mean - abs(mean), known_range(sample, bounds).low)
    if failure >= sample.min():
        return interval
    chance = _tail_beyond(_boundary(len(sample), 2 * tail(confidence), budget, step))
    low = lowest_mean(sample, failure, 1 - (len(sample) / _WARY_UNTIL) ** 2, chance)
    return Interval(min(interval.low, low), interval.high)


def running_difference(
    a: ArrayLike, b: ArrayLike, confidence: float = 0.95, bounds: Interval | None = None
) -> Interval | None:
    """An interval for the mean of `a` (n,) minus that of an independent `b` (m,), however the two grow.

    `bounds` is the range of the values, not of their difference. None where neither has an interval.
    """
    first, second, error = finite_sample(a), finite_sample(b), 2 * tail(confidence)
    sizes = len(first), len(second)
    if min(sizes) < FEWEST:
        return None
    one, other = (_look(sample, bounds, _mixture_z(len(sample), sizes, error)) for sample in (first, second))
    if one is None and other is None:
        return None
    mean_a, mean_b = mean_and_deviation(first)[0], mean_and_deviation(second)[0]
    one, other = one or Interval(mean_a, mean_a), other or Interval(mean_b, mean_b)
    return Interval(
        mean_a - mean_b - math.hypot(mean_a - one.low, other.high - mean_b),
        mean_a - mean_b + math.hypot(one.high - mean_a, mean_b - other.low),
    )


def cannot_be_best(
    scores: Sequence[ArrayLike],
    confidence: float = 0.95,
    bounds: Interval | None = None,
    budget: int | None = None,
    *,
    step: int = 1,
) -> list[bool]:
    """For each checkpoint, whether another beats it for certain on the seeds that both have played.

    `scores[i]` (n_i,) holds checkpoint i's values, within `bounds`, on the first n_i of the shared seeds.
    Pass every checkpoint in every round, the dropped ones too: their number sets the level of each test.
    """
    samples = [finite_sample(one) for one in scores]
    # The best one has k − 1 rivals, and only one side of each interval can drop it.
    level = 1 - 4 * tail(confidence) / max(len(samples) - 1, 2)
    played = [one for one in samples if len(one) >= FEWEST]
    rivals = sorted(played, key=lambda one: -mean_and_deviation(one)[0])

    def beats(rival: Floats, own: Floats) -> bool:
        gaps = rival[: len(own)] - own[: len(rival)]
        if gaps.sum() <= 0:
            return False
        interval = running_interval(gaps, level, gap_bounds(bounds), budget, step=step)
        if interval is None:
            # Every gap is the same, so all that can be tested is whether the rival wins on most seeds.
            return (running_interval(gaps > 0, level, RATE, budget, step=step) or RATE).low > 0.5
        return interval.low > 0

    return [any(beats(rival, own) for rival in rivals) for own in samples]


def level_of_look(n: int, confidence: float = ANYTIME_CONFIDENCE) -> float:
    """The confidence of an ordinary interval that is as wide as `running_interval`'s on `n` values."""
    return math.erf(_mixture_z(n, [n], 2 * tail(confidence)) / math.sqrt(2))


def _boundary(n: int, error: float, budget: int | None, step: int) -> float:
    if budget is None:
        return _mixture_z(n, [n], error)
    return math.sqrt(_last_z(error, budget, step) ** 2 + _SLOPE * math.log(budget / n))


def _tail_beyond(z: float) -> float:
    return max(math.erfc(z / math.sqrt(2)) / 2, 1e-15)


def _look(sample: Floats, bounds: Interval | None, z: float) -> Interval | None:
    """The interval for the mean of `sample` (n,) that errs as often as ±`z` does for a normal mean."""
    from scipy.special import betaincinv

    n, chance = len(sample), _tail_beyond(z)
    floor, cap = known_range(sample, bounds)
    wins, ties, losses = (int(np.count_nonzero(sample == value)) for value in (1, 0, -1))
    if (floor, cap) == (0, 1) and wins + ties == n:
        return Interval(
            float(betaincinv(wins, ties + 1, chance)) if wins else 0.0,
            1 - float(betaincinv(ties, wins + 1, chance)) if ties else 1.0,
        )
    if (floor, cap) == (-1, 1) and wins + ties + losses == n:
        return Interval(tango_low(wins, losses, n, z), -tango_low(losses, wins, n, z))
    return return_interval(sample, bounds, 1 - 2 * chance)


def _mixture_z(n: int, sizes: Sequence[int], error: float) -> float:
    """Robbins's normal mixture boundary for a sample of `n`, which is one of independent samples of `sizes`.

    A bet on each sample, averaged over stakes, is a martingale, and so is their product. By Ville's
    inequality it ever reaches 1 / `error` with a chance of at most `error`.
    """
    price = sum(math.log1p(size / _PRIOR_EPISODES) for size in sizes)
    return math.sqrt((1 + _PRIOR_EPISODES / n) * (price - 2 * math.log(error)))


@lru_cache(maxsize=256)
def _last_z(error: float, budget: int, step: int) -> float:
    """The boundary at the budget, which a normal random walk crosses with a chance just under `error`."""
    first, last = math.ceil(FEWEST / step), (budget - 1) // step
    fixed = normal_quantile(1 - error)
    if last < first:
        return fixed
    # Looks that lie closer than about a tenth are skipped, and the boundary is lowered for those that stand
    # in for them (Siegmund's continuity correction).
    shards = np.unique(np.geomspace(first, last, 2 + int(10 * math.log(last / first))).round())
    looks = np.append(step * shards, max(budget, 1.05 * step * last))
    lowered = np.zeros(len(looks))
    lowered[1:-1] = 0.5826 * (np.sqrt(np.diff(shards)) - 1) / np.sqrt(shards[1:])
    rise = _SLOPE * np.log(np.maximum(budget / looks, 1))

    def excess(z: float) -> float:
        return math.log(_crossing(looks, np.sqrt(z * z + rise) - lowered) / (_SPENT * error))

    # The secant method needs about four evaluations, and spares the import of `scipy.optimize`.
    z, move, before = fixed + 0.5, -0.5, excess(fixed + 1)
    while abs(now := excess(z)) > 1e-3:
        move *= now / (before - now)
        z, before = z + move, now
    return z


def _crossing(looks: Floats, limits: Floats) -> float:
    """The chance that the z score of a normal random walk is beyond ±`limits` (k,) at one of `looks` (k,).

    The density of the walks still inside is carried from look to look (Armitage, McPherson and Rowe, 1969).
    """
    from scipy.special import ndtr

    nodes, weights = _quadrature()
    crossed, scores, mass = 0.0, np.zeros(1), np.ones(1)
    for before, look, limit in zip([0, *looks[:-1]], looks, limits, strict=True):
        centres, spread = scores * math.sqrt(before / look), math.sqrt(1 - before / look)
        crossed += 2 * float(mass @ ndtr((centres - limit) / spread))
        scores = limit * nodes
        density = np.exp(-np.square((scores[:, None] - centres) / spread) / 2) @ mass
        mass = density * weights * (limit / (spread * math.sqrt(2 * math.pi)))
    return crossed


@lru_cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(56)
