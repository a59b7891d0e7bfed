"""Which unplayed starts are likeliest to fail.

Two judges share each round. A forest learns from the returns and the failures, but needs a slope or several
failures. A weighted sample of the regions in which the policy might fail needs neither.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.conditions import Flags, Indices, distinct_ranks, facts_and_outcomes
from rollscope.stats.intervals import Floats

_MOST_EPISODES = 2000
_MOST_CANDIDATES = 30_000
_FOREST_FACTS = 40
_REGIONS = 10_000
# The prior: how likely a region is to involve 1, 2 or 3 facts, and a range to reach a given end.
_ORDERS = (0.4, 0.5, 0.1)
_END = 0.4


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
    members, weights = _suspects(known, outcomes, fresh, generator)
    return pool[_covering(members, weights, chosen, count)]


def _forest(
    known: Floats, failed: Flags, returns: Floats, fresh: Floats, generator: np.random.Generator
) -> tuple[Floats, float]:
    """How badly each start of `fresh` (d, m) should go, and the share of the round that this earns."""
    from scipy.special import ndtri
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV

    n = len(failed)
    _, lowness = next(distinct_ranks(-returns[:, None], np.ones(n, dtype=bool)), (0, np.full(n, 0.5)))
    badness = ndtri(np.nan_to_num(lowness, nan=0.5))
    if n < 10 or np.ptp(badness + 10 * failed) == 0:
        return np.zeros(fresh.shape[1]), 0.0
    target = badness + 4 * failed
    past = ndtri(np.nan_to_num(known, nan=0.5))
    shapes = np.array([past, np.abs(past)])
    leads = np.abs(shapes @ (target - target.mean())) / (shapes.std(axis=2) + 1e-6)
    useful = np.argsort(-leads.max(axis=0), kind="stable")[:_FOREST_FACTS]
    past, future = past[useful].T.astype(float), ndtri(np.nan_to_num(fresh[useful], nan=0.5)).T
    # Trees follow a slope across many facts poorly, so they are given a smooth fit as one more fact.
    ridge = RidgeCV(np.logspace(0, 4, 5), scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(np.hstack([past, past**2 / 2]), target)
    left_out = ridge.cv_results_[:, list(ridge.alphas).index(ridge.alpha_)]
    forest = ExtraTreesRegressor(
        60,
        min_samples_leaf=2,
        max_features=0.7,
        bootstrap=True,
        oob_score=True,
        random_state=generator.integers(2**31),
    )
    forest.fit(np.column_stack([past, left_out]), target)
    risk = forest.predict(np.column_stack([future, ridge.predict(np.hstack([future, future**2 / 2]))]))
    return risk, 0.5 if forest.oob_score_ > 4 / n else 0.2 if failed.sum() > 1 else 0.0


def _suspects(
    known: Floats, failed: Flags, fresh: Floats, generator: np.random.Generator
) -> tuple[Any, Floats]:
    """Which of `fresh` (d, m) each suspect region holds, sparse (h, m), and the regions' chances (h,)."""
    from scipy.special import betaln, softmax

    facts, widths = _shapes(len(known), _REGIONS, 0.02, generator)
    lows = np.clip((generator.random(widths.shape) - _END) / (1 - 2 * _END), 0, 1) * (1 - widths)
    regions = np.array([facts, lows, widths])
    weights = softmax(-2 * np.log1p(_members(regions, known).sum(axis=1)))
    if failed.any():
        around = _around(known[:, failed], generator)
        inside = _members(around, known)
        episodes, failures = inside.sum(axis=1), inside @ failed.astype(float)
        missed = failed.sum() - failures
        fits = betaln(2 + failures, 0.5 + episodes - failures)
        fits += betaln(0.2 + missed, 20 + len(failed) - episodes - missed)
        # Undoes the way they were drawn: small regions, and those that hold many failures, come up too often.
        fits += np.log(around[2].prod(axis=1) / np.maximum(failures, 1))
        best = np.argsort(-fits, kind="stable")[: _REGIONS // 10]
        regions = np.concatenate([regions, around[:, best]], axis=1)
        weights = np.append(0.1 * weights, softmax(fits[best]))
    return _members(regions, fresh), weights


def _shapes(facts: int, count: int, largest: float, generator: np.random.Generator) -> tuple[Indices, Floats]:
    """The facts (count, 3) of random regions and their ranges' widths (count, 3), which are 1 if unused."""
    used = np.arange(3) <= generator.choice(3, (count, 1), p=_ORDERS)
    parts = generator.gamma(4, size=(count, 3)) * used
    volumes = np.exp(generator.uniform(np.log(3e-4), np.log(largest), (count, 1)))
    return generator.integers(facts, size=(count, 3)), volumes ** (parts / parts.sum(axis=1, keepdims=True))


def _around(failures: Floats, generator: np.random.Generator) -> Floats:
    """Regions (3, h, 3) as fact, low end and width, each around one of the `failures` (d, k)."""
    facts, widths = _shapes(len(failures), 20 * _REGIONS, 0.5, generator)
    places = np.nan_to_num(
        failures[facts, generator.integers(failures.shape[1], size=(len(facts), 1))], nan=0.5
    )
    bottom, top, inner = _END * (places < widths), _END * (places > 1 - widths), (1 - 2 * _END) * widths
    chances = bottom + top + inner
    draws = generator.random(widths.shape) * chances
    lows = np.clip(places - generator.random(widths.shape) * widths, 0, 1 - widths)
    lows = np.where(draws < bottom, 0, np.where(draws < bottom + top, 1 - widths, lows))
    odds = (chances / widths).prod(axis=1)
    return np.array([facts, lows, widths])[:, generator.choice(len(odds), _REGIONS, p=odds / odds.sum())]


def _members(regions: Floats, ranks: Floats) -> Any:
    """Which starts of `ranks` (d, m) lie in each of `regions` (3, h, 3), as a sparse matrix (h, m)."""
    from scipy.sparse import csr_array

    orders = np.argsort(ranks, axis=1)
    ordered = np.take_along_axis(ranks, orders, axis=1)
    rows = []
    for facts, lows, widths in zip(regions[0].astype(int).tolist(), *regions[1:].tolist(), strict=True):
        ends = np.array([lows[0], lows[0] + widths[0]], dtype=ranks.dtype)
        inside = orders[facts[0], slice(*ordered[facts[0]].searchsorted(ends))]
        for fact, low, width in zip(facts[1:], lows[1:], widths[1:], strict=True):
            if width < 1:
                values = ranks[fact][inside]
                inside = inside[(low <= values) & (values < low + width)]
        rows.append(inside)
    offsets = np.cumsum([0, *map(len, rows)])
    ones = np.ones(offsets[-1], dtype=np.float32)
    return csr_array((ones, np.concatenate(rows), offsets), shape=(len(rows), ranks.shape[1]))


def _covering(members: Any, weights: Floats, chosen: list[int], count: int) -> list[int]:
    """Extends `chosen` to `count` starts. A pick halves its regions' weights, to try many in a round."""
    by_start, risk = members.T.tocsr(), members.T @ weights
    for place in range(count):
        if place == len(chosen):
            risk[chosen] = -np.inf
            chosen.append(int(risk.argmax()))
        tried = by_start.indices[by_start.indptr[chosen[place]] : by_start.indptr[chosen[place] + 1]]
        weights[tried] /= 2
        risk -= members[tried].T @ weights[tried]
    return chosen
