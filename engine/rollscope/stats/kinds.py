"""Groups of failures that one measure of an episode's course sets apart, and their typical members."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.conditions import (
    Count,
    Flags,
    Indices,
    Term,
    excess_p_value,
    facts_and_outcomes,
    term_beyond,
)
from rollscope.stats.intervals import Floats

_ERROR = 0.04
_NEAR_TIE = 0.9
# A term may be true of this share of the successes, if its group is ten times as large.
_STRAYS = 0.02


@dataclass(frozen=True)
class Group:
    """`members` (k,) are rows of the table, in order. The term is true of them all."""

    term: Term
    members: Indices


def group_failures(course: ArrayLike, failed: ArrayLike, wanted: ArrayLike, most: int) -> list[Group]:
    """At most `most` disjoint groups of the `wanted` (n,) among the `failed` (n,), from `course` (n, d).

    A failure that fits several terms belongs to the first. One that fits none is left out.
    """
    table, outcomes = facts_and_outcomes(course, failed)
    left = outcomes & np.asarray(wanted, dtype=bool)
    if most < 1 or left.sum() < 2 or not table.size:
        return []
    successes = int((~outcomes).sum())
    groups = _clusters(table, left, ~outcomes) if successes < np.clip(len(table) / 10, 4, 10) else []
    if groups or successes < 4:
        return groups[:most]
    errors = _errors(table[left | ~outcomes] if len(table) < 2000 else table[:: len(table) // 1000])
    while len(groups) < most and (term := _apart(table, left, ~outcomes, errors)):
        groups.append(Group(term, np.flatnonzero(left & term.holds(table))))
        left[groups[-1].members] = False
    return groups


def most_typical(rows: ArrayLike) -> int:
    """The one of `rows` (m, d) that is nearest to their medians; m ≥ 1."""
    table = np.asarray(rows, dtype=float)
    known = (column[np.isfinite(column)] for column in table.T)
    return nearest([2 * np.median(values / 2) if len(values) else np.nan for values in known], table)


def nearest(row: ArrayLike, rows: ArrayLike) -> int:
    """The one of `rows` (m, d) most like `row` (d,), with each column in units of its spread; m ≥ 1."""
    table = np.asarray(rows, dtype=float)
    distances = np.zeros(len(table))
    for value, column in zip(np.asarray(row, dtype=float), table.T, strict=True):
        known = np.isfinite(column)
        if not np.isfinite(value) or not known.any():
            continue
        values = np.append(column[known], value)
        values /= np.abs(values).max() or 1
        deviations = np.abs(values - np.median(values))
        spread = max(np.median(deviations), deviations.mean() / 4) or 1
        # The logarithm keeps one wild column from deciding alone. A missing value is as far as the farthest.
        gaps = np.log1p(np.abs(values[:-1] - values[-1]) / spread)
        distances[known] += gaps
        distances[~known] += max(gaps.max(), 1)
    return int(distances.argmin())


def _errors(table: Floats) -> Floats:
    """Each column's share (d,) of the error rate. Half is kept for the columns that have clusters."""
    varied = np.fmax.reduce(table) > np.fmin.reduce(table)
    clustered = np.array([_clear_gap(column, table.shape[1])[0] > 0 for column in table.T])
    return _ERROR / 2 * (1 / max(1, varied.sum()) + clustered / max(1, clustered.sum()))


def _apart(table: Floats, left: Flags, succeeded: Flags, errors: Floats) -> Term | None:
    """The term that takes most of the failures `left` (n,) and hardly a success, if that is not chance."""
    failures, successes = int(left.sum()), int(succeeded.sum())
    allowances = sorted(
        {0, min(1, int(_STRAYS * successes)), int(_STRAYS / 4 * successes), int(_STRAYS * successes)}
    )
    stray_cost = max(1, 3 * failures / successes)
    options = []
    for fact, column in enumerate(table.T):
        ours, theirs = column[left], column[succeeded]
        for sign in (1, -1):
            edges = -np.partition(np.fmin(-sign * theirs, np.inf), allowances)[allowances]
            for strays, edge in zip(allowances, edges, strict=True):
                size = int((sign * ours > edge).sum())
                if size >= max(2, 10 * strays):
                    options.append((size - stray_cost * strays, fact, sign, edge, size, strays))
    best = max((option[0] for option in options), default=0)
    options.sort(key=lambda option: (-min(option[0], _NEAR_TIE * best), option[1], -option[0]))
    for _, fact, sign, edge, size, strays in options:
        rest = Count(failures + successes - size - strays, failures - size)
        if excess_p_value(Count(size + strays, size), rest) * 2 * len(allowances) <= errors[fact]:
            values = sign * table[:, fact]
            levels = np.sort(values[left & (values > edge)])
            # The successes may lack the fact altogether, and then no value of it tells them apart.
            if edge > -np.inf:
                return term_beyond(fact, sign, *_border(edge, levels), table[:, fact])
    return None


def _border(edge: float, levels: Floats) -> tuple[float, float]:
    """Where to cut below the sorted `levels` (k,): at `edge`, or above a few that lie far from the others."""
    values = np.nan_to_num(np.append(edge, levels)) / 2
    gaps = np.diff(values)[: len(levels) // 3 + 1]
    cut = int(gaps.argmax())
    bulk = values[(len(values) + cut) // 2] - values[cut + 1]
    if cut and gaps[cut] > max(bulk, values[cut] - values[0]):
        return levels[cut - 1], levels[cut]
    return edge, levels[0]


def _clusters(table: Floats, left: Flags, succeeded: Flags) -> list[Group]:
    """The two sides of the clearest gap among the failures `left` (n,), less a side that has a success."""
    options = []
    for fact, column in enumerate(table.T):
        width, below, above = _clear_gap(column[left], table.shape[1])
        terms = []
        for sign, far, near in ((-1, -above, -below), (1, below, above)) if width else ():
            edge = np.fmax.reduce(sign * column[succeeded], initial=far)
            if edge < near:
                terms.append(term_beyond(fact, sign, edge, near, column))
        if terms:
            options.append((width * len(terms), terms))
    best = max((merit for merit, _ in options), default=0)
    terms = next((terms for merit, terms in options if merit >= _NEAR_TIE * best), [])
    groups = [Group(term, np.flatnonzero(left & term.holds(table))) for term in terms]
    return sorted(groups, key=lambda group: -len(group.members))


def _clear_gap(column: Floats, columns: int) -> tuple[float, float, float]:
    """The widest gap in `column` (n,) as a share of its range (0 if it is not clear), and its two ends."""
    values = np.sort(column[np.isfinite(column)])
    n, fewest = len(values), max(3, len(values) // 10)
    if n < 2 * fewest:
        return 0.0, 0.0, 0.0
    halves = values / 2
    cut = fewest + int(np.diff(halves[fewest - 1 : n - fewest + 1]).argmax())
    gap = halves[cut] - halves[cut - 1]
    width = gap / (halves[-1 - n // 50] - halves[n // 50]) if gap else 0.0
    # Uniform values leave such a gap with a chance of n (1 − width)^(n − 1). A long tail does so more
    # often, so the smaller side limits the exponent.
    chance = n * (1 - width) ** min(n - 1, 3 * min(cut, n - cut) - 1)
    clear = width >= 0.3 and chance * columns <= _ERROR
    return float(width) if clear else 0.0, values[cut - 1], values[cut]
