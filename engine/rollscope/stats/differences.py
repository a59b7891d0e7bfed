"""The difference in return between two policies, a − b, with its interval and p-value."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats import planning
from rollscope.stats.intervals import Floats, Interval, finite_sample, mean_and_deviation, t_quantile, tail

# Returns that agree this closely, relative to their size, differ only by the order of a sum.
_ROUNDING = 1e-12
_ONE_EPISODE = "One episode says nothing about the spread between episodes."


@dataclass(frozen=True)
class Difference:
    """Policy a minus policy b. The interval leaves out zero exactly when the comparison is `decided`."""

    estimate: float
    interval: Interval | None
    """None when there are too few episodes for one."""
    p_value: float | None
    """Two-sided, and not corrected for other comparisons. None where no test is possible."""
    confidence: float
    method: str
    """The test's name, for showing."""
    episodes_needed: int | None = None
    """About how many episodes of each policy, in all, would decide it if the observed difference is the
    true one. None when it is decided, or when there is no observed difference or spread to plan from."""
    caveat: str | None = None
    is_certain: bool = False
    """It is decided by a sequential test, which gives no p-value."""

    @property
    def decided(self) -> bool:
        return self.is_certain or is_significant(self.p_value, self.confidence)


@dataclass(frozen=True)
class Tally:
    """On how many seeds policy a did better than, as well as, and worse than policy b."""

    wins: int
    ties: int
    losses: int


def is_significant(p_value: float | None, confidence: float) -> bool:
    return p_value is not None and p_value < 2 * tail(confidence)


def tally(a: ArrayLike, b: ArrayLike) -> Tally:
    """`a` (n,) and `b` (n,) are returns or success flags, in the same order of seeds."""
    gaps = gaps_between(*paired_samples(a, b))
    return Tally(int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum()))


def paired_return_difference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Difference:
    """The paired t test on returns `a` (n,) and `b` (n,), in the same order of seeds; n ≥ 1."""
    first, second = paired_samples(a, b)
    gaps = gaps_between(first, second)
    n = len(gaps)
    mean, deviation = mean_and_deviation(gaps)
    if n == 1:
        return Difference(mean, None, None, confidence, "paired t test", caveat=_ONE_EPISODE)
    if deviation <= _rounding(first, second):
        fewest = math.floor(-math.log2(tail(confidence))) + 1
        return _without_spread(mean, 0.5**n, confidence, "sign test", fewest)
    needed = planning.episodes_for_means(mean, deviation, confidence, played=n, paired=True)
    return _t_test(mean, deviation / math.sqrt(n), n - 1, confidence, "paired t test", needed)


def unpaired_return_difference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Difference:
    """Welch's t test on independent returns `a` (n,) and `b` (m,); n, m ≥ 1."""
    first, second = independent_samples(a, b)
    n, m = len(first), len(second)
    (mean_a, deviation_a), (mean_b, deviation_b) = mean_and_deviation(first), mean_and_deviation(second)
    mean = float(gaps_between(np.array([mean_a]), np.array([mean_b]))[0])
    if min(n, m) == 1:
        return Difference(mean, None, None, confidence, "Welch's t test", caveat=_ONE_EPISODE)
    deviation = math.hypot(deviation_a, deviation_b)
    if deviation <= _rounding(first, second):
        fewest = min(n, m) + 1
        while not is_significant(2 * _one_order(fewest, fewest), confidence):
            fewest += 1
        return _without_spread(mean, _one_order(n, m), confidence, "permutation test", fewest)
    error = math.hypot(deviation_a / math.sqrt(n), deviation_b / math.sqrt(m))
    share = (deviation_a / error) ** 2 / n
    degrees = 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (m - 1))
    needed = planning.episodes_for_means(mean, deviation, confidence, played=min(n, m), paired=False)
    return _t_test(mean, error, degrees, confidence, "Welch's t test", needed)


def independent_samples(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    first, second = finite_sample(a), finite_sample(b)
    if not len(first) or not len(second):
        raise ValueError("A comparison needs at least one episode of each policy.")
    return first, second


def paired_samples(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    first, second = independent_samples(a, b)
    if len(first) != len(second):
        raise ValueError(f"Pairs need as many episodes on each side, not {len(first)} and {len(second)}.")
    return first, second


def gaps_between(a: Floats, b: Floats) -> Floats:
    """`a` (n,) minus `b` (n,), and exactly zero where they differ only by rounding."""
    return np.where(np.abs(a - b) <= _ROUNDING * np.maximum(np.abs(a), np.abs(b)), 0.0, a - b)


def _rounding(a: Floats, b: Floats) -> float:
    return max(_ROUNDING * float(max(np.abs(a).max(), np.abs(b).max())), 1e-300)


def _one_order(n: int, m: int) -> float:
    """The chance that n of n + m shuffled episodes are the n best."""
    from scipy.special import binom

    return float(1 / binom(n + m, n))


def _t_test(
    mean: float, error: float, degrees: float, confidence: float, method: str, needed: int | None
) -> Difference:
    from scipy.special import stdtr

    p_value = float(2 * stdtr(degrees, -abs(mean) / error))
    margin = t_quantile(confidence, degrees) * error
    needed = None if is_significant(p_value, confidence) else needed
    return Difference(mean, Interval(mean - margin, mean + margin), p_value, confidence, method, needed)


def _without_spread(gap: float, chance: float, confidence: float, method: str, needed: int) -> Difference:
    """Every episode shows the same gap, so a t test would claim certainty from as few as two.

    An exact test stands in: `chance` is that of all episodes falling on one given side by luck.
    """
    enough = is_significant(2 * chance, confidence)
    return Difference(
        estimate=gap,
        interval=Interval(gap, gap) if enough else None,
        p_value=min(1.0, 2 * chance) if gap else 1.0,
        confidence=confidence,
        method=method,
        episodes_needed=needed if gap and not enough else None,
        caveat="Every episode gave the same difference. Rarer episodes than these could still differ.",
    )
