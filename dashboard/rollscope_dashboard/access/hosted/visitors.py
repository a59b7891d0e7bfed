"""Each visitor's workspace: a data folder of its own, on workers that all share."""

from __future__ import annotations

import logging
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from rollscope.errors import RollscopeError
from rollscope.workspace import DATABASE, SharedWorkers, Workspace
from rollscope_dashboard.access.hosted.admission import VisitorAdmission
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.access.transit import clear_older_than

_IDLE_AFTER_S = 1800
_LOCKS = 256
_VISITOR = "[0-9a-f]" * 32
_log = logging.getLogger(__name__)


class Visitors:
    def __init__(self, folder: Path, workers: SharedWorkers, limits: Limits) -> None:
        self._folder, self._workers, self._limits = folder, workers, limits
        self._open: dict[str, Workspace] = {}
        self._used: dict[str, float] = {}
        self._owners: dict[str, str] = {}
        """The visitor behind each run and batch of a workspace that is not open."""
        self._locks = [threading.Lock() for _ in range(_LOCKS)]
        folder.mkdir(exist_ok=True)

    def workspace_at(self, folder: Path) -> Workspace:
        return self._workers.open(folder, lambda workspace: VisitorAdmission(workspace, self._limits))

    def exists(self, visitor: str) -> bool:
        return visitor in self._open or (self._folder / visitor).is_dir()

    def workspace(self, visitor: str) -> Workspace:
        with self._lock_of(visitor):
            if visitor not in self._open:
                self._open[visitor] = self.workspace_at(self._folder / visitor)
            self._used[visitor] = time.monotonic()
            return self._open[visitor]

    def open_workspaces(self) -> dict[str, Workspace]:
        return self._open.copy()

    def known_holder(self, id: str) -> Workspace | None:
        """Without asking any database, as every poll does. It knows the ids that `holding` has found."""
        return self._open.get(self._owners.get(id, ""))

    def holding(self, id: str) -> Workspace | None:
        if id not in self._owners:
            for visitor, workspace in self.open_workspaces().items():
                with suppress(RollscopeError):
                    if workspace.results.has(id):
                        self._owners[id] = visitor
                        break
        owner = self._owners.get(id)
        if owner is None or not self.exists(owner):
            return None
        workspace = self.workspace(owner)
        return workspace if workspace.results.has(id) else None

    def tidy(self) -> None:
        """Deletes what has expired, closes idle workspaces, and opens those with unfinished runs."""
        for database in list(self._folder.glob(f"{_VISITOR}/{DATABASE}")):
            try:
                with self._lock_of(database.parent.name):
                    self._tidy_one(database.parent)
            except RollscopeError as error:
                # One visitor's damaged folder must not take the server from the others.
                _log.warning("%s", error)

    def close(self) -> None:
        for workspace in self.open_workspaces().values():
            workspace.close()

    def _lock_of(self, visitor: str) -> threading.Lock:
        """Not one for all: opening or tidying a folder waits on the disk."""
        return self._locks[hash(visitor) % _LOCKS]

    def _tidy_one(self, folder: Path) -> None:
        visitor = folder.name
        workspace = self._open.get(visitor) or self.workspace_at(folder)
        workspace.expire(time.time() - self._limits.expiry_days * 86400)
        for passing in workspace.transit.glob("*"):
            clear_older_than(passing, _IDLE_AFTER_S)
        is_used = time.monotonic() - self._used.get(visitor, -_IDLE_AFTER_S) < _IDLE_AFTER_S
        if is_used or workspace.results.any_active():
            self._open[visitor] = workspace
            return
        runs, library = workspace.results.all(), workspace.library
        self._owners |= {id: visitor for run in runs for id in (run.id, run.batch)}
        empty = not (runs or library.entries() or library.shared_files() or library.logs())
        self._used.pop(visitor, None)
        self._open.pop(visitor, None)
        workspace.close()
        if empty:
            shutil.rmtree(folder, ignore_errors=True)
