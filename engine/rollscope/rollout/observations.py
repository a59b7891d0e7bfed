"""The batch of current observations, and the digest of each episode's observations so far."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import create_empty_array

from rollscope.policies.protocol import Batch


class Observations:
    def __init__(self, space: Space[Any], width: int) -> None:
        self.batch: Batch = create_empty_array(space, width, np.zeros)
        self._hashes = [hashlib.sha256() for _ in range(width)]
        # One function per row, made ahead, since it runs at every step of every episode.
        self.writers = [_writer(space, self.batch, row, self._hashes[row].update) for row in range(width)]

    def absorb(self, row: int, observations: np.ndarray) -> None:
        """Adds an episode's next observations [T, ...] to its digest, as writing each of them would."""
        self._hashes[row].update(np.ascontiguousarray(observations, self.batch.dtype).data)

    def digest(self, row: int) -> str:
        return self._hashes[row].hexdigest()[:32]


def _writer(
    space: Space[Any], batch: Batch, row: int, absorb: Callable[[Any], None]
) -> Callable[[Any], None]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return partial(_write_parts, [(key, _writer(space[key], batch[key], row, absorb)) for key in keys])
    view: np.ndarray = batch[row : row + 1]

    def write(observation: Any) -> None:
        view[0] = observation
        absorb(view)

    return write


def _write_parts(writers: list[tuple[Any, Callable[[Any], None]]], observation: Any) -> None:
    for key, write in writers:
        write(observation[key])
