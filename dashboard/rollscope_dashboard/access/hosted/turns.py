"""A fair queue: visitors take turns, one run each, whatever the length of their batches."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from rollscope.jobs.queue import Turn
from rollscope.store.runs import Run
from rollscope.workspace.workspace import Workspace


def fair_order(waiting: Mapping[str, list[Run]], last_served: Mapping[str, float]) -> list[tuple[str, Run]]:
    """Everyone's first run, then everyone's second. Within a round, who was served longest ago leads."""
    ranked = [
        (round_, last_served.get(visitor, 0.0), run.created, visitor, run)
        for visitor, runs in waiting.items()
        for round_, run in enumerate(runs)
    ]
    return [(visitor, run) for *_, visitor, run in sorted(ranked, key=lambda row: row[:3])]


class Turns:
    def __init__(
        self,
        workspaces: Callable[[], Mapping[str, Workspace]],
        run_seconds: float,
        after: Callable[[Workspace, Run], None],
    ) -> None:
        self._workspaces, self._run_seconds, self._after = workspaces, run_seconds, after
        self._served: dict[str, float] = {}
        self._order: list[str] = []
        self._playing: str | None = None
        self._stale = True

    @property
    def state(self) -> str:
        """Changes when anybody's place does."""
        return f"{self._playing} {len(self._ids())}"

    def changed(self) -> None:
        self._stale = True

    def runs_ahead(self, run: Run) -> int:
        ids = self._ids()
        return (ids.index(run.id) if run.id in ids else len(ids)) + (self._playing is not None)

    def next(self) -> Turn | None:
        workspaces = self._workspaces()
        waiting = {visitor: one.jobs.waiting() for visitor, one in workspaces.items()}
        order = fair_order(waiting, self._served)
        self._playing, self._stale = order[0][1].id if order else None, True
        if not order:
            return None
        visitor, run = order[0]
        workspace, self._served[visitor] = workspaces[visitor], time.monotonic()
        return Turn(workspace.jobs, run, lambda: self._after(workspace, run), self._run_seconds)

    def _ids(self) -> list[str]:
        if self._stale:
            self._stale = False
            queued = {
                visitor: [run for run in one.store.runs.active() if run.id != self._playing]
                for visitor, one in self._workspaces().items()
            }
            self._order = [run.id for _, run in fair_order(queued, self._served)]
        return self._order
