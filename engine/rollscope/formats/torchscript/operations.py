"""The torch operations that are translated, with torch's own names and arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from rollscope.files import limits
from rollscope.policies import traced_layers as layers
from rollscope.policies.traced_layers import activate, axis_of, pair, reduce
from rollscope.policies.tracing import Tensor, TooLarge, Tracer, Untranslatable

# torch's numbers for its types.
FLOAT, _BOOL, _INTEGERS = 6, 11, range(5)


def _array(tensor: Tensor | None) -> np.ndarray | None:
    return None if tensor is None else tensor.array


def _each(name: str, *operands: Any) -> Tensor:
    tracer = next((one.tracer for one in operands if isinstance(one, Tensor)), None)
    if tracer is None:
        raise TypeError
    return tracer.apply(name, *operands)


def _sum(name: str, x: Any, other: Any, alpha: float = 1) -> Tensor:
    return _each(name, x, other if alpha == 1 else other * alpha)


def _divide(x: Any, other: Any, rounding_mode: str | None = None) -> Tensor:
    quotient = _each("divide", x, other)
    return _each({"floor": "floor", "trunc": "trunc"}[rounding_mode], quotient) if rounding_mode else quotient


def _to(x: Tensor, *args: Any, dtype: int | None = None, copy: bool = False, **_: Any) -> Tensor:
    dtype = next((one for one in args if type(one) is int), dtype)
    if dtype == _BOOL:
        return _each("not_equal", x, 0)
    # A copy is asked for last, or before the memory format.
    x = x.copy() if copy or [one for one in args if type(one) is bool][1:] == [True] else x
    return _each("trunc", x) if dtype in _INTEGERS and not x.storage.content.scores else x


def _flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return x.reshape(*x.shape[: axis_of(x, start_dim)], -1, *x.shape[axis_of(x, end_dim) + 1 :])


def _squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    axes = range(len(x.shape)) if dim is None else [axis_of(x, int(one)) for one in np.ravel(dim)]
    return x.reshape(*(size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes))


def _unsqueeze(x: Tensor, dim: int) -> Tensor:
    return x.reshape(*np.expand_dims(np.broadcast_to(0, x.shape), dim).shape)


def _along(x: Tensor, dim: int, index: Any) -> Tensor:
    return x.view(lambda places: places[(slice(None),) * axis_of(x, dim) + (index,)])


def _slice(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return _along(x, dim, slice(start, end, step))


def _split(x: Tensor, split_size: int | Sequence[int], dim: int = 0) -> list[Tensor]:
    length = x.shape[axis_of(x, dim)]
    if not isinstance(split_size, int) and sum(split_size) != length:
        raise ValueError(f"{length} numbers are split into {sum(split_size)}")
    if isinstance(split_size, int) and length > limits.PROGRAM_OPERATIONS * split_size > 0:
        raise TooLarge(f"{limits.PROGRAM_OPERATIONS:,} parts of a tensor")
    starts = range(0, length, split_size) if isinstance(split_size, int) else np.cumsum([0, *split_size[:-1]])
    return [_slice(x, dim, start, end) for start, end in zip(starts, [*starts[1:], length], strict=True)]


def _expand(x: Tensor, size: Sequence[int], implicit: bool = False) -> Tensor:
    own = (1,) * (len(size) - len(x.shape)) + x.shape
    return x.expand(tuple(old if new == -1 else new for old, new in zip(own, size, strict=True)))


def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    x.tracer.spend([x.size, math.prod(repeats)])
    return x.view(lambda places: np.tile(places, repeats)).copy()


def _broadcast(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [one.expand(np.broadcast_shapes(*(one.shape for one in tensors))) for one in tensors]


def _lookup(table: Tensor, indices: Tensor, dim: int = 0) -> Tensor:
    """`index_select` with indices of any shape."""
    if indices.is_constant:
        table.tracer.spend([indices.size, table.size // table.shape[axis_of(table, dim)]])
        return _along(table, dim, indices.array.astype(int)).copy()
    if dim:
        raise Untranslatable("indices that depend on the observation")
    rows = layers.dense(layers.one_hot(indices, table.shape[0]), table.reshape(table.shape[0], -1).array.T)
    return rows.reshape(*indices.shape, *table.shape[1:])


def _indexed_axis(indices: Sequence[Tensor | None]) -> tuple[Tensor, int]:
    given = [(one, dim) for dim, one in enumerate(indices) if one is not None]
    if len(given) != 1:
        raise Untranslatable("indices on several axes")
    index = given[0][0]
    # Every tensor is held as floats, so a mask cannot be told from indices that are all 0 or 1.
    if not index.content.scores and index.array.max() <= 1:
        raise Untranslatable("indices that may be a mask")
    return given[0]


def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    if accumulate:
        raise Untranslatable("the operation index_put with accumulate")
    (index, dim), changed = _indexed_axis(indices), x.copy()
    x.tracer.spend([index.size, x.size // x.shape[axis_of(x, dim)]])
    _along(changed, dim, index.array.astype(int)).write(values)
    return changed


def _variance(x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False) -> Tensor:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    centred = x - reduce(x, "mean", dim, keep=True)
    squares = reduce(centred * centred, "sum", dim, keepdim)
    return squares / (x.size // squares.size - unbiased)


def _matmul(x: Tensor, other: Tensor) -> Tensor:
    if len(other.shape) == 1:
        return _squeeze(_matmul(x, other.reshape(-1, 1)), -1)
    if other.is_constant and len(other.shape) == 2:
        return layers.dense(x, other.array.T)
    if len(x.shape) == 1:
        return _squeeze(_matmul(x.reshape(1, -1), other), -2)
    if x.shape[-1] != other.shape[-2]:
        raise ValueError(f"{list(x.shape)} is multiplied with {list(other.shape)}")
    return reduce(_unsqueeze(x, -1) * _unsqueeze(other, -3), "sum", -2)


def _addmm(offset: Tensor, x: Tensor, other: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    if (
        (beta, alpha) == (1, 1)
        and offset.is_constant
        and other.is_constant
        and offset.shape == other.shape[1:]
    ):
        return layers.dense(x, other.array.T, offset.array)
    return offset * beta + _matmul(x, other) * alpha


def _reduction(name: str, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return reduce(x, name, dim, keepdim)


def _extreme(name: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return _each(f"{name}imum", x, dim)
    best = reduce(x, name, dim, keepdim)
    return best if dim is None else (best, reduce(x if name == "max" else x * -1, "argmax", dim, keepdim))


def _norm(x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if p not in (2, None):
        raise Untranslatable(f"a norm of the order {p}")
    return _each("sqrt", reduce(x * x, "sum", dim, keepdim))


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if (scale, input_scale) == (1, 1):
        return layers.elu(x, alpha)
    return layers.above_zero(x, activate(x * input_scale, "elu") * alpha) * scale


def _hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    return activate(x, "hardtanh") if (min_val, max_val) == (-1, 1) else layers.clip(x, min_val, max_val)


def _per_channel(x: Tensor, values: Tensor | None) -> Tensor | None:
    if values is not None and values.size not in (1, *x.shape[1:2]):
        raise ValueError(f"a layer of {values.size} channels is given {list(x.shape)}")
    return values and values.reshape(-1, *(1,) * (len(x.shape) - 2))


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, _: Any, eps: float, *__: Any
) -> Tensor:
    if training or mean is None:
        raise Untranslatable("batch_norm with the statistics of each batch, as in training mode")
    deviation = _per_channel(x, _each("sqrt", variance + eps))
    return layers.affine(
        (x - _per_channel(x, mean)) / deviation, _per_channel(x, weight), _per_channel(x, bias)
    )


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    if x.shape[-len(shape) :] != tuple(shape):
        raise ValueError(f"a layer norm of the shape {list(shape)} is given {list(x.shape)}")
    return layers.affine(layers.standardise(x, range(-len(shape), 0), eps), weight, bias)


def _group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    y = layers.standardise(x.reshape(x.shape[0], groups, -1), [-1], eps).reshape(*x.shape)
    return layers.affine(y, _per_channel(x, weight), _per_channel(x, bias))


def _dropout(x: Tensor, p: float, train: bool) -> Tensor:
    if train and p:
        raise Untranslatable("dropout in training mode")
    return x


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    if pair(dilation) != (1, 1) or groups != 1:
        raise Untranslatable("a dilated or grouped convolution")
    is_line = len(weight.shape) == 3
    kernel = weight.array[:, :, None] if is_line else weight.array
    if padding == "same":
        above, left = (((size - 1) // 2, size // 2) for size in kernel.shape[2:])
    else:
        above, left = ((size, size) for size in pair(0 if padding == "valid" else padding))
    if not is_line:
        return layers.convolve(x, kernel, _array(bias), pair(stride), (above, left))
    return _squeeze(
        layers.convolve(_unsqueeze(x, -2), kernel, _array(bias), pair(stride), ((0, 0), left)), -2
    )


def _convolution(*args: Any) -> Tensor:
    if args[6]:
        raise Untranslatable("a transposed convolution")
    return _convolve(*(*args[:6], args[8]))


def _pool(
    kind: Literal["max", "avg"],
    x: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    ceil: bool,
    counts: bool = True,
) -> Tensor:
    if ceil:
        raise Untranslatable("pooling with ceil_mode or a divisor")
    above, left = pair(padding)
    return layers.pool(x, kind, pair(size), pair(stride or size), ((above, above), (left, left)), counts)


def _max_pool(
    x: Tensor, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Tensor:
    if pair(dilation) != (1, 1):
        raise Untranslatable("dilated pooling")
    return _pool("max", x, size, stride, padding, ceil_mode)


def _avg_pool(
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Tensor:
    return _pool("avg", x, size, stride, padding, ceil_mode or bool(divisor_override), count_include_pad)


def _adaptive_avg_pool(x: Tensor, size: Any) -> Tensor:
    for count in reversed(pair(size)):
        length = x.shape[-1]
        x.tracer.spend([count, length])
        rows, columns = np.ogrid[:count, :length]
        inside = (rows * length // count <= columns) & (columns * count < (rows + 1) * length)
        x = layers.dense(x, inside / inside.sum(axis=1, keepdims=True)).view(lambda at: at.swapaxes(-1, -2))
    return x


def _lstm_cell(x: Tensor, state: Sequence[Tensor], *weights: Any) -> tuple[Tensor, ...]:
    (hidden, cell), (new, old) = state, _both(x, state[0], *weights)
    admit, keep, candidate, emit = layers.gates(new + old, 4)
    cell = activate(keep, "sigmoid") * cell + activate(admit, "sigmoid") * activate(candidate, "tanh")
    return (activate(emit, "sigmoid") * activate(cell, "tanh")).reshape(*hidden.shape), cell


def _gru_cell(x: Tensor, hidden: Tensor, *weights: Any) -> Tensor:
    new, old = (layers.gates(one, 3) for one in _both(x, hidden, *weights))
    candidate = activate(new[2] + activate(new[0] + old[0], "sigmoid") * old[2], "tanh")
    return candidate + activate(new[1] + old[1], "sigmoid") * (hidden - candidate)


def _both(x: Tensor, hidden: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Any:
    return layers.dense(x, w_ih.array, _array(b_ih)), layers.dense(hidden, w_hh.array, _array(b_hh))


def _recurrent(
    x: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    depth: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """An LSTM, whose state has two parts, or a GRU."""
    count, parts = 4 if has_biases else 2, [state] if isinstance(state, Tensor) else state
    if bidirectional or len(weights) != depth * count:
        raise Untranslatable("a recurrent layer that is bidirectional or has projections")
    if len(x.shape) != 3:
        raise ValueError(f"a recurrent layer is given {list(x.shape)}")
    time, ends = int(batch_first), []
    steps = [_along(x, time, step) for step in range(x.shape[time])]
    for layer in range(depth):
        own, now = weights[layer * count : (layer + 1) * count], [_along(part, 0, layer) for part in parts]
        for step, row in enumerate(steps):
            row = _dropout(row, dropout, train and layer > 0)
            now = [*_lstm_cell(row, now, *own)] if len(now) == 2 else [_gru_cell(row, now[0], *own)]
            steps[step] = now[0]
        ends.append(now)
    return _stack(steps, time), *(_stack(part) for part in zip(*ends, strict=True))


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return layers.concatenate([_unsqueeze(one, dim) for one in tensors], dim)


def spaced(tracer: Tracer, name: str, args: Sequence[float]) -> Tensor:
    """`arange` or `linspace`."""
    if name == "linspace":
        tracer.spend([int(args[2])])
        return tracer.tensor(np.linspace(args[0], args[1], int(args[2])))
    start, end, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    tracer.spend([math.ceil((end - start) / step)])
    return tracer.tensor(np.arange(start, end, step))


def filled(tracer: Tracer, size: Sequence[int], value: float, **_: Any) -> Tensor:
    tracer.spend(size)
    return tracer.tensor(np.full(size, value, np.float32))


_EACH = {
    "mul": "multiply", "pow": "power", "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal",
    **{name: name for name in ("maximum", "minimum", "exp", "log", "sqrt", "abs", "sign", "floor", "round")},
    **{name: name for name in ("sin", "cos", "log1p", "expm1", "where")},
}  # fmt: skip
_ACTIVATIONS = ("relu", "tanh", "sigmoid", "silu", "selu", "mish", "relu6", "hardswish")
_REDUCTIONS = {
    "sum": "sum",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
    "argmax": "argmax",
    "logsumexp": "logsumexp",
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_each, function) for name, function in _EACH.items()},
    **{name: partial(activate, name=name) for name in _ACTIVATIONS},
    **{name: partial(_reduction, function) for name, function in _REDUCTIONS.items()},
    **dict.fromkeys(
        ("detach", "contiguous", "cpu", "cuda", "type_as", "data", "alias"), lambda x, *_, **__: x
    ),
    **dict.fromkeys(("dropout", "feature_dropout", "alpha_dropout"), _dropout),
    **dict.fromkeys(("view", "reshape"), lambda x, shape: x.reshape(*shape)),
    **dict.fromkeys(("view_as", "reshape_as"), lambda x, other: x.reshape(*other.shape)),
    **dict.fromkeys(("clamp", "clip"), lambda x, min=None, max=None: layers.clip(x, min, max)),
    **dict.fromkeys(
        ("cat", "concat", "concatenate"), lambda tensors, dim=0: layers.concatenate(tensors, dim)
    ),
    **dict.fromkeys(("split", "split_with_sizes"), _split),
    **dict.fromkeys(("matmul", "mm", "bmm", "mv"), _matmul),
    **dict.fromkeys(("conv1d", "conv2d"), _convolve),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _norm),
    **dict.fromkeys(("lstm", "gru"), _recurrent),
    "_convolution_mode": _convolve,
    "adaptive_avg_pool2d": _adaptive_avg_pool,
    "add": partial(_sum, "add"),
    "addmm": _addmm,
    "argmin": lambda x, dim=None, keepdim=False: reduce(x * -1, "argmax", dim, keepdim),
    "avg_pool2d": _avg_pool,
    "batch_norm": _batch_norm,
    "broadcast_tensors": _broadcast,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "chunk": lambda x, chunks, dim=0: _split(x, -(-x.shape[axis_of(x, dim)] // chunks), dim),
    "clamp_max": lambda x, max: layers.clip(x, None, max),
    "clamp_min": lambda x, min: layers.clip(x, min),
    "clone": lambda x, **_: x.copy(),
    "copy": lambda x, source, *_: x.tracer.tensor(source),
    "div": _divide,
    "elu": _elu,
    "embedding": lambda weight, indices, *_: _lookup(weight, indices),
    "expand": _expand,
    "expand_as": lambda x, other: x.expand(other.shape),
    "fill": lambda x, value: x.tracer.tensor(value),
    "flatten": _flatten,
    "flip": lambda x, dims: x.view(lambda places: np.flip(places, tuple(dims))).copy(),
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "full_like": lambda x, value, **_: filled(x.tracer, x.shape, value),
    "gelu": lambda x, approximate="none": layers.gelu(x, approximate == "tanh"),
    "group_norm": _group_norm,
    "gru_cell": _gru_cell,
    "hardsigmoid": lambda x: layers.clip(x / 6 + 0.5, 0, 1).copy(ending="sigmoid"),
    "hardtanh": _hardtanh,
    "index": lambda x, indices: _lookup(x, *_indexed_axis(indices)),
    "index_put": _index_put,
    "index_select": lambda x, dim, index: _lookup(x, index, dim),
    "layer_norm": _layer_norm,
    "leaky_relu": lambda x, negative_slope=0.01: layers.above_zero(x, x * negative_slope),
    "lift_fresh": lambda x: x,
    "linear": lambda x, weight, bias=None: layers.dense(x, weight.array, _array(bias)),
    "log_softmax": lambda x, dim, dtype=None: layers.log_softmax(x, dim),
    "lstm_cell": _lstm_cell,
    "masked_fill": lambda x, mask, value: _each("where", mask, value, x),
    "max": partial(_extreme, "max"),
    "max_pool2d": _max_pool,
    "min": partial(_extreme, "min"),
    "narrow": lambda x, dim, start, length: _slice(_slice(x, dim, start), dim, 0, length),
    "neg": lambda x: x * -1,
    "new_zeros": lambda x, size, **_: filled(x.tracer, size, 0),
    "one_hot": layers.one_hot,
    "ones_like": lambda x, **_: filled(x.tracer, x.shape, 1),
    "permute": lambda x, dims: x.permute(*dims),
    "prelu": lambda x, weight: layers.above_zero(x, x * _per_channel(x, weight)),
    "reciprocal": lambda x: _each("divide", 1, x),
    "repeat": _repeat,
    "roll": lambda x, shifts, dims=(): x.view(
        lambda places: np.roll(places, shifts, tuple(dims) or None)
    ).copy(),
    "rsqrt": lambda x: _each("power", x, -0.5),
    "rsub": lambda x, other, alpha=1: _sum("subtract", other, x, alpha),
    "select": _along,
    "slice": _slice,
    "softmax": lambda x, dim, dtype=None: layers.softmax(x, dim),
    "softplus": lambda x, beta=1, threshold=20: activate(x * beta, "softplus") / beta,
    "square": lambda x: x * x,
    "squeeze": _squeeze,
    "stack": _stack,
    "std": lambda *args, **keywords: _each("sqrt", _variance(*args, **keywords)),
    "sub": partial(_sum, "subtract"),
    "t": lambda x: x.view(np.transpose),
    "to": _to,
    "transpose": lambda x, dim0, dim1: x.view(lambda places: places.swapaxes(dim0, dim1)),
    "unbind": lambda x, dim=0: [_along(x, dim, at) for at in range(x.shape[axis_of(x, dim)])],
    "unflatten": lambda x, dim, sizes: x.reshape(
        *x.shape[: axis_of(x, dim)], *sizes, *x.shape[axis_of(x, dim) + 1 :]
    ),
    "unsqueeze": _unsqueeze,
    "var": _variance,
    "zero": lambda x: x.tracer.tensor(0),
    "zeros_like": lambda x, **_: filled(x.tracer, x.shape, 0),
    # What a program may ask of a tensor.
    "device": lambda x: "cpu",
    "dim": lambda x: len(x.shape),
    "dtype": lambda x: FLOAT,
    "layout": lambda x: 0,
    "len": lambda x: x.shape[0],
    "numel": lambda x: x.size,
    "size": lambda x, dim=None: list(x.shape) if dim is None else x.shape[axis_of(x, dim)],
}
