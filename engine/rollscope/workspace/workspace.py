"""One data folder and the workers that serve it: what the page, the commands and the API all call."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING

from rollscope.analysis.result import Result
from rollscope.analysis.sweep import Sweep
from rollscope.checkpoints.checkpoint import Checkpoint, baseline
from rollscope.checkpoints.naming import short_name, with_algorithm
from rollscope.envs.catalogue import task_arguments
from rollscope.envs.spec import EnvSpec
from rollscope.envs.success import SuccessRule
from rollscope.errors import BadInput
from rollscope.formats import baselines
from rollscope.formats.live import LivePolicy
from rollscope.jobs.admission import Admission
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.own_code import require_environment
from rollscope.jobs.planning import (
    Plan,
    Request,
    baseline_request,
    check_gate,
    hint_path,
    settings_of,
    worker_count,
)
from rollscope.jobs.queue import Queue, Turn
from rollscope.store.folder import Store
from rollscope.store.runs import Gate, Run, Skipped
from rollscope.workers.cluster.connecting import connect
from rollscope.workers.executor import Inline
from rollscope.workers.executors import Executors
from rollscope.workspace.library import Library
from rollscope.workspace.recorder import Recorder

if TYPE_CHECKING:
    from rollscope.workers.cluster.actors import Cluster


class Workspace:
    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        inline: bool = False,
        *,
        ray: str | None = None,
        executors: Executors | None = None,
        admission: Callable[[Store], Admission] | None = None,
        on_queued: Callable[[], None] = lambda: None,
    ) -> None:
        """With `inline`, all work is done in the calling thread. With `ray`, runs play on that cluster.

        The other keywords are for a server with many workspaces, which owns their workers and their queue.
        """
        if inline and ray is not None:
            raise BadInput(
                "Objects of the running script cannot be sent to a Ray cluster. Give a checkpoint and an "
                "environment's id, with your own code in an installed plugin, or leave out ray."
            )
        self._cluster = None if ray is None else _join(ray, workers)
        self.executors, self._owns_executors = executors or Executors(worker_count(workers)), not executors
        self.store = Store(data_dir)
        rules = admission(self.store) if admission else None
        self.jobs = Jobs(self.store, self.executors, Inline() if inline else None, rules, self._cluster)
        self.library = Library(self.store)
        self.recorder = Recorder(self.store, self.jobs, self.executors, Inline() if inline else None)
        self.wake = on_queued
        """Tells the queue that its runs have changed."""
        self._queue: Queue | None = None

    def start_queue(self, after: Callable[[Run], None] = lambda run: None) -> None:
        """From now on queued runs play in the background, oldest first. `after` gets each that was played."""

        def oldest() -> Turn | None:
            return next((Turn(self.jobs, run, partial(after, run)) for run in self.jobs.waiting()), None)

        self._queue = Queue(oldest)
        self.wake = self._queue.wake

    def result(self, run: Run | str) -> Result:
        run = self.store.runs.get(run) if isinstance(run, str) else run
        result = self._result(run)
        if run.confirms and result.sweep:
            sweep = Sweep.of([self._result(one) for one in self.store.runs.of_batch(run.batch)])
            return replace(result, superseded=any(one.run.id == run.id for one in sweep.superseded))
        return result

    def _result(self, run: Run) -> Result:
        if run.confirms and self.store.runs.has(run.confirms):
            # It measures what the sweep's choice was made by.
            run = replace(run, success=self.store.runs.get(run.confirms).success)
        batch = self.store.runs.batch(run.batch) if run.source.files else None
        outcomes = self.store.episodes.outcomes(run.id)
        return Result(run, outcomes, self.jobs.is_interrupted(run), batch.training_run if batch else "")

    def start(self, checkpoint: Checkpoint | LivePolicy, request: Request, name: str | None = None) -> Run:
        """Queues one run in a batch of its own. Its checkpoint joins the library."""
        planned, entry = self.jobs.plan(checkpoint, request), None
        if isinstance(checkpoint, Checkpoint) and checkpoint.bundle:
            entry = self.library.keep(checkpoint)[0].id
            name = name or with_algorithm(short_name(hint_path(checkpoint)), checkpoint.card.algorithm)
        name = name or checkpoint.path
        run = self.jobs.submit(planned, name, self.store.runs.add_batch(name), entry)
        self.wake()
        return run

    def plan_entry(self, id: str, request: Request) -> Plan:
        """For an entry of the library, on its remembered environment unless the request names another."""
        remembered = self.store.library.get(id).env
        if remembered and request.env in (None, remembered.id):
            request = replace(request, env=remembered.id, env_args={**remembered.args, **request.env_args})
        return self.jobs.plan(self.library.checkpoint(id), request)

    def start_batch(
        self, ids: Sequence[str], request: Request, envs: Sequence[str] = (), name: str | None = None
    ) -> str:
        """Queues entries of the library and baselines, crossed with `envs`, and returns their batch.

        A pair that cannot run is recorded with its reason; if none can, that reason is raised.
        """
        plans: list[tuple[Plan, str, str | None]] = []
        skipped: list[Skipped] = []
        entries = [self.store.library.get(id) for id in ids if not id.startswith(baselines.PREFIX)]
        crossed: Sequence[str | None] = envs if envs else (request.env,)
        for entry in entries:
            for env in crossed:
                try:
                    planned = self.plan_entry(entry.id, replace(request, env=env))
                    plans.append((_crossed(planned) if len(envs) > 1 else planned, entry.name, entry.id))
                except BadInput as error:
                    skipped.append(Skipped(entry.name, env or "", str(error)))
        if entries and not plans:
            raise BadInput(
                f"{skipped[0].name}: {skipped[0].reason}" if len(entries) > 1 else skipped[0].reason
            )
        for id in (id for id in ids if id.startswith(baselines.PREFIX)):
            for setting in _baseline_requests([plan for plan, *_ in plans], request, envs):
                plans.append((self.jobs.plan(baseline(id), setting), id, None))
        if not plans:
            raise BadInput("Choose at least one checkpoint, or a baseline and an environment.")
        self.jobs.admission.check_room(len(plans))
        names = list(dict.fromkeys(label for _, label, _ in plans))
        title = " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
        batch = self.store.runs.add_batch(name or title, skipped=skipped)
        for plan, label, entry_id in plans:
            self.jobs.submit(plan, label, batch, entry_id)
        self.wake()
        return batch

    def start_alike(
        self, model: Run, checkpoint: Checkpoint, name: str, entry: str | None, usual_env: EnvSpec | None
    ) -> Run:
        """Queues a checkpoint under a run's settings. Of its usual environment it keeps only its spaces."""
        require_environment(model)
        request = settings_of(model)
        if usual_env and usual_env.id == request.env:
            of_task = task_arguments(usual_env)
            spaces = {key: value for key, value in usual_env.args.items() if key not in of_task}
            request = replace(request, env_args={**spaces, **request.env_args})
        planned = self.jobs.plan(checkpoint, request)
        self.jobs.admission.check_room(1)
        run = self.jobs.submit(planned, name, self.store.runs.add_batch(name), entry)
        self.wake()
        return run

    def rejudge(self, ids: Sequence[str], rule: str) -> None:
        """Changes the runs' success rule, all or none. Nothing is played again.

        A sweep ranks and confirms by one rule, so a change to one of its runs holds for all.
        """
        runs, parsed, batches = self.store.runs, SuccessRule.parse(rule), set()
        with self.store.database.transaction():
            for result in map(self.result, ids):
                if parsed.needs_flag and result.summary.played and not result.outcomes.has_flag:
                    raise BadInput(
                        f"{result.run.spec.env.id} reported no success flag. Use a return threshold."
                    )
                parsed.require_reachable(result.run.spec.horizon)
                runs.update(result.run.id, success=str(parsed))
                batches.add(result.run.batch)
            for batch in filter(None, map(runs.batch, batches)):
                for id in runs.ids_of_batch(batch.id) if batch.kind == "sweep" else ():
                    runs.update(id, success=str(parsed))

    def accept(self, id: str) -> None:
        """Gives a run's result although its training record contradicts it."""
        run = self.store.runs.get(id)
        self.store.runs.update(run.id, audit=replace(run.audit, accepted=True))

    def follow_lead(self, id: str) -> Run:
        """Queues a withheld run again, on the environment on which its policy matched the training record."""
        run = self.store.runs.get(id)
        if run.audit.lead is None:
            raise BadInput(f"No other environment is known to suit {run.name}. Choose one on its card.")
        env = EnvSpec(run.audit.lead.env.id, run.audit.lead.env.args)
        request = replace(settings_of(run), env=env.id, env_args=env.args, horizon=None)
        planned = self.jobs.plan(self.store.blobs.checkpoint(run.source), request)
        self.jobs.admission.check_room(1)
        if run.checkpoint:
            self.store.library.remember_env(run.checkpoint, env)
        started = self.jobs.submit(planned, run.name, self.store.runs.add_batch(run.name), run.checkpoint)
        self.wake()
        return started

    def set_gate(self, id: str, gate: Gate | None) -> None:
        result = self.result(id)
        check_gate(gate, str(result.rule), result.run.spec.episodes)
        self.store.runs.update(result.run.id, gate=gate)

    def close(self) -> None:
        if self._queue:
            self._queue.close()
        if self._cluster:
            self._cluster.close()
        if self._owns_executors:
            self.executors.close()
        self.jobs.liveness.release()

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


def _join(address: str, workers: int | None) -> Cluster:
    most_workers = None if workers is None else worker_count(workers)
    connect(address)
    from rollscope.workers.cluster.actors import Cluster

    return Cluster(most_workers)


def _crossed(planned: Plan) -> Plan:
    """Of several environments that a policy is tried on, at most one is expected to match its record."""
    hint = planned.checkpoint.card.env
    if hint and (not hint.guessed or hint.id == planned.spec.env.id):
        return planned
    return replace(
        planned, audit=replace(planned.audit, departure="It was tried on several environments", varied=())
    )


def _baseline_requests(plans: Sequence[Plan], request: Request, envs: Sequence[str]) -> list[Request]:
    """One for each task that the batch's checkpoints run on, with their episodes and horizon."""
    requests = {env: replace(request, env=env, gate=None) for env in envs if not plans}
    for plan in reversed(plans):
        env = plan.spec.env
        requests[repr((env.id, task_arguments(env), plan.spec.horizon))] = baseline_request(
            request, plan.spec
        )
    return list(requests.values())
