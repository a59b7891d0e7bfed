"""The functions and methods of NumPy and torch, as operations of a program.

Each takes the tape and then the call's own arguments, so one that is given an argument which it does not
know raises, and its result is unknown.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rollscope.formats.mlp.loops.arithmetic import item
from rollscope.formats.mlp.loops.number_types import TYPE_NAMES, type_name
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import Array, Instance, Kind, Library, Ties, plain
from rollscope.policies.activations import NAMES, leaky_relu
from rollscope.policies.programs.operations import ELEMENTWISE

_OTHER_NAMES = {
    "sub": "subtract", "mul": "multiply", "div": "true_divide", "divide": "true_divide", "pow": "power",
    "absolute": "abs", "fabs": "abs", "atan2": "arctan2", "acos": "arccos", "asin": "arcsin",
    "atan": "arctan", "neg": "negative", "gt": "greater", "lt": "less", "ge": "greater_equal",
    "le": "less_equal", "eq": "equal", "deg2rad": "radians", "rad2deg": "degrees", "amax": "max",
    "amin": "min", "clamp": "clip", "cat": "concatenate", "concat": "concatenate", "view": "reshape",
    "matmul": "dot", "mm": "dot", "unsqueeze": "expand_dims", "around": "round", "clone": "copy",
    "asarray": "array", "ascontiguousarray": "array", "tensor": "array", "as_tensor": "array",
    "asanyarray": "array", "empty": "zeros", "empty_like": "zeros_like", "ndarray": "zeros",
    "average": "mean", "expit": "sigmoid", "swish": "silu", "convert_to_tensor": "array",
    "constant": "array", "cast": "astype", "reduce_mean": "mean", "reduce_sum": "sum", "reduce_max": "max",
    "clip_by_value": "clip", "leaky_relu": "leakyrelu", "movedim": "moveaxis", "type": "to", "mv": "dot",
    "ndimension": "dim", "ndim": "dim", "asscalar": "item", "nanargmax": "argmax", "reduce_min": "min",
    "bias_add": "add",
}  # fmt: skip
_ARGUMENTS = {
    "dim": "axis",
    "keepdim": "keepdims",
    "a_min": "min",
    "a_max": "max",
    "newshape": "shape",
    "size": "shape",
    "ord": "p",
    "keep_dims": "keepdims",
    "clip_value_min": "min",
    "clip_value_max": "max",
}
_WITHOUT_EFFECT = ("device", "requires_grad", "non_blocking", "copy", "volatile", "pin_memory")
_SHARING = ("asarray", "asanyarray", "ascontiguousarray", "as_tensor")
_SAME = (
    "cpu",
    "cuda",
    "detach",
    "contiguous",
    "requires_grad_",
    "Variable",
    "stop_gradient",
    "dropout",
    "dropout2d",
)

FUNCTIONS: dict[str, Callable[..., Any]] = {}


def call_array_function(tape: Tape, name: str, args: list[Any], named: dict[str, Any], is_torch: bool) -> Any:
    copies = named.get("copy", False if name in _SHARING else None)
    named = {_ARGUMENTS.get(key, key): one for key, one in named.items() if key not in _WITHOUT_EFFECT}
    if "ndmin" in named:
        least = plain(named.pop("ndmin"))
        made = call_array_function(tape, name, args, named, is_torch)
        return _reshape(tape, made, (1,) * min(least - made.ndim, 8) + made.shape)
    if name in _SAME:
        return args[0]
    if is_torch and name == "size":
        return args[0].shape[plain([*args[1:], *named.values()][0])] if args[1:] or named else args[0].shape
    if name in TYPE_NAMES and name not in FUNCTIONS:
        is_sized = name.endswith("Tensor") and isinstance(args[0], int)
        dtype = type_name(Library(f"torch.{name}" if is_torch else name))
        made = None if is_sized else _converted(tape, args[0], dtype, "torch" if is_torch else "numpy")
        return made and made.as_number()
    name = name if is_torch and name in ("amax", "amin") else _OTHER_NAMES.get(name, name)
    if is_torch and name in ("zeros", "ones", "full", "array"):
        is_whole = name == "array" and np.asarray(_array(tape, args[0]).node.sample).dtype != np.float64
        keeps = is_whole or (name == "array" and isinstance(args[0], Array))
        named = named if keeps else {"dtype": "float32", **named}
    result = FUNCTIONS.get(f"torch.{name}" if is_torch else name, FUNCTIONS.get(name, _missing))(
        tape, *args, **named
    )
    if not isinstance(result, Array) or name == "numpy":
        return result
    kind: Kind = "torch" if is_torch else "numpy"
    if copies is True:
        return Array(result.node, kind)
    shares = copies is False and isinstance(args[0], Array) and args[0].dtype == result.dtype
    if result.kind == kind and not shares:
        return result
    return Array(result.node, kind, args[0] if shares or result in args else result)


def _missing(*_: Any, **__: Any) -> Any:
    raise LookupError


def _function(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def _sizes(*given: Any) -> list[int]:
    sizes = plain(given[0] if len(given) == 1 else given)
    return [int(one) for one in sizes] if isinstance(sizes, list | tuple) else [int(sizes)]


def as_array(tape: Tape, x: Any) -> Array:
    return x if isinstance(x, Array) else tape.apply("array", x)


@_function("array", "astype")
def _array(tape: Tape, x: Any, dtype: Any = None, *, kind: Kind = "numpy") -> Array:
    if isinstance(x, Instance):
        raise TypeError
    array = as_array(tape, x)
    if dtype is not None and type_name(dtype) != array.dtype:
        return tape.apply("cast", array, type_name(dtype), kind=kind)
    # A cast that changes nothing in the sample stays, since an environment may give another precision.
    is_open = (
        dtype is not None
        and array.dtype == "float32"
        and not array.node.is_weighted
        and not array.node.is_known
    )
    return (
        tape.apply("cast", array, "float32", kind=kind)
        if is_open and array.node.name != "cast"
        else Array(array.node, kind)
    )


def _converted(tape: Tape, x: Any, dtype: Any, kind: Kind) -> Array:
    """torch makes no copy of what has the type already."""
    result = _array(tape, x, dtype, kind=kind)
    shares = kind == "torch" and isinstance(x, Array) and x.dtype == result.dtype
    return Array(result.node, kind, x if shares else None)


@_function("to")
def _to(tape: Tape, x: Array, *targets: Any, dtype: Any = None) -> Array:
    """A target is a device, a type, the name of a tensor's class, or a tensor."""
    given = (one.dtype if isinstance(one, Array) else one for one in (*targets, dtype))
    named = (Library(one) if isinstance(one, str) else one for one in given)
    types = [one for one in named if isinstance(one, Library) and one.name.rpartition(".")[2] in TYPE_NAMES]
    return _converted(tape, x, types[0], x.kind) if types else x


@_function("zeros")
def _zeros(tape: Tape, shape: Any, dtype: Any = "float64") -> Array:
    return _full(tape, shape, 0, dtype)


@_function("full")
def _full(tape: Tape, shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return tape.apply("full", _sizes(shape), fill_value, type_name(dtype or as_array(tape, fill_value).dtype))


def _filled(value: int, tape: Tape, *sizes: Any, shape: Any = None, dtype: Any = "float32") -> Array:
    return _full(tape, _sizes(*sizes or [shape]), value, dtype)


def _filled_like(value: int, tape: Tape, x: Any, dtype: Any = None) -> Array:
    return _full(tape, as_array(tape, x).shape, value, dtype or as_array(tape, x).dtype)


@_function("reshape")
def _reshape(tape: Tape, x: Any, *sizes: Any, shape: Any = None, order: Any = "C") -> Array:
    x = as_array(tape, x)
    if sizes and isinstance(sizes[-1], str):
        sizes, order = sizes[:-1], sizes[-1]
    if {"C": False, "F": True}[order]:
        return _transpose(tape, _reshape(tape, _transpose(tape, x), _sizes(*sizes or [shape])[::-1]))
    wanted = np.broadcast_to(0, (x.node.sample.size,)).reshape(_sizes(*sizes or [shape])).shape
    return Array(x.node, x.kind, x) if wanted == x.shape else tape.apply("reshape", x, wanted)


def _reshaping(function: Callable[..., Any], tape: Tape, x: Any, *args: Any, **named: Any) -> Array:
    x = as_array(tape, x)
    given = {key: plain(one) for key, one in named.items()}
    return _reshape(tape, x, function(x.node.sample, *map(plain, args), **given).shape)


@_function("torch.squeeze")
def _squeeze(tape: Tape, x: Array, axis: Any = None) -> Array:
    return x if axis is not None and x.shape[axis] != 1 else _reshaping(np.squeeze, tape, x, axis)


@_function("torch.flatten")
def _flatten(tape: Tape, x: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    return _reshape(tape, x, (*x.shape[:start_dim], -1, *x.shape[end_dim:][1:]))


@_function("transpose", "permute")
def _transpose(tape: Tape, x: Any, *order: Any, axes: Any = None, dims: Any = None) -> Array:
    x, given = as_array(tape, x), order or [one for one in (axes, dims) if one]
    return tape.apply("transpose", x, _sizes(*given) if given else list(reversed(range(x.ndim))))


def _moving(function: Callable[..., Any], tape: Tape, x: Any, *args: Any, **named: Any) -> Array:
    """The sizes of a probe tell where each axis went."""
    probe = np.broadcast_to(0, range(1, as_array(tape, x).ndim + 1))
    moved = function(probe, *map(plain, args), **{key: plain(one) for key, one in named.items()})
    return _transpose(tape, x, [size - 1 for size in moved.shape])


def _joining(name: str, tape: Tape, parts: Any, axis: Any = 0) -> Array:
    listed = [item(tape, parts, at) for at in range(parts.shape[0])] if isinstance(parts, Array) else parts
    return tape.apply(name, [as_array(tape, one) for one in listed], plain(axis))


def _stacking(widen: Callable[..., Any], axis: int, tape: Tape, parts: Any) -> Array:
    wide = [_reshaping(widen, tape, one) for one in parts]
    return _joining("concatenate", tape, wide, min(axis, wide[0].ndim - 1))


@_function("append")
def _append(tape: Tape, x: Any, values: Any, axis: Any = None) -> Array:
    parts = [_reshape(tape, one, -1) for one in (x, values)] if axis is None else [x, values]
    return _joining("concatenate", tape, parts, axis or 0)


@_function("delete")
def _delete(tape: Tape, x: Array, places: Any, axis: Any = None) -> Array:
    x, axis = (_reshape(tape, x, -1), 0) if axis is None else (x, axis % x.ndim)
    kept = np.delete(np.arange(x.shape[axis]), plain(places)).tolist()
    return item(tape, x, (*[slice(None)] * axis, kept))


def _reduce(name: str, tape: Tape, x: Any, axis: Any = None, keepdims: bool = False) -> Array:
    # NumPy has other things in its place, such as the weights of an average.
    if not isinstance(keepdims, int):
        raise TypeError
    return tape.apply("reduce", as_array(tape, x), name, plain(axis), bool(keepdims))


def _extreme(name: str, tape: Tape, x: Array, axis: Any = None, keepdims: bool = False) -> Any:
    if isinstance(axis, Array):
        return tape.apply(f"{name}imum", x, axis)
    if axis is None:
        return _reduce(name, tape, x)
    return Extremes(_reduce(one, tape, x, axis, keepdims) for one in (name, f"arg{name}"))


class Extremes(tuple[Array, ...]):
    """torch's values and indices."""


def _deviation(
    name: str, tape: Tape, x: Array, axis: Any = None, unbiased: Any = True, keepdims: bool = False
) -> Array:
    axis, unbiased = (None, axis) if isinstance(axis, bool) else (axis, unbiased)
    variance = _reduce("var", tape, x, axis, keepdims)
    count = x.node.sample.size // variance.node.sample.size
    variance = tape.apply("multiply", variance, count / (count - 1)) if plain(unbiased) else variance
    return tape.apply("sqrt", variance) if name == "std" else variance


@_function("norm")
def _norm(tape: Tape, x: Any, p: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    # Of a matrix, NumPy's second norm is its largest singular value.
    axes = as_array(tape, x).ndim if axis is None else np.size(plain(axis))
    if p is not None and (plain(p) != 2 or axes > 1):
        raise ValueError
    return tape.apply(
        "sqrt", _reduce("sum", tape, tape.apply("square", tape.apply("multiply", x, 1.0)), axis, keepdims)
    )


@_function("clip")
def _clip(tape: Tape, x: Any, min: Any = None, max: Any = None) -> Array:
    x = Array(as_array(tape, x).node, "numpy") if min is None else tape.apply("maximum", x, min)
    return x if max is None else tape.apply("minimum", x, max)


@_function("softmax")
def _softmax(tape: Tape, x: Array, axis: Any = None) -> Array:
    return tape.apply("softmax", x, -1 if axis is None and x.ndim < 3 else int(axis))


@_function("leakyrelu")
def _leaky_relu(tape: Tape, x: Array, negative_slope: float = 0.01) -> Array:
    if not 1e-4 <= plain(negative_slope) < 1:
        return tape.apply("where", tape.apply("greater", x, 0), x, tape.apply("multiply", x, negative_slope))
    return tape.apply("activation", x, leaky_relu(negative_slope))


@_function("torch.normal")
def _normal(tape: Tape, mean: Any, std: Any, shape: Any = None) -> Array:
    """The mean alone is the likeliest action, so an unknown deviation only rules out sampling."""
    mean = mean if shape is None else _full(tape, shape, mean, "float32")
    x = as_array(tape, mean)
    return tape.apply("normal", x, std) if isinstance(std, Array | int | float) else x


@_function("torch.multinomial")
def _multinomial(tape: Tape, x: Array, num_samples: int = 1) -> Array:
    return _reshape(tape, tape.apply("choose", x), (*x.shape[:-1], plain(num_samples)))


@_function("linspace")
def _linspace(
    tape: Tape, start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None
) -> Array:
    return _array(tape, tape.apply("linspace", start, stop, int(plain(num)), plain(endpoint)), dtype)


@_function("arange")
def _arange(tape: Tape, *ends: Any, dtype: Any = None) -> Array:
    given = plain((0, *ends) if len(ends) == 1 else ends)
    return _array(tape, tape.apply("arange", *(*given, 1)[:3]), dtype)


@_function("eye", "identity")
def _eye(tape: Tape, count: Any, dtype: Any = "float64") -> Array:
    return _one_hot(tape, _arange(tape, count), count, dtype)


@_function("one_hot", "to_categorical")
def _one_hot(tape: Tape, x: Any, num_classes: Any, dtype: Any = "int64") -> Array:
    column = _reshaping(np.expand_dims, tape, x, -1)
    return _array(tape, tape.apply("equal", column, _arange(tape, num_classes)), dtype)


@_function("chunk")
def _chunk(tape: Tape, x: Array, chunks: int, axis: int = 0) -> list[Array]:
    size, before = math.ceil(x.shape[axis] / plain(chunks)), [slice(None)] * (axis % x.ndim)
    return [item(tape, x, (*before, slice(at, at + size))) for at in range(0, x.shape[axis], size)[:64]]


@_function("unravel_index")
def _unravel(tape: Tape, x: Array, shape: Any) -> tuple[Array, ...]:
    sizes = _sizes(shape)
    shares = (tape.apply("floor_divide", x, math.prod(sizes[at + 1 :])) for at in range(len(sizes)))
    return tuple(tape.apply("mod", one, size) for one, size in zip(shares, sizes, strict=True))


@_function("ravel_multi_index")
def _ravel(tape: Tape, places: Any, dims: Any) -> Array:
    sizes = _sizes(dims)
    return tape.apply("dot", as_array(tape, places), [math.prod(sizes[at + 1 :]) for at in range(len(sizes))])


@_function("flatnonzero")
def _ties(tape: Tape, mask: Array) -> Ties:
    if mask.node.name != "equal" or not mask.node.is_weighted:
        raise TypeError
    return Ties(_reshape(tape, mask, -1))


@_function("nonzero")
def _nonzero(tape: Tape, mask: Array) -> tuple[Ties]:
    (_,) = mask.shape
    return (_ties(tape, mask),)


@_function("tolist")
def _to_list(tape: Tape, x: Array) -> Any:
    if x.node.sample.size > 512:
        raise ValueError
    return [_to_list(tape, item(tape, x, at)) for at in range(x.shape[0])] if x.ndim else number_of(tape, x)


@_function("item")
def number_of(tape: Tape, x: Array) -> Any:
    """As one of Python's."""
    if x.node.is_known:
        return x.node.sample.item()
    wide = tape.apply("cast", x, "int64") if x.dtype in ("uint8", "int8", "int16") else x
    return Array(_reshape(tape, wide, ()).node, "python")


def _expanded(tape: Tape, x: Array, shape: Any) -> Array:
    sizes = [
        own if size == -1 else size for size, own in zip(shape[::-1], (*x.shape[::-1], *shape), strict=False)
    ]
    if math.prod(sizes) == x.node.sample.size:
        return _reshape(tape, x, sizes[::-1])
    return tape.apply("add", x, _zeros(tape, sizes[::-1], x.dtype))


FUNCTIONS |= {
    **{
        name: partial(lambda name, tape, *args: tape.apply(name, *args), name)
        for name in ELEMENTWISE
        if name != "clip"
    },
    **{
        name: partial(_reduce, name)
        for name in ("sum", "mean", "max", "min", "argmax", "argmin", "std", "var", "prod", "any", "all")
    },
    **{
        name: partial(lambda name, tape, x: tape.apply("activation", x, name), name)
        for name in NAMES
        if name not in ("identity", "leakyrelu")
    },
    **{
        name: partial(_reshaping, getattr(np, name))
        for name in ("squeeze", "expand_dims", "atleast_1d", "atleast_2d")
    },
    **{name: partial(_moving, getattr(np, name)) for name in ("swapaxes", "moveaxis", "rollaxis")},
    **{name: partial(_joining, name) for name in ("stack", "concatenate")},
    **{f"torch.{name}": partial(_extreme, name) for name in ("max", "min")},
    **{f"torch.{name}": partial(_deviation, name) for name in ("std", "var")},
    **{f"torch.a{name}": partial(_reduce, name) for name in ("max", "min")},
    "torch.zeros": partial(_filled, 0),
    "torch.ones": partial(_filled, 1),
    "torch.transpose": partial(_moving, np.swapaxes),
    "torch.repeat": lambda tape, x, *counts: tape.apply("tile", x, _sizes(*counts)),
    "torch.bernoulli": lambda tape, x: _array(
        tape, tape.apply("less", tape.apply("uniform", x), x), "float32"
    ),
    "torch.roll": lambda tape, x, shifts, dims=None: tape.apply("roll", x, plain(shifts), plain(dims)),
    "ones": lambda tape, shape, dtype="float64": _full(tape, shape, 1, dtype),
    "zeros_like": partial(_filled_like, 0),
    "ones_like": partial(_filled_like, 1),
    "randn_like": lambda tape, x: tape.apply("normal", tape.apply("multiply", x, 0), 1),
    "ravel": lambda tape, x, order="C": _reshape(tape, x, -1, order=order),
    "flatten": lambda tape, x, order="C": Array(_reshape(tape, x, -1, order=order).node, "numpy"),
    "copy": lambda tape, x: Array(as_array(tape, x).node, "numpy"),
    "numpy": lambda tape, x: Array(x.node, "numpy", x),
    "from_numpy": lambda tape, x: Array(x.node, "torch", x),
    "where": lambda tape, *args: tape.apply("where", *args) if args[1:] else _nonzero(tape, *args),
    "t": _transpose,
    "argwhere": lambda tape, mask: _nonzero(tape, mask)[0],
    "hstack": partial(_stacking, np.atleast_1d, 1),
    "vstack": partial(_stacking, np.atleast_2d, 0),
    "dstack": partial(_stacking, np.atleast_3d, 2),
    "tile": lambda tape, x, reps: tape.apply("tile", as_array(tape, x), _sizes(reps)),
    "repeat": lambda tape, x, repeats, axis=None: tape.apply(
        "repeat", as_array(tape, x), int(plain(repeats)), plain(axis)
    ),
    "roll": lambda tape, x, shift, axis=None: tape.apply("roll", x, plain(shift), plain(axis)),
    "expand": lambda tape, x, *sizes: _expanded(tape, x, _sizes(*sizes)),
    "expand_as": lambda tape, x, other: _expanded(tape, x, other.shape),
    "dot": lambda tape, a, b: tape.apply("dot", a, b),
    "linear": lambda tape, x, weight, bias=None: tape.apply("linear", x, weight, bias),
    "log_softmax": lambda tape, x, axis=None: tape.apply("log", _softmax(tape, x, axis)),
    "round": lambda tape, x, decimals=0: tape.apply("round", as_array(tape, x), plain(decimals)),
    "digitize": lambda tape, x, bins, right=False: tape.apply("digitize", x, bins, plain(right)),
    "searchsorted": lambda tape, edges, x, side="left": tape.apply(
        "digitize", x, edges, plain(side) == "left"
    ),
    "interp": lambda tape, x, xp, fp: tape.apply("interp", x, xp, fp),
    "shape": lambda tape, x: as_array(tape, x).shape,
    "dim": lambda tape, x: as_array(tape, x).ndim,
    "numel": lambda tape, x: x.node.sample.size,
    "isscalar": lambda tape, x: x.is_scalar if isinstance(x, Array) else isinstance(x, int | float),
    "is_tensor": lambda tape, x: isinstance(x, Array) and x.kind == "torch",
}
