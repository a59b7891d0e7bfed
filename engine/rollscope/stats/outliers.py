"""Which returns are clearly low, for tasks that have no rule for success."""

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.conditions import roundest
from rollscope.stats.intervals import Floats

# However unusual a return is, it is not low unless it misses the typical one by this share of its size.
_SHORTFALL = 0.2
_ERROR = 0.003


def low_return_limit(returns: ArrayLike) -> float | None:
    """The return below which episodes of `returns` (n,) are clearly low, or None if none are."""
    values = np.asarray(returns, dtype=float)
    values = np.sort(values[np.isfinite(values)])
    if len(values) < 3 or values[0] == values[-1]:
        return None
    scale = np.abs(values).max()
    smooth = _untied(values / scale)
    limits = [
        (scale * min(edge, typical - _SHORTFALL * abs(typical)), scale * typical)
        for edge, typical in (*_clusters(smooth), *_tails(smooth))
        if max(smooth[0], values[0] / scale) < min(edge, typical - _SHORTFALL * abs(typical))
    ]
    if not limits:
        return None
    limit, typical = max(limits)
    cut = int(np.clip(np.searchsorted(values, limit), 1, len(values) - 1))
    below, above, leeway = values[cut - 1], values[cut], (typical - limit) / 20
    if above - below > leeway:
        return roundest(0.75 * below + 0.25 * above, 0.25 * below + 0.75 * above)
    return roundest(max(values[0], limit - leeway), limit + leeway)


def _untied(values: Floats) -> Floats:
    """Spreads equal scores over the step between scores, so that a die's faces are not six clusters."""
    levels, firsts, counts = np.unique(values, return_index=True, return_counts=True)
    if len(levels) < 3 or counts[-1] >= len(values) / 2:
        return values
    places = (np.arange(len(values)) - np.repeat(firsts, counts) + 0.5) / np.repeat(counts, counts)
    return values + (places - 0.5) * np.diff(levels).min()


def _clusters(values: Floats) -> list[tuple[float, float]]:
    """(edge, typical return above it) wherever the sorted `values` (n,) part into a low and a high group."""
    n = len(values)
    lows = np.arange(1, n)
    highs = n - lows
    low_mean, low_spread = _running(values[:-1])
    high_mean, high_spread = (part[::-1] for part in _running(values[:0:-1]))
    # A gap: the next return down is far outside the spread of all those above it.
    reach = _reach(np.maximum(highs - 1, 1), n) * high_spread
    parts = (high_mean - values[:-1] > reach) & (highs >= max(2, n / 4)) & (np.diff(values) > 0)
    # Two humps, perhaps with a few returns between. A uniform spread's halves are 3.5 deviations apart.
    best = np.argmax(lows * highs * (high_mean - low_mean) ** 2)
    pooled = np.sqrt((lows * low_spread**2 + highs * high_spread**2) / n)
    apart = (4 + 40 / n + (12 / n) ** 4) * max(pooled[best], (low_spread[best] + high_spread[best]) / 2)
    parts[best] |= highs[best] >= max(2, n / 25) and high_mean[best] - low_mean[best] > apart
    return [(values[cut] / 2 + values[cut + 1] / 2, values[(cut + n) // 2]) for cut in np.flatnonzero(parts)]


def _tails(values: Floats) -> list[tuple[float, float]]:
    """(edge, typical return), by the spread of the best half and of the best quarter of `values` (n,)."""
    edges = []
    for share in (0.5, 0.25):
        best = np.minimum(values[int(len(values) * (1 - share)) :], np.quantile(values, 0.98))
        if len(best) >= 4:
            spread = np.sqrt(np.mean((best[1:] - best[0]) ** 2)) / (2 * share)
            edges.append((best[0] - float(_reach(0.7 * len(best), len(values))) * spread, best[0]))
    return edges


def _running(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of the first 1, 2, … of `values` (n,)."""
    shifted, counts = values - values[0], np.arange(1, len(values) + 1)
    means = np.cumsum(shifted) / counts
    squares = np.maximum(np.cumsum(shifted**2) - counts * means**2, 0)
    return means + values[0], np.sqrt(squares / np.maximum(counts - 1, 1))


def _reach(freedom: ArrayLike, draws: int) -> Floats:
    """How many estimated deviations so many normal draws stay within, by the tail of Student's t."""
    degrees = np.asarray(freedom, dtype=float)
    return np.sqrt(degrees * ((draws / _ERROR / 10) ** (2 / degrees) - 1))
