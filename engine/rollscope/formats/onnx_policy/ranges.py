"""The range to which a graph's last operations hold an output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.files.onnx_models import attributes_of, constants_of, last_operation

if TYPE_CHECKING:
    from onnx import ModelProto

Span = tuple[np.ndarray, np.ndarray]

_SQUASHING = {"Tanh": (-1.0, 1.0), "Sigmoid": (0.0, 1.0)}
# The exporter writes a clip between two tensors as a minimum of a maximum.
_MONOTONE: dict[str, Any] = {
    "Mul": np.multiply,
    "Add": np.add,
    "Sub": np.subtract,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
}


def span_of(model: ModelProto, value: str) -> Span | None:
    """The lowest and highest values, or None if the graph does not bound them."""
    with np.errstate(all="ignore"):
        ends = np.broadcast_arrays(*_ends(model, constants_of(model), value, 16))
    low, high = np.minimum(*ends).ravel(), np.maximum(*ends).ravel()
    return (low, high) if (np.abs([low, high]) < 1e6).all() and (low < high).all() else None


def _ends(model: ModelProto, constants: Any, value: str, depth: int) -> tuple[Any, ...]:
    node = last_operation(model, value) if depth else None
    if node is None:
        return -np.inf, np.inf
    if node.op_type == "Clip":
        limits = [*map(constants.get, node.input[1:]), *attributes_of(node).values()]
        if len(limits) == 2 and not any(limit is None for limit in limits):
            return tuple(
                np.clip(end, *sorted(limits)) for end in _ends(model, constants, node.input[0], depth - 1)
            )
    variable = [name for name in node.input if name not in constants]
    if node.op_type in _MONOTONE and len(node.input) == 2 and len(variable) == 1:
        return tuple(
            _MONOTONE[node.op_type](*(constants.get(name, end) for name in node.input))
            for end in _ends(model, constants, variable[0], depth - 1)
        )
    return _SQUASHING.get(node.op_type, (-np.inf, np.inf))


def is_between(span: Span, low: Any, high: Any) -> bool:
    return all(np.allclose(own, other, atol=1e-4) for own, other in zip(span, (low, high), strict=True))
