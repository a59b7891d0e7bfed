"""Confidence intervals for a mean and for a rate.

Every command imports this module, so SciPy is imported only when an interval is asked for, and then
only `scipy.special`: `scipy.stats` takes about a second to import.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> Interval | None:
    """Student's t interval for the mean of `values` (n,). None below two values."""
    sample = finite_sample(values)
    if len(sample) < 2:
        return None
    mean, deviation = mean_and_deviation(sample)
    margin = t_quantile(confidence, len(sample) - 1) * deviation / len(sample) ** 0.5
    return Interval(mean - margin, mean + margin)


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> Interval | None:
    """Wilson's score interval for a rate. None with no trials."""
    if trials == 0:
        return None
    low, high = wilson_band(successes, trials, confidence)
    return Interval(float(low), float(high))


def wilson_band(successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for each count in `successes` (any shape; `trials` broadcasts).

    With no trials nothing is known, and the band runs from 0 to 1.
    """
    hits, n = np.broadcast_arrays(np.asarray(successes, np.float64), np.asarray(trials, np.float64))
    if not np.all((hits >= 0) & (hits <= n)):
        raise ValueError("Successes must lie between 0 and the number of trials.")
    z = normal_quantile(confidence)
    centre = (hits + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(hits * (n - hits) / np.maximum(n, 1) + z**2 / 4) / (n + z**2)
    # Rounding would otherwise leave a rate of exactly 0 or 1 just outside its own interval.
    return np.where(hits == 0, 0.0, centre - margin), np.where(hits == n, 1.0, centre + margin)


def finite_sample(values: ArrayLike) -> Floats:
    """`values` as a float64 vector. Episodes that failed to run are left out by the caller, not here."""
    sample = np.asarray(values, np.float64)
    if sample.ndim != 1:
        raise ValueError(f"Expected a vector of values, got shape {sample.shape}.")
    if not np.isfinite(sample).all():
        raise ValueError("Every value must be finite.")
    return sample


def mean_and_deviation(sample: Floats) -> tuple[float, float]:
    """The mean and standard deviation (n − 1) of a non-empty `sample` (n,); exact when all are equal."""
    if sample.min() == sample.max():
        return float(sample[0]), 0.0
    # A diverged policy can earn returns whose squares overflow. Dividing by a power of two is exact.
    scale = 2.0 ** (int(np.frexp(np.abs(sample).max())[1]) - 1)
    scaled = sample / scale
    return float(scaled.mean()) * scale, float(scaled.std(ddof=1)) * scale


def normal_quantile(confidence: float) -> float:
    """The z of a two-sided interval: 1.96 for 0.95."""
    from scipy.special import ndtri

    return float(-ndtri(tail(confidence)))


def t_quantile(confidence: float, degrees: float) -> float:
    """The t of a two-sided interval."""
    from scipy.special import stdtrit

    return float(-stdtrit(degrees, tail(confidence)))


def tail(confidence: float) -> float:
    """The probability left on each side of a two-sided interval."""
    if not 0 < confidence < 1:
        raise ValueError(f"The confidence must lie between 0 and 1, not {confidence}.")
    return (1 - confidence) / 2
