"""Notes on a new run whether its episodes have been seen before, in a run of another length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rollscope.store.runs import Run
from rollscope.store.schedule import Schedule


def inherited(run: Run, stored: Sequence[Run]) -> Schedule:
    """The same command again is the same look. Any other length on those seeds is a further one."""
    earlier = [one for one in stored if (one.progress or one.active) and _overlap(run, one)]
    if not earlier:
        return run.schedule
    first_seen = min(one.first_seen for one in earlier)
    same = (one.length_changed for one in earlier if _plan(one) == _plan(run))
    return replace(run.schedule, first_seen=first_seen, changed=min(same, default=run.first_seen))


def _plan(run: Run) -> tuple[object, ...]:
    until = run.schedule.until
    return run.spec.seed, (until.question, until.budget, until.kept) if until else run.spec.episodes


def _overlap(a: Run, b: Run) -> bool:
    """Whether they are samples with some episodes in common."""

    def episodes_of(run: Run) -> tuple[object, ...]:
        return run.policy_identity, run.spec.env, run.spec.horizon, run.spec.stochastic

    if a.spec.chosen is not None or b.spec.chosen is not None or episodes_of(a) != episodes_of(b):
        return False
    return a.spec.seeds[0] <= b.spec.seeds[-1] and b.spec.seeds[0] <= a.spec.seeds[-1]
