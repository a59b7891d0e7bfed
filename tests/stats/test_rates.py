import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import confint_proportions_2indep

from rollscope.stats.rates import paired_success_difference, unpaired_success_difference


def paired(wins, losses, n, confidence=0.95):
    seeds = np.arange(n)
    return paired_success_difference(seeds < wins, seeds >= n - losses, confidence)


def unpaired(hits_a, n, hits_b, m, confidence=0.95):
    return unpaired_success_difference(np.arange(n) < hits_a, np.arange(m) < hits_b, confidence)


def tables(n):
    return [(wins, losses) for wins in range(n + 1) for losses in range(n + 1 - wins)]


@pytest.mark.parametrize(("n", "confidence"), [(1, 0.95), (12, 0.95), (20, 0.999)])
def test_every_paired_table_matches_mcnemar_and_its_own_interval(n, confidence):
    for wins, losses in tables(n):
        ours = paired(wins, losses, n, confidence)
        assert ours.p_value == pytest.approx(mcnemar([[0, wins], [losses, 0]], exact=True).pvalue)
        assert -1 <= ours.interval.low <= ours.estimate == (wins - losses) / n <= ours.interval.high <= 1
        assert ours.decided == (0 not in ours.interval)


@pytest.mark.parametrize(("wins", "losses", "n"), [(20, 4, 100), (3, 2, 15), (47, 0, 100)])
def test_the_paired_interval_ends_where_the_score_test_rejects(wins, losses, n):
    interval = paired(wins, losses, n).interval
    for gap in (interval.low, interval.high):
        loss_rate = optimize.minimize_scalar(
            lambda q, gap=gap: (
                -special.xlogy([wins, losses, n - wins - losses], [q + gap, q, 1 - 2 * q - gap]).sum()
            ),
            bounds=(max(0, -gap), (1 - gap) / 2),
            options={"xatol": 1e-10},
        ).x
        score = (wins - losses - n * gap) / np.sqrt(n * (2 * loss_rate + gap - gap**2))
        assert abs(score) == pytest.approx(stats.norm.ppf(0.975), abs=1e-4)


def test_full_agreement_leaves_a_real_interval():
    result = paired_success_difference([True] * 10, [True] * 10)
    assert result.interval.low < -0.25 and result.interval.high > 0.25 and result.episodes_needed is None


def test_paired_coverage_and_false_alarms_summed_over_every_table():
    n = 50
    results = [paired(*table, n) for table in tables(n)]
    counts = [(*table, n - sum(table)) for table in tables(n)]
    for win, loss in [(0.25, 0.25), (0.3, 0.1), (0.1, 0.02), (0.6, 0.05)]:
        chances = stats.multinomial.pmf(counts, n, [win, loss, 1 - win - loss])
        assert 0.94 < chances @ [win - loss in result.interval for result in results] < 0.98
        if win == loss:
            assert 0.025 < chances @ [result.decided for result in results] <= 0.05


def test_every_unpaired_table_matches_fisher_and_newcombe():
    n, m = 7, 12
    for a, b in itertools.product(range(n + 1), range(m + 1)):
        ours = unpaired(a, n, b, m)
        sides = [stats.fisher_exact([[a, n - a], [b, m - b]], side).pvalue for side in ("less", "greater")]
        assert ours.p_value == pytest.approx(min(1, 2 * min(sides)))
        low, high = confint_proportions_2indep(a, n, b, m, method="newcomb")
        expected = (low, high) if ours.decided else (min(low, 0), max(high, 0))
        assert (ours.interval.low, ours.interval.high) == pytest.approx(expected, abs=1e-12)
        assert ours.decided == (0 not in ours.interval)


def test_the_episodes_needed_decide_about_four_times_in_five():
    generator = np.random.default_rng(0)
    n = paired(6, 2, 20).episodes_needed
    draws = generator.multinomial(n, [0.3, 0.1, 0.6], 400)
    assert 0.75 < np.mean([paired(wins, losses, n).decided for wins, losses, _ in draws]) < 0.9
    n = unpaired(14, 20, 10, 20).episodes_needed
    draws = generator.binomial(n, [0.7, 0.5], (400, 2))
    assert 0.75 < np.mean([unpaired(a, n, b, n).decided for a, b in draws]) < 0.9


def test_returns_are_not_taken_for_flags():
    with pytest.raises(ValueError, match="true or false"):
        paired_success_difference([0.5], [1])
