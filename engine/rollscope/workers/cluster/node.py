"""The actor that stands on a node of a Ray cluster.

It plays nothing itself. It starts the same worker process as a local run does, so thread counts, limits and
crashes are alike in both.
"""

from __future__ import annotations

import contextlib
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import platformdirs
import ray
from filelock import FileLock

from rollscope.checkpoints.permission import take_over
from rollscope.errors import BadInput, RollscopeError
from rollscope.plugins.loading import load_plugins
from rollscope.workers.cluster.parcels import OwnCode, Plugin, relocated
from rollscope.workers.confinement import Confinement
from rollscope.workers.executor import Watch
from rollscope.workers.gl import gl_environment
from rollscope.workers.playing import Job
from rollscope.workers.pool import WITHOUT_GL, WorkerPool

_PREFIX = "rollscope-node-"


def _remove_abandoned() -> None:
    """An actor that is killed cannot remove its folder, but the system releases its lock."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/locked"):
        with contextlib.suppress(OSError), FileLock(marker.with_name("lock"), timeout=0):
            shutil.rmtree(marker.parent)


class ClusterNode:
    def __init__(self, draws: bool, patience_s: float) -> None:
        _remove_abandoned()
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = FileLock(self._folder / "lock", thread_local=False)
        self._lock.acquire()
        (self._folder / "locked").touch()
        confinement = Confinement(patience_s, Confinement.from_environment().memory_gb)
        self._pool = WorkerPool(1, gl_environment() if draws else WITHOUT_GL, confinement)
        self._pool.warm()
        self._plugins = 0
        self._files: set[Path] = set()
        self._news: dict[str, Any] = {}

    def news(self) -> dict[str, Any]:
        """The latest progress and report, each given once. It is asked while `call` runs."""
        news, self._news = self._news, {}
        return news

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        files: Sequence[ray.ObjectRef],
        plugins: Sequence[Plugin],
        code: OwnCode | None,
        patience_s: float | None,
    ) -> tuple[str, Any]:
        """An error that is meant for the user is returned, since Ray would wrap it in a traceback."""
        self._news = {}
        watch = Watch(
            lambda done: self._news.update(progress=done),
            lambda message: self._news.update(report=message),
            patience_s=patience_s,
        )
        try:
            self._load(plugins)
            here, cache = self._fetch(files), platformdirs.user_cache_path("rollscope")
            allowed = [code.unpack(self._folder)] if code else []
            take_over(allowed)
            format = allowed[0] if code and code.function else ""
            args = [relocated(one, here, cache, format) if isinstance(one, Job) else one for one in args]
            with self._pool.worker() as worker:
                return "result", worker.call(watch, function, *args, **kwargs)
        except RollscopeError as error:
            return "error", error

    def close(self) -> None:
        self._pool.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _load(self, plugins: Sequence[Plugin]) -> None:
        for plugin in plugins[self._plugins :]:
            try:
                load_plugins([plugin.unpack(self._folder / f"plugin-{self._plugins}")])
            except BadInput as error:
                raise BadInput(
                    f"The plugin {plugin.name} failed to load on the Ray node {socket.gethostname()}: "
                    f"{error.__cause__ or error!r}. Only .py files and the modules beside them are sent. "
                    "Install the rest on every node, or leave out --ray."
                ) from None
            self._plugins += 1

    def _fetch(self, files: Sequence[ray.ObjectRef]) -> list[Path]:
        """Only the latest checkpoint is kept, so a long sweep does not fill the disk."""
        paths = [self._folder / reference.hex() for reference in files]
        for path in self._files - set(paths):
            path.unlink()
            self._files.remove(path)
        for path, reference in zip(paths, files, strict=True):
            if path not in self._files:
                path.write_bytes(ray.get(reference))
                self._files.add(path)
        return paths
