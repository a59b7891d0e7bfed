"""Judges a run against the thresholds that the user set."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rollscope.analysis.looks import mean_return_interval, rate_interval
from rollscope.analysis.numbers import number, percent
from rollscope.analysis.result import Result
from rollscope.stats.intervals import Interval, mean_and_deviation
from rollscope.stats.sequential import FEWEST
from rollscope.stats.verdicts import Look
from rollscope.store.runs import Gate


@dataclass(frozen=True)
class Check:
    metric: str
    threshold: float
    value: float | None
    passed: bool
    message: str
    decided: bool = False
    """Whether the whole interval lies on one side of the threshold."""


@dataclass(frozen=True)
class _Measure:
    metric: str
    threshold: float
    estimate: float | None
    interval: Interval | None
    episodes: int

    @property
    def is_met(self) -> bool:
        return self.interval is not None and self.interval.low >= self.threshold

    @property
    def is_missed(self) -> bool:
        return self.interval is not None and self.interval.high < self.threshold


def exactly(value: float, metric: str) -> str:
    text = f"{100 * value:.8g}%" if metric == "success" else f"{value:,.8g}"
    return text.replace("-", "−")


def checks(result: Result) -> list[Check]:
    """One per threshold. None passes unless every episode was played, so survivors cannot carry a gate."""
    gate = result.run.gate_in_effect
    return [_check(result, gate, one) for one in _measures(result, gate)] if gate else []


def is_decided(result: Result) -> bool:
    """Whether the intervals show that it meets every threshold, or that it misses one."""
    gate = result.run.gate_in_effect
    measures = _measures(result, gate) if gate else []
    # Without a success rate there is nothing that more episodes could show.
    return all(one.is_met for one in measures) or any(
        one.is_missed or one.estimate is None for one in measures
    )


def _measures(result: Result, gate: Gate) -> list[_Measure]:
    window, look = slice(-gate.last, None) if gate.last else slice(None), result.look
    if gate.last and not look.is_planned:
        # Each new window is a fresh chance to pass, so later ones get less of the error.
        look = Look(1 - (1 - look.confidence) * min(gate.last / result.run.spec.episodes, 1) ** 2)
    found = []
    if gate.min_return is not None:
        returns = result.returns[window]
        mean = mean_and_deviation(returns)[0] if len(returns) else None
        interval = mean_return_interval(returns, result.bounds, look) if result.is_sample else None
        found.append(_Measure("return", gate.min_return, mean, interval, len(returns)))
    if gate.min_success is not None:
        flags = np.zeros(0) if result.successes is None else result.successes[window]
        rate = int(flags.sum()) / len(flags) if len(flags) else None
        interval = rate_interval(flags, look) if result.is_sample else None
        found.append(_Measure("success", gate.min_success, rate, interval, len(flags)))
    return found


def _check(result: Result, gate: Gate, measure: _Measure) -> Check:
    metric, threshold, interval = measure.metric, measure.threshold, measure.interval
    label, show = ("mean return", number) if metric == "return" else ("success rate", percent)
    label = label if metric == "return" or result.is_sample else "share of seeds passed"
    value = (interval.low if interval else None) if gate.lower_bound else measure.estimate
    subject = f"The {'lower 95% bound of the ' * gate.lower_bound}{label}"
    subject += f" over the last {gate.last:,} episodes" if gate.last else ""
    if result.withheld:
        return Check(metric, threshold, None, False, f"{subject} is not judged: the result is withheld.")
    if not result.complete:
        return Check(metric, threshold, value, False, f"{subject} is not judged: episodes are missing.")
    if value is None:
        message = f"{subject} cannot be computed for this run.{_why_no_bound(result, measure)}"
        return Check(metric, threshold, None, False, message)

    def shown(value: float) -> str:
        # Rounding must not make the sentence contradict its verdict.
        rounding = 0.001 * max(abs(threshold), 1) if metric == "return" else 0.01
        return exactly(value, metric) if abs(value - threshold) < rounding else show(value)

    passed, least = value >= threshold, exactly(threshold, metric)
    message = f"{subject} is {shown(value)}, which {'meets' if passed else 'misses'} the minimum of {least}."
    if gate.lower_bound and interval and measure.is_missed:
        message += f" So does the upper bound, {shown(interval.high)}."
    if gate.lower_bound and not result.look.is_planned and not result.look.budget:
        message += (
            " These seeds were seen before this number of episodes was chosen, so the bound is a stricter "
            "one that holds however often you look."
        )
    return Check(metric, threshold, value, passed, message, measure.is_met or measure.is_missed)


def _why_no_bound(result: Result, measure: _Measure) -> str:
    if measure.estimate is None or not result.is_sample:
        return ""
    if measure.episodes < (fewest := 2 if result.look.is_planned else FEWEST):
        return f" It needs at least {fewest} episodes."
    return (
        f" Every return is {number(measure.estimate)} and the task's range is unknown, so a rare episode "
        "could lower the mean by any amount. Judge the estimate, or the share of episodes that reach a "
        "return (--success return:X with --min-success)."
    )
