"""Bonferroni's correction for making several comparisons at once.

Holm's is a little more powerful but has no matching intervals, so a verdict could contradict the interval
printed beside it.
"""

from collections.abc import Sequence

from rollscope.stats.intervals import tail


def corrected_confidence(comparisons: int, confidence: float = 0.95) -> float:
    """The `confidence` to give each comparison so that all of them hold together with `confidence`."""
    return 1 - 2 * tail(confidence) / comparisons if comparisons > 1 else confidence


def adjusted_p_values(p_values: Sequence[float | None]) -> tuple[float | None, ...]:
    """Each is below 0.05 exactly when its comparison is decided at `corrected_confidence(len(p_values))`."""
    return tuple(None if p is None else min(1.0, p * len(p_values)) for p in p_values)
