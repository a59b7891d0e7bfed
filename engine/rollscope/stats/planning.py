"""About how many episodes would decide a comparison, if the observed difference is the true one."""

import math

from rollscope.stats.intervals import normal_quantile

POWER = 0.8
"""The chance of deciding that the plans aim for."""

# A difference this small against its spread is rounding, and would ask for 10¹⁸ episodes.
_NEGLIGIBLE = 1e-9


def episodes_for_means(
    gap: float, deviation: float, confidence: float, played: int, *, paired: bool
) -> int | None:
    """For a t test. `deviation` is that of one episode of a minus one episode of b."""
    if abs(gap) <= _NEGLIGIBLE * deviation:
        return None
    z = normal_quantile(confidence)
    # The last term pays for estimating the spread (Guenther, The American Statistician 35, 1981).
    return rounded(((z + _z_power()) * (deviation / gap)) ** 2 + z**2 / (2 if paired else 4), played)


def episodes_for_rates(
    gap: float, variance_if_equal: float, variance: float, confidence: float, played: int
) -> int | None:
    """For an exact test on rates. The variances are those of one flag of a minus one flag of b."""
    if not gap:
        return None
    reach = normal_quantile(confidence) * math.sqrt(variance_if_equal) + _z_power() * math.sqrt(variance)
    # Solves n·|gap| − 1 = reach·√n. The 1 is the continuity correction, which an exact test behaves like.
    return rounded(((reach + math.sqrt(reach**2 + 4 * abs(gap))) / (2 * gap)) ** 2, played)


def _z_power() -> float:
    return normal_quantile(2 * POWER - 1)


def rounded(episodes: float, played: int) -> int:
    """More than were played, and up to two significant digits, since it is a rough figure."""
    count = max(math.ceil(episodes), played + 1)
    unit = 10 ** max(0, len(str(count)) - 2)
    return -(-count // unit) * unit
