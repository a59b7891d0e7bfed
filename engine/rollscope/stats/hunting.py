"""Which unplayed starts are likeliest to fail.

Two judges share each round. A forest learns from the returns and the failures, but needs a slope or several
failures. A weighted sample of the regions in which the policy might fail needs neither.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.conditions import Flags, Indices, distinct_ranks, facts_and_outcomes
from rollscope.stats.intervals import Floats

_MOST_EPISODES = 2000
_MOST_CANDIDATES = 30_000
_FOREST_FACTS = 30
_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
_REGIONS = 10_000
# The prior: how likely a region is to involve 1, 2 or 3 facts.
_ORDERS = (0.2, 0.7, 0.1)
# As shares of all starts: the smallest region, and all the regions around failures together, to bound memory.
_LEAST_VOLUME = 5e-4
_MOST_VOLUME = 100


def likeliest_to_fail(
    starts: ArrayLike, failed: ArrayLike, returns: ArrayLike, candidates: ArrayLike, count: int, seed: int
) -> Indices:
    """min(count, m) distinct rows of `candidates` (m, d) to play next.

    `starts` (n, d), `failed` (n,) and `returns` (n,) are the episodes so far, hunted or not, oldest first.
    """
    played, outcomes = facts_and_outcomes(starts, failed)
    generator = np.random.default_rng(seed)
    unplayed = np.asarray(candidates, dtype=float)
    pool = generator.permutation(len(unplayed))[: max(count, _MOST_CANDIDATES)]
    if not 0 < count < len(pool):
        return pool[: max(count, 0)]
    kept = np.union1d(
        np.flatnonzero(outcomes)[-_MOST_EPISODES // 2 :], np.flatnonzero(~outcomes)[-_MOST_EPISODES:]
    )
    facts, outcomes = np.vstack([played[kept], unplayed[pool]]), outcomes[kept]
    ranks = np.array(
        [r.astype(np.float32) for _, r in distinct_ranks(facts, np.ones(len(facts), dtype=bool))]
    )
    if not len(ranks):
        return pool[:count]
    known, fresh = ranks[:, : len(kept)], ranks[:, len(kept) :]
    risk, share = _forest(known, outcomes, np.asarray(returns, dtype=float)[kept], fresh, generator)
    chosen = np.argsort(-risk, kind="stable")[: round(share * count)].tolist()
    regions, weights, fading = _suspects(known, outcomes, generator)
    return pool[_covering(_members(regions, fresh), weights, fading, chosen, count)]


def _forest(
    known: Floats, failed: Flags, returns: Floats, fresh: Floats, generator: np.random.Generator
) -> tuple[Floats, float]:
    """How badly each start of `fresh` (d, m) should go, and the share of the round that this earns."""
    from scipy.special import ndtri
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV

    def curves(ranks: Floats) -> Floats:
        centred = np.nan_to_num(ranks - 0.5)
        return np.array([ndtri(centred + 0.5), 12**0.5 * centred, 180**0.5 * centred**2], dtype=float)

    n, no_signal = len(failed), (np.zeros(fresh.shape[1]), 0.0)
    _, lowness = next(distinct_ranks(-returns[:, None], np.ones(n, dtype=bool)), (0, np.full(n, 0.5)))
    target = ndtri(np.nan_to_num(lowness, nan=0.5)) + 4 * failed
    if n < 10 or np.ptp(target) == 0:
        return no_signal
    # Each fact's strongest correlation with the target, in standard errors.
    past = curves(known)
    leads = np.abs(past @ (target - target.mean())) / (past.std(axis=2) + 1e-6) / (target.std() * n**0.5)
    leads = leads.max(axis=0)
    if leads.max() < math.sqrt(2 * math.log(100 * len(known))):
        return no_signal
    useful = np.argsort(-leads, kind="stable")[: min(_FOREST_FACTS, (leads > 1.5).sum())]
    past, future = past[:, useful], curves(fresh[useful])
    # Trees follow a slope across many facts poorly, so they are given a smooth fit as one more fact.
    scales = leads[useful, None] / leads.max()
    ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(np.concatenate(past * scales).T, target)
    left_out = ridge.cv_results_[:, _PENALTIES.index(ridge.alpha_)]
    smooth = ridge.predict(np.concatenate(future * scales).T)
    forest = ExtraTreesRegressor(
        40, min_samples_leaf=2, max_features=0.7, random_state=generator.integers(2**31)
    )
    forest.fit(np.vstack([past[0], left_out]).T, target)
    return forest.predict(np.vstack([future[0], smooth]).T) + smooth / 2, 0.5 if failed.any() else 0.7


def _suspects(known: Floats, failed: Flags, generator: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Regions (3, h, 3) as fact, low end and width; their chances (h,); and what a try leaves of those."""
    from scipy.special import betaln, softmax

    # Blind search can only hope for tails and corners: there are too many inner regions to try.
    facts, widths = _shapes(len(known), _REGIONS, 0.01, generator)
    regions = np.array([facts, generator.integers(2, size=widths.shape) * (1 - widths), widths])
    weights = softmax(-2 * np.log1p(_members(regions, known).sum(axis=1, dtype=float)))
    fading = np.full(_REGIONS, 0.25)
    if not failed.any():
        return regions, weights, fading
    around = _around(known[:, failed], generator)
    failures, successes = (
        _members(around, known[:, rows]).sum(axis=1, dtype=float) for rows in (failed, ~failed)
    )
    volumes = around[2].prod(axis=1)
    fits = betaln(1 + failures, 0.5 + successes)
    fits += betaln(0.2 + failed.sum() - failures, 20 + (~failed).sum() - successes)
    # Undoes the way they were drawn: small regions, and those that hold many failures, come up too often.
    fits += np.log(volumes / np.maximum(failures, 1))
    chances = softmax(fits) * (1 + failures) / (1.5 + failures + successes)
    best = np.argsort(-chances, kind="stable")[: _REGIONS // 2]
    best = best[(chances[best] > chances.max() / 1e4) & (volumes[best].cumsum() < _MOST_VOLUME)]
    return (
        np.concatenate([regions, around[:, best]], axis=1),
        np.append(weights / 10, chances[best]),
        np.append(fading, 1 - 0.6 / np.maximum(failures[best], 1)),
    )


def _shapes(facts: int, count: int, largest: float, generator: np.random.Generator) -> tuple[Indices, Floats]:
    """The facts (count, 3) of random regions and their ranges' widths (count, 3), which are 1 if unused."""
    used = np.arange(3) <= generator.choice(3, (count, 1), p=_ORDERS)
    parts = (0.5 + generator.random((count, 3))) * used
    volumes = np.exp(generator.uniform(np.log(_LEAST_VOLUME), np.log(largest), (count, 1)))
    return generator.integers(facts, size=(count, 3)), volumes ** (parts / parts.sum(axis=1, keepdims=True))


def _around(failures: Floats, generator: np.random.Generator) -> Floats:
    """Regions (3, h, 3), each around one of the `failures` (d, k).

    A range is as likely to lie at the bottom, at the top or anywhere, before it is known to hold the failure.
    """
    facts, widths = _shapes(len(failures), 10 * _REGIONS, 0.5, generator)
    anchors = generator.integers(failures.shape[1], size=(len(facts), 1))
    places = np.nan_to_num(failures[facts, anchors], nan=0.5)
    bottom, top = 1.0 * (places < widths), 1.0 * (places > 1 - widths)
    chances = bottom + top + widths
    draws = generator.random(widths.shape) * chances
    lows = np.clip(places - generator.random(widths.shape) * widths, 0, 1 - widths)
    lows = np.where(draws < bottom, 0, np.where(draws < bottom + top, 1 - widths, lows))
    odds = (chances / widths).prod(axis=1)
    return np.array([facts, lows, widths])[:, generator.choice(len(odds), _REGIONS, p=odds / odds.sum())]


def _members(regions: Floats, ranks: Floats) -> Any:
    """Which starts of `ranks` (d, m) lie in each of `regions` (3, h, 3), as a sparse matrix (h, m)."""
    from scipy.sparse import csr_array

    # In unsigned numbers one comparison tests both ends. A missing value lies beyond every range.
    places = np.nan_to_num(ranks * 2**15, nan=2**15 + 1).astype(np.uint16, order="C")
    facts, (lows, widths) = regions[0].astype(int), (regions[1:, ..., None] * 2**15).astype(np.uint16)
    found, m = [], ranks.shape[1]
    for first in range(0, len(facts), 32):
        block = slice(first, first + 32)
        inside = places[facts[block, 0]] - lows[block, 0] <= widths[block, 0]
        for side in (1, 2):
            rows = first + np.flatnonzero(regions[2, block, side] < 1)
            inside[rows - first] &= places[facts[rows, side]] - lows[rows, side] <= widths[rows, side]
        found.append(np.flatnonzero(inside) + first * m)
    cells = np.concatenate(found)
    offsets = np.searchsorted(cells, np.arange(len(facts) + 1) * m)
    return csr_array((np.ones(len(cells), dtype=np.int8), cells % max(m, 1), offsets), shape=(len(facts), m))


def _covering(members: Any, weights: Floats, fading: Floats, chosen: list[int], count: int) -> list[int]:
    """Extends `chosen` to `count` starts. A pick lowers its regions' weights, to try many in a round."""
    by_start, risk = members.T.tocsr(), members.T @ weights
    for place in range(count):
        if place == len(chosen):
            risk[chosen] = -np.inf
            chosen.append(int(risk.argmax()))
        tried = by_start.indices[by_start.indptr[chosen[place]] : by_start.indptr[chosen[place] + 1]]
        risk -= members[tried].T @ (weights[tried] * (1 - fading[tried]))
        weights[tried] *= fading[tried]
    return chosen
