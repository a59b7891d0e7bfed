"""A method's results over training runs and tasks, after Agarwal et al. (NeurIPS 2021).

Scores map each task to a vector (runs,). Tasks may have different numbers of runs, and count equally.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.bootstrap import Bootstrap, Scores, Strata, percentile_band
from rollscope.stats.intervals import Floats, Interval, finite_sample, wilson_band

_DEFAULT = Bootstrap()


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None
    """None when there are too few training runs for an honest one."""


@dataclass(frozen=True)
class Aggregates:
    iqm: Estimate
    """The interquartile mean: the mean of the middle half of all runs."""
    mean: Estimate
    """The mean of the tasks' means."""
    median: Estimate
    """The median of the tasks' means or, with one task, of its runs."""
    caveat: str | None


@dataclass(frozen=True)
class Improvement:
    """The chance that a run of method a beats a run of method b on a task drawn at random."""

    probability: float
    interval: Interval | None
    caveat: str | None

    @property
    def decided(self) -> bool:
        return self.interval is not None and 0.5 not in self.interval


@dataclass(frozen=True, eq=False)
class Profile:
    """The share of runs that score above each threshold, with a pointwise band. All are (thresholds,)."""

    thresholds: Floats
    fractions: Floats
    low: Floats | None
    high: Floats | None
    caveat: str | None


def aggregate(
    scores: Scores, bootstrap: Bootstrap = _DEFAULT, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> Aggregates:
    """Intervals are kept within `bounds`, the scores that are possible: (0, 1) for success rates."""
    strata = Strata.of(scores)
    weights, runs = strata.weights(bootstrap), len(strata.scores)
    # Measured from one of the scores, equal scores give exactly that score back.
    origin = np.sort(strata.scores)[runs // 2]
    offsets = strata.scores - origin
    means = np.stack([weights[:, task] @ offsets[task] for task in strata.tasks], 1) * len(strata.sizes)
    # Whole runs are trimmed, as by scipy.stats.trim_mean. Trimming all but one or two gives the median.
    iqm = _trimmed_mean(offsets, weights, runs // 4 / runs)
    if len(strata.sizes) > 1:
        median = np.median(means, axis=1)
    else:
        median = _trimmed_mean(offsets, weights, (runs - 1) // 2 / runs)

    def estimate(values: Floats) -> Estimate:
        value = float(np.clip(values[0] + origin, strata.scores.min(), strata.scores.max()))
        if not strata.has_interval:
            return Estimate(value, None)
        low, high = np.clip(np.add(percentile_band(values, bootstrap, strata), origin), *bounds)
        return Estimate(value, Interval(min(float(low), value), max(float(high), value)))

    return Aggregates(estimate(iqm), estimate(means.mean(axis=1)), estimate(median), strata.caveat)


def probability_of_improvement(a: Scores, b: Scores, bootstrap: Bootstrap = _DEFAULT) -> Improvement:
    """Mann and Whitney's statistic, averaged over the tasks, which both must share. A tie counts half."""
    if set(a) != set(b):
        raise ValueError("Both methods need runs on the same tasks.")
    first, second = Strata.of(a), Strata.of(b)
    weights_a, weights_b = first.weights(bootstrap), second.weights(bootstrap, stream=1)
    lead = np.zeros(len(weights_a))
    for of_a, of_b in zip(first.tasks, second.tasks, strict=True):
        wins = np.sign(first.scores[of_a, None] - second.scores[of_b])
        lead += np.einsum("ij,ij->i", weights_a[:, of_a] @ wins, weights_b[:, of_b])
    values = np.round(0.5 + lead * len(a) / 2, 12)
    probability = float(values[0])
    weaker = min(first, second, key=lambda strata: (strata.has_interval, min(strata.sizes)))
    if not weaker.has_interval:
        return Improvement(probability, None, weaker.caveat)
    low, high = percentile_band(values, bootstrap, first, second)
    if bootstrap.widen:
        # When a's runs all beat b's, so do those of every resample. Wilson's interval still has a width
        # there. Its trials are about as many coin tosses as vary like the statistic of equal methods.
        pairs = zip(first.sizes, second.sizes, strict=True)
        trials = len(a) ** 2 / sum((n + m + 2) / (3 * n * m) for n, m in pairs)
        floor, ceiling = wilson_band(probability * trials, trials, bootstrap.confidence)
        low, high = np.minimum(low, floor), np.maximum(high, ceiling)
    return Improvement(probability, Interval(max(0.0, float(low)), min(1.0, float(high))), weaker.caveat)


def performance_profile(scores: Scores, thresholds: ArrayLike, bootstrap: Bootstrap = _DEFAULT) -> Profile:
    """Give every method on one chart the same `thresholds` (k,)."""
    strata, levels = Strata.of(scores), finite_sample(thresholds)
    above = (strata.scores[:, None] > levels).astype(np.float64)
    values = np.round(strata.weights(bootstrap) @ above, 12)
    fractions = values[0].copy()
    if not strata.has_interval:
        return Profile(levels, fractions, None, None, strata.caveat)
    low, high = percentile_band(values, bootstrap, strata)
    if bootstrap.widen:
        # That all of n runs cleared a threshold does not show that every run would.
        runs = len(strata.scores)
        surest = wilson_band(runs, runs, bootstrap.confidence)[0]
        low, high = np.minimum(low, surest), np.maximum(high, 1 - surest)
    return Profile(levels, fractions, np.clip(low, 0, 1), np.clip(high, 0, 1), strata.caveat)


def _trimmed_mean(scores: Floats, weights: Floats, trim: float) -> Floats:
    """For each row of `weights`, the mean of `scores` without the share `trim` at either end."""
    order = np.argsort(scores)
    kept = np.diff(np.clip(np.cumsum(weights[:, order], axis=1), trim, 1 - trim), axis=1, prepend=trim)
    # The running sum's rounding must not let a trimmed outlier of 10²⁰ back in.
    kept[kept < 1e-12] = 0
    return kept @ scores[order] / (1 - 2 * trim)
