"""From the environment's observations to a network's input: flattening, filters and histories."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from rollscope.policies import flattening
from rollscope.policies.protocol import Batch

# (inputs, previous actions as numbers, previous rewards) -> inputs, each [episodes, width]. One serves one
# batch of episodes, and keeps their history.
Running: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def leaves(space: Space[Any], sort: bool) -> Iterator[tuple[tuple[Any, ...], Space[Any]]]:
    """The simple spaces inside a space, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = range(len(space)) if isinstance(space, spaces.Tuple) else space.keys()
        for key in sorted(keys) if sort else keys:
            yield from (((key, *path), leaf) for path, leaf in leaves(space[key], sort))
    else:
        yield (), space


def flattener(space: Space[Any], sort: bool = False) -> Callable[[Batch], np.ndarray]:
    """As Gymnasium's, but a nested space gives float32, and with `sort` its keys are taken in order."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return flattening.flattener(space)
    parts = [(path, flattening.flattener(leaf)) for path, leaf in leaves(space, sort)]

    def joined(batch: Batch) -> np.ndarray:
        return np.concatenate(
            [flatten(_at(batch, path)) for path, flatten in parts], axis=1, dtype=np.float32
        )

    return joined


def _at(batch: Batch, path: Sequence[Any]) -> np.ndarray:
    for key in path:
        batch = batch[key]
    return batch


@dataclass(frozen=True)
class Normalise:
    """RLlib's `MeanStdFilter`, frozen."""

    moments: tuple[tuple[np.ndarray, np.ndarray] | None, ...]
    """The mean and standard deviation of the whole input, or of each part. Discrete parts have none."""
    centre: bool
    scale: bool
    clip: float | None
    epsilon: float
    keeps_type: bool

    def start(self, widths: Sequence[int]) -> Running:
        """`widths` are those of the observation's parts."""
        parts, end = [], 0
        for index, moments in enumerate(self.moments):
            width = widths[index] if moments is None else len(moments[0])
            parts += [(slice(end, end + width), moments[0], moments[1] + self.epsilon)] if moments else []
            end += width

        def normalise(x: np.ndarray, *_: np.ndarray) -> np.ndarray:
            if x.shape[1] != end:
                raise ValueError(f"its observation filter takes {end} numbers, not {x.shape[1]}")
            result = x.astype(x.dtype if self.keeps_type else np.float32)
            for columns, mean, deviation in parts:
                y = x[:, columns] - mean if self.centre else x[:, columns]
                y = y / deviation if self.scale else y
                result[:, columns] = y.clip(-self.clip, self.clip) if self.clip else y
            return result

        return normalise


@dataclass(frozen=True)
class Bytes:
    """RLlib takes any observation of 128 numbers for an Atari's memory, and scales it."""

    wraps: bool
    """Up to Ray 1.2 the subtraction is done in bytes, and wraps around."""

    def start(self, widths: Sequence[int]) -> Running:
        return lambda x, *_: ((x if self.wraps else x.astype(np.float32)) - 128) / np.float32(128)


class _Window:
    """The last values side by side, oldest first. Before the first come zeros, or copies of it."""

    def __init__(self, length: int, repeat_first: bool) -> None:
        self._length, self._repeat_first = length, repeat_first
        self._values: np.ndarray | None = None

    def push(self, value: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        if self._values is None:
            self._values = np.tile(value if self._repeat_first else np.zeros_like(value), self._length)
        self._values = np.concatenate([self._values[..., value.shape[-1] :], value], axis=-1)
        return self._values


@dataclass(frozen=True)
class Stack:
    """The last observations, ending with the current one."""

    frames: int
    repeat_first: bool
    channels: int | None = None
    """Images are stacked along their channels."""

    def start(self, widths: Sequence[int]) -> Running:
        window = _Window(self.frames, self.repeat_first)
        return lambda x, *_: window.push(x.reshape(len(x), -1, self.channels or x.shape[1])).reshape(
            len(x), -1
        )


@dataclass(frozen=True)
class Recall:
    """Appends so many previous actions, then so many previous rewards."""

    actions: int
    rewards: int
    blank_start: bool = False
    """Whether the actions before an episode are all zeros. Otherwise they are action 0, one-hot."""

    def start(self, widths: Sequence[int] = ()) -> Running:
        actions, rewards = _Window(self.actions, repeat_first=True), _Window(self.rewards, repeat_first=True)
        blank = self.blank_start

        def recall(x: np.ndarray, action: np.ndarray, reward: np.ndarray) -> np.ndarray:
            nonlocal blank
            action, blank = np.zeros_like(action) if blank else action, False
            parts = [x, actions.push(action)] if self.actions else [x]
            return np.concatenate([*parts, rewards.push(reward)] if self.rewards else parts, axis=1)

        return recall


Input: TypeAlias = Normalise | Bytes | Stack | Recall
