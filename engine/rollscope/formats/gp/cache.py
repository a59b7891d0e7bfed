"""Solved arrays on disk: computed by one process at a time, written atomically, checked when read."""

from __future__ import annotations

import contextlib
import hashlib
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from rollscope.policies.protocol import Setup

# Raise it whenever an entry's meaning or arithmetic changes.
_VERSION = 1
_DIGEST_BYTES = 32
_WAIT_S = 5.0

# Gives the entry's numbers as a flat array. It maps the file anew, so they take memory only while in use.
Entry = Callable[[], np.ndarray]


def content_key(*parts: str | np.ndarray) -> str:
    digest = hashlib.sha256(str(_VERSION).encode())
    for part in parts:
        digest.update(repr(part if isinstance(part, str) else part.shape).encode())
        if not isinstance(part, str):
            digest.update(np.ascontiguousarray(part, np.float64).data)
    return digest.hexdigest()


def cached(setup: Setup, name: str, compute: Callable[[], np.ndarray]) -> Entry:
    """The entry `name`, from `compute` if it is absent or damaged."""
    path = setup.cache / "gp" / name
    if entry := _open(path):
        return entry
    with _locked(path, setup.report):
        if entry := _open(path):
            return entry
        values = np.ascontiguousarray(compute(), np.float64).ravel()
        try:
            _write(path, values)
        except OSError as error:
            setup.report(f"The solved Gaussian process could not be cached: {error.strerror}.")
        return _open(path) or (lambda: values)


@contextlib.contextmanager
def _locked(path: Path, report: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(f"{path}.lock")
    while not lock.is_locked:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=_WAIT_S)
        except Timeout:
            report("Waiting for another worker to solve the Gaussian process")
        except OSError:
            break  # A cache that cannot be written costs time, not the run.
    try:
        yield
    finally:
        lock.release()


def _write(path: Path, values: np.ndarray) -> None:
    digest = hashlib.sha256(path.name.encode())
    digest.update(values.data)
    # Under the lock, one name is enough, and the next writer replaces what a killed one left.
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(values.data)
            stream.write(digest.digest())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _open(path: Path) -> Entry | None:
    try:
        stream = path.open("rb")
    except OSError:
        return None
    length = os.fstat(stream.fileno()).st_size - _DIGEST_BYTES
    digest = hashlib.sha256(path.name.encode())
    for done in range(0, length, 1 << 20):
        digest.update(stream.read(min(1 << 20, length - done)))
    if stream.read() != digest.digest():
        stream.close()
        return None

    def entry() -> np.ndarray:
        return np.asarray(np.memmap(stream, np.float64, "r", shape=length // 8))

    # The open file outlives its name, should the cache be cleared during a run.
    weakref.finalize(entry, stream.close)
    return entry
