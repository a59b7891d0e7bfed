"""Many workspaces on one set of workers. Their owners take turns, one run each."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rollscope.checkpoints.registry import formats
from rollscope.errors import RollscopeError
from rollscope.files import limits
from rollscope.jobs.admission import Admission
from rollscope.jobs.planning import worker_count
from rollscope.jobs.queue import Queue, Turn
from rollscope.store.runs import Run
from rollscope.workers.confinement import Confinement
from rollscope.workers.executors import Executors
from rollscope.workspace.workspace import Workspace

_STEP_TIMEOUT_S = 60
# For a worker to start, before it records a video.
_GRACE_S = 5


def fair_order(waiting: Mapping[str, list[Run]], last_served: Mapping[str, float]) -> list[tuple[str, Run]]:
    """Everyone's first run, then everyone's second. Within a round, who was served longest ago leads."""
    ranked = [
        (round_, last_served.get(owner, 0.0), run.created, owner, run)
        for owner, runs in waiting.items()
        for round_, run in enumerate(runs)
    ]
    return [(owner, run) for *_, owner, run in sorted(ranked, key=lambda row: row[:3])]


class SharedWorkers:
    def __init__(self, workers: int | None, memory_gb: float, run_seconds: float) -> None:
        confinement = Confinement(_STEP_TIMEOUT_S, memory_gb, run_seconds + _GRACE_S, for_strangers=True)
        self._executors, self._run_seconds = Executors(worker_count(workers), confinement), run_seconds
        self._workspaces: Callable[[], Mapping[str, Workspace]] = dict
        self._queue: Queue | None = None
        self._served: dict[str, float] = {}
        self._order: list[str] | None = None
        self._playing: str | None = None

    def open(self, folder: Path, admission: Callable[[Workspace], Admission]) -> Workspace:
        workspace = Workspace(folder, executors=self._executors, admission=admission, on_queued=self._wake)
        workspace.trials.are_on_cards = True
        return workspace

    def start(self, workspaces: Callable[[], Mapping[str, Workspace]], most_unpacked_bytes: int) -> None:
        """`workspaces` gives those whose runs are to be played, by their owners."""
        limits.UNPACKED_BYTES = limits.TENSOR_BYTES = most_unpacked_bytes
        self._executors.playing.warm()
        formats()  # so that the first owner does not wait for their imports
        self._workspaces = workspaces
        self._queue = Queue(self._next)

    def stop(self) -> None:
        if self._queue:
            self._queue.close()
        self._executors.close()

    @property
    def state(self) -> str:
        """Changes when anybody's place does."""
        return f"{self._playing} {len(self._ids())}"

    def runs_ahead(self, run: Run) -> int:
        ids = self._ids()
        return (ids.index(run.id) if run.id in ids else len(ids)) + (self._playing is not None)

    def _wake(self) -> None:
        self._order = None
        if self._queue:
            self._queue.wake()

    def _ranked(self, runs_of: Callable[[Workspace], list[Run]]) -> list[tuple[Workspace, str, Run]]:
        workspaces, waiting = self._workspaces(), {}
        for owner, workspace in workspaces.items():
            # One owner's damaged folder must not hold up the others.
            with suppress(RollscopeError):
                waiting[owner] = runs_of(workspace)
        return [(workspaces[owner], owner, run) for owner, run in fair_order(waiting, self._served)]

    def _next(self) -> Turn | None:
        ranked = self._ranked(lambda workspace: workspace.jobs.waiting())
        self._playing, self._order = ranked[0][2].id if ranked else None, None
        if not ranked:
            return None
        workspace, owner, run = ranked[0]
        self._served[owner] = time.monotonic()
        return replace(workspace.turn(run, alone=True), seconds=self._run_seconds)

    def _ids(self) -> list[str]:
        if (order := self._order) is None:
            ranked = self._ranked(
                lambda one: [run for run in one.results.active() if run.id != self._playing]
            )
            order = self._order = [run.id for *_, run in ranked]
        return order
