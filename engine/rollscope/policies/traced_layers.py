"""The layers that Keras and torch share, on the tensors of a `Tracer`. Weights are in torch's layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from rollscope.policies.activations import Activation
from rollscope.policies.convolutions import Conv
from rollscope.policies.graphs import Function, Pad, Pool
from rollscope.policies.layers import Dense
from rollscope.policies.tracing import MOST_CHOICES, Tensor, Untranslatable

Pair = tuple[int, int]
Margins = tuple[Pair, Pair]
"""Above and below, then left and right."""


def pair(sizes: Any) -> Pair:
    first, second = (list(sizes) * 2)[:2] if isinstance(sizes, list | tuple) else (sizes, sizes)
    return int(first), int(second)


def axis_of(x: Tensor, axis: int) -> int:
    rank = max(len(x.shape), 1)
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of the shape {list(x.shape)} has no axis {axis}")
    return axis % rank


def dense(x: Tensor, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(f"a layer of the shape {list(weight.shape)} is given {list(x.shape)}")
    x.tracer.spend(weight.shape)
    rows = () if x.size == x.shape[-1] else (x.size // x.shape[-1],)
    layer = Dense(weight, None if bias is None else bias.reshape(len(weight)))
    y = x.tracer.run(layer, [x.reshape(*rows, -1)], (*rows, len(weight)), x.shape[-1])
    return y.reshape(*x.shape[:-1], len(weight))


def activate(x: Tensor, name: str) -> Tensor:
    ending = name if name in ("tanh", "sigmoid") else "tanh" if name in ("softsign", "hardtanh") else "linear"
    return x.tracer.run(Activation(name), [x.reshape(-1)], (x.size,), ending=ending).reshape(*x.shape)


def above_zero(x: Tensor, otherwise: Tensor) -> Tensor:
    return x.tracer.apply("where", x.tracer.apply("greater", x, 0), x, otherwise)


def elu(x: Tensor, alpha: float) -> Tensor:
    return activate(x, "elu") if alpha == 1 else above_zero(x, activate(x, "elu") * alpha)


def gelu(x: Tensor, is_approximate: bool) -> Tensor:
    if not is_approximate:
        return activate(x, "gelu")
    return x * 0.5 * (activate((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi), "tanh") + 1)


def clip(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    x = x if low is None else x.tracer.apply("maximum", x, low)
    return x if high is None else x.tracer.apply("minimum", x, high)


def reduce(x: Tensor, name: str, axes: int | Sequence[int] | None = None, keep: bool = False) -> Tensor:
    """No axes means all of them."""
    listed = [axes] if isinstance(axes, int) else axes or range(len(x.shape))
    chosen = sorted({axis_of(x, axis) for axis in listed}) if x.shape else []
    others = [axis for axis in range(len(x.shape)) if axis not in chosen]
    count = math.prod(x.shape[axis] for axis in others)
    rows = x.permute(*others, *chosen).reshape(count, -1).copy()
    x.tracer.reduces_batch |= not x.is_constant and chosen == [0] and x.size == count > 1
    are_choices = name == "argmax" and count <= MOST_CHOICES
    scores = tuple(rows.view(itemgetter(row)) for row in range(count)) if are_choices else ()
    y = x.tracer.run(Function(name), [rows], (count,), scores=scores)
    return y.reshape(
        *(1 if axis in chosen else size for axis, size in enumerate(x.shape) if keep or axis in others)
    )


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    axis = axis_of(x, axis)
    x.tracer.reduces_batch |= x.shape[axis] == 1 < x.size
    rows = x.view(lambda places: places.swapaxes(axis, -1))
    y = x.tracer.run(Function("softmax"), [rows], rows.shape, ending="softmax")
    return y.view(lambda places: places.swapaxes(axis, -1))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x - reduce(x, "logsumexp", axis, keep=True)


def standardise(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    centred = x - reduce(x, "mean", axes, keep=True)
    return centred / x.tracer.apply("sqrt", reduce(centred * centred, "mean", axes, keep=True) + epsilon)


def affine(x: Tensor, scale: Any, offset: Any) -> Tensor:
    x = x if scale is None else x * scale
    return x if offset is None else x + offset


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    joined, axis = parts[0].tracer.join(parts), axis_of(parts[0], axis)
    ends = np.cumsum([part.size for part in parts])

    def arrange(places: np.ndarray) -> np.ndarray:
        pieces = zip(np.split(places, ends[:-1]), parts, strict=True)
        return np.concatenate([piece.reshape(part.shape) for piece, part in pieces], axis)

    return joined.view(arrange)


def one_hot(x: Tensor, count: int) -> Tensor:
    x.tracer.spend((count,))
    return x.tracer.apply("equal", x.tracer.apply("trunc", x).reshape(*x.shape, 1), np.arange(count))


def pad(x: Tensor, margins: Margins, value: float = 0) -> Tensor:
    """Of [batch, channels, height, width], like the two below."""
    if len(x.shape) < 3:
        raise ValueError(f"a layer for pictures is given {list(x.shape)}")
    if math.prod(x.shape[:-3]) != 1:
        raise Untranslatable("a convolution over several pictures at once")
    if not np.any(margins):
        return x
    size = [length + sum(ends) for length, ends in zip(x.shape[-2:], margins, strict=True)]
    y = x.tracer.run(Pad((*margins[1], *margins[0]), value), [x.reshape(*x.shape[-3:])], (x.shape[-3], *size))
    return y.reshape(*x.shape[:-2], *size)


def _windows(size: Sequence[int], window: Sequence[int], stride: Pair) -> list[int]:
    if min(*window, *stride) < 1:
        raise ValueError("a window or a stride is not positive")
    return [(length - width) // step + 1 for length, width, step in zip(size, window, stride, strict=True)]


def convolve(
    x: Tensor, weight: np.ndarray, bias: np.ndarray | None, stride: Pair, margins: Margins
) -> Tensor:
    x = pad(x, margins)
    if weight.ndim != 4 or x.shape[-3] != weight.shape[1]:
        raise ValueError(f"a convolution of the shape {list(weight.shape)} is given {list(x.shape)}")
    x.tracer.spend(weight.shape)
    shape = (len(weight), *_windows(x.shape[-2:], weight.shape[2:], stride))
    layer = Conv(Dense(weight, None if bias is None else bias.reshape(len(weight))), stride)
    return x.tracer.run(layer, [x.reshape(*x.shape[-3:])], shape, weight[0].size).reshape(
        *x.shape[:-3], *shape
    )


def pool(
    x: Tensor, kind: Literal["max", "avg"], window: Pair, stride: Pair, margins: Margins, counts_margins: bool
) -> Tensor:
    padded = pad(x, margins, -math.inf if kind == "max" else 0)
    size = _windows(padded.shape[-2:], window, stride)
    operands, shape = [padded.reshape(*padded.shape[-3:])], (x.shape[-3], *size)
    y = x.tracer.run(Pool(kind, window, stride), operands, shape, math.prod(window)).reshape(
        *x.shape[:-3], *shape
    )
    if kind == "max" or counts_margins or not np.any(margins):
        return y
    shares = []
    for count, width, step, (before, _), length in zip(
        size, window, stride, margins, x.shape[-2:], strict=True
    ):
        starts = np.arange(count) * step - before
        shares.append((np.minimum(starts + width, length) - np.maximum(starts, 0)) / width)
    return y / np.outer(*shares)


def gates(x: Tensor, count: int) -> list[Tensor]:
    """Equal parts of the last axis."""
    width = x.shape[-1] // count
    return [x.view(itemgetter((..., slice(at * width, (at + 1) * width)))) for at in range(count)]
