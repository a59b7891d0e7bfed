import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from rollscope.stats.conditions import Count, Term, excess_p_value, find_conditions, roundest, unseen_half
from tests.stats.measure_explaining import REGIONS, recovered


@pytest.fixture
def starts():
    return np.random.default_rng(0).random((400, 8))


def terms(starts, failed):
    return [condition.terms for condition in find_conditions(starts, failed)]


def test_a_term_includes_its_low_end_only_and_never_a_missing_value():
    column = np.array([[0], [1], [2], [np.nan]])
    assert Term(0, 1, 2).holds(column).tolist() == [False, True, False, False]
    assert Term(0, 1, None).holds(column).tolist() == [False, True, True, False]
    assert Term(0, None, 1).holds(column).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "table", [(37, 13, 52, 98), (0, 0, 3, 4), (5, 0, 0, 5), (0, 9, 9, 0), (900, 7e3, 4e3, 4e4)]
)
def test_the_exact_test_is_fishers(table):
    a, b, c, d = map(int, table)
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert excess_p_value(Count(a + b, a), Count(c + d, c)) == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [(0.2784, 0.2793, 0.279), (-3, 80, 0), (-0.26, -0.14, -0.2), (1, 2, 1.5), (1.1e308, 1.7e308, 1.4e308)],
)
def test_thresholds_are_round(below, above, expected):
    assert roundest(below, above) == expected


def test_a_threshold_has_no_more_digits_than_the_episodes_can_tell(starts):
    failed = starts[:, 0] < np.where(starts[:, 3] < 0.3137, 0.8, 0.1)
    ((term,),) = terms(starts[:, 1:], failed)
    assert term.high == round(term.high, 2) == pytest.approx(0.3137, abs=0.03)


def test_one_episode_at_a_cliff_does_not_cost_two_digits():
    heights = np.append(np.linspace(0.38, 0.68, 398), [0.6296, 0.6298])[:, None]
    failed = heights[:, 0] > 0.6297
    for shift in range(8):
        assert terms(np.roll(heights, shift), np.roll(failed, shift)) == [(Term(0, 0.63, None),)]


def test_the_unseen_half_has_half_of_each_outcome():
    failed = np.arange(101) % 4 == 0
    unseen = unseen_half(failed)
    assert (unseen.sum(), failed[unseen].sum()) == (51, 13)
    assert (unseen == unseen_half(failed)).all()


def test_counts_and_p_value_come_from_the_unseen_half(starts):
    failed = starts[:, 0] < np.where(starts[:, 3] < 0.3, 0.8, 0.1)
    starts = starts[:, 1:]
    (condition,) = find_conditions(starts, failed)
    unseen = unseen_half(failed)
    inside, outside = failed[unseen & condition.holds(starts)], failed[unseen & ~condition.holds(starts)]
    assert condition.inside == Count(len(inside), inside.sum())
    assert condition.outside == Count(len(outside), outside.sum())
    expected = stats.hypergeom.sf(inside.sum() - 1, 200, failed[unseen].sum(), len(inside))
    assert condition.p_value == pytest.approx(expected, abs=0, rel=1e-8)


def test_a_pattern_of_the_searched_half_alone_is_not_claimed(starts):
    failed = starts[:, 0] < 0.3
    starts[unseen_half(failed), 0] = starts[unseen_half(failed), 1]
    assert not find_conditions(starts[:, :1], failed)


@pytest.mark.parametrize("name", REGIONS)
def test_planted_conditions_are_recovered_through_noise(name):
    generator = np.random.default_rng(0)
    assert sum(recovered(generator, name, (0.8, 0.1)) for _ in range(3)) >= 2


def test_coin_tosses_are_rarely_explained():
    generator = np.random.default_rng(0)
    runs = [find_conditions(generator.random((100, 3)), generator.random(100) < 0.4) for _ in range(100)]
    assert sum(map(bool, runs)) <= 5


def test_opposite_corners_are_found_though_neither_fact_matters_alone(starts):
    found = terms(starts, (starts[:, 2] > 0.5) != (starts[:, 5] > 0.5))
    assert [[term.fact for term in condition] for condition in found] == [[2, 5], [2, 5]]


@pytest.mark.parametrize("twin", [lambda x: x, lambda x: -x, np.exp, lambda x: 1e308 * x])
def test_the_first_of_two_facts_in_the_same_order_is_named(starts, twin):
    failed = starts[:, 4] < 0.3
    starts[:, 1] = twin(starts[:, 4])
    ((term,),) = terms(starts, failed)
    assert term.fact == 1
    assert (term.holds(starts) != failed)[~unseen_half(failed)].sum() <= 1


@pytest.mark.parametrize(("levels", "first"), [(2, 1), (6, 4)])
def test_whole_numbers_are_cut_at_halves(starts, levels, first):
    starts[:, 2] = np.floor(starts[:, 2] * levels)
    assert terms(starts, starts[:, 2] >= first) == [(Term(2, first - 0.5, None),)]


def test_missing_constant_and_infinite_facts_do_no_harm(starts):
    starts[:, 0], starts[:, 1], starts[::3, 2], starts[::7, 3] = np.nan, 7, np.nan, np.inf
    ((term,),) = terms(starts, starts[:, 2] > 0.6)
    assert term == Term(2, pytest.approx(0.6, abs=0.02), None)


@pytest.mark.parametrize(("n", "d"), [(0, 3), (1, 3), (2, 3), (5, 3), (50, 0)])
def test_too_little_gives_nothing(starts, n, d):
    assert not find_conditions(starts[:n, :d], np.arange(n) % 2 == 0)


@pytest.mark.parametrize("outcome", [False, True])
def test_one_outcome_gives_nothing(starts, outcome):
    assert not find_conditions(starts, np.full(400, outcome))


def test_explaining_imports_no_slow_library():
    script = (
        "import sys, numpy; from rollscope.stats import conditions, hunting, kinds, outliers;"
        "x = numpy.arange(99.0); assert conditions.find_conditions(x[:, None], x < 30);"
        "assert not {'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
