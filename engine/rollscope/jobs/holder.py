"""Tells whether the process that holds a run is still alive."""

from __future__ import annotations

from pathlib import Path

from filelock import FileLock, Timeout

from rollscope.store.database import new_id


class Holder:
    """A file lock, which the system releases however the process ends. A process id could be reused."""

    def __init__(self, folder: Path) -> None:
        self.id, self._folder = new_id(), folder
        self._lock = FileLock(folder / self.id, thread_local=False)
        self._lock.acquire()

    def is_alive(self, other: str | None) -> bool:
        if other == self.id:
            return True
        if other is None or not (self._folder / other).exists():
            return False
        try:
            with FileLock(self._folder / other, timeout=0):
                pass
        except Timeout:
            return True
        (self._folder / other).unlink(missing_ok=True)
        return False

    def release(self) -> None:
        self._lock.release()
        (self._folder / self.id).unlink(missing_ok=True)
