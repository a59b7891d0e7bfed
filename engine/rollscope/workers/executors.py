"""The worker pools of one process: one that plays, one that can draw, and one for each GPU."""

from __future__ import annotations

import threading

from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.workers.confinement import Confinement
from rollscope.workers.devices import count_gpus
from rollscope.workers.gl import gl_environment
from rollscope.workers.gpus import ANY_GPU, Gpus
from rollscope.workers.pool import WITHOUT_GL, WorkerPool


def must_draw(env: EnvSpec, needs_gl: bool) -> bool:
    """A policy that sees pixels needs the simulator to draw at every step."""
    return needs_gl and env.args.get("obs") == "rgb"


class Executors:
    def __init__(self, workers: int, confinement: Confinement | None = None) -> None:
        self._confinement = confinement
        self.playing = WorkerPool(workers, WITHOUT_GL, confinement)
        self.errands = threading.Semaphore(workers)
        """Held during slow work beside the runs, such as a video, so that it cannot crowd them out."""
        self.known_spaces: dict[str, tuple[Layout, Layout]] = {}
        """The observations and actions of the environments that a worker has built, by their spec."""
        self._drawing: WorkerPool | None = None
        self.count_gpus = count_gpus
        self._gpu_locks: dict[int, threading.Lock] = {}
        self._gpu_pools: dict[tuple[int, bool], WorkerPool] = {}
        self._lock = threading.Lock()

    @property
    def drawing(self) -> WorkerPool:
        with self._lock:
            self._drawing = self._drawing or WorkerPool(
                self.playing.workers, gl_environment(), self._confinement
            )
            return self._drawing

    def for_env(self, env: EnvSpec, needs_gl: bool) -> WorkerPool:
        return self.drawing if must_draw(env, needs_gl) else self.playing

    def for_gpus(self, device: str, draws: bool) -> Gpus:
        """Each GPU has a process of its own, since every process that uses one keeps memory on it."""
        present = range(self.count_gpus())
        indices = [index for index in present if device in (ANY_GPU, f"cuda:{index}")]
        if not indices:
            raise BadInput(
                f"This run plays on {device}, which this machine does not have. Start a new run instead."
            )
        with self._lock:
            for index in indices:
                self._gpu_locks.setdefault(index, threading.Lock())
                if (index, draws) not in self._gpu_pools:
                    environment = gl_environment() if draws else WITHOUT_GL
                    self._gpu_pools[index, draws] = WorkerPool(1, environment, self._confinement)
        return Gpus(indices, self._gpu_locks, lambda index: self._gpu_pools[index, draws])

    def close(self) -> None:
        for pool in (self.playing, *self._gpu_pools.values()):
            pool.close()
        if self._drawing:
            self._drawing.close()
