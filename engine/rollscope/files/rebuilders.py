"""The only calls that a pickle can cause: our own checked builders of arrays, tensors and containers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rollscope.files import limits
from rollscope.files.records import Global, Record

_DTYPE_CODE = re.compile(r"[<>|=]?([biufcSUVO]\d{0,9}|[mM]8)")


def dtype(code: str, *_: Any) -> np.dtype[Any]:
    if not _DTYPE_CODE.fullmatch(code):
        raise ValueError(f"unknown array type {code!r}")
    return np.dtype("O" if "O" in code else code, False, True)


def finish_dtype(target: np.dtype[Any], state: tuple[Any, ...]) -> None:
    """Takes the byte order alone. The rest of the state could relabel raw bytes as object pointers."""
    if state[1] == ">" and target.kind in "iufcU":
        target.__setstate__(target.newbyteorder(">").__reduce__()[2])  # type: ignore[attr-defined]


def finish_array(target: np.ndarray, state: tuple[Any, ...]) -> None:
    shape, kind, fortran, data = state[-4:]
    count = _count(shape, kind.itemsize)
    if kind.hasobject:
        if not isinstance(data, list) or len(data) != count:
            raise ValueError("an object array does not match its shape")
    else:
        data = _bytes(data)
        if len(data) != count * kind.itemsize:
            raise ValueError("an array does not match its shape")
    target.__setstate__((1, tuple(shape), kind, bool(fortran), data))  # type: ignore[arg-type]


def _count(shape: Any, itemsize: int) -> int:
    if len(shape) > 32 or not all(isinstance(size, int) and size >= 0 for size in shape):
        raise ValueError("an array has an impossible shape")
    count = math.prod(shape)
    if count * itemsize > limits.TENSOR_BYTES:
        raise ValueError(f"an array is larger than the limit of {limits.TENSOR_BYTES // limits.GIB} GiB")
    return count


def _bytes(data: Any = b"", *_: Any) -> bytes:
    if isinstance(data, str):
        return data.encode("latin1")
    return bytes(memoryview(data))


def _from_buffer(data: Any, kind: np.dtype[Any], shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(_bytes(data), kind)
    if order == "K" and axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def _scalar(kind: np.dtype[Any], data: Any) -> Any:
    if kind.hasobject:
        return data
    return np.frombuffer(_bytes(data), kind)[0] if kind.itemsize else kind.type()


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    if storage.dtype.kind not in "biufc" or storage.ndim != 1 or not storage.flags.c_contiguous:
        raise ValueError("a tensor has no storage")
    if _count(shape, storage.itemsize) == 0:
        return np.empty(tuple(shape), storage.dtype)
    if not storage.size or offset < 0:
        raise ValueError("a tensor lies outside its storage")
    # The constructor checks that every element lies inside the buffer.
    steps = tuple(stride * storage.itemsize for stride in strides)
    return np.ndarray(tuple(shape), storage.dtype, storage.data, offset * storage.itemsize, steps)


def _instance(cls: Global | Record, *args: Any) -> Record:
    return Record(cls.name, args)


def _attribute(owner: Any, name: str, *_: Any) -> Global | Record:
    if isinstance(owner, Global) and isinstance(name, str):
        return Global(f"{owner.name}.{name}")
    return Record("builtins.getattr", (owner, name))


def _collection(build: Callable[[Any], Any]) -> Callable[..., Any]:
    def rebuild(content: Any = (), *_: Any) -> Any:
        if not isinstance(content, list | tuple | dict | set):
            raise ValueError("a container is built from something that is not one")
        return build(content)

    return rebuild


# NumPy 2 renamed `numpy.core` to `numpy._core`; the unpickler maps that and Python 2's names to these.
EMPTY_ARRAY = "numpy.core.multiarray._reconstruct"
REBUILDERS: dict[str, Callable[..., Any]] = {
    EMPTY_ARRAY: lambda *_: np.empty(0, np.uint8),
    "numpy.dtype": dtype,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch.Size": _collection(tuple),
    "collections.OrderedDict": _collection(dict),
    "collections.defaultdict": lambda *_: {},
    "collections.deque": _collection(list),
    "builtins.dict": _collection(dict),
    "builtins.list": _collection(list),
    "builtins.tuple": _collection(tuple),
    "builtins.set": _collection(set),
    "builtins.frozenset": _collection(frozenset),
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.getattr": _attribute,
    "_codecs.encode": _bytes,
    "copyreg._reconstructor": lambda cls, *_: _instance(cls),
    "copyreg.__newobj__": _instance,
}
