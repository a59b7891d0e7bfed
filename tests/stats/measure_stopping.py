"""Prints the tables of docs/stopping.md. Name some (coverage errors savings peeking sweeps speed) to get only those."""

import os
import sys
import timeit
from functools import partial

import numpy as np
from scipy import stats

from rollscope.stats.intervals import Interval, mean_interval
from rollscope.stats.returns import gap_bounds, return_interval
from rollscope.stats.sequential import (
    ANYTIME_CONFIDENCE,
    BUDGET_CONFIDENCE,
    FEWEST,
    FIXED_CONFIDENCE,
    cannot_be_best,
    running_difference,
    running_interval,
)

# The constants of the methods were chosen on seeds below 10.
SEED = int(os.environ.get("SEED", "2026"))
RATE, CARTPOLE, POSITIVE, WIDE = Interval(0, 1), Interval(1, 500), Interval(0, np.inf), Interval(-1000, 1000)


def normal(generator, shape, mean=0.0):
    return generator.normal(mean, 1, shape)


def skewed(generator, shape, mean=1.0):
    return generator.exponential(mean, shape)


def flags(generator, shape, rate):
    return (generator.random(shape) < rate).astype(float)


def piled(generator, shape, rate, pile=500.0, others=(8, 500)):
    return np.where(generator.random(shape) < rate, generator.uniform(*others, shape), pile)


def failing(generator, shape, rate):
    return generator.normal(1, 0.1, shape) - (generator.random(shape) < rate)


def gaps_of(first, second):
    return lambda generator, shape: first(generator, shape) - second(generator, shape)


def print_row(*cells):
    print("|", " | ".join(f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def looks_until(last, step):
    return np.array([n for n in [*range(step, last, step), last] if n >= FEWEST])


def t_scores(values, looks, deviation=np.inf):
    """Of the first n of each row of `values` (trials, episodes), for each n of `looks`."""
    mean = values.cumsum(axis=1)[:, looks - 1] / looks
    variance = (np.square(values).cumsum(axis=1)[:, looks - 1] / looks - mean**2) * looks / (looks - 1)
    return mean * np.sqrt(looks) / np.clip(np.sqrt(np.abs(variance)), 1e-100, deviation)


def fixed_p_values(gaps, looks, bounds):
    """Of the exact McNemar test or the paired t test."""
    if bounds != RATE:
        return 2 * stats.t.sf(np.abs(t_scores(gaps, looks)), looks - 1)
    wins, losses = ((gaps == side).cumsum(axis=1)[:, looks - 1] for side in (1, -1))
    return 2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5)


def play(values, step, bounds, confidence=0.95, within_budget=True, threshold=0.0):
    """The verdict (−1, 0 or 1) on each row of `values` (trials, episodes), and the episodes that it took."""
    trials, last = values.shape
    looks = looks_until(last, step)
    interval = partial(running_interval, confidence=confidence, budget=last if within_budget else None, step=step)
    # No interval is much narrower than that of a symmetric sample at its best look. Skipping the looks that are
    # clearly inside that one only saves time.
    z = min(interval(np.resize([-1.0, 1.0], n)).high * np.sqrt(n - 1) for n in looks[:: len(looks) // 20 + 1])
    deviation = np.sqrt(threshold * (1 - threshold)) if bounds == RATE else np.inf
    near = np.abs(t_scores(values - threshold, looks, deviation)) > min(0.9 * z, z - 0.4)
    verdicts, played = np.zeros(trials), np.full(trials, last)
    for trial in np.flatnonzero(near.any(axis=1)):
        for n in looks[near[trial]]:
            found = interval(values[trial, :n], bounds=bounds)
            if found and threshold not in found:
                verdicts[trial], played[trial] = np.sign(found.low - threshold), n
                break
    return verdicts, played


def coverage(trials=4000):
    print_row("Returns", "Range", "Episodes", "t covers", "Ours covers", "Width over t")
    cases = {
        "normal": (normal, 0, None),
        "normal, in a wide range": (normal, 0, WIDE),
        "skewed": (skewed, 1, None),
        "log-normal": (lambda generator, shape: generator.lognormal(size=shape), np.exp(0.5), None),
        "30% fail": (partial(failing, rate=0.3), 0.7, None),
        "5% fail": (partial(failing, rate=0.05), 0.95, None),
    }
    for rate in (0.01, 0.05, 0.2, 0.5):
        cases[f"cap, {rate:.0%} fail"] = (partial(piled, rate=rate), 500 - 246 * rate, CARTPOLE)
        cases[f"cap, {rate:.0%} fail early"] = (partial(piled, rate=rate, others=(8, 12)), 500 - 490 * rate, CARTPOLE)
    cases["cap, 5% fail late"] = (partial(piled, rate=0.05, others=(450, 500)), 498.75, CARTPOLE)
    cases["cap, 30% late and 2% early"] = (
        lambda generator, shape: np.minimum(
            piled(generator, shape, 0.3, others=(480, 500)), piled(generator, shape, 0.02, others=(10, 10))
        ),
        0.98 * 497 + 0.2,
        CARTPOLE,
    )
    cases["floor, 5% escape"] = (partial(piled, rate=0.05, pile=-200, others=(-200, -90)), -197.25, Interval(-200, -1))
    cases["gaps, 5% and 1% fail"] = (
        gaps_of(partial(piled, rate=0.05), partial(piled, rate=0.01)),
        -246 * 0.04,
        gap_bounds(CARTPOLE),
    )
    for name, (draw, truth, bounds) in cases.items():
        for n in (10, 100):
            samples = draw(np.random.default_rng([SEED, n]), (trials, n))
            ends = np.array([[*mean_interval(one), *return_interval(one, bounds)] for one in samples]).T
            covered = (ends[::2] <= truth) & (truth <= ends[1::2])
            widths = (ends[1::2] - ends[::2]).mean(axis=1)
            print_row(name, "known" if bounds else "unknown", n, *covered.mean(axis=1), f"{widths[1] / widths[0]:.2f}")


IDENTICAL = {
    "success 50%": (partial(flags, rate=0.5), 0.5, RATE),
    "success 95%": (partial(flags, rate=0.95), 0.95, RATE),
    "normal": (normal, 0.0, WIDE),
    "skewed": (skewed, 1.0, POSITIVE),
    "cap, 5% fail": (partial(piled, rate=0.05), 487.7, CARTPOLE),
    "cap, 50% fail": (partial(piled, rate=0.5), 377.0, CARTPOLE),
}


def errors(trials=4000):
    print_row("Question", "Values", "Budget 200, every 25", "every 10", "every 1", "No budget, every 10 to 2,000")
    cases = [("pair", name, gaps_of(one, one), 0.0, gap_bounds(bounds)) for name, (one, _, bounds) in IDENTICAL.items()]
    cases += [("pair", "skewed against normal", gaps_of(skewed, partial(normal, mean=1.0)), 0.0, None)]
    cases += [("gate", name, *case) for name, case in IDENTICAL.items()]
    cases += [("gate", "5% fail, no pile", partial(failing, rate=0.05), 0.95, None)]
    for index, (question, name, draw, truth, bounds) in enumerate(cases):
        values = draw(np.random.default_rng([SEED, index]), (trials, 2000))
        verdicts = [play(values[:, :200], step, bounds, threshold=truth)[0] for step in (25, 10, 1)]
        verdicts.append(play(values[: trials // 2], 10, bounds, within_budget=False, threshold=truth)[0])
        print_row(question, name, *(np.abs(one).mean() for one in verdicts))
    for name, (draw, _, bounds) in IDENTICAL.items():
        wrong = [
            any(0 not in running_difference(a[:n], b[: 2 * n], bounds=bounds) for n in range(25, 501, 25))
            for a, b in draw(np.random.default_rng(SEED), (trials // 10, 2, 1000))
        ]
        print_row("unpaired, every 25 and 50 to 500 and 1,000", name, np.mean(wrong))


def smallest(enough, low, high):
    while high - low > max(1, low // 100):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


# The two policies at `times` the smallest difference, and the range of their values.
DIFFERENT = {
    "success 50% + 10 points": lambda times: (partial(flags, rate=0.5 + 0.1 * times), partial(flags, rate=0.5), RATE),
    "success 95% − 10 points": lambda times: (partial(flags, rate=0.95), partial(flags, rate=0.95 - 0.1 * times), RATE),
    "normal + 0.25 deviations": lambda times: (partial(normal, mean=0.25 * times), normal, WIDE),
    "skewed + 30%": lambda times: (partial(skewed, mean=1 + 0.3 * times), skewed, POSITIVE),
    "cap, 5% fail + 10 points": lambda times: (partial(piled, rate=0.05), partial(piled, rate=0.05 + 0.1 * times), CARTPOLE),
}


def saving(name, step, power=0.8, trials=2000):
    def draw(times, stream):
        first, second, _ = DIFFERENT[name](times)
        return gaps_of(first, second)(np.random.default_rng([SEED, stream]), (trials, 1000))

    def fixed_power(gaps, n):
        return (fixed_p_values(gaps[:, :n], np.array([n]), bounds) < 0.05).mean()

    bounds, sizing = DIFFERENT[name](1)[2], draw(1, 0)
    fixed = smallest(lambda n: fixed_power(sizing, n) >= power, 20, 600)
    budget = smallest(lambda n: (play(sizing[:, :n], step, gap_bounds(bounds))[0] > 0).mean() >= power, fixed - 20, 2 * fixed if fixed < 500 else 1000)
    runs = {times: play(draw(times, 1)[:, :budget], step, gap_bounds(bounds)) for times in (0, 1, 1.5, 2, 2.5, 3, 4)}
    saved = {times: 1 - played.mean() / fixed for times, (_, played) in runs.items()}
    spread = np.mean([saved[times] for times in (1, 1.5, 2, 2.5, 3)])
    print_row(
        name,
        step,
        f"{fixed} / {budget}",
        f"{fixed_power(draw(0, 1), fixed):.1%} / {np.abs(runs[0][0]).mean():.1%}",
        f"{fixed_power(draw(1, 1), fixed):.0%} / {(runs[1][0] > 0).mean():.0%}",
        *(f"{share:.0%}" for share in (saved[0], saved[1], saved[2], saved[3], saved[4], spread)),
    )


def savings():
    print_row("Smallest difference", "Step", "Fixed / budget", "Error", "Power", "0×", "1×", "2×", "3×", "4×", "Spread")
    for name in DIFFERENT:
        for step in (25, 10):
            saving(name, step)


def peeking(trials=10_000, batch=500, step=10):
    print_row("Values", "Before", "Fixed test at 100, then more", "Budget of 500, then more", "Only more")
    looks = looks_until(10_000, step)
    for index, (name, (draw, _, bounds)) in enumerate(IDENTICAL.items()):
        generator, wrong = np.random.default_rng([SEED, index]), []
        for _ in range(trials // batch):
            gaps = gaps_of(draw, draw)(generator, (batch, 10_000))
            later = play(gaps, step, gap_bounds(bounds), ANYTIME_CONFIDENCE, within_budget=False)[0] != 0
            fixed = fixed_p_values(gaps[:, :100], np.array([100]), bounds)[:, 0] <= 1 - FIXED_CONFIDENCE
            planned = play(gaps[:, :500], step, gap_bounds(bounds), BUDGET_CONFIDENCE)[0] != 0
            wrong.append([(fixed | later).mean(), (planned | later).mean(), later.mean()])
        before = (fixed_p_values(gaps, looks, bounds) < 0.05).any(axis=1).mean()
        print_row(name, f"{before:.0%}", *np.mean(wrong, axis=0))


def sweeps(trials=200):
    print_row("Checkpoints", "Budget", "Step", "Episodes saved", "Best dropped")
    progress = np.linspace(0, 1, 20)
    curve = 1 / (1 + np.exp(-10 * (progress - 0.4))) - 0.05 * np.sin(25 * progress) ** 2
    cases = {
        "returns on a curve": (lambda generator, shape: curve[:, None] + 0.2 * normal(generator, shape), curve.argmax(), None),
        "success on a curve": (partial(flags, rate=0.05 + 0.85 * curve[:, None]), curve.argmax(), RATE),
        "all equal": (normal, 0, None),
    }
    for name, (draw, best, bounds) in cases.items():
        for budget, step in ((100, 25), (100, 10), (500, 25))[: 1 if name == "all equal" else 3]:
            outcomes = []
            for scores in draw(np.random.default_rng(SEED), (trials * (5 if name == "all equal" else 1), 20, budget)):
                played, dropped = np.zeros(20, int), np.zeros(20, bool)
                for n in looks_until(budget, step):
                    played[~dropped] = n
                    so_far = [row[:count] for row, count in zip(scores, played, strict=True)]
                    dropped |= cannot_be_best(so_far, bounds=bounds, budget=budget, step=step)
                outcomes.append((1 - played.mean() / budget, dropped[best]))
            saved, lost = np.mean(outcomes, axis=0)
            print_row(name, budget, step, f"{saved:.0%}", lost)


def speed():
    print_row("Values", "return_interval", "running_interval", "running_interval, new budget")
    for n in (1000, 10**6):
        values, budgets = piled(np.random.default_rng(SEED), n, 5 / n), iter(range(n, 2 * n))
        calls = (
            partial(return_interval, values, CARTPOLE),
            partial(running_interval, values, 0.95, CARTPOLE),
            lambda values=values, budgets=budgets: running_interval(values, 0.95, CARTPOLE, next(budgets)),
        )
        print_row(n, *(f"{1000 * min(timeit.repeat(call, number=1, repeat=7)):.2g} ms" for call in calls))


if __name__ == "__main__":
    for table in (coverage, errors, savings, peeking, sweeps, speed):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
