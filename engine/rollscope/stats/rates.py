"""The difference in success rate between two policies, a − b, with its interval and p-value."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats import planning
from rollscope.stats.differences import Difference, independent_samples, is_significant, paired_samples
from rollscope.stats.intervals import Floats, Interval, normal_quantile, wilson_band


def paired_success_difference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Difference:
    """The exact McNemar test and Tango's score interval.

    `a` (n,) and `b` (n,) are success flags in the same order of seeds; n ≥ 1.
    """
    from scipy.special import bdtr

    first, second = map(_flags, paired_samples(a, b))
    n, wins, losses = len(first), int((first > second).sum()), int((first < second).sum())
    p_value = min(1.0, float(2 * bdtr(min(wins, losses), wins + losses, 0.5)))
    z = normal_quantile(confidence)
    interval = Interval(tango_low(wins, losses, n, z), -tango_low(losses, wins, n, z))
    gap, discordant = (wins - losses) / n, (wins + losses) / n
    needed = planning.episodes_for_rates(gap, discordant, discordant - gap**2, confidence, played=n)
    return _reconciled(gap, interval, p_value, confidence, "exact McNemar test", needed)


def unpaired_success_difference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Difference:
    """Fisher's exact test (twice the smaller tail, as McNemar's is) and Newcombe's score interval.

    `a` (n,) and `b` (m,) are independent success flags; n, m ≥ 1.
    """
    from scipy.stats import hypergeom

    first, second = map(_flags, independent_samples(a, b))
    n, m, hits_a, hits_b = len(first), len(second), int(first.sum()), int(second.sum())
    tails = hypergeom.cdf([hits_a, hits_b], n + m, hits_a + hits_b, [n, m])
    p_value = min(1.0, 2 * float(tails.min()))
    rate_a, rate_b = hits_a / n, hits_b / m
    gap, pooled = rate_a - rate_b, (rate_a + rate_b) / 2
    (low_a, low_b), (high_a, high_b) = wilson_band([hits_a, hits_b], [n, m], confidence)
    interval = Interval(
        max(-1.0, gap - math.hypot(rate_a - low_a, high_b - rate_b)),
        min(1.0, gap + math.hypot(high_a - rate_a, rate_b - low_b)),
    )
    variance = rate_a * (1 - rate_a) + rate_b * (1 - rate_b)
    needed = planning.episodes_for_rates(gap, 2 * pooled * (1 - pooled), variance, confidence, min(n, m))
    return _reconciled(gap, interval, p_value, confidence, "Fisher's exact test", needed)


def _flags(sample: Floats) -> Floats:
    if not np.isin(sample, (0, 1)).all():
        raise ValueError("Success flags must be true or false.")
    return sample


def tango_low(wins: int, losses: int, n: int, z: float) -> float:
    """The smallest difference that Tango's score test (Statistics in Medicine 17, 1998) accepts."""

    def rejects(gap: float) -> bool:
        linear = (2 * n - wins + losses) * gap - wins - losses
        root = math.sqrt(max(0.0, linear**2 + 8 * n * losses * gap * (1 - gap)))
        loss_rate = (root - linear) / (4 * n)
        return wins - losses - n * gap > z * math.sqrt(max(0.0, n * (2 * loss_rate + gap * (1 - gap))))

    # The statistic is 0/0 at the bracket's ends for some tables, which bisection never evaluates.
    low, high = -1.0, (wins - losses) / n
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low


def _reconciled(
    gap: float, interval: Interval, p_value: float, confidence: float, method: str, needed: int | None
) -> Difference:
    """An exact test is more cautious than a score interval. Where they disagree, the interval reaches 0."""
    if is_significant(p_value, confidence):
        return Difference(gap, interval, p_value, confidence, method)
    reaching = Interval(min(interval.low, 0.0), max(interval.high, 0.0))
    return Difference(gap, reaching, p_value, confidence, method, needed)
