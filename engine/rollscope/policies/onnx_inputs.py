"""Brings an environment's observations into the shapes that a graph's inputs have."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.onnx_models import Port
from rollscope.policies.flattening import flattener
from rollscope.policies.onnx_runner import batch_axis
from rollscope.policies.protocol import Batch

Reader = Callable[[Batch], np.ndarray]


@dataclass(frozen=True)
class PortRole:
    port: Port
    kind: str
    source: str = ""
    """The key of a dictionary observation, or the output that feeds a state."""


def plain_name(name: str) -> str:
    """Lower case, with underscores for punctuation and without TensorFlow's `:0`."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower().removesuffix(":0")).strip("_")


def row_shape(port: Port, rows: int | None) -> tuple[int, ...]:
    """The shape for one episode, without leading ones. `rows` is the graph's fixed batch size."""
    sizes = [size for size in port.shape if isinstance(size, int)]
    if batch_axis(port) is None and rows in sizes:
        sizes.remove(rows)
    while sizes[:1] == [1]:
        sizes.pop(0)
    return tuple(sizes)


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and sorted(shape)[-2] >= 16


def readers(
    roles: Sequence[PortRole], rows: int | None, space: Space[Any], pixel_scale: float
) -> dict[str, Reader]:
    """A function for each input, from a batch of observations to its values."""
    if len(roles) == 1 and not roles[0].source and _key_named(roles[0].port, space) is None:
        return {roles[0].port.name: reader(roles[0].port, rows, space, pixel_scale)}
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise BadInput(
            f"The inputs {', '.join(role.port.name for role in roles)} take parts of the observation, but "
            f"the environment gives one {Layout.of(space)}. Say what each takes with --set input.NAME=…."
        )

    def part(key: Any, read: Reader) -> Reader:
        return lambda batch: read(batch[key])

    keys = [_key(role, position, rows, space) for position, role in enumerate(roles)]
    return {
        role.port.name: part(key, reader(role.port, rows, space[key], pixel_scale))
        for role, key in zip(roles, keys, strict=True)
    }


def _key_named(port: Port, space: Space[Any]) -> str | None:
    """The longest key that ends the input's name, as in `obs_desired_goal`, and has the input's size."""
    keys = space.keys() if isinstance(space, spaces.Dict) else ()
    named = [key for key in keys if f"_{plain_name(port.name)}".endswith(f"_{plain_name(key)}")]
    key = max(named, key=len, default=None)
    # An input called `observation` may also be the whole dictionary, flattened.
    whole = math.prod(size for size in port.shape[1:] if isinstance(size, int)) == Layout.of(space).width
    return None if whole and len(keys) > 1 else key


def _key(role: PortRole, position: int, rows: int | None, space: spaces.Dict | spaces.Tuple) -> Any:
    parts: dict[Any, Space[Any]] = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
    if role.source:
        fitting = [key for key in parts if str(key) == role.source]
    elif isinstance(space, spaces.Tuple):
        fitting = [position] if position in parts else []
    elif (named := _key_named(role.port, space)) is not None:
        fitting = [named]
    else:
        width = math.prod(row_shape(role.port, rows))
        fitting = [key for key, part in parts.items() if math.prod(part.shape or ()) == width]
    if len(fitting) != 1:
        raise BadInput(
            f"The input {role.port} matches no single part of the observation {Layout.of(space)}. "
            f"Choose one with --set input.{role.port.name}=observation:KEY."
        )
    return fitting[0]


def reader(port: Port, rows: int | None, space: Space[Any], pixel_scale: float = 1) -> Reader:
    """Discrete values are given as they are or one-hot, and images with their channels first or last."""
    wanted, given = row_shape(port, rows), space.shape
    if given is not None and math.prod(given) == math.prod(wanted):
        solid, offered = [size for size in wanted if size > 1], [size for size in given if size > 1]
        turned = len(solid) > 1 and solid != offered
        if not turned or (len(offered) == 3 and solid == [offered[2], *offered[:2]]):
            scale = np.float32(pixel_scale if space.dtype == np.uint8 and is_image(given) else 1)
            arrange: Reader = (lambda batch: np.moveaxis(batch, -1, 1)) if turned else np.asarray
            return arrange if scale == 1 else lambda batch: arrange(batch) / scale
    elif len(wanted) <= 1 and Layout.of(space).width == math.prod(wanted):
        return flattener(space)
    raise BadInput(
        f"The input {port} does not fit the environment's {Layout.of(space)}. Choose the environment that "
        "the policy was trained on, and add its wrappers in a --plugin."
    )
