import math

import numpy as np
import pytest

from rollscope.stats.breaking import has_lead, lead_kept, next_rung, success_kept
from rollscope.stats.intervals import Interval


@pytest.mark.parametrize(("count", "first"), [(1, 0), (12, 5), (19, 2), (25, 24)])
def test_the_search_finds_the_mildest_rung_that_breaks_in_few_tries(count, first):
    for mildest in range(count + 1):
        found = {}
        while (rung := next_rung(count, first, found)) is not None:
            assert rung not in found
            found[rung] = rung >= mildest
        assert {mildest - 1, mildest} & set(range(count)) <= set(found)
        assert len(found) <= 2 + math.log2(count)


def test_shares_are_of_the_lead_and_of_the_successes():
    clean, random = np.array([90.0, 110]), np.array([-110.0, -90])
    assert lead_kept(np.array([50.0, 50]), clean, random).share == 0.75
    assert lead_kept(np.zeros(2), clean, random).is_broken
    kept = success_kept(np.arange(40) < 5, np.arange(40) < 30)
    assert (kept.share, kept.is_broken, kept.is_certain) == (5 / 30, True, True)
    assert not success_kept(np.ones(3, bool), np.ones(3, bool)).is_certain


def test_a_policy_that_keeps_exactly_half_is_seldom_called_certain():
    draw = np.random.default_rng(0)
    returns = [lead_kept(*draw.normal([[50], [100], [0]], 30, (3, 25))).is_certain for _ in range(600)]
    flags = [success_kept(*draw.random((2, 25)) < [[0.4], [0.8]]).is_certain for _ in range(600)]
    assert 0.01 < np.mean(returns) < 0.07 and np.mean(flags) < 0.07


def test_equal_returns_are_certain_only_as_far_as_their_range_allows():
    flags, ones, zeros = [Interval(0, 1)] * 3, np.ones(25), np.zeros(25)
    assert lead_kept(zeros, ones, zeros, flags).is_certain and lead_kept(ones, ones, zeros, flags).is_certain
    assert not lead_kept(zeros, ones, zeros).is_certain
    assert not lead_kept(zeros[:4], ones[:4], zeros[:4], flags).is_certain


@pytest.mark.parametrize("episodes", [3, 10])
def test_a_policy_that_keeps_half_is_seldom_certain_where_returns_pile_at_a_cap(episodes):
    draw, bounds = np.random.default_rng(0), [Interval(1, 500)] * 3
    certain = [
        lead_kept(
            draw.choice([20.0, 500], episodes),
            np.full(episodes, 500.0),
            draw.uniform(10, 30, episodes),
            bounds,
        ).is_certain
        for _ in range(300)
    ]
    assert np.mean(certain) < 0.06


def test_a_policy_no_better_than_chance_seldom_has_a_lead():
    draw = np.random.default_rng(0)
    assert np.mean([has_lead(*draw.normal(size=(2, 25))) for _ in range(600)]) < 0.05
    assert has_lead(*draw.normal([[1], [0]], size=(2, 100)))
