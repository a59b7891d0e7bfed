"""The worker pools of one process: one that plays, and one that can draw."""

from __future__ import annotations

import threading

from rollscope.envs.spec import EnvSpec
from rollscope.recording.gl import gl_environment
from rollscope.rollout.confinement import Confinement
from rollscope.rollout.pool import WorkerPool


class Executors:
    def __init__(self, workers: int, confinement: Confinement | None = None) -> None:
        self._confinement = confinement
        # MuJoCo binds its GL library on import, and evaluation must work on a machine without one.
        self.playing = WorkerPool(workers, {"MUJOCO_GL": "disable"}, confinement)
        self.errands = threading.Semaphore(workers)
        """Held during slow work beside the runs, such as a video, so that it cannot crowd them out."""
        self._drawing: WorkerPool | None = None
        self._lock = threading.Lock()

    @property
    def drawing(self) -> WorkerPool:
        with self._lock:
            self._drawing = self._drawing or WorkerPool(
                self.playing.lanes, gl_environment(), self._confinement
            )
            return self._drawing

    def for_env(self, env: EnvSpec, needs_gl: bool) -> WorkerPool:
        """A policy that sees pixels needs the simulator to draw at every step."""
        return self.drawing if needs_gl and env.args.get("obs") == "rgb" else self.playing

    def close(self) -> None:
        self.playing.close()
        if self._drawing:
            self._drawing.close()
