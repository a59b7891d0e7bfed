"""The TensorFlow operations that occur on the way to an ML-Agents action, on NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rollscope.files.tensorflow_graphs import DTYPES, GraphNode
from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend

Operation = Callable[..., Any]

# The sizes in a graph are its author's, so those that decide an allocation are checked.
_MOST_NUMBERS = 1 << 24


def _bounded(*sizes: int) -> None:
    if math.prod(abs(int(size)) for size in sizes) > _MOST_NUMBERS:
        raise ValueError(f"the graph asks for a tensor of shape {[int(size) for size in sizes]}")


def _range(start: Any, limit: Any, step: Any) -> np.ndarray:
    _bounded((limit - start) / step)
    return np.arange(start, limit, step)


def _one_hot(indices: np.ndarray, depth: Any, on: Any, off: Any) -> np.ndarray:
    _bounded(indices.size, depth)
    return np.where(indices[..., None] == np.arange(depth), on, off)


def slices_of(node: GraphNode, begin: np.ndarray, end: np.ndarray, strides: np.ndarray) -> tuple[Any, ...]:
    """A `StridedSlice` as a NumPy index. Its attributes have one bit per axis."""
    index: list[Any] = []
    for axis, (start, stop, step) in enumerate(
        zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)
    ):
        open_start, open_end, single, rest, new = (
            node.attribute(f"{name}_mask", 0) >> axis & 1
            for name in ("begin", "end", "shrink_axis", "ellipsis", "new_axis")
        )
        between = slice(None if open_start else start, None if open_end else stop, step)
        index.append(... if rest else None if new else start if single else between)
    return tuple(index)


def _strided_slice(node: GraphNode) -> Operation:
    known: dict[bytes, tuple[Any, ...]] = {}

    def take(x: np.ndarray, begin: np.ndarray, end: np.ndarray, strides: np.ndarray) -> np.ndarray:
        key = begin.tobytes() + end.tobytes() + strides.tobytes()
        if key not in known:
            known[key] = slices_of(node, begin, end, strides)
        return x[known[key]]

    return take


def _matmul(node: GraphNode) -> Operation:
    turn_a, turn_b = node.attribute("transpose_a"), node.attribute("transpose_b")
    return (lambda a, b: (a.T if turn_a else a) @ (b.T if turn_b else b)) if turn_a or turn_b else np.matmul


def _reduction(reduce: Operation) -> Callable[[GraphNode], Operation]:
    def make(node: GraphNode) -> Operation:
        keep = node.attribute("keep_dims", False)
        return lambda x, axes: reduce(x, tuple(np.ravel(axes)), keepdims=keep)

    return make


def _windows(node: GraphNode, x: np.ndarray, size: tuple[int, ...], fill: float) -> np.ndarray:
    """[batch, rows, columns, channels, *size], from images with their channels last."""
    strides = node.attribute("strides")[1:3]
    if node.attribute("padding") == b"SAME":
        spare = [max(k - (n % s or s), 0) for n, k, s in zip(x.shape[1:3], size, strides, strict=True)]
        _bounded(*spare)
        x = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in spare), (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, size, (1, 2))[:, :: strides[0], :: strides[1]]


def _convolution(node: GraphNode) -> Operation:
    if node.attribute("data_format", b"NHWC") != b"NHWC" or set(node.attribute("dilations", (1,))) != {1}:
        raise ValueError("it has a dilated or channels-first convolution")
    return lambda x, kernel: np.tensordot(
        _windows(node, x, kernel.shape[:2], 0), kernel, ((4, 5, 3), (0, 1, 2))
    )


def _max_pool(node: GraphNode) -> Operation:
    return lambda x: _windows(node, x, node.attribute("ksize")[1:3], -np.inf).max((4, 5))


def _split(node: GraphNode) -> Operation:
    parts = node.attribute("num_split")
    _bounded(parts, parts)
    return lambda axis, x: np.split(x, parts, int(axis))


def _cast(node: GraphNode) -> Operation:
    dtype = DTYPES[node.attribute("DstT")]
    return lambda x: np.asarray(x).astype(dtype)


def _pack(node: GraphNode) -> Operation:
    axis = node.attribute("axis", 0)
    return lambda *parts: np.stack(parts, axis)


_NUMPY = Backend()
_PLAIN: dict[str, Operation] = {
    "Add": np.add,
    "AddV2": np.add,
    "BiasAdd": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Pow": np.power,
    "Neg": np.negative,
    "Square": np.square,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
    "Softmax": _NUMPY.softmax,
    **{name: activation(_NUMPY, name) for name in ("Sigmoid", "Tanh", "Relu", "Elu", "Selu", "Softplus")},
    "ClipByValue": np.clip,
    "Shape": lambda x: np.array(np.shape(x), np.int32),
    "Rank": lambda x: np.int32(np.ndim(x)),
    "Reshape": np.reshape,
    "Transpose": np.transpose,
    "ExpandDims": lambda x, axis: np.expand_dims(x, int(axis)),
    "ConcatV2": lambda *parts: np.concatenate(parts[:-1], int(parts[-1])),
    "Range": _range,
    "OneHot": _one_hot,
    # An array that holds one step of a recurrence, with time as its first axis.
    "TensorArrayReadV3": lambda steps: steps[0],
    "TensorArrayWriteV3": lambda value: value[None],
}
_CONFIGURED: dict[str, Callable[[GraphNode], Operation]] = {
    "MatMul": _matmul,
    "StridedSlice": _strided_slice,
    "Sum": _reduction(np.sum),
    "Mean": _reduction(np.mean),
    "Conv2D": _convolution,
    "MaxPool": _max_pool,
    "Split": _split,
    "Cast": _cast,
    "Pack": _pack,
}


def operation_for(node: GraphNode) -> Operation | None:
    """`Split` gives a list of arrays; every other operation gives one."""
    return _CONFIGURED[node.op](node) if node.op in _CONFIGURED else _PLAIN.get(node.op)
