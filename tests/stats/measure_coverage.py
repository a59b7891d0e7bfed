"""Prints the table of docs/statistics.md: how often 95% intervals hold a known truth."""

import numpy as np
from scipy import stats

from rollscope.stats.aggregates import aggregate, performance_profile, probability_of_improvement
from rollscope.stats.bootstrap import Bootstrap

generator = np.random.default_rng(0)
DRAWS = {
    "normal": lambda shape: generator.normal(size=shape),
    "skewed": lambda shape: generator.exponential(size=shape),
    "30% fail": lambda shape: generator.normal(1, 0.1, shape) - (generator.random(shape) < 0.3),
}


def print_row(labels, outcomes):
    print("|", " | ".join([*map(str, labels), *(f"{share:.0%}" for share in np.mean(outcomes, axis=0))]), "|")


def methods(name, runs, tasks, trials=500):
    offsets = np.linspace(0, 1, tasks)[:, None]
    population = DRAWS[name]((tasks, 200_000)) + offsets
    iqm, middle = stats.trim_mean(population.ravel(), 0.25), np.median(population)
    mean = population.mean()
    median = np.median(population.mean(axis=1)) if tasks > 1 else middle
    ours, plain = Bootstrap(), Bootstrap(widen=False)
    outcomes = []
    for pair in DRAWS[name]((trials, 2, tasks, runs)) + offsets:
        a, b = ({str(task): row for task, row in enumerate(matrix)} for matrix in pair)
        summary, profile = aggregate(a, ours), performance_profile(a, [middle], ours)
        outcomes.append(
            (
                iqm in aggregate(a, plain).iqm.interval,
                iqm in summary.iqm.interval,
                mean in summary.mean.interval,
                median in summary.median.interval,
                profile.low[0] <= 0.5 <= profile.high[0],
                probability_of_improvement(a, b, ours).decided,
            )
        )
    print_row((name, f"{runs} × {tasks}"), outcomes)


if __name__ == "__main__":
    for name in DRAWS:
        for runs, tasks in ((3, 1), (5, 1), (10, 1), (3, 5), (10, 10)):
            methods(name, runs, tasks)
