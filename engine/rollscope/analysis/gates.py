"""Judges a run against the thresholds that the user set."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.analysis.numbers import number, percent
from rollscope.analysis.result import Result
from rollscope.stats.intervals import Interval, mean_and_deviation, mean_interval, wilson_interval


@dataclass(frozen=True)
class Check:
    metric: str
    threshold: float
    value: float | None
    passed: bool
    message: str


def exactly(value: float, metric: str) -> str:
    text = f"{100 * value:.8g}%" if metric == "success" else f"{value:,.8g}"
    return text.replace("-", "−")


def checks(result: Result) -> list[Check]:
    """One per threshold. None passes unless every episode was played, so survivors cannot carry a gate."""
    gate = result.run.gate_in_effect
    if gate is None:
        return []
    window = slice(-gate.last, None) if gate.last else slice(None)
    returns = result.returns[window]
    successes = None if result.successes is None else result.successes[window]

    def check(metric: str, threshold: float, estimate: float | None, interval: Interval | None) -> Check:
        label, show = ("mean return", number) if metric == "return" else ("success rate", percent)
        value = (interval.low if interval and result.is_sample else None) if gate.lower_bound else estimate
        subject = f"The {'lower 95% bound of the ' * gate.lower_bound}{label}"
        subject += f" over the last {gate.last:,} episodes" if gate.last else ""
        if result.withheld:
            return Check(metric, threshold, None, False, f"{subject} is not judged: the result is withheld.")
        if not result.complete:
            return Check(metric, threshold, value, False, f"{subject} is not judged: episodes are missing.")
        if value is None:
            return Check(metric, threshold, None, False, f"{subject} cannot be computed for this run.")
        passed, least = value >= threshold, exactly(threshold, metric)
        # Rounding must not make the sentence contradict its verdict.
        close = abs(value - threshold) < 0.01 * max(abs(threshold), 1)
        shown = exactly(value, metric) if close else show(value)
        message = f"{subject} is {shown}, which {'meets' if passed else 'misses'} the minimum of {least}."
        return Check(metric, threshold, value, passed, message)

    found = []
    if gate.min_return is not None:
        mean = mean_and_deviation(returns)[0] if len(returns) else None
        found.append(check("return", gate.min_return, mean, mean_interval(returns)))
    if gate.min_success is not None:
        count, trials = (0, 0) if successes is None else (int(successes.sum()), len(successes))
        rate = count / trials if trials else None
        found.append(check("success", gate.min_success, rate, wilson_interval(count, trials)))
    return found
