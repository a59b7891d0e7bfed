"""Prints the figures in docs/failures.md: how often a planted truth is found, and a false one.

Usage: measure_explaining.py [conditions] [coins] [returns] [kinds] [hunts] [times] [--seed N] [--effort X]
"""

import argparse
import time

import numpy as np
from scipy.special import ndtr, ndtri

from rollscope.stats.conditions import find_conditions
from rollscope.stats.hunting import likeliest_to_fail
from rollscope.stats.kinds import group_failures
from rollscope.stats.outliers import low_return_limit


def draw_starts(generator, n, d=20, correlation=0.0):
    """The starts' quantiles (n, d), on which truths are planted, and facts: bell-shaped, flat or skewed."""
    normal = np.sqrt(1 - correlation) * generator.normal(size=(n, d))
    normal += np.sqrt(correlation) * generator.normal(size=(n, 1))
    quantiles = ndtr(normal)
    return quantiles, np.choose(np.arange(d) % 3, [normal, quantiles, np.exp(normal)])


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


# Each truth: the facts that it involves, and where it holds.
REGIONS = {
    "one fact, a quarter of starts": ({7}, lambda u: u[:, 7] < 0.25),
    "one fact, a tenth": ({5}, lambda u: u[:, 5] > 0.9),
    "a band, a quarter": ({9}, lambda u: abs(u[:, 9] - 0.45) < 0.125),
    "both ends of one fact, 30%": ({6}, lambda u: abs(u[:, 6] - 0.5) > 0.35),
    "a corner of two facts, a fifth": ({4, 11}, lambda u: (u[:, 4] > 0.55) & (u[:, 11] < 0.45)),
    "a band and a bound, a fifth": ({3, 14}, lambda u: (abs(u[:, 3] - 0.5) < 0.2) & (u[:, 14] > 0.5)),
    "an inner box, a fifth": ({2, 16}, lambda u: (abs(u[:, [2, 16]] - 0.5) < 0.225).all(axis=1)),
    "either of two facts, 28%": ({1, 12}, lambda u: (u[:, 1] < 0.15) | (u[:, 12] > 0.85)),
    "a corner of three facts, a fifth": ({0, 8, 13}, lambda u: (u[:, [0, 8, 13]] < 0.585).all(axis=1)),
}
# The failure rates inside and outside. The second is the door GP's.
RATES = [(0.8, 0.1), (0.74, 0.35)]


def recovered(generator, name, rates, n=400, d=20, correlation=0.0):
    """Whether the conditions name just the truth's facts, and overlap it in 60% of what either covers."""
    facts, truth = REGIONS[name]
    quantiles, starts = draw_starts(generator, n, d, correlation)
    found = find_conditions(starts, generator.random(n) < np.where(truth(quantiles), *rates))
    if {term.fact for condition in found for term in condition.terms} != facts:
        return False
    quantiles, starts = draw_starts(generator, 2000, d, correlation)
    claimed = np.any([condition.holds(starts) for condition in found], axis=0)
    return (claimed & truth(quantiles)).sum() >= 0.6 * (claimed | truth(quantiles)).sum()


def conditions(generator, effort):
    cases = [(name, "", {}) for name in REGIONS]
    for name in ("one fact, a quarter of starts", "a corner of two facts, a fifth"):
        cases += [(name, ", among 100 facts", {"d": 100}), (name, ", correlation 0.5", {"correlation": 0.5})]
    for name, note, options in cases:
        runs = range(int(100 * effort))
        shares = [np.mean([recovered(generator, name, rates, **options) for _ in runs]) for rates in RATES]
        print_row(name + note, *(f"{share:.0%}" for share in shares))


def coins(generator, effort):
    cases = [(40, 20, 0.5, 0), (400, 20, 0.5, 0), (400, 20, 0.05, 0), (400, 20, 0.9, 0)]
    for n, d, rate, correlation in [*cases, (400, 100, 0.3, 0.8), (4000, 20, 0.3, 0)]:
        claims = [
            bool(find_conditions(draw_starts(generator, n, d, correlation)[1], generator.random(n) < rate))
            for _ in range(int(500 * effort))
        ]
        print_row(n, d, f"{rate:.0%}", correlation, f"{np.mean(claims):.1%}")


def mixture(share, low, good):
    def draw(generator, n):
        lows = min(n - 2, max(1, round(share * n)))
        return np.append(low(generator, lows), good(generator, n - lows)), lows

    return draw


def bell(mean, deviation):
    return lambda generator, n: generator.normal(mean, deviation, n)


def flat(low, high):
    return lambda generator, n: generator.uniform(low, high, n)


PLAIN_RETURNS = {
    "a bell, 100 ± 40": bell(100, 40),
    "a bell around 0": bell(0, 1),
    "uniform from 0 to 500": flat(0, 500),
    "a long high tail": lambda generator, n: generator.lognormal(size=n),
    "whole scores from 1 to 6": lambda generator, n: generator.integers(1, 7, n),
    "9,400 ± 80 and one at 9,100": lambda generator, n: np.append(generator.normal(9400, 80, n - 1), 9100),
}
LOW_RETURNS = {
    "1,000 ± 50 and one at 300": mixture(0, bell(300, 0), bell(1000, 50)),
    "1,000 ± 50, and 30% at 300 ± 50": mixture(0.3, bell(300, 50), bell(1000, 50)),
    "1,000 ± 50, and 80% at 300 ± 50": mixture(0.8, bell(300, 50), bell(1000, 50)),
    "−100 ± 15, and 20% at −500": mixture(0.2, bell(-500, 0), bell(-100, 15)),
    "500, and 60% from 10 to 380": mixture(0.6, flat(10, 380), bell(500, 0)),
    "3,500 ± 60, and 25% from 500 to 3,400": mixture(0.25, flat(500, 3400), bell(3500, 60)),
}


def returns(generator, effort):
    """How often there is a limit. Where returns are low, it also has to spare every good episode."""

    def found(values, lows):
        limit = low_return_limit(values)
        return limit is not None and (values[:lows] < limit).any() and (values[lows:] >= limit).all()

    runs, sizes = range(int(200 * effort)), (10, 30, 100, 1000)
    for name, draw in PLAIN_RETURNS.items():
        shares = [np.mean([low_return_limit(draw(generator, n)) is not None for _ in runs]) for n in sizes]
        print_row(name, "no", *(f"{share:.1%}" for share in shares))
    for name, draw in LOW_RETURNS.items():
        shares = [np.mean([found(*draw(generator, n)) for _ in runs]) for n in sizes]
        print_row(name, "yes", *(f"{share:.0%}" for share in shares))


def grouped(generator, sizes, successes, planted):
    """With planted kinds, whether each is found to within a tenth; without, whether any group is claimed."""
    kind = np.repeat([*range(len(sizes)), -1], [*sizes, successes])
    course = draw_starts(generator, len(kind), 100)[1]
    columns = [(30, 1), (30, -1), (60, 1)][: len(sizes)]
    for index, (fact, sign) in enumerate(columns if planted else []):
        course[kind == index, fact] = sign * generator.normal(10, 0.5, sizes[index])
    groups = group_failures(course, kind >= 0, kind >= 0, 4)
    if not planted:
        return bool(groups)
    truths = [set(np.flatnonzero(kind == index)) for index in range(len(sizes))]
    return len(groups) == len(truths) and all(
        any(len(truth ^ set(group.members)) <= len(truth) / 10 for group in groups) for truth in truths
    )


def kinds(generator, effort):
    cases = [((5, 5), 0), ((20, 20), 0), ((50, 45), 5), ((3, 3), 94), ((10, 7, 6), 17), ((20, 12, 8), 60)]
    for sizes, successes in [*cases, ((100, 50, 20), 830)]:
        runs = range(int(100 * effort))
        right, false = (
            np.mean([grouped(generator, sizes, successes, p) for _ in runs]) for p in (True, False)
        )
        print_row(" + ".join(map(str, sizes)), successes, f"{right:.0%}", f"{false:.1%}")


RARE = 1 / 500
# How much of the space is nearer to the heart of the failing region than each start is. It fails below RARE.
HAZARDS = {
    "a tail of one fact": lambda u, at: u[:, 7],
    "a corner of two facts": lambda u, at: np.maximum(u[:, 4], 1 - u[:, 11]) ** 2,
    "a band of one fact": lambda u, at: 2 * abs(u[:, 9] - at[0]),
    "an inner box of two facts": lambda u, at: (2 * abs(u[:, [2, 16]] - at).max(axis=1)) ** 2,
    "a corner where one start in five fails": lambda u, at: (
        np.maximum(u[:, 4], 1 - u[:, 11]) ** 2 / 5 + RARE * (u[:, 0] * 1e6 % 1 > 0.2)
    ),
    "a slope across five facts": lambda u, at: ndtr(ndtri(u[:, 10:15]).sum(axis=1) / np.sqrt(5)),
}


def hunt(generator, name, graded, first_failures, budget=200, first=400):
    """How many of `budget` hunted episodes fail, after a run that had so many failures.

    It screens as many starts, and plays the same rounds, as a hunt with a small network does.
    """
    at = generator.uniform(0.2, 0.8, 2)

    def play(n):
        quantiles, starts = draw_starts(generator, n)
        hazard = HAZARDS[name](quantiles, at)
        slope = 200 * np.sqrt(np.minimum(hazard, 0.3)) if graded else 0
        return starts, hazard < RARE, np.where(hazard < RARE, 100, 900 + slope) + generator.normal(0, 20, n)

    while (past := play(first))[1].sum() != first_failures:
        pass
    fresh, count = play(50 * budget), 25
    for seed in range(budget // count):
        picks = likeliest_to_fail(*past, fresh[0], count, seed)
        past = [np.concatenate([old, new[picks]]) for old, new in zip(past, fresh, strict=True)]
        fresh = [np.delete(part, picks, axis=0) for part in fresh]
    return past[1].sum() - first_failures


def hunts(generator, effort):
    for name in HAZARDS:
        cells = []
        for graded, first_failures in ((True, 0), (False, 1), (False, 0)):
            found = [hunt(generator, name, graded, first_failures) for _ in range(int(10 * effort))]
            gains = np.array(found) / (RARE * 200)
            cells.append(f"{gains.mean():.0f}× ({(gains >= 10).sum()})")
        print_row(name, *cells)


def seconds(function, *arguments):
    function(*arguments)
    began = time.process_time()
    function(*arguments)
    return f"{time.process_time() - began:.2f} s"


def times(generator, effort):
    for n, d in ((1000, 100), (10_000, 100), (100_000, 100), (1000, 1024)):
        quantiles, starts = draw_starts(generator, n, d)
        failed = (quantiles[:, :3] < 0.1).any(axis=1)
        print_row(
            f"{n:,} × {d:,}",
            seconds(find_conditions, starts, failed),
            seconds(group_failures, starts, failed, failed, 4),
        )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (conditions, coins, returns, kinds, hunts, times)}
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()
    for title in options.tables:
        print(f"\n{title}")
        tables[title](np.random.default_rng(options.seed), options.effort)
