"""The stratified bootstrap: training runs are drawn again, with replacement, within each task."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import Floats, finite_sample, normal_quantile, t_quantile, tail

Scores = Mapping[str, ArrayLike]
"""One method's scores: for each task, a vector (runs,) with one score per training run."""

ENOUGH_RUNS = 5


@dataclass(frozen=True)
class Bootstrap:
    """How intervals are made."""

    confidence: float = 0.95
    resamples: int = 4000
    seed: int = 0
    widen: bool = True
    """Correct for few runs. Without it, intervals are the plain percentile intervals of rliable."""


@dataclass(frozen=True, eq=False)
class Strata:
    """One method's runs in a row, task after task."""

    scores: Floats
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, scores: Scores) -> "Strata":
        # Sorted, so that the order in which runs arrived never changes an interval.
        tasks = [np.sort(finite_sample(scores[task])) for task in sorted(scores)]
        if not tasks or not all(len(runs) for runs in tasks):
            raise ValueError("A method needs at least one task, and at least one run on each.")
        return cls(np.concatenate(tasks), tuple(len(runs) for runs in tasks))

    @property
    def tasks(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    @property
    def has_interval(self) -> bool:
        return min(self.sizes) >= 2 and len(self.scores) >= 3

    @property
    def caveat(self) -> str | None:
        fewest = min(self.sizes)
        runs = "1 training run" if fewest == 1 else f"{fewest} training runs"
        where = " on some task" if len(self.sizes) > 1 else ""
        if not self.has_interval:
            return f"With {runs}{where} there is no honest interval. Train with {ENOUGH_RUNS} or more seeds."
        if fewest < ENOUGH_RUNS:
            return f"With {runs}{where} the intervals are rough. Train with {ENOUGH_RUNS} or more seeds."
        return None

    def weights(self, bootstrap: Bootstrap, stream: int = 0) -> Floats:
        """(1 + resamples, runs): each run's share in the data (row 0) and in each resample.

        A row sums to 1 and every task has the same share, however many runs it has.
        """
        return _weights(self.sizes, bootstrap.resamples, bootstrap.seed, stream)


@lru_cache(maxsize=4)
def _weights(sizes: tuple[int, ...], resamples: int, seed: int, stream: int) -> Floats:
    generator = np.random.default_rng([seed, stream])
    halves = [generator.multinomial(n, np.full(n, 1 / n), (resamples + 1) // 2) for n in sizes]
    # Each resample is also used mirrored, best run for worst (antithetic resampling). Scores are sorted, so
    # one seed's luck would otherwise shift every interval the same way.
    counts = np.hstack([np.vstack([half, half[:, ::-1]])[:resamples] for half in halves])
    weights = np.vstack([np.ones(sum(sizes)), counts]) / (np.repeat(sizes, sizes) * len(sizes))
    weights.flags.writeable = False
    return weights


def percentile_band(values: Floats, bootstrap: Bootstrap, *samples: Strata) -> tuple[Floats, Floats]:
    """The interval's ends (...) for a statistic whose `values` (1 + resamples, ...) follow `weights`."""
    side = tail(bootstrap.confidence)
    low, high = np.quantile(values[1:], [side, 1 - side], axis=0)
    if not bootstrap.widen:
        return low, high
    stretch = _stretch(samples, bootstrap.confidence)
    estimate = values[0]
    return (
        estimate - stretch * np.maximum(estimate - low, 0),
        estimate + stretch * np.maximum(high - estimate, 0),
    )


def _stretch(samples: tuple[Strata, ...], confidence: float) -> float:
    """The factor that turns the percentile interval of a mean into Welch's t interval.

    The bootstrap divides variances by n rather than n − 1, and treats them as known. With 5 runs its 95%
    interval therefore holds the truth about 84% of the time.
    """
    sizes = np.array([size for sample in samples for size in sample.sizes], np.float64)
    scale = max(np.abs(sample.scores).max() for sample in samples) or 1.0
    spreads = np.array([(s.scores[task] / scale).var(ddof=1) for s in samples for task in s.tasks])
    variances = (spreads / spreads.max() if spreads.any() else 1.0) / sizes
    degrees = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    shortfall = (variances * (sizes - 1) / sizes).sum() / variances.sum()
    return t_quantile(confidence, degrees) / normal_quantile(confidence) / math.sqrt(shortfall)
