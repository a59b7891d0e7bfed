"""An executor whose CPU workers simulate, while one process on each GPU serves their policy calls."""

from __future__ import annotations

import contextlib
import math
import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, Concatenate

from rollscope.errors import RunFailed
from rollscope.workers.executor import (
    BUILD_PATIENCE_S,
    Cancelled,
    Executor,
    P,
    T,
    Watch,
    WorkerContext,
    WorkerHandle,
    WorkerLost,
)
from rollscope.workers.gpus import Gpus, on_device, when_free
from rollscope.workers.playing import Job
from rollscope.workers.served_policy import Address, ServerLost
from rollscope.workers.serving import LISTENING, load_policy, serve

_POLL_S = 0.05
# To end the step under way. After that the process is killed, and the next run must start the GPU again.
_GRACE_S = 2
# A socket's whole path may have about 100 bytes.
_LONGEST_FOLDER = 70


def _private_address(held: ExitStack) -> Address:
    key = secrets.token_bytes(32)
    if sys.platform == "win32":
        return Address(rf"\\.\pipe\rollscope-{secrets.token_hex(16)}", key)
    parent = None if len(tempfile.gettempdir().encode()) <= _LONGEST_FOLDER else "/tmp"
    folder = held.enter_context(tempfile.TemporaryDirectory(prefix="rollscope-", dir=parent))
    return Address(f"{folder}/policy", key)


class _Call:
    """The long call of `serve`, followed by a thread of its own."""

    def __init__(self, worker: WorkerHandle, job: Job) -> None:
        self._held = ExitStack()
        self.address = _private_address(self._held)
        self.error: Exception | None = None
        self._owner: Connection | None = None
        self._kill_at = math.inf
        self._settled = threading.Event()
        self.thread = threading.Thread(target=self._follow, args=(worker, job), daemon=True)
        self.thread.start()

    def _follow(self, worker: WorkerHandle, job: Job) -> None:
        def report(message: str) -> None:
            if message == LISTENING:
                self._settled.set()

        watch = Watch(report=report, cancelled=lambda: time.monotonic() > self._kill_at, timed=True)
        try:
            worker.call(watch, serve, job, self.address)
        except Exception as error:
            self.error = error
        finally:
            self._settled.set()

    def take_ownership(self) -> None:
        self._settled.wait()
        try:
            self._owner = self._held.enter_context(self.address.connect())
        except (OSError, EOFError) as error:
            self.end()
            raise self.error or RunFailed(f"The GPU's worker cannot be reached ({error}).") from None

    def end(self) -> None:
        self._kill_at = time.monotonic() + _GRACE_S
        with self._held:
            if self._owner:
                self._owner.close()
            self.thread.join()


class _Server:
    """One job's policy in one GPU's worker, which is held until the last user leaves."""

    def __init__(self, job: Job, device: str, worker: WorkerHandle, held: ExitStack) -> None:
        self.job, self.users = job, 0
        self._on_gpu, self._worker, self._held = on_device(job, device), worker, held
        self._starting = threading.Lock()
        self._call: _Call | None = None

    def running(self, watch: Watch) -> _Call:
        """The first to ask loads the policy, under its own watch. So does the first after a loss."""
        while not self._starting.acquire(timeout=_POLL_S):
            if watch.cancelled():
                raise Cancelled
        try:
            if self._call is None or not self._call.thread.is_alive():
                self._end_call()
                if watch.cancelled():
                    raise Cancelled
                self._worker.call(replace(watch, patience_s=BUILD_PATIENCE_S), load_policy, self._on_gpu)
                self._call = _Call(self._worker, self._on_gpu)
                self._call.take_ownership()
            return self._call
        finally:
            self._starting.release()

    def close(self) -> None:
        with self._held:
            self._end_call()

    def _end_call(self) -> None:
        call, self._call = self._call, None
        if call:
            call.end()


class _Handle:
    def __init__(self, served: Served, held: ExitStack) -> None:
        self._served, self._held = served, held
        self._server: _Server | None = None
        self._worker: WorkerHandle | None = None

    def call(
        self,
        watch: Watch,
        function: Callable[Concatenate[WorkerContext, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        job = next((value for value in args if isinstance(value, Job)), None)
        if job is None:
            return self._simulator().call(watch, function, *args, **kwargs)
        if self._server is None or self._server.job != job:
            self.leave()
            # The GPU first, so that a run which waits for it keeps no CPU worker from others.
            self._server = when_free(watch, lambda: self._served.join(job))
        serving = self._server.running(watch)
        sent: Any = [replace(job, server=serving.address) if value is job else value for value in args]
        try:
            return self._simulator().call(watch, function, *sent, **kwargs)
        except ServerLost as error:
            serving.thread.join(_GRACE_S)
            raise WorkerLost(f"{error} {serving.error or ''}".strip()) from None

    def leave(self) -> None:
        server, self._server = self._server, None
        if server:
            self._served.leave(server)

    def _simulator(self) -> WorkerHandle:
        self._worker = self._worker or self._held.enter_context(self._served.cpus.worker())
        return self._worker


class Served:
    """For one run. It holds a GPU only while it has workers out, so not between two rounds."""

    attempts = 1

    def __init__(self, cpus: Executor, gpus: Gpus) -> None:
        self.cpus, self._gpus, self.workers = cpus, gpus, cpus.workers
        self._servers: list[_Server] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def worker(self) -> Iterator[WorkerHandle]:
        with ExitStack() as held:
            handle = _Handle(self, held)
            held.callback(handle.leave)
            yield handle

    def join(self, job: Job) -> _Server | None:
        """A free GPU if there is one, else the job's least used, else None."""
        with self._lock:
            held = ExitStack()
            if taken := self._gpus.take(held):
                self._servers.append(_Server(job, *taken, held))
            fitting = (one for one in self._servers if one.job == job)
            if server := min(fitting, key=lambda one: one.users, default=None):
                server.users += 1
            return server

    def leave(self, server: _Server) -> None:
        with self._lock:
            server.users -= 1
            if server.users:
                return
            self._servers.remove(server)
        server.close()

    def close(self) -> None:
        pass
