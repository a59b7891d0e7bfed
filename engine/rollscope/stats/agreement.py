"""Whether measured returns can be those of the policy that a training log describes.

The tests are lenient on purpose: they are to catch a policy that is played wrongly, not a small difference.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import mean_and_deviation

_STANDARD_ERRORS = 3.0
# For a logged mean that does not say how many episodes it has.
_ASSUMED_EPISODES = 5
_SKILL_DEVIATIONS = 2.5


@dataclass(frozen=True)
class Sample:
    mean: float
    deviation: float | None = None
    episodes: int | None = None

    @staticmethod
    def of(returns: ArrayLike) -> Sample | None:
        """Of the finite returns, if there are any."""
        values = np.ravel(np.asarray(returns, float))
        values = values[np.abs(values) < 1e150]
        if not len(values):
            return None
        mean, deviation = mean_and_deviation(values)
        return Sample(mean, deviation if len(values) > 1 else None, len(values))


def is_below(low: Sample, high: Sample, share: float) -> bool:
    """Beyond chance, and by more than `share` of the larger of the two in size."""
    gap = high.mean - low.mean
    # A few episodes can all fail by chance and show no spread, so the wider one serves for both.
    spreads = [one.deviation for one in (low, high) if one.deviation is not None]
    if not spreads:
        return False
    counts = [one.episodes or _ASSUMED_EPISODES for one in (low, high)]
    variances = [
        (one.deviation if one.deviation is not None and count >= 10 else max(spreads)) ** 2 / count
        for one, count in zip((low, high), counts, strict=True)
    ]
    size = max(abs(low.mean), abs(high.mean))
    return gap > _STANDARD_ERRORS * math.sqrt(sum(variances)) and gap > share * size


def shows_skill(recorded: Sample, random: Sample) -> bool:
    """A record that a random policy's episodes could reach says nothing about how the policy is played."""
    return is_below(random, recorded, 0) and (
        recorded.mean - random.mean > _SKILL_DEVIATIONS * (random.deviation or 0)
    )


def lead_lost(measured: Sample, recorded: Sample, random: Sample) -> float:
    """The share of the record's lead over a random policy that the measured returns lack."""
    return (recorded.mean - measured.mean) / (recorded.mean - random.mean)
