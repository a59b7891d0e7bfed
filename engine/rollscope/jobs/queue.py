"""Plays a server's queued runs in the background, oldest first."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from rollscope.errors import RollscopeError
from rollscope.jobs.jobs import Jobs
from rollscope.store.folder import Store
from rollscope.store.runs import Run

_LOOK_EVERY_S = 2
_log = logging.getLogger(__name__)


class _Closing(BaseException):
    """Leaves the run as it is in the store, so that the next server takes it up again."""


class Queue:
    def __init__(self, store: Store, jobs: Jobs, after: Callable[[Run], None]) -> None:
        """`after` is called with each run that was played."""
        self._store, self._jobs, self._after = store, jobs, after
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="rollscope-queue", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self.wake()
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing:
            self._wake.clear()
            try:
                if self._play_next():
                    continue
            except _Closing:
                return
            except RollscopeError as error:
                _log.warning("%s", error)
            except Exception:
                _log.exception("A run failed unexpectedly.")
            self._wake.wait(_LOOK_EVERY_S)

    def _play_next(self) -> bool:
        self._jobs.adopt_orphans()
        mine = [run for run in self._store.runs.active() if run.holder == self._jobs.holder.id]
        if not mine:
            return False
        run = mine[0]
        if run.status == "running":
            # Its failure could not be stored, as on a full disk. It goes on once the store works again.
            self._store.runs.requeue(run, self._jobs.holder.id)
        try:
            self._jobs.play(run.id, self._check_closing)
        except RollscopeError as error:
            _log.warning("%s: %s", run.name, error)
            if any(one.id == run.id for one in self._store.runs.active()):
                return False  # The store takes no writes, and trying again at once would only spin.
        self._after(run)
        return True

    def _check_closing(self, done: float, activity: str) -> None:
        if self._closing:
            raise _Closing
