"""Dict and Tuple actions as one vector, so that the loop, the store and archives need only arrays.

The vector holds the parts in the space's own order, each with its values as they are (not one-hot).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import BadInput


def is_composite(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def parts_of(space: Any) -> list[tuple[Any, Space[Any]]]:
    """Of a Dict by key, or of a Tuple by index."""
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _leaves(space: Space[Any], path: str = "") -> Iterator[tuple[str, Any]]:
    if is_composite(space):
        for key, part in parts_of(space):
            yield from _leaves(part, f"{path}/{key}")
    elif space.shape is None:
        raise BadInput(
            f"Actions in {space} are not supported. Wrap the environment so that it takes Box, Discrete, "
            "MultiDiscrete or MultiBinary actions, or a Dict or Tuple of those."
        )
    else:
        yield path, space


def packed_form(space: Space[Any]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of one action. Those of any other space than Dict and Tuple are its own."""
    leaves = [leaf for _, leaf in _leaves(space)]
    if not is_composite(space):
        return leaves[0].shape, leaves[0].dtype
    # Floats even for whole numbers, or a policy's NaN would become one before the loop could see it.
    return (sum(math.prod(leaf.shape) for leaf in leaves),), np.dtype(np.float64)


def pack(space: Space[Any], action: Any, read: Callable[[Any, Space[Any]], np.ndarray]) -> np.ndarray:
    """One Dict or Tuple action, given as `step` takes it. `read` checks a part and gives its numbers."""
    parts = parts_of(space)
    try:
        values = [action[key] for key, _ in parts] if len(action) == len(parts) else None
    except (TypeError, LookupError):
        values = None
    if values is None:
        kind = "a dictionary with those keys" if isinstance(space, Mapping) else "a tuple of those parts"
        raise BadInput(f"The policy gave {action!r:.100} for actions in {space}. Make it return {kind}.")
    numbers = [read(value, part).ravel() for value, (_, part) in zip(values, parts, strict=True)]
    return np.concatenate(numbers, dtype=np.float64)


def columns(space: Space[Any], actions: np.ndarray) -> dict[str, np.ndarray]:
    """The parts of many actions, by paths such as `/move/0`. A simple space has the one path ``."""
    if not is_composite(space):
        return {"": actions}
    found, start = {}, 0
    for path, leaf in _leaves(space):
        stop = start + math.prod(leaf.shape)
        found[path] = actions[:, start:stop].reshape(len(actions), *leaf.shape).astype(leaf.dtype)
        start = stop
    return found


def step_arguments(actions: np.ndarray, space: Space[Any]) -> Any:
    """Rows to hand to `step`: plain integers for a discrete space, and a copy in case it is changed."""
    if isinstance(space, spaces.Discrete):
        return actions.tolist()
    if isinstance(space, spaces.Box) or not is_composite(space):
        return actions.copy()
    return _nest(space, iter(columns(space, actions).values()))


def _nest(space: Space[Any], leaves: Iterator[np.ndarray]) -> Any:
    if not is_composite(space):
        return step_arguments(next(leaves), space)
    rows = zip(*(_nest(part, leaves) for _, part in parts_of(space)), strict=True)
    if isinstance(space, spaces.Dict):
        return [dict(zip(space.spaces, row, strict=True)) for row in rows]
    return list(rows)
