"""Tells whether the process that holds a run is still alive."""

from __future__ import annotations

import sys
from pathlib import Path

from filelock import FileLock, Timeout

from rollscope.store.database import new_id


class Liveness:
    """A file lock, which the system releases however the process ends. A process id could be reused."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        """With `read_only` it holds nothing, and only looks at the locks of others."""
        self.id, self._folder, self._read_only = new_id(), folder, read_only
        self._lock = FileLock(folder / self.id, thread_local=False)
        if not read_only:
            self._lock.acquire()

    def is_alive(self, other: str | None) -> bool:
        if other == self.id:
            return True
        if other is None or not (self._folder / other).exists():
            return False
        if self._read_only:
            return _is_locked(self._folder / other)
        try:
            with FileLock(self._folder / other, timeout=0):
                pass
        except Timeout:
            return True
        except PermissionError:
            # It is another user's, in a folder that several share.
            return _is_locked(self._folder / other)
        (self._folder / other).unlink(missing_ok=True)
        return False

    def release(self) -> None:
        if not self._read_only:
            self._lock.release()
            (self._folder / self.id).unlink(missing_ok=True)


def _is_locked(path: Path) -> bool:
    """Without writing, which `FileLock` needs. Where that cannot be told, a lock counts as held."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
