"""Submits, plays, cancels and continues runs. Their state lives in the store, not here."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from rollscope.checkpoints.card import EDITION, Card, Workload
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.formats import live
from rollscope.formats.live import LivePolicy
from rollscope.jobs.admission import Admission
from rollscope.jobs.controls import vouch_for_siblings
from rollscope.jobs.liveness import Liveness
from rollscope.jobs.own_code import own_code_of, require_environment, require_format
from rollscope.jobs.planning import (
    Plan,
    Request,
    check_arguments,
    check_spaces,
    plan,
    whole_number,
)
from rollscope.jobs.runner import BUILD_PATIENCE_S, Listener, Runner
from rollscope.plugins.loading import loaded_plugins
from rollscope.rollout.spec import MOST_EPISODES, RunSpec
from rollscope.store.blobs import Source
from rollscope.store.database import new_id
from rollscope.store.folder import Store
from rollscope.store.runs import Run
from rollscope.workers.executor import LOST, Executor, Inline, Watch
from rollscope.workers.executors import Executors, must_draw
from rollscope.workers.gpus import on_device
from rollscope.workers.placement import cluster_device, local_device
from rollscope.workers.playing import Job, has_unit_actions, seconds_per_step, spaces_of, versions

if TYPE_CHECKING:
    from rollscope.workers.cluster.actors import Cluster

_ESTIMATE_WAIT_S = 20


class Jobs:
    def __init__(
        self,
        store: Store,
        executors: Executors,
        inline: Executor | None = None,
        admission: Admission | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        """With `inline`, everything is played there instead of in the workers. `cluster` plays the runs."""
        self._cluster = cluster
        self._store, self._executors, self._inline = store, executors, inline
        self.admission = admission or Admission()
        self.liveness = Liveness(store.holders, store.read_only)

    def executor_for(self, env: EnvSpec) -> Executor:
        """For work beside the runs, which stays on this machine."""
        return self._inline or self._executors.for_env(env, catalogue.match(env.id).task.needs_gl)

    def _player_of(self, spec: RunSpec) -> Executor:
        draws = must_draw(spec.env, catalogue.match(spec.env.id).task.needs_gl)
        if self._cluster:
            return self._cluster.executor(spec.device != "cpu", draws)
        if self._inline or spec.device == "cpu":
            return self.executor_for(spec.env)
        return self._executors.for_gpus(spec.device, draws)

    def _device_for(self, asked: str, workload: Workload) -> str:
        if self._cluster:
            return cluster_device(asked, workload, self._cluster.count_gpus)
        return local_device(asked, workload, self._executors.count_gpus)

    def plan(self, checkpoint: Checkpoint | LivePolicy, request: Request) -> Plan:
        if isinstance(self._inline, Inline):
            # The caller's objects may have changed since they were last used, under the same names.
            self._inline.close()
        planned = plan(
            checkpoint,
            request,
            self._spaces_of,
            self._has_unit_actions,
            self._device_for,
            self.admission.most_episodes,
        )
        self.admission.check_run(planned.spec)
        return planned

    def check_env(self, card: Card, env: EnvSpec) -> None:
        """Raises unless the environment can be built, and fits the policy as far as that is known yet."""
        check_arguments(env.args)
        if not card.blockers:
            check_spaces(card, env, *self._spaces_of(env))
        else:
            self._spaces_of(replace(env, preprocessing=()))

    def submit(self, planned: Plan, name: str, batch: str, entry: str | None = None, **labels: Any) -> Run:
        """Queues a run for this process. `entry` is its id in the library; `labels` are fields of `Run`."""
        checkpoint = planned.checkpoint
        with self._store.blobs.lock:
            if isinstance(checkpoint, LivePolicy):
                source = Source(live.FORMAT_NAME, checkpoint.path)
            else:
                source = self._store.blobs.store(checkpoint)
            run = Run(
                id=new_id(),
                batch=batch,
                name=name,
                source=source,
                card=checkpoint.card,
                spec=planned.spec,
                success=planned.success,
                warnings=planned.warnings,
                checkpoint=entry,
                gate=planned.gate,
                plugins=loaded_plugins(),
                holder=self.liveness.id,
                audit=planned.audit,
                own_code=own_code_of(source.format, planned.spec.env, self._inline is not None),
                **labels,
            )
            self._store.runs.add(run)
        return run

    def play(
        self,
        id: str,
        listener: Listener | None = None,
        policy: LivePolicy | None = None,
        seconds: float = math.inf,
    ) -> None:
        """Plays a queued run to its end, in the calling thread."""
        if not self._store.runs.begin(id, self.liveness.id):
            return
        run = self._store.runs.get(id)
        try:
            job = Job(policy, run.spec, self._store.cache) if policy else self._job_as_stored(run)
            runner = Runner(self._store, run, job, self._player_of(run.spec), listener, seconds)
        except BadInput as error:
            self._store.runs.update(id, status="failed", error=str(error))
            raise
        runner.play()
        if run.card.records and (batch := self._store.runs.batch(run.batch)) and batch.kind == "sweep":
            vouch_for_siblings(self._store, batch.id)
        if run.checkpoint and not self._store.library.has(run.checkpoint):
            # It was deleted meanwhile, and its files were kept only for this run.
            self._store.free_space()

    def job_of(self, run: Run) -> Job:
        """For work beside the run. It uses the CPU if the run's GPU is on another machine."""
        job, device = self._job_as_stored(run), run.spec.device
        is_here = device == "cpu" or int(device.partition(":")[2] or 0) < self._executors.count_gpus()
        return job if is_here else on_device(job, "cpu")

    def _job_as_stored(self, run: Run) -> Job:
        if run.source.format == live.FORMAT_NAME:
            raise BadInput(
                f"{run.name} was a Python object, which is not stored. Evaluate it again from Python."
            )
        require_format(run)
        require_environment(run)
        checkpoint = self._store.blobs.checkpoint(run.source)
        if run.card.edition < EDITION:
            checkpoint = _as_it_was_played(checkpoint, run)
        return Job(checkpoint, run.spec, self._store.cache)

    def cancel(self, ids: Sequence[str]) -> None:
        """The shards that are complete stay."""
        with self._store.database.transaction():
            for id in ids:
                self._store.runs.ask_to_stop(id)

    def extend(self, id: str, episodes: int | None = None) -> None:
        """Queues a run again, to finish it or to reach `episodes` in all.

        Played episodes are kept, and those that were lost with their worker are played again.
        """
        run = self._store.runs.get(id)
        if run.active:
            raise BadInput(f"{run.name} is still running. Wait for it, or cancel it first.")
        self._job_as_stored(run)
        total = whole_number("The number of episodes", episodes or run.spec.episodes, 1, MOST_EPISODES)
        spec = replace(run.spec, episodes=max(total, run.spec.episodes))
        self.admission.check_run(spec)
        self.admission.check_room(1)
        with self._store.database.transaction():
            if self._store.runs.requeue(run, self.liveness.id):
                self._store.runs.update(run.id, spec=spec)
                self._store.episodes.remove(run.id, self.lost_seeds(run))

    def lost_seeds(self, run: Run) -> list[int]:
        """Of the episodes that failed because their worker crashed, hung or left."""
        outcomes = self._store.episodes.outcomes(run.id)
        errors = zip(outcomes.seeds.tolist(), outcomes.errors, strict=True)
        return [seed for seed, error in errors if error and error.startswith(LOST)]

    def is_interrupted(self, run: Run) -> bool:
        """Whether its process died before it ended. The next server takes it up."""
        return run.active and not self.liveness.is_alive(run.holder)

    def waiting(self) -> list[Run]:
        """This process's runs, oldest first, with those of dead processes. Asked while none is playing."""
        self.adopt_orphans()
        mine = [run for run in self._store.runs.active() if run.holder == self.liveness.id]
        for run in mine:
            if run.status == "running":
                # Its failure could not be stored, as on a full disk. It goes on once the store works again.
                self._store.runs.requeue(run, self.liveness.id)
        return mine

    def adopt_orphans(self) -> None:
        """Takes over the runs of processes that died."""
        for run in self._store.runs.active():
            if self.liveness.is_alive(run.holder):
                continue
            if self._store.runs.should_stop(run.id):
                self._store.runs.update(run.id, status="cancelled")
            else:
                self._store.runs.requeue(run, self.liveness.id)

    def estimate_seconds(self, planned: Plan) -> float:
        """The run's time if every episode lasts the whole horizon, from timing a step."""
        spec, executor = planned.spec, self._player_of(planned.spec)
        job = Job(replace(planned.checkpoint), spec, self._store.cache)
        deadline = time.monotonic() + _ESTIMATE_WAIT_S
        watch = Watch(patience_s=BUILD_PATIENCE_S, worth_waiting=lambda: time.monotonic() < deadline)
        with self._executors.errands, executor.worker() as worker:
            step_s = worker.call(watch, seconds_per_step, job)
        return step_s * spec.horizon * -(-len(spec.shards()) // executor.workers)

    def _has_unit_actions(self, env: EnvSpec) -> bool:
        with self.executor_for(env).worker() as worker:
            return worker.call(Watch(), has_unit_actions, env)

    def _spaces_of(self, env: EnvSpec) -> tuple[Layout, Layout]:
        self.admission.check_env(env)
        task = catalogue.match(env.id).task
        if task.variants and not env.args and not env.preprocessing and _installed(task.simulators):
            # The catalogue's test holds these equal to the built ones, and a busy server is spared a worker.
            return task.variants[0].observations, task.variants[0].actions
        known = self._executors.known_spaces
        if repr(env) not in known or task.family == user_envs.NAME:
            with self.executor_for(env).worker() as worker:
                known[repr(env)] = worker.call(Watch(), spaces_of, env)
        return known[repr(env)]


def _as_it_was_played(checkpoint: Checkpoint, run: Run) -> Checkpoint:
    """An earlier release's run goes on under the settings that it began with, and never mixes policies."""
    earlier = {one.key: one.value for one in run.card.settings if one.value is not None}
    now = {one.key: one.value for one in replace(checkpoint).card.settings}
    checkpoint = checkpoint.answering(
        {key: earlier[key] for key in now if earlier.get(key, now[key]) != now[key]}
    )
    # A copy, since a checkpoint that was read cannot be sent to a worker.
    card = replace(checkpoint).card
    added = {one.key: one.value for one in card.settings if one.key not in earlier}
    if (
        card.blockers
        or added.get("statistics", "none") != "none"
        or any(key.startswith("after.") for key in added)
    ):
        raise BadInput(
            f"{run.name} was played by an earlier Rollscope, which assumed or left out what this one reads "
            "or asks for. Its episodes stay as they are. Start a new run of the checkpoint."
        )
    return checkpoint


@cache
def _installed(distributions: tuple[str, ...]) -> bool:
    """An optional simulator that is missing must be reported now, not when its run comes up."""
    return set(distributions) <= set(versions(distributions))
