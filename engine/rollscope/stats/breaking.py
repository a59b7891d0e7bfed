"""Whether a policy has lost half of what it had, and at which level to look next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.stats.intervals import Floats, Interval, mean_and_deviation
from rollscope.stats.returns import return_interval

# A success rate below this has too few successes for the loss of half of them to mean much.
_LEAST_SUCCESS = 0.2
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Kept:
    share: float
    is_certain: bool
    """Whether the 95% interval lies wholly on one side of a half."""

    @property
    def is_broken(self) -> bool:
        return self.share <= 0.5


def has_lead(clean: Floats, random: Floats) -> bool:
    """Whether the returns (n,) are clearly above a random policy's on the same seeds."""
    if not len(clean):
        return False
    mean, deviation = mean_and_deviation(clean - random)
    return bool(mean > (_STANDARD_ERRORS * deviation / np.sqrt(len(clean)) if len(clean) > 1 else 0))


def has_successes(clean: np.ndarray) -> bool:
    return bool(len(clean) and clean.mean() >= _LEAST_SUCCESS)


def lead_kept(
    perturbed: Floats, clean: Floats, random: Floats, bounds: Sequence[Interval | None] = (None, None, None)
) -> Kept:
    """All are returns (n,) on the same seeds, each within its `bounds`. The error of all three counts."""
    share = float((perturbed - random).mean() / (clean - random).mean())
    margins = perturbed - (clean + random) / 2
    paired, mean = return_interval(margins), float(margins.mean())
    # A pile at a cap or a floor shows in a run's own returns, but no longer in the margins.
    own, *halves = unseen = list(map(_unseen, (perturbed, clean, random), bounds))
    if paired is None and not all(unseen):
        return Kept(share, False)
    low, high = paired or (mean, mean)
    parts = [(mean - low, high - mean), own or (0, 0), *((one[1] / 2, one[0] / 2) for one in halves if one)]
    below, above = np.linalg.norm(parts, axis=0).tolist()
    return _kept(share, Interval(mean - below, mean + above))


def _unseen(returns: Floats, bounds: Interval | None) -> tuple[float, float] | None:
    """What the known range adds, in squares, to the interval below and above the mean of `returns` (n,)."""
    if (wide := return_interval(returns, bounds)) is None:
        return None
    mean = float(returns.mean())
    ends = zip(wide, return_interval(returns) or (mean, mean), strict=True)
    below, above = (math.sqrt(max((far - mean) ** 2 - (near - mean) ** 2, 0)) for far, near in ends)
    return below, above


def success_kept(perturbed: np.ndarray, clean: np.ndarray) -> Kept:
    """Both are flags (n,) on the same seeds."""
    margins = perturbed - clean / 2
    return _kept(float(perturbed.sum() / clean.sum()), return_interval(margins, Interval(-0.5, 1)))


def _kept(share: float, margin: Interval | None) -> Kept:
    return Kept(share, margin is not None and (margin.low > 0 or margin.high < 0))


def next_rung(count: int, first: int, is_too_harsh: Mapping[int, bool]) -> int | None:
    """Bisects a ladder of levels. None once it has found the mildest that breaks, or that none does."""
    if not is_too_harsh:
        return first
    harsh = min((rung for rung, found in is_too_harsh.items() if found), default=count)
    mild = max((rung for rung in is_too_harsh if rung < harsh), default=-1)
    return None if harsh - mild == 1 else (mild + harsh + (harsh == count)) // 2
