import numpy as np
import pytest

from rollscope.stats.hunting import likeliest_to_fail


@pytest.fixture
def starts():
    return np.random.default_rng(0).random((200, 20))


@pytest.fixture
def candidates():
    return np.random.default_rng(1).random((3000, 20))


def test_one_failure_leads_to_more(starts, candidates):
    def fails(facts):
        return (facts[:, 4] > 0.95) & (facts[:, 11] < 0.05)

    starts = starts[~fails(starts)]
    starts[0, [4, 11]] = 0.98, 0.02
    picks = likeliest_to_fail(starts, fails(starts), np.zeros(len(starts)), candidates, 25, 0)
    assert fails(candidates[picks]).sum() >= 3


def test_low_returns_lead_to_an_inner_region(starts, candidates):
    def distances(facts):
        return np.hypot(facts[:, 2] - 0.4, facts[:, 16] - 0.6)

    picks = likeliest_to_fail(starts, np.zeros(200, dtype=bool), distances(starts), candidates, 20, 0)
    assert (distances(candidates[picks]) < 0.1).sum() >= 10


def test_with_nothing_to_learn_from_most_tails_are_tried(starts, candidates):
    picks = likeliest_to_fail(starts, np.zeros(200, dtype=bool), np.ones(200), candidates, 50, 0)
    tried = np.append(candidates[picks].min(axis=0) < 0.003, candidates[picks].max(axis=0) > 0.997)
    assert tried.mean() > 0.6


def test_a_common_failure_fills_the_round_despite_odd_columns_and_repeats_by_seed(starts, candidates):
    for facts in (starts, candidates):
        facts[:, 0], facts[:, 1], facts[::3, 2], facts[::5, 3] = np.nan, 7, np.nan, np.inf
        facts[:, 4], facts[:, 5] = facts[:, 4].round(), facts[:, 5] * 1e308
    arguments = starts, starts[:, 2] > 0.7, np.full(200, np.nan), candidates[:500], 30, 5
    picks = likeliest_to_fail(*arguments)
    assert len(set(picks)) == 30
    assert (candidates[picks, 2] > 0.7).sum() >= 27
    assert picks.tolist() == likeliest_to_fail(*arguments).tolist()


@pytest.mark.parametrize(
    ("n", "d", "m"), [(0, 3, 50), (1, 1, 50), (20, 3, 50), (20, 0, 50), (20, 3, 4), (20, 3, 0)]
)
def test_there_is_always_an_answer(starts, candidates, n, d, m):
    picks = likeliest_to_fail(starts[:n, :d], np.ones(n, dtype=bool), np.zeros(n), candidates[:m, :d], 10, 0)
    assert len(set(picks) & set(range(m))) == len(picks) == min(10, m)
