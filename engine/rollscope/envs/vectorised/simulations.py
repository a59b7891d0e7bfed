"""The MuJoCo simulations of a shard's environments, stepped one by one and read as arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Row by row: the norm of one vector is a dot product, which rounds differently from a sum."""
    return np.sqrt([one.dot(one) for one in vectors])


class Simulations:
    def __init__(self, envs: Sequence[Any], *, one_model: bool, with_forces: bool = False) -> None:
        """`one_model` is for tasks that never change theirs. Sharing it spares the processor's cache.

        Gymnasium computes the contact forces after every step. No step reads them, and few tasks do.
        """
        import mujoco

        self._mj_step, self._frames = mujoco.mj_step, envs[0].frame_skip
        self._forces = mujoco.mj_rnePostConstraint if with_forces else None
        self._each = [((envs[0] if one_model else env).model, env.data, env.data.ctrl) for env in envs]
        self.positions, self.speeds = self.reader(lambda data: data.qpos), self.reader(lambda data: data.qvel)

    def reader(self, part: Callable[[Any], np.ndarray]) -> Callable[[], np.ndarray]:
        """A function that copies this part of every simulation's data into [environments, numbers]."""
        views = [part(data) for _, data, _ in self._each]
        return lambda: np.concatenate(views).reshape(len(views), -1)

    def advance(self, controls: np.ndarray, rows: Sequence[int]) -> dict[int, Exception]:
        failures = {}
        for row in rows:
            model, data, ctrl = self._each[row]
            ctrl[:] = controls[row]
            try:
                self._mj_step(model, data, self._frames)
                if self._forces:
                    self._forces(model, data)
            except Exception as error:
                failures[row] = error
        return failures
