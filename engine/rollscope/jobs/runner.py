"""Plays the shards that a run still lacks, and stores each as it arrives."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from rollscope.errors import Notice, RollscopeError
from rollscope.rollout.episode import Episode
from rollscope.rollout.executor import Cancelled, Executor, Lane, Watch, WorkerLost
from rollscope.rollout.playing import Job, play_shard, prepare
from rollscope.store.folder import Store
from rollscope.store.runs import Run

_SAVE_EVERY_S = 0.3
# Solving a large GP can be one call that lasts many minutes.
BUILD_PATIENCE_S = 3600

Listener = Callable[[float, str], None]
"""Gets the episodes done so far, and what is happening besides."""


class Runner:
    def __init__(
        self, store: Store, run: Run, job: Job, executor: Executor, listener: Listener | None = None
    ) -> None:
        self._store, self._run, self._job, self._executor = store, run, job, executor
        self._listener = listener
        stored = set(store.episodes.outcomes(run.id).seeds.tolist())
        # A shard is replayed whole, so that its episodes keep their places in the batch.
        self._waiting = deque(shard for shard in run.spec.shards() if not stored.issuperset(shard))
        self._stored = run.spec.episodes - sum(map(len, self._waiting))
        self._under_way: dict[int, float] = {}
        self._activity = "Loading the policy"
        self._lock = threading.RLock()
        self._stop = threading.Event()
        self._started = time.perf_counter()
        self._first_reset: float | None = None
        self._saved = 0.0

    def stop(self) -> None:
        self._stop.set()

    def play(self) -> None:
        """Leaves the run done, cancelled or failed. A failure or an interrupt is also raised."""
        try:
            self._play_on_lanes()
        except Cancelled:
            self._finish("cancelled")
        except KeyboardInterrupt:
            self._finish("cancelled")
            raise
        except Exception as error:
            # If the store itself is the cause, the first error is the one to tell.
            with contextlib.suppress(RollscopeError):
                self._finish("failed", str(error))
            raise
        else:
            self._finish("done")

    def _play_on_lanes(self) -> None:
        # One worker drives a GPU: several would only take turns on it.
        lanes = min(self._executor.lanes if self._run.spec.device == "cpu" else 1, len(self._waiting))
        if lanes <= 1:
            self._drive()
            return
        with ThreadPoolExecutor(lanes) as threads:
            drivers = [threads.submit(self._drive) for _ in range(lanes)]
            try:
                errors = [error for driver in drivers if (error := driver.exception())]
            finally:
                self._stop.set()
        if errors:
            raise next((error for error in errors if not isinstance(error, Cancelled)), errors[0])

    def _drive(self) -> None:
        try:
            with self._executor.lane() as lane:
                ready = False
                while self._waiting:
                    if not ready:
                        self._prepare(lane)
                    with self._lock:
                        if not self._waiting:
                            return
                        shard = self._waiting.popleft()
                    ready = self._play(lane, shard)
        except BaseException:
            self._stop.set()
            raise

    def _prepare(self, lane: Lane) -> None:
        watch = Watch(report=self._report, cancelled=self._cancelled, patience_s=BUILD_PATIENCE_S)
        versions = lane.call(watch, prepare, self._job)
        with self._lock:
            if self._first_reset is None:
                self._first_reset, self._activity = time.perf_counter(), ""
                self._record_start(versions, self._first_reset - self._started)

    def _record_start(self, versions: dict[str, str], load_s: float) -> None:
        run, warnings = self._run, self._run.warnings
        changed = [
            f"{name} {old} → {versions.get(name)}"
            for name, old in run.versions.items()
            if versions.get(name) != old
        ]
        if changed:
            message = f"Later episodes were played with other libraries: {', '.join(changed)}."
            warnings = tuple(dict.fromkeys([*warnings, Notice("versions-changed", message)]))
        self._store.runs.update(
            run.id, versions=run.versions or versions, warnings=warnings, load_s=run.load_s + load_s
        )

    def _play(self, lane: Lane, shard: range) -> bool:
        """Whether the worker survived."""

        def progress(done: float) -> None:
            self._under_way[shard.start] = done

        watch = Watch(progress, self._report, self._cancelled)
        try:
            episodes, survived = lane.call(watch, play_shard, self._job, shard), True
        except WorkerLost as error:
            episodes, survived = [Episode(seed, error=str(error)) for seed in shard], False
        # Only whole shards are stored: short episodes end first, and would bias a run that is cut short.
        with self._lock, self._store.database.transaction():
            self._store.episodes.add(self._run.id, episodes)
            self._under_way.pop(shard.start, None)
            self._stored += len(shard)
            self._save()
        return survived

    def _report(self, message: str) -> None:
        self._activity = message

    def _cancelled(self) -> bool:
        """Polled all through the work, so it also passes the progress on."""
        if time.perf_counter() - self._saved > _SAVE_EVERY_S:
            with self._lock:
                self._save()
        return self._stop.is_set()

    def _save(self) -> None:
        self._saved = time.perf_counter()
        done = self._stored + sum(list(self._under_way.values()))
        rollout_s = self._run.rollout_s + (self._saved - (self._first_reset or self._saved))
        self._store.runs.update(self._run.id, progress=done, activity=self._activity, rollout_s=rollout_s)
        if self._store.runs.should_stop(self._run.id):
            self._stop.set()
        if self._listener:
            self._listener(done, self._activity)

    def _finish(self, status: str, error: str | None = None) -> None:
        self._store.runs.update(self._run.id, status=status, error=error, progress=self._stored, activity="")
