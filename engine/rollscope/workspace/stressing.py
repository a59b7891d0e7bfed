"""Starts stress tests, and leads them from one round of levels to the next.

A test is a batch of ordinary runs, and its next round follows from those that are stored.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rollscope.analysis.stress import RANDOM, Stress
from rollscope.checkpoints.checkpoint import Checkpoint, baseline
from rollscope.checkpoints.permission import needs_code
from rollscope.envs.perturbations.asking import Wanted, is_argument
from rollscope.envs.perturbations.kinds import FAINTEST_ON_PICTURES, PERTURBATIONS
from rollscope.envs.perturbations.ladders import Ladder, ladders
from rollscope.errors import BadInput
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.planning import Request, perturbed_by
from rollscope.jobs.runner import Listener
from rollscope.jobs.together import play_together
from rollscope.plugins.loading import loaded_plugins
from rollscope.rollout.spec import RunSpec
from rollscope.store.audit import Audit
from rollscope.store.database import new_id
from rollscope.store.runs import Batch, Run, Skipped
from rollscope.workers.playing import versions
from rollscope.workspace.library import Library
from rollscope.workspace.orders import Order, Settle, planned, subject_of
from rollscope.workspace.results import Results

USUAL_EPISODES = 25
_BETWEEN_ROUNDS_S = 3
_Plan = tuple[Run, Checkpoint]


class Stresses:
    def __init__(
        self, jobs: Jobs, library: Library, results: Results, settle: Settle, on_queued: Callable[[], None]
    ) -> None:
        self._jobs, self._store, self._library, self._results = jobs, jobs.store, library, results
        self._settle, self._on_queued = settle, on_queued
        self._rounds: dict[str, threading.Event] = {}

    def get(self, id: str) -> Stress:
        batch = self._results.batch(id)
        if stress := batch and self._read(batch, self._results.runs(id)):
            return stress
        raise BadInput(f"There is no stress test {id!r:.40}, or its clean run was deleted. Start a new one.")

    def start(self, order: Order, wanted: Wanted, resumes: bool = False) -> str:
        """Queues the clean run, a random policy's, and the levels that were given. Returns the test's id.

        Without `wanted`, it searches every perturbation that applies. With `resumes`, the same test goes on
        if it was left unfinished.
        """
        request = replace(subject_of(order, self._jobs, self._library)[1], perturb={})
        if request.seeds is not None:
            raise BadInput("A stress test needs a sample of the task, so it cannot play a set of seeds.")
        if request.until:
            raise BadInput("A stress test plays every level on the same seeds, so leave out until (--until).")
        clean, checkpoint = planned(replace(order, request=request), self._jobs, self._library, self._settle)
        if request.episodes is None:
            fewest = (request.gate and request.gate.last) or 1
            episodes = max(min(clean.spec.episodes, USUAL_EPISODES), fewest)
            clean = replace(clean, spec=replace(clean.spec, episodes=episodes))
        spec = clean.spec
        request = replace(request, env=spec.env.id, episodes=spec.episodes, horizon=spec.horizon)

        obstacles = self._jobs.obstacles(spec.env)
        if refused := [obstacles[name] for name in wanted if name in obstacles]:
            raise BadInput(" ".join(refused))
        skipped = () if wanted else tuple(Skipped(name, "", reason) for name, reason in obstacles.items())
        wanted = wanted or {name: () for name in PERTURBATIONS if name not in obstacles}
        searches = [one for name in wanted if not wanted[name] for one in self._ladders(clean, name)]
        given = [
            self._given(clean, checkpoint, request, name, level) for name in wanted for level in wanted[name]
        ]
        batch = Batch(f"Stress of {clean.name}", "stress", skipped=skipped, ladders=tuple(searches))
        if resumes and (twin := self._unfinished_twin(batch, [clean, *given], checkpoint)):
            self.resume(twin)
            return twin

        plans = [(clean, checkpoint), self._at_random(clean, request), *((run, checkpoint) for run in given)]
        self._jobs.admission.check_room(len(plans))
        entry = clean.checkpoint or (self._library.keep(checkpoint)[0].id if checkpoint.bundle else None)
        with self._store.blobs.lock, self._store.database.transaction():
            self._store.runs.add_batch(batch)
            for run, subject in plans:
                kept = entry if subject is checkpoint else None
                self._jobs.queue(replace(run, batch=batch.id, checkpoint=kept, created=time.time()), subject)
        self._on_queued()
        return batch.id

    def due(self, id: str) -> list[str]:
        """The queued runs to play now. The clean one comes first, since its checks may end the test."""
        mine = self._jobs.liveness.id
        queued = [run for run in self._results.runs(id) if run.status == "queued" and run.holder == mine]
        # One of them may since have been set to play until its own gate or comparison is decided.
        queued = [run for run in queued if not run.schedule.until]
        return [run.id for run in [run for run in queued if not run.spec.perturbed] or queued]

    def begin_round(self, id: str, runs: Sequence[str]) -> Callable[[], None]:
        """For a server that is about to play those runs. Returns what it must call after them."""
        over = self._rounds[id] = threading.Event()

        def end() -> None:
            try:
                self.go_on(id, runs)
            finally:
                self._rounds.pop(id, None)
                over.set()

        return end

    def settled(self, id: str, read: Callable[[], Stress | None]) -> Stress | None:
        """What `read` gives, but not from between two rounds, where a test would look abandoned."""
        over, found = self._rounds.get(id), read()
        if over is None or found is None or found.is_active:
            return found
        over.wait(_BETWEEN_ROUNDS_S)
        return read()

    def go_on(self, id: str, played: Sequence[str], live: Checkpoint | None = None) -> None:
        """After those runs were played. `live` is the policy, if that is an object of the running script."""
        batch, runs = self._results.batch(id), self._store.runs.of_batch(id)
        if batch is None or any(map(self._store.runs.should_stop, played)):
            return
        if any(run.active for run in runs) and all(run.spec.perturbed for run in runs if run.id in played):
            return
        if (stress := self._read(batch, runs)) is None:
            return
        if not stress.clean.run.active and not stress.clean.scored:
            self._jobs.cancel([run.id for run in runs])
        elif not any(run.status == "cancelled" for run in runs):
            self._queue_round(id, live)

    def resume(self, id: str) -> None:
        stress = self.get(id)
        if stress.clean.withheld:
            raise BadInput(stress.clean.withheld.message)
        with self._store.blobs.lock, self._store.database.transaction():
            self._jobs.cancel([one.run.id for one in stress.results if one.stalled])
            for run in self._results.runs(id):
                if self._results.is_unfinished(run):
                    self._jobs.extend(run.id)
            self._queue_round(id)
        self._on_queued()

    def play(
        self,
        id: str,
        listener_of: Callable[[str], Listener | None] = lambda run: None,
        live: Checkpoint | None = None,
    ) -> Stress:
        """To its end, in the calling thread."""
        try:
            while due := self.due(id):
                play_together(self._jobs, due, listener_of)
                self.go_on(id, due, live)
        except BaseException:
            self._jobs.cancel(self._results.ids(id))
            raise
        return self.get(id)

    def _read(self, batch: Batch, runs: Sequence[Run]) -> Stress | None:
        return Stress.of(batch, list(map(self._results.get, runs)))

    def _queue_round(self, id: str, live: Checkpoint | None = None) -> None:
        with self._store.blobs.lock, self._store.database.transaction():
            stress = self.get(id)
            if stress.is_active or not (levels := stress.next_levels):
                return
            clean = stress.clean.run
            checkpoint = live or self._jobs.job_of(clean).checkpoint
            self._jobs.admission.check_run(clean.spec)
            for count, (name, level) in enumerate(levels):
                try:
                    self._jobs.admission.check_room(1)
                except BadInput:
                    if not count:
                        raise
                    break  # The others join the next round.
                self._jobs.queue(_at_level(clean, name, level), checkpoint)

    def _ladders(self, clean: Run, name: str) -> list[Ladder]:
        if name == "obs-noise":
            try:
                self._jobs.check_env(clean.card, _at_level(clean, name, FAINTEST_ON_PICTURES / 2).spec.env)
            except BadInput:
                return ladders(name, on_pictures=True)
        return ladders(name)

    def _given(self, clean: Run, checkpoint: Checkpoint, request: Request, name: str, level: Any) -> Run:
        if not is_argument(name):
            run = _at_level(clean, name, level)
            if name == "obs-noise":
                self._jobs.check_env(clean.card, run.spec.env)
            return run
        return _like(clean, self._jobs.plan(checkpoint, replace(request, perturb={name: level})).spec)

    def _at_random(self, clean: Run, request: Request) -> _Plan:
        """Behind the policy's own wrappers, since those may repeat actions or end episodes."""
        random, env = baseline(RANDOM), clean.spec.env
        run = self._jobs.plan(random, replace(request, env_args=env.args, gate=None, device="cpu"))
        return replace(run, name=RANDOM, spec=replace(run.spec, env=env), success=clean.success), random

    def _unfinished_twin(self, batch: Batch, runs: Sequence[Run], checkpoint: Checkpoint) -> str | None:
        """Never with the user's own code, which may have changed since."""

        def settings(run: Run) -> object:
            return run.spec, run.success, run.gate, run.card.edition

        files = sorted(file.sha256() for file in checkpoint.bundle)
        for other in self._results.batches():
            if (other.kind, other.name, other.ladders) != (batch.kind, batch.name, batch.ladders):
                continue
            stress = self._read(other, self._results.runs(other.id))
            if not stress or stress.is_finished or stress.clean.withheld:
                continue
            first, searched = stress.clean.run, {one.name for one in other.ladders}
            given = [one.run for one in stress.perturbed if searched.isdisjoint(one.run.spec.perturbed)]
            if (
                list(map(settings, [first, *given])) == list(map(settings, runs))
                and (first.source.format, first.source.answers) == (checkpoint.format, checkpoint.answers)
                and sorted(first.source.files.values()) == files
                and not (first.own_code or first.plugins or loaded_plugins() or needs_code(checkpoint.format))
                and first.versions.items() <= versions(tuple(first.versions)).items()
                and not any(one.run.active and not one.stalled for one in stress.results)
            ):
                return other.id
        return None


def _like(clean: Run, spec: RunSpec) -> Run:
    """A new run of the same policy. The clean run's checks stand for it, so it has no doubts of its own."""
    run = Run(new_id(), clean.batch, clean.name, clean.source, clean.card, spec, clean.success)
    audit = Audit(departure=perturbed_by(spec.perturbed))
    return replace(run, warnings=clean.warnings, checkpoint=clean.checkpoint, gate=clean.gate, audit=audit)


def _at_level(clean: Run, name: str, level: float) -> Run:
    return _like(clean, replace(clean.spec, env=replace(clean.spec.env, perturbations={name: level})))
