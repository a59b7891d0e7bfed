"""Numbers as the page, the report and the command line all write them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rollscope.stats.intervals import Interval


def _decimals(value: float, interval: Interval | None) -> int:
    """Enough to show two digits of the interval's width, or else four of the value."""
    width = 0.0 if interval is None else interval.high - interval.low
    if width > 0:
        return min(max(1 - math.floor(math.log10(width)), 0), 4)
    if value == round(value):
        return 0
    return min(max(3 - math.floor(math.log10(abs(value))), 0), 4)


def _fixed(value: float, decimals: int) -> str:
    text = f"{value:.3g}" if abs(value) >= 1e12 else f"{round(value, decimals) + 0.0:,.{decimals}f}"
    return text.replace("-", "−")


def number(value: float, interval: Interval | None = None) -> str:
    return _fixed(value, _decimals(value, interval))


def span(interval: Interval) -> str:
    decimals = _decimals(interval.low, interval)
    return f"{_fixed(interval.low, decimals)} to {_fixed(interval.high, decimals)}"


def points(fraction: float) -> str:
    """In percent, without the sign. Only exactly none or all is written as 0 or 100."""
    value = 100 * fraction
    for decimals in range(4):
        if abs(round(value, decimals)) not in (0, 100) or abs(round(value, 9)) in (0, 100):
            break
    return _fixed(value, decimals)


def percent(fraction: float) -> str:
    return f"{points(fraction)}%"


def percent_span(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
