"""The restricted unpickler, through which every pickle and torch file is read.

No name in a pickle is ever imported. A call to one of `REBUILDERS` gives an array or a container, and any
other call gives a `Record`. It derives from the pure-Python unpickler because only there can the opcodes
that call and mutate objects be replaced.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from typing import IO, Any, ClassVar

import numpy as np

from rollscope.files import rebuilders
from rollscope.files.records import Global, Record

_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _Bounded:
    """A stream that refuses a length which the file cannot hold before anything is allocated for it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        start = stream.tell()
        self.size = stream.seek(0, 2)
        stream.seek(start)
        self.readline = stream.readline

    def read(self, count: int) -> bytes:
        data = self._stream.read(count) if count <= self.size else b""
        if len(data) < count:
            raise EOFError
        return data


class RestrictedUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(
        self,
        stream: IO[bytes],
        *,
        storages: Callable[[Any], Any] | None = None,
        extra: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        super().__init__(_Bounded(stream), encoding="latin1")
        self._storages = storages
        self._rebuilders = {**rebuilders.REBUILDERS, **(extra or {})}
        self._unfinished: dict[int, np.ndarray] = {}

    def find_class(self, module: str, name: str) -> Global:
        module = _RENAMED.get(module, module).replace("numpy._core", "numpy.core")
        return Global(f"{module}.{name}")

    def persistent_load(self, pid: Any) -> Any:
        if self._storages is None:
            raise ValueError("it refers to data outside itself")
        return self._storages(pid)

    def get_extension(self, code: int) -> None:
        raise ValueError("it uses the pickle extension registry")

    def _call(self, callee: Any, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        if isinstance(callee, Record):
            # cloudpickle builds classes and functions by value, then calls them.
            return Record(f"{callee.name}()", tuple(args), {"callee": callee, **(kwargs or {})})
        if not isinstance(callee, Global):
            raise ValueError("it calls something that is not a class or function")
        if callee.name not in self._rebuilders:
            return Record(callee.name, tuple(args), dict(kwargs or {}))
        value = self._rebuilders[callee.name](*args)
        if callee.name == rebuilders.EMPTY_ARRAY:
            self._unfinished[id(value)] = value
        return value

    def _instantiate(self, klass: Any, args: list[Any]) -> None:
        self.stack.append(self._call(klass, args))

    def _load_call(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args)

    def _load_call_with_keywords(self) -> None:
        kwargs, args = self.stack.pop(), self.stack.pop()
        self.stack[-1] = self._call(self.stack[-1], args, kwargs)

    def _load_build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, Record):
            target.state = state
        elif isinstance(target, np.dtype):
            rebuilders.finish_dtype(target, state)
        elif self._unfinished.pop(id(target), None) is not None:
            # Once only: filling an array again would free memory that its views still point at.
            rebuilders.finish_array(target, state)

    def _load_bytearray(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch[pickle.REDUCE[0]] = _load_call
    dispatch[pickle.NEWOBJ[0]] = _load_call
    dispatch[pickle.NEWOBJ_EX[0]] = _load_call_with_keywords
    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
