"""Plays a trial's readings in the workers, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rollscope.checkpoints.checkpoint import Checkpoint, baseline
from rollscope.errors import BadInput
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.readings import Reading
from rollscope.store.runs import Run
from rollscope.workers.executor import BUILD_PATIENCE_S, Watch
from rollscope.workers.playing import Job
from rollscope.workers.trying import Tried, disagreement, try_seeds

# Far from the seeds that people choose, so that no run is scored on the episodes that chose its reading.
_FIRST_SEEDS, _SEEDS_APART = (2_000_000_000, 1_000_000_000), 10_000_000
_LONGEST_EPISODE = 3000


class TrialPlayer:
    def __init__(self, jobs: Jobs, checkpoint: Checkpoint, model: Run) -> None:
        """`model` is the run of the likeliest reading."""
        self._jobs, self._checkpoint, self._model = jobs, checkpoint, model
        self.first_seed = next(one for one in _FIRST_SEEDS if abs(one - model.spec.seed) > _SEEDS_APART)
        self.horizon = min(model.spec.horizon, _LONGEST_EPISODE)
        self.refusal: BadInput | None = None
        """Why the first reading that could not be built was refused."""

    def play(self, readings: Sequence[Reading | None], seeds: range) -> list[Tried | None]:
        def attempt(reading: Reading | None) -> Tried | None:
            try:
                with self._jobs.errand(self._model) as worker:
                    return worker.call(
                        Watch(patience_s=BUILD_PATIENCE_S), try_seeds, self._job(reading, seeds)
                    )
            except BadInput as error:
                self.refusal = self.refusal or error
                return None

        workers = self._jobs.executor_for(self._model.spec.env).workers
        if workers == 1:
            return list(map(attempt, readings))
        with ThreadPoolExecutor(workers) as pool:
            try:
                return list(pool.map(attempt, readings))
            finally:
                pool.shutdown(cancel_futures=True)

    def disagreement(self, reading: Reading, other: Reading) -> float:
        seeds = range(self.first_seed, self.first_seed + 100)
        with self._jobs.errand(self._model) as worker:
            return worker.call(Watch(), disagreement, self._job(reading, seeds), self._job(other, seeds))

    def _job(self, reading: Reading | None, seeds: range) -> Job:
        spec = (reading.run if reading else self._model).spec
        width = min(spec.width, len(seeds))
        spec = replace(
            spec, seed=seeds.start, episodes=len(seeds), horizon=self.horizon, stochastic=False, width=width
        )
        checkpoint = self._checkpoint.answering(reading.answers) if reading else baseline("baseline:random")
        return Job(checkpoint, spec, self._jobs.store.cache)
