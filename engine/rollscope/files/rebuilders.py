"""The only calls that a pickle can cause: our own checked builders of arrays, tensors and containers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rollscope.files import limits
from rollscope.files.records import Global, Record
from rollscope.files.structure import require_keys

_DTYPE_CODE = re.compile(r"[<>|=]?([biufcSUVO]\d{0,9}|[mM]8)")
_JAX_ARRAY = "jax._src.array._reconstruct_array"
_UNSIGNED = {"torch.uint16": "<u2", "torch.uint32": "<u4", "torch.uint64": "<u8"}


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
    count = _count(shape, _checked(kind).itemsize)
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
    if count * max(itemsize, 1) > limits.TENSOR_BYTES:
        raise ValueError(f"an array is larger than the limit of {limits.TENSOR_BYTES // limits.GIB} GiB")
    return count


def _bytes(data: Any = b"", *_: Any) -> bytes:
    if isinstance(data, str):
        return data.encode("latin1")
    if not isinstance(data, bytes):
        raise ValueError("its bytes are built from something that is not bytes")
    return data


def _from_buffer(data: Any, kind: np.dtype[Any], shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(_bytes(data), _checked(kind))
    _count(shape, kind.itemsize)
    if order == "K" and axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def _jax_array(_: Any, __: Any, state: tuple[Any, ...], *___: Any) -> np.ndarray | Record:
    """JAX hands over the state of a NumPy array. Its own types, such as bfloat16, stay records."""
    shape, kind, fortran, data = state[-4:]
    if not isinstance(kind, np.dtype) or kind.kind not in "biufc" or not isinstance(data, bytes):
        return Record(_JAX_ARRAY, state)
    return _from_buffer(data, kind, shape, "F" if fortran else "C")


def _checked(kind: Any) -> np.dtype[Any]:
    if not isinstance(kind, np.dtype):
        raise ValueError("an array has a type that is not one of NumPy's plain types")
    return kind


def _scalar(kind: np.dtype[Any], data: Any) -> Any:
    if _checked(kind).hasobject:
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
    return np.ndarray(tuple(shape), storage.dtype, storage, offset * storage.itemsize, steps)


def _flagged_tensor(*args: Any) -> np.ndarray:
    """torch may note that a tensor is negated or conjugated rather than change its storage."""
    tensor, flags = _tensor(*args), args[6] if len(args) > 6 and isinstance(args[6], dict) else {}
    if flags.get("neg") or flags.get("conj"):
        raise ValueError("it holds a negated or conjugated view; save the tensor's clone()")
    return tensor


def _typed_tensor(*args: Any) -> np.ndarray | Record:
    """The newer types lie in a storage of plain bytes. Those that NumPy lacks stay records."""
    if args[6].name not in _UNSIGNED:
        return Record("torch._utils._rebuild_tensor_v3", args)
    return _tensor(args[0].view(_UNSIGNED[args[6].name]), *args[1:4])


def _instance(cls: Global | Record, *args: Any) -> Record:
    return Record(cls.name, args)


def _old_instance(cls: Global | Record, base: Any, content: Any) -> Record:
    """Protocols 0 and 1 hand over what a subclass of dict, list or tuple holds in one piece."""
    if isinstance(content, dict):
        return Record(cls.name, items=dict(content))
    if isinstance(content, list):
        return Record(cls.name, elements=list(content))
    if isinstance(content, tuple):
        return Record(cls.name, content)
    return Record(cls.name, () if content is None else (content,))


def _attribute(owner: Any, name: str, *_: Any) -> Global | Record:
    if isinstance(owner, Global) and isinstance(name, str):
        return Global(f"{owner.name}.{name}")
    return Record("builtins.getattr", (owner, name))


def _collection(build: Callable[[Any], Any]) -> Callable[..., Any]:
    def rebuild(content: Any = (), *_: Any) -> Any:
        if not isinstance(content, list | tuple | dict | set):
            raise ValueError("a container is built from something that is not one")
        if build is dict and not isinstance(content, dict):
            require_keys([key for key, _ in content])
        elif build in (set, frozenset):
            require_keys(content)
        return build(content)

    return rebuild


# NumPy 2 renamed `numpy.core` to `numpy._core`; the unpickler maps that and Python 2's names to these.
EMPTY_ARRAY = "numpy.core.multiarray._reconstruct"
# Its arguments are another rebuilder, a class, that rebuilder's arguments and the tensor's attributes.
TENSOR_SUBCLASS = "torch._tensor._rebuild_from_type_v2"
REBUILDERS: dict[str, Callable[..., Any]] = {
    EMPTY_ARRAY: lambda *_: np.empty(0, np.uint8),
    "numpy.dtype": dtype,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    _JAX_ARRAY: _jax_array,
    "jax._src.device_array.reconstruct_device_array": _jax_array,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _flagged_tensor,
    "torch._utils._rebuild_tensor_v3": _typed_tensor,
    "torch._utils._rebuild_device_tensor_from_numpy": lambda array, *_: array,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": lambda tensor, *_: tensor,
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
    "copyreg._reconstructor": _old_instance,
    "copyreg.__newobj__": _instance,
}
