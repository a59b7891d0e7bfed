"""`gymnasium.spaces.flatten` for a whole batch of observations at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.policies.protocol import Batch


def flattener(space: Space[Any], sort: bool = False) -> Callable[[Batch], np.ndarray]:
    """A function from a batch to [episodes, width], with discrete values one-hot. `sort` orders the keys."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        parts = [(key, flattener(space[key], sort)) for key in (sorted(keys) if sort else keys)]
        return lambda batch: np.concatenate([flatten(batch[key]) for key, flatten in parts], axis=1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        branches = np.repeat(np.arange(len(sizes)), sizes)
        values = np.concatenate([np.arange(size) for size in sizes]) + np.ravel(space.start)[branches]
        return lambda batch: (batch.reshape(len(batch), -1)[:, branches] == values).astype(np.float32)
    return lambda batch: batch.reshape(len(batch), -1)


def leaves(space: Space[Any], sort: bool = False) -> list[Space[Any]]:
    """The simple spaces inside a space, in the order in which they are flattened."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [space]
    keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return [leaf for key in (sorted(keys) if sort else keys) for leaf in leaves(space[key], sort)]
