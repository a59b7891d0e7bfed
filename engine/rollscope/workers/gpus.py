"""One worker per GPU."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Concatenate

from rollscope.workers.executor import (
    Cancelled,
    Executor,
    NoWorkerFree,
    P,
    T,
    Watch,
    WorkerContext,
    WorkerHandle,
)
from rollscope.workers.playing import Job

ANY_GPU = "cuda"
"""The device of a run that may use every GPU. Each worker is told its own."""
_POLL_S = 0.05


def on_device(value: Any, device: str) -> Any:
    """A job moved to the device. Any other argument is left as it is."""
    return replace(value, spec=replace(value.spec, device=device)) if isinstance(value, Job) else value


def when_free(watch: Watch, take: Callable[[], T | None]) -> T:
    while not watch.cancelled():
        if taken := take():
            return taken
        if not watch.worth_waiting():
            raise NoWorkerFree("The GPU is busy with another run. Try again when that has ended.")
        watch.report("Waiting for a GPU")
        time.sleep(_POLL_S)
    raise Cancelled


class _Handle:
    def __init__(self, gpus: Gpus, held: ExitStack) -> None:
        self._gpus, self._held = gpus, held
        self._taken: tuple[str, WorkerHandle] | None = None

    def call(
        self,
        watch: Watch,
        function: Callable[Concatenate[WorkerContext, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        self._taken = self._taken or when_free(watch, lambda: self._gpus.take(self._held))
        device, worker = self._taken
        moved: Any = [on_device(value, device) for value in args]
        return worker.call(watch, function, *moved, **kwargs)


class Gpus:
    """A view of some GPUs as an executor. The locks and the pools outlive it, and belong to the caller."""

    attempts = 1

    def __init__(
        self, indices: Sequence[int], locks: Mapping[int, threading.Lock], pool: Callable[[int], Executor]
    ) -> None:
        self.indices, self.locks, self.pool = indices, locks, pool
        self.workers = len(indices)

    @contextmanager
    def worker(self) -> Iterator[WorkerHandle]:
        with ExitStack() as held:
            yield _Handle(self, held)

    def device(self, index: int) -> str:
        return f"cuda:{index}"

    def take(self, held: ExitStack) -> tuple[str, WorkerHandle] | None:
        """A free GPU's device and worker, until `held` is closed."""
        for index in self.indices:
            if self.locks[index].acquire(blocking=False):
                held.callback(self.locks[index].release)
                return self.device(index), held.enter_context(self.pool(index).worker())
        return None

    def close(self) -> None:
        pass
