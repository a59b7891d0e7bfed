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


class _Handle:
    def __init__(self, gpus: Gpus, held: ExitStack) -> None:
        self._gpus, self._held = gpus, held
        self._taken: tuple[int, WorkerHandle] | None = None

    def call(
        self,
        watch: Watch,
        function: Callable[Concatenate[WorkerContext, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        self._taken = self._taken or self._take(watch)
        index, worker = self._taken
        moved: Any = [on_device(value, f"cuda:{index}") for value in args]
        return worker.call(watch, function, *moved, **kwargs)

    def _take(self, watch: Watch) -> tuple[int, WorkerHandle]:
        gpus = self._gpus
        while not watch.cancelled():
            for index in gpus.indices:
                if gpus.locks[index].acquire(blocking=False):
                    self._held.callback(gpus.locks[index].release)
                    return index, self._held.enter_context(gpus.pool(index).worker())
            if not watch.worth_waiting():
                raise NoWorkerFree("The GPU is busy with another run. Try again when that has ended.")
            watch.report("Waiting for a GPU")
            time.sleep(_POLL_S)
        raise Cancelled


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

    def close(self) -> None:
        pass
