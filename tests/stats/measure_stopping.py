"""Prints the tables of docs/stopping.md. Name some (coverage peeking gates savings sweeps) for only those."""

import os
import sys
from functools import partial

import numpy as np
from scipy import stats

from rollscope.analysis.stopping import looks as looks_of_rule
from rollscope.stats.intervals import Interval, mean_interval, wilson_band
from rollscope.stats.returns import gap_bounds, return_interval
from rollscope.stats.sequential import (
    ANYTIME_CONFIDENCE,
    BUDGET_CONFIDENCE,
    FIXED_CONFIDENCE,
    SEQUEL_CONFIDENCE,
    cannot_be_best,
    running_difference,
    running_interval,
    running_return_interval,
)
from rollscope.stats.verdicts import Look, return_difference, success_difference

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
    print(
        "|",
        " | ".join(f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def looks_until(last, step):
    return np.array([*looks_of_rule(last, step)])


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


def play(values, step, bounds, confidence=0.95, within_budget=True, threshold=0.0, sides=(-1, 1)):
    """The verdict (−1, 0 or 1) on each row of `values` (trials, episodes), and the episodes that it took."""
    trials, last = values.shape
    looks = looks_until(last, step) if within_budget else np.arange(step, last + 1, step)
    of_gate = threshold and bounds != RATE
    interval = partial(
        running_return_interval if of_gate else running_interval,
        confidence=confidence,
        budget=last if within_budget else None,
        step=step,
    )
    # No interval is much narrower than that of a symmetric sample at its best look. Skipping the looks
    # that are clearly inside that one only saves time.
    z = min(interval(np.resize([-1.0, 1.0], n)).high * np.sqrt(n - 1) for n in looks[:: len(looks) // 20 + 1])
    deviation = np.sqrt(threshold * (1 - threshold)) if bounds == RATE else np.inf
    scores = t_scores(values - threshold, looks, deviation)
    near = (np.abs(scores) > min(0.9 * z, z - 0.4)) & np.isin(np.sign(scores), sides)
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
        cases[f"cap, {rate:.0%} fail early"] = (
            partial(piled, rate=rate, others=(8, 12)),
            500 - 490 * rate,
            CARTPOLE,
        )
    cases["cap, 5% fail late"] = (partial(piled, rate=0.05, others=(450, 500)), 498.75, CARTPOLE)
    cases["cap, 30% late and 2% early"] = (
        lambda generator, shape: np.minimum(
            piled(generator, shape, 0.3, others=(480, 500)), piled(generator, shape, 0.02, others=(10, 10))
        ),
        0.98 * 497 + 0.2,
        CARTPOLE,
    )
    cases["floor, 5% escape"] = (
        partial(piled, rate=0.05, pile=-200, others=(-200, -90)),
        -197.25,
        Interval(-200, -1),
    )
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
            print_row(
                name,
                "known" if bounds else "unknown",
                n,
                *covered.mean(axis=1),
                f"{widths[1] / widths[0]:.2f}",
            )


IDENTICAL = {
    "success 50%": (partial(flags, rate=0.5), 0.5, RATE),
    "success 95%": (partial(flags, rate=0.95), 0.95, RATE),
    "normal": (normal, 0.0, WIDE),
    "skewed": (skewed, 1.0, POSITIVE),
    "cap, 5% fail": (partial(piled, rate=0.05), 487.7, CARTPOLE),
    "cap, 50% fail": (partial(piled, rate=0.5), 377.0, CARTPOLE),
}


def peeking(trials=4000, batch=500, step=10, last=5000):
    """Identical policies. The user takes the planned verdict, and then looks after every `step` episodes."""
    print_row("Outcomes", "Plain test", "100, then more", "Until decided, then more", "Only more", "Unpaired")
    planned = Look(FIXED_CONFIDENCE, is_planned=True)
    for index, (name, (draw, _, bounds)) in enumerate(IDENTICAL.items()):
        generator, wrong = np.random.default_rng([SEED, index]), []
        test = success_difference if bounds == RATE else partial(return_difference, bounds=bounds)
        for _ in range(trials // batch):
            a, b = draw(generator, (2, batch, last))
            gaps, looks = a - b, np.arange(step, last + 1, step)
            p_values = fixed_p_values(gaps, looks, bounds)
            later = play(gaps, step, gap_bounds(bounds), ANYTIME_CONFIDENCE, within_budget=False)[0] != 0
            # The planned test decides nothing that the plain one is far from deciding.
            near = p_values[:, 100 // step - 1] < 0.15
            fixed, unpaired = (
                np.array(
                    [
                        is_near and test(one[:100], other[:100], planned, paired=paired).decided
                        for is_near, one, other in zip(near, a, b, strict=True)
                    ]
                )
                for paired in (True, False)
            )
            for trial in np.flatnonzero((p_values < 0.005).any(axis=1)):
                close = looks[p_values[trial] < 0.005]
                found = (
                    running_difference(a[trial, :n], b[trial, :n], ANYTIME_CONFIDENCE, bounds) for n in close
                )
                unpaired[trial] |= any(0 not in interval for interval in found)
            budget = play(gaps[:, :1000], 25, gap_bounds(bounds), BUDGET_CONFIDENCE)[0] != 0
            fixed |= play(gaps[:, :1000], 25, gap_bounds(bounds), SEQUEL_CONFIDENCE)[0] != 0
            verdicts = (p_values < 0.05).any(axis=1), fixed | later, budget | later, later, unpaired
            wrong.append(np.mean(verdicts, axis=1))
        print_row(name, *np.mean(wrong, axis=0))
    generator, wrong = np.random.default_rng(SEED), []
    for _ in range(trials // batch):
        gaps = failing(generator, (batch, last), 0.05) - generator.normal(0.95, 0.1, (batch, last))
        later = play(gaps, step, None, ANYTIME_CONFIDENCE, within_budget=False)[0] != 0
        fixed = np.array([0 not in return_interval(one[:100], None, FIXED_CONFIDENCE) for one in gaps])
        fixed |= play(gaps[:, :1000], 25, None, SEQUEL_CONFIDENCE)[0] != 0
        budget = play(gaps[:, :1000], 25, None, BUDGET_CONFIDENCE)[0] != 0
        wrong.append(np.mean([fixed | later, budget | later, later], axis=1))
    print_row("equal means, and only one fails 5%", "", *np.mean(wrong, axis=0), "")
    print_row("return, until a success differs", "", "", *switching(trials, step, last), "")


def switching(trials, step, last, rate=0.99):
    """A verdict rests on the return until the two first differ in success."""
    generator, wrong = np.random.default_rng(SEED), []
    for _ in range(trials // 500):
        returns, successes = (
            gaps_of(one, one)(generator, (500, last)) for one in (normal, partial(flags, rate=rate))
        )
        first = np.abs(successes).argmax(axis=1)

        def decided(episodes, *rule, returns=returns, successes=successes, first=first):
            by_return, played = play(returns[:, :episodes], rule[0], None, *rule[1:])
            by_success = play(successes[:, :episodes], rule[0], gap_bounds(RATE), *rule[1:])[0]
            return ((by_return != 0) & (played <= first)) | (by_success != 0)

        later = decided(last, step, ANYTIME_CONFIDENCE, False)
        wrong.append([(decided(1000, 25, BUDGET_CONFIDENCE) | later).mean(), later.mean()])
    return np.mean(wrong, axis=0)


def gates(trials=4000, batch=500, step=10, last=5000):
    """The true mean is a hair below the minimum, so every pass is a false one."""
    print_row("Outcomes", "Plain bound", "100, then more", "Until decided, then more", "Only more")
    cases = {**IDENTICAL, "5% fail, no cap": (partial(failing, rate=0.05), 0.95, None)}
    looks = np.arange(step, last + 1, step)
    for index, (name, (draw, truth, bounds)) in enumerate(cases.items()):
        generator, wrong = np.random.default_rng([SEED, index]), []
        for _ in range(trials // batch):
            values = draw(generator, (batch, last))
            if bounds == RATE:
                plain = wilson_band(values.cumsum(axis=1)[:, looks - 1], looks)[0] >= truth
                fixed = plain[:, 100 // step - 1]
            else:
                plain = t_scores(values - truth, looks) >= stats.t.ppf(0.975, looks - 1)
                fixed = np.array([return_interval(one[:100], bounds).low >= truth for one in values])
            later = play(values, step, bounds, within_budget=False, threshold=truth, sides=[1])[0] > 0
            budget = play(values[:, :1000], 25, bounds, threshold=truth)[0] > 0
            wrong.append(np.mean([plain.any(axis=1), fixed | later, budget | later, later], axis=1))
        print_row(name, *np.mean(wrong, axis=0))


def smallest(enough, low, high):
    while high - low > max(1, low // 100):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


# The two policies at `times` the smallest difference, and the range of their values.
DIFFERENT = {
    "success 50% + 10 points": lambda times: (
        partial(flags, rate=0.5 + 0.1 * times),
        partial(flags, rate=0.5),
        RATE,
    ),
    "success 95% − 10 points": lambda times: (
        partial(flags, rate=0.95),
        partial(flags, rate=0.95 - 0.1 * times),
        RATE,
    ),
    "normal + 0.25 deviations": lambda times: (partial(normal, mean=0.25 * times), normal, WIDE),
    "skewed + 30%": lambda times: (partial(skewed, mean=1 + 0.3 * times), skewed, POSITIVE),
    "cap, 5% fail + 10 points": lambda times: (
        partial(piled, rate=0.05),
        partial(piled, rate=0.05 + 0.1 * times),
        CARTPOLE,
    ),
}


def saving(name, is_fresh, step=25, power=0.8, trials=1500, longest=1500):
    """Against the plain test at 5%. Each has the episodes that find the smallest difference 4 times in 5."""

    def draw(times, stream):
        first, second, _ = DIFFERENT[name](times)
        return gaps_of(first, second)(np.random.default_rng([SEED, stream]), (trials, longest))

    def fixed_power(gaps, n):
        return (fixed_p_values(gaps[:, :n], np.array([n]), bounds) < 0.05).mean()

    def until(gaps):
        confidence = BUDGET_CONFIDENCE if is_fresh else SEQUEL_CONFIDENCE
        return play(gaps, step, gap_bounds(bounds), confidence)

    bounds, sizing = DIFFERENT[name](1)[2], draw(1, 0)
    fixed = smallest(lambda n: fixed_power(sizing, n) >= power, 20, 600)
    low, high = (fixed, 3 * fixed // 2) if is_fresh else (3 * fixed // 2, 5 * fixed // 2)
    budget = smallest(lambda n: (until(sizing[:, :n])[0] > 0).mean() >= power, low, high)
    runs = {times: until(draw(times, 1)[:, :budget]) for times in (0, 1, 1.5, 2, 2.5, 3, 4)}
    saved = {times: 1 - played.mean() / fixed for times, (_, played) in runs.items()}
    spread = np.mean([saved[times] for times in (1, 1.5, 2, 2.5, 3)])
    print_row(
        name,
        f"{fixed} / {budget}",
        f"{fixed_power(draw(0, 1), fixed):.1%} / {np.abs(runs[0][0]).mean():.1%}",
        f"{fixed_power(draw(1, 1), fixed):.0%} / {(runs[1][0] > 0).mean():.0%}",
        *(f"{share:.0%}" for share in (saved[0], saved[1], saved[2], saved[3], saved[4], spread)),
    )


def savings():
    for is_fresh in (True, False):
        kind = "Fresh" if is_fresh else "Stored"
        print_row(kind, "Fixed / budget", "Error", "Power", "0×", "1×", "2×", "3×", "4×", "1× to 3×")
        for name in DIFFERENT:
            saving(name, is_fresh)


def sweeps(trials=200):
    print_row("Checkpoints", "Budget", "Step", "Episodes saved", "Best dropped")
    progress = np.linspace(0, 1, 20)
    curve = 1 / (1 + np.exp(-10 * (progress - 0.4))) - 0.05 * np.sin(25 * progress) ** 2
    cases = {
        "returns on a curve": (
            lambda generator, shape: curve[:, None] + 0.2 * normal(generator, shape),
            curve.argmax(),
            None,
        ),
        "success on a curve": (partial(flags, rate=0.05 + 0.85 * curve[:, None]), curve.argmax(), RATE),
        "all equal": (normal, 0, None),
    }
    for name, (draw, best, bounds) in cases.items():
        for budget, step in ((100, 25), (500, 25))[: 1 if name == "all equal" else 2]:
            outcomes = []
            for scores in draw(
                np.random.default_rng(SEED), (trials * (5 if name == "all equal" else 1), 20, budget)
            ):
                played, dropped = np.zeros(20, int), np.zeros(20, bool)
                for n in looks_until(budget, step):
                    played[~dropped] = n
                    if n == budget:
                        break
                    so_far = [row[:count] for row, count in zip(scores, played, strict=True)]
                    dropped |= cannot_be_best(so_far, bounds=bounds, budget=budget, step=step)
                    if dropped.sum() == len(dropped) - 1:
                        break
                outcomes.append((1 - played.mean() / budget, dropped[best]))
            saved, lost = np.mean(outcomes, axis=0)
            print_row(name, budget, step, f"{saved:.0%}", lost)


if __name__ == "__main__":
    for table in (coverage, peeking, gates, savings, sweeps):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
