"""A Ray cluster as an executor. Each worker is an actor that holds one CPU, and one GPU if need be."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate

import numpy as np
import ray
from ray.exceptions import RayError

from rollscope.errors import RunFailed
from rollscope.plugins.loading import loaded_plugins
from rollscope.workers.cluster.node import ClusterNode
from rollscope.workers.cluster.parcels import Plugin, pack_code, pack_plugin
from rollscope.workers.confinement import Confinement
from rollscope.workers.executor import (
    Cancelled,
    NoWorkerFree,
    P,
    T,
    Watch,
    WorkerContext,
    WorkerHandle,
    WorkerLost,
)
from rollscope.workers.gpus import on_device
from rollscope.workers.playing import Job

_POLL_S = 0.2
_ATTEMPTS = 3
# Long enough for a sweep's next run to find its workers warm. Then the cluster is for others again.
_IDLE_S = 20
_ANSWER_S = 2
_PLACEMENT_PATIENCE_S = 3600
_MOST_WORKERS = 256


@dataclass(frozen=True)
class _Kind:
    gpu: bool
    draws: bool


class Cluster:
    """Make it after `connecting.connect`. `most_workers` leaves the rest of the cluster to others."""

    def __init__(self, most_workers: int | None = None) -> None:
        self._most_workers = most_workers or _MOST_WORKERS
        self._actor_class: Any = ray.remote(ClusterNode)
        self._idle: list[tuple[_Kind, Any, threading.Timer]] = []
        self._sent: dict[Path, Any] = {}
        self._plugins: dict[str, Plugin] = {}
        self._lock = threading.RLock()

    def count_gpus(self) -> int:
        return int(ray.cluster_resources().get("GPU", 0))

    def executor(self, gpu: bool, draws: bool) -> _Share:
        free = self.count_gpus() if gpu else int(ray.cluster_resources().get("CPU", 0))
        # A cluster that scales up from nothing does so when the first actor asks.
        return _Share(self, _Kind(gpu, draws), max(1, min(free, self._most_workers)))

    def send(self, jobs: Sequence[Job]) -> tuple[list[Any], list[Plugin]]:
        """Puts each file in the object store once, where it stays until another checkpoint is played."""
        paths = [file.location for job in jobs for file in job.checkpoint.bundle.files]
        with self._lock:
            # A node reads an array in place, where bytes would be copied.
            self._sent = {
                path: self._sent.get(path) or ray.put(np.fromfile(path, np.uint8)) for path in set(paths)
            }
            self._plugins = {name: self._plugins.get(name) or pack_plugin(name) for name in loaded_plugins()}
            return [self._sent[path] for path in paths], list(self._plugins.values())

    def take(self, kind: _Kind, watch: Watch) -> Any:
        """An idle actor, or a new one: whichever is there first."""
        if actor := self._take_idle(kind):
            return actor
        options = self._actor_class.options(num_cpus=1, num_gpus=int(kind.gpu), max_concurrency=3)
        asked = options.remote(kind.draws, Confinement.from_environment().patience_s)
        started, began = asked.news.remote(), time.monotonic()
        try:
            while not ray.wait([started], timeout=_POLL_S)[0]:
                if watch.cancelled():
                    raise Cancelled
                if actor := self._take_idle(kind):
                    return actor
                if not watch.worth_waiting() or time.monotonic() - began > _PLACEMENT_PATIENCE_S:
                    wanted = "GPU" if kind.gpu else "CPU"
                    raise NoWorkerFree(f"The Ray cluster has no free {wanted}. See `ray status`.")
                watch.report("Waiting for a worker on the Ray cluster")
            ray.get(started)
            actor = asked
            return actor
        except RayError as error:
            raise WorkerLost(
                f"The worker could not start on its Ray node: {_last_line(error)} "
                "Every node needs the same version of Rollscope as this machine."
            ) from None
        finally:
            if actor is not asked:
                ray.kill(asked)

    def give_back(self, kind: _Kind, actor: Any) -> None:
        timer = threading.Timer(_IDLE_S, lambda: self._dismiss(lambda _, other: other is actor))
        timer.daemon = True
        with self._lock:
            self._idle.append((kind, actor, timer))
            timer.start()

    def close(self) -> None:
        self._dismiss(lambda kind, actor: True)
        self._sent = {}

    def _take_idle(self, kind: _Kind) -> Any:
        # Those of another kind may hold the very CPUs that are needed.
        self._dismiss(lambda other, _: other != kind)
        while True:
            with self._lock:
                entry = next((entry for entry in self._idle if entry[0] == kind), None)
                self._idle = [other for other in self._idle if other is not entry]
            if entry is None:
                return None
            _, actor, timer = entry
            timer.cancel()
            # Its node may have left meanwhile, which must not use up a shard's attempts.
            with contextlib.suppress(RayError):
                ray.get(actor.news.remote(), timeout=_ANSWER_S)
                return actor
            ray.kill(actor)

    def _dismiss(self, chosen: Callable[[_Kind, Any], bool]) -> None:
        with self._lock:
            leaving = [entry for entry in self._idle if chosen(*entry[:2])]
            self._idle = [entry for entry in self._idle if not chosen(*entry[:2])]
        for _, _, timer in leaving:
            timer.cancel()
        _end([actor for _, actor, _ in leaving])


def _end(actors: Sequence[Any]) -> None:
    # Any call to Ray after its shutdown would start a cluster of its own.
    if actors and ray.is_initialized():
        with contextlib.suppress(RayError):
            ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=_ANSWER_S)
            for actor in actors:
                ray.kill(actor)


def _last_line(error: RayError) -> str:
    return f"{str(error).strip().splitlines()[-1].rstrip('.'):.300}."


class _Handle:
    def __init__(self, cluster: Cluster, kind: _Kind) -> None:
        self._cluster, self._kind = cluster, kind
        self.actor: Any = None

    def call(
        self,
        watch: Watch,
        function: Callable[Concatenate[WorkerContext, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        jobs = [value for value in args if isinstance(value, Job)]
        code = pack_code(jobs[0]) if jobs else None
        try:
            files, plugins = self._cluster.send(jobs)
        except RayError as error:
            raise RunFailed(f"The checkpoint could not be sent to Ray: {_last_line(error)}") from None
        # Ray shows an actor only the GPU that it was given.
        moved = [on_device(value, "cuda:0") if self._kind.gpu else value for value in args]
        self.actor = self.actor or self._cluster.take(self._kind, watch)
        try:
            reply = self.actor.call.remote(function, moved, kwargs, files, plugins, code, watch.patience_s)
            kind, value = self._await(reply, watch)
        except BaseException as error:
            actor, self.actor = self.actor, None
            _end([actor])
            if isinstance(error, RayError):
                raise WorkerLost(f"The worker was lost on its Ray node: {_last_line(error)}") from None
            raise
        if kind == "error":
            raise value
        return value

    def _await(self, reply: Any, watch: Watch) -> tuple[str, Any]:
        asked = None
        while not watch.cancelled():
            if ray.wait([reply], timeout=_POLL_S)[0]:
                return ray.get(reply)
            # Never blocks for long, so that a node that has gone silent cannot hold up a cancel.
            asked = asked or self.actor.news.remote()
            if ray.wait([asked], timeout=_POLL_S)[0]:
                news, asked = ray.get(asked), None
                for kind, value in news.items():
                    (watch.progress if kind == "progress" else watch.report)(value)
        raise Cancelled


class _Share:
    """The part of the cluster that one run may use."""

    attempts = _ATTEMPTS

    def __init__(self, cluster: Cluster, kind: _Kind, workers: int) -> None:
        self._cluster, self._kind, self.workers = cluster, kind, workers

    @contextlib.contextmanager
    def worker(self) -> Iterator[WorkerHandle]:
        worker = _Handle(self._cluster, self._kind)
        try:
            yield worker
        finally:
            if worker.actor is not None:
                self._cluster.give_back(self._kind, worker.actor)

    def close(self) -> None:
        pass
