"""Submits, plays, cancels and continues runs. Their state lives in the store, not here."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from rollscope.checkpoints.card import EDITION, Card
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.checkpoints.permission import needs_code
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.jobs.admission import Admission
from rollscope.jobs.controls import vouch_for_siblings
from rollscope.jobs.hunting import MOST_HUNTED
from rollscope.jobs.liveness import Liveness
from rollscope.jobs.own_code import own_code_of, require_environment, require_format
from rollscope.jobs.planning import (
    Request,
    check_arguments,
    check_spaces,
    plan,
    whole_number,
)
from rollscope.jobs.runner import Listener, Runner
from rollscope.jobs.schedules import inherited
from rollscope.plugins.loading import loaded_plugins
from rollscope.recording.replay import ReplayMismatch
from rollscope.rollout.spec import MOST_EPISODES, RunSpec
from rollscope.store.folder import Store
from rollscope.store.runs import Run
from rollscope.store.schedule import Until
from rollscope.workers.executor import BUILD_PATIENCE_S, Executor, Inline, Watch, WorkerHandle
from rollscope.workers.executors import Executors, must_draw
from rollscope.workers.gpus import Gpus, on_device
from rollscope.workers.placement import cluster_device, local_device
from rollscope.workers.playing import Job, has_unit_actions, obstacles, seconds_per_step, spaces_of, versions
from rollscope.workers.served import Served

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
        self.store, self._executors, self._inline = store, executors, inline
        self._unstored: dict[str, Checkpoint] = {}
        """Python objects, until their runs start."""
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

    def _device_for(self, asked: str, gpu_pays: bool) -> str:
        if self._cluster:
            return cluster_device(asked, gpu_pays, self._cluster.count_gpus)
        return local_device(asked, gpu_pays, self._executors.count_gpus)

    def plan(self, checkpoint: Checkpoint, request: Request) -> Run:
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

    def obstacles(self, env: EnvSpec) -> dict[str, str]:
        """For each perturbation that cannot apply to the environment, the reason."""
        with self.executor_for(env).worker() as worker:
            return worker.call(Watch(), obstacles, env)

    def runs_at_once(self, spec: RunSpec) -> int:
        """How many such runs it takes to keep the workers busy."""
        return max(self._player_of(spec).workers // len(spec.shards()), 1)

    def queue(self, planned: Run, checkpoint: Checkpoint) -> Run:
        """Stores a run and its checkpoint's files, for this process to play."""
        with self.store.blobs.lock:
            run = replace(
                planned,
                source=self.store.blobs.store(checkpoint),
                plugins=loaded_plugins(),
                own_code=own_code_of(checkpoint.format, planned.spec.env, self._inline is not None),
                holder=self.liveness.id,
            )
            schedule = inherited(run, self.store.runs.of_policy(run.source, run.spec.env.id))
            self.store.runs.add(run := replace(run, schedule=schedule))
        if not self.store.blobs.has(run.source):
            self.lend(run.id, checkpoint)
        return run

    def lend(self, id: str, checkpoint: Checkpoint) -> None:
        """Gives a run the Python object that it is to play next."""
        self._unstored[id] = checkpoint

    def play(self, id: str, listener: Listener | None = None, seconds: float = math.inf) -> None:
        """Plays a queued run to its end, in the calling thread."""
        if runner := self.begin(id, listener, seconds):
            run = self.store.runs.get(id)
            runner.play()
            self.tidy_after([run])

    def begin(self, id: str, listener: Listener | None, seconds: float) -> Runner | None:
        """None unless the run is queued, and this process's to play."""
        if not self.store.runs.begin(id, self.liveness.id):
            return None
        run = self.store.runs.get(id)
        try:
            return self._runner_of(run, listener, seconds)
        except BadInput as error:
            self.store.runs.update(id, status="failed", error=str(error))
            raise

    def _runner_of(self, run: Run, listener: Listener | None, seconds: float) -> Runner:
        job, player = self._job_as_stored(run), self._player_of(run.spec)
        # The user's own code may keep an episode's state inside itself, or share a generator with its task.
        if not isinstance(player, Gpus) or run.card.workload == "python" or needs_code(run.source.format):
            return Runner(self.store, run, job, player, listener, seconds)
        runner = Runner(
            self.store, run, job, Served(self.executor_for(run.spec.env), player), listener, seconds
        )
        if run.card.workload == "planner":
            # One shard keeps a GPU busy, so playing further ahead of a decision would only delay it.
            runner.workers = player.workers
        return runner

    def tidy_after(self, runs: Sequence[Run]) -> None:
        for id in {run.batch for run in runs if run.card.records}:
            if (
                (batch := self.store.runs.batch(id))
                and batch.kind == "sweep"
                and not self.store.runs.is_queued(id)
            ):
                vouch_for_siblings(self.store, batch.id)
        if any(run.checkpoint and not self.store.library.has(run.checkpoint) for run in runs):
            # It was deleted meanwhile, and its files were kept only for this run.
            self.store.free_space()

    def cut(self, id: str, episodes: int) -> None:
        """Makes a run that plays until decided this long, and forgets what was played beyond."""
        with self.store.database.transaction():
            if self.store.runs.has(id) and episodes < (spec := self.store.runs.get(id).spec).episodes:
                beyond = range(episodes, self.store.episodes.reach(id, spec.seed))
                self.store.forget_episodes(id, [spec.seed + index for index in beyond])
                self.store.runs.update(id, spec=replace(spec, episodes=episodes))

    @contextmanager
    def errand(self, run: Run, executor: Executor | None = None) -> Iterator[WorkerHandle]:
        """A worker for something beside the runs, such as a replay. One that differs is explained."""
        require_environment(run)
        try:
            with self._executors.errands, (executor or self.executor_for(run.spec.env)).worker() as worker:
                yield worker
        except ReplayMismatch as error:
            raise ReplayMismatch(f"{error} {_cause_of_mismatch(run)}") from None

    def job_of(self, run: Run) -> Job:
        """For work beside the run. It uses the CPU if the run's GPU is on another machine."""
        job, device = self._job_as_stored(run), run.spec.device
        is_here = device == "cpu" or int(device.partition(":")[2] or 0) < self._executors.count_gpus()
        return job if is_here else on_device(job, "cpu")

    def _job_as_stored(self, run: Run) -> Job:
        require_format(run)
        require_environment(run)
        checkpoint = self._unstored.pop(run.id, None) or self.store.blobs.checkpoint(run.source)
        if run.card.edition < EDITION:
            checkpoint = _as_it_was_played(checkpoint, run)
        return Job(checkpoint, run.spec, self.store.cache)

    def cancel(self, ids: Sequence[str]) -> None:
        """The episodes that are stored stay."""
        with self.store.database.transaction():
            for id in ids:
                self.store.runs.ask_to_stop(id)
                # A run whose process has died has nobody to hear it.
                if self.store.runs.has(id) and self.is_interrupted(self.store.runs.get(id)):
                    self.store.runs.update(id, status="cancelled")

    def extend(
        self, id: str, episodes: int | None = None, until: Until | None = None, live: Checkpoint | None = None
    ) -> None:
        """Queues a run again, to finish it or to reach `episodes` in all.

        Played episodes are kept, and those that were lost with their worker are played again. With `until`,
        `episodes` is the most that it plays. `live` is its policy, if that is an object of the script.
        """
        run = self.store.runs.get(id)
        if run.active:
            raise BadInput(f"{run.name} is still running. Wait for it, or cancel it first.")
        if live:
            require_environment(run)
            self.lend(run.id, live)
        else:
            self._job_as_stored(run)
        most = MOST_HUNTED if run.spec.hunts else MOST_EPISODES
        total = whole_number("The number of episodes", episodes or run.spec.episodes, 1, most)
        if run.spec.chosen is not None and not run.spec.hunts and total > run.spec.episodes:
            raise BadInput(f"{run.name} plays a set of seeds, and has no others. Start a new run.")
        schedule = replace(run.schedule, first_seen=run.first_seen, changed=run.length_changed)
        least = run.spec.episodes
        if until or (episodes and schedule.until and episodes != least):
            # A budget was never a number of episodes to finish.
            least = self.store.episodes.reach(run.id, run.spec.seed)
        spec = replace(run.spec, episodes=max(total, least))
        if until or spec != run.spec:
            schedule = replace(schedule, changed=time.time(), until=until)
        self.admission.check_run(spec)
        self.admission.check_room(1)
        with self.store.database.transaction():
            if self.store.runs.requeue(run, self.liveness.id):
                self.store.runs.edit(run.id, spec=spec)
                self.store.runs.update(run.id, schedule=schedule)
                self.store.episodes.remove(run.id, self.store.episodes.lost_seeds(run.id))

    def is_interrupted(self, run: Run) -> bool:
        """Whether its process died before it ended. The next server takes it up."""
        return run.active and not self.liveness.is_alive(run.holder)

    def waiting(self, most: int = -1) -> list[Run]:
        """This process's runs, oldest first, with those of dead processes. Asked while none is playing."""
        self._adopt_orphans()
        runs, mine = self.store.runs, self.liveness.id
        for run in runs.held_by(mine, "running"):
            # Its failure could not be stored, as on a full disk. It goes on once the store works again.
            runs.requeue(run, mine)
        return runs.held_by(mine, "queued", most)

    def _adopt_orphans(self) -> None:
        """Takes over the runs of processes that died."""
        for run in self.store.runs.held_by_others(self.liveness.id):
            if self.liveness.is_alive(run.holder):
                continue
            if self.store.runs.should_stop(run.id):
                self.store.runs.update(run.id, status="cancelled")
            else:
                self.store.runs.requeue(run, self.liveness.id)

    def estimate_seconds(self, checkpoint: Checkpoint, spec: RunSpec) -> float:
        """The run's time if every episode lasts the whole horizon, from timing a step."""
        job, executor = Job(replace(checkpoint), spec, self.store.cache), self._player_of(spec)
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
        if (
            task.variants
            and env == EnvSpec(env.id, fingerprint=env.fingerprint)
            and _installed(task.simulators)
        ):
            # The catalogue's test holds these equal to the built ones, and a busy server is spared a worker.
            return task.variants[0].observations, task.variants[0].actions
        known = self._executors.known_spaces
        if repr(env) not in known or task.family == user_envs.NAME:
            with self.executor_for(env).worker() as worker:
                known[repr(env)] = worker.call(Watch(), spaces_of, env)
        return known[repr(env)]


def _cause_of_mismatch(run: Run) -> str:
    simulators = catalogue.match(run.spec.env.id).task.simulators
    now = versions(simulators)
    changed = [
        f"{name} {run.versions[name]} (now {now.get(name)})"
        for name in (*simulators, "numpy", "platform")
        if name in run.versions and run.versions[name] != now.get(name)
    ]
    if changed:
        return f"It was played with {', '.join(changed)}."
    return "The libraries are the same, so the environment has changed or does not follow its seed alone."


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
        or any(key.startswith("after.") and value != "same" for key, value in added.items())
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
