"""Which episodes count as failures, also in a run that has no success rule."""

from __future__ import annotations

import numpy as np

from rollscope.analysis.numbers import counted, number
from rollscope.analysis.result import Result
from rollscope.envs.success import SuccessRule
from rollscope.stats.outliers import low_return_limit

_LOW_SHARE = 0.25
"""Where nothing has failed yet, a return is clearly low once it lacks this share of the typical one."""


def failure_rule(result: Result) -> SuccessRule:
    """The run's own rule, or else one that early endings or clearly low returns fail. Needs an episode."""
    if result.successes is not None:
        return result.rule
    returns, lengths = result.returns, result.column("length")
    is_fatal, longest = result.vocabulary.ending_is_failure, int(lengths.max())
    early = result.column("terminated") & (lengths < longest)
    # Elsewhere an ending may be the goal, or its time a matter of chance.
    is_usual = np.mean(~early) >= 0.1 and (~early).sum() > 1
    if is_fatal and result.column("terminated").mean() <= 0.9:
        lasted = lengths[~result.column("terminated")]
        return SuccessRule("length", int(lasted.min()))
    if early.any() and is_usual and np.quantile(returns[early], 0.9) < np.quantile(returns[~early], 0.1):
        return SuccessRule("length", int(lengths[~early].min()))
    if (limit := low_return_limit(returns)) is not None:
        return SuccessRule("return", limit)
    if is_fatal:
        return SuccessRule("length", result.run.spec.horizon)
    typical = float(np.median(returns))
    margin = max(2 * (typical - returns.min()), _LOW_SHARE * abs(typical))
    return SuccessRule("return", min(float(f"{typical - margin:.2g}"), float(returns.min())))


def assumption(rule: SuccessRule) -> str:
    """What stands in for a success rule, as a sentence."""
    if rule.kind == "length":
        failure = f"an early ending, before {counted(int(rule.amount), 'step')}"
    else:
        failure = f"a clearly low return, below {number(rule.amount)}"
    return f"There is no success rule, so a failure here is {failure}."
