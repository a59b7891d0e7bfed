"""Control episodes, which test what a run assumed, and explain a gap to its record. They are not stored."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rollscope.checkpoints.card import Recorded
from rollscope.checkpoints.checkpoint import baseline
from rollscope.envs.arguments import parse_pairs
from rollscope.envs.return_ranges import return_range
from rollscope.envs.spec import EnvSpec
from rollscope.errors import RollscopeError
from rollscope.jobs.choosing import suitable_tasks
from rollscope.rollout.episode import Episode
from rollscope.stats.agreement import Sample, is_below, lead_lost, shows_skill
from rollscope.store.audit import Audit, Lead, Rival
from rollscope.store.episodes import Outcomes
from rollscope.store.folder import Store
from rollscope.store.runs import Run
from rollscope.workers.playing import Job

_EPISODES, _FEW_EPISODES = 20, 5
_MOST_OTHER_TASKS = 4
_ANY_HORIZON = 10**9
_AGREEING = 0.15
# Another answer refutes the assumed one if the run lacks this share of its lead over a random policy.
_OUTDONE = 0.75
# The arguments that people often change, by the start of a task's id.
_USUAL_ARGUMENTS: dict[str, Mapping[str, Any]] = {
    "FrozenLake": {"is_slippery": False},
    "PointGoal": {"goal": "easy"},
    "LunarLander": {"enable_wind": True},
    "Taxi": {"is_rainy": True},
    "CartPole": {"sutton_barto_reward": True},
}

Play = Callable[[Job, Sequence[int]], list[Episode]]


def disputed(run: Run, outcomes: Outcomes) -> Recorded | None:
    """The record that the run's episodes contradict."""
    if is_cut_otherwise(run, outcomes):
        return None
    return run.audit.disputed(run.card.records, Sample.of(outcomes.returns))


def is_cut_otherwise(run: Run, outcomes: Outcomes) -> bool:
    """Whether a horizon other than training's decided the returns."""
    own = run.audit.horizon
    return own not in (None, run.spec.horizon) and bool(
        (outcomes.lengths >= min(own or 0, run.spec.horizon)).any()
    )


def needs_controls(run: Run, outcomes: Outcomes) -> bool:
    if run.card.records:
        return disputed(run, outcomes) is not None
    return bool(_other_answers(run)) and not run.audit.accepted and bool(outcomes.ok.any())


def _other_answers(run: Run) -> list[str]:
    return [doubt.instead for doubt in run.audit.doubts if doubt.instead and run.card.workload == "small"]


def audited(run: Run, outcomes: Outcomes, job: Job, play: Play) -> Audit:
    """The run's audit, with as many controls as it takes to explain a gap to the record."""
    count = _EPISODES if run.card.workload in ("small", "python") and run.card.records else _FEW_EPISODES

    def control(subject: Job, **changes: Any) -> Sample | None:
        spec = replace(subject.spec, episodes=count, **changes)
        # Controls are about how the policy was trained, which was without perturbations.
        spec = replace(spec, env=replace(spec.env, perturbations={}))
        try:
            episodes = [one for shard in spec.shards() for one in play(replace(subject, spec=spec), shard)]
        except RollscopeError:
            # As for a policy with nothing to sample from. That control then explains nothing.
            return None
        return Sample.of([total for one in episodes if (total := one.total_reward) is not None])

    def noting(**findings: Any) -> Run:
        return replace(run, audit=replace(run.audit, **findings))

    at_random, measured = replace(job, checkpoint=baseline("baseline:random")), Sample.of(outcomes.returns)
    if run.spec.env.perturbations and _other_answers(run):
        measured = control(job)
    for answer in _other_answers(run):
        other = control(replace(job, checkpoint=job.checkpoint.answering(parse_pairs([answer]))))
        if not (other and measured and is_below(measured, other, _OUTDONE / 2)):
            continue
        random = control(at_random)
        if random and shows_skill(other, random) and lead_lost(measured, other, random) > _OUTDONE:
            return noting(rival=Rival(answer, other)).audit
    # From here on, controls are held against the record, whose episodes had training's horizon.
    as_trained = partial(control, horizon=run.audit.horizon or run.spec.horizon)
    if disputed(run, outcomes) and run.audit.random is None:
        run = noting(random=as_trained(at_random))
    if (record := disputed(run, outcomes)) and _is_of_other_rewards(record, run, measured):
        return noting(departure="It was trained with other rewards", varied=()).audit
    if disputed(run, outcomes) and run.audit.varied:
        samples = (as_trained(job, env=env) for env in _without_departure(run))
        if any(one and not run.audit.disputed(run.card.records, one) for one in samples):
            run = noting(varied=())
    if disputed(run, outcomes) and run.audit.other_mode is None:
        run = noting(other_mode=as_trained(job, stochastic=not run.spec.stochastic))
    if (record := disputed(run, outcomes)) and run.audit.lead is None:
        for env in _other_environments(run):
            found, wanted = as_trained(job, env=env), record.returns
            if found and not is_below(found, wanted, _AGREEING) and not is_below(wanted, found, _AGREEING):
                return noting(lead=Lead(env, found)).audit
    # An object is often evaluated while it trains, and a bad spell must not end that training with an error.
    return noting(accepted=True).audit if run.source.is_live else run.audit


def _is_of_other_rewards(record: Recorded, run: Run, measured: Sample | None) -> bool:
    """Whether the task can never pay so much, and nothing else suggests a wrong way of playing."""
    possible, random = return_range(run.spec.env, _ANY_HORIZON), run.audit.random
    if any(one.serious for one in run.audit.doubts) or any(one.code == "env-guessed" for one in run.warnings):
        return False
    return bool(
        possible
        and record.returns.mean > possible.high
        and measured
        and random
        and shows_skill(measured, random)
    )


def _without_departure(run: Run) -> Iterator[EnvSpec]:
    """What training may have had, if the user's arguments are a change on purpose."""
    env = run.spec.env
    plain = {key: value for key, value in env.args.items() if key not in run.audit.varied}
    yield replace(env, args=plain)
    if env.perturbations and plain != env.args:
        yield env
    for start, args in _USUAL_ARGUMENTS.items():
        if env.id.startswith(start) and args.keys() <= set(run.audit.varied):
            yield replace(env, args={**plain, **args})


def _other_environments(run: Run) -> Iterator[EnvSpec]:
    env, hint = run.spec.env, run.card.env
    if (hint and hint.whole) or run.card.workload not in ("small", "python") or env.fingerprint:
        return
    for start, args in _USUAL_ARGUMENTS.items():
        if env.id.startswith(start) and args.keys().isdisjoint(env.args):
            yield replace(env, args={**env.args, **args})
    if not env.args and run.card.observations and (hint is None or hint.guessed):
        # One version of each other task that fits.
        others = {re.sub(r"-v\d+$", "", task.id): task.id for task in suitable_tasks(run.card)}
        others.pop(re.sub(r"-v\d+$", "", env.id), None)
        yield from (replace(env, id=other) for other in list(others.values())[:_MOST_OTHER_TASKS])


def shares_doubts(run: Run, other: Run) -> bool:
    """Whether `run` is of the same training and task as `other`, and assumes all that `other` does."""
    is_alike = (run.method, run.spec.env) == (other.method, other.spec.env)
    return is_alike and set(other.audit.doubts) <= set(run.audit.doubts)


def vouch_for_siblings(store: Store, batch: str) -> None:
    """In a sweep, a checkpoint that reaches another's record shows that the settings of both are right.

    The other one is then as bad as it measures: training is not steady, and its log lags.
    """
    doubted = [
        run for run in store.runs.with_controls(batch) if disputed(run, store.episodes.outcomes(run.id))
    ]
    runs = [run for run in store.runs.of_batch(batch) if run.status == "done"] if doubted else []
    samples = {run.id: Sample.of(store.episodes.outcomes(run.id).returns) for run in runs}
    for run in doubted:
        alike = [
            sample
            for other in runs
            if other.id != run.id and (sample := samples[other.id]) and shares_doubts(other, run)
        ]
        if alike:
            store.runs.update(run.id, audit=replace(run.audit, sibling=max(alike, key=lambda one: one.mean)))
