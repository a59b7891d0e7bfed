"""What `flax.serialization.to_bytes` writes: MessagePack, with arrays as an extension."""

from __future__ import annotations

from typing import Any

import msgpack
import numpy as np

from rollscope.files.damage import reading
from rollscope.files.structure import require_walkable

_ARRAY, _SCALAR = 1, 3


def unpack_flax(data: bytes, name: object) -> Any:
    """Nested dictionaries of arrays, from bytes that lay in the file `name`."""
    with reading(name):
        value = msgpack.unpackb(data, ext_hook=_array)
        require_walkable(value)
        return value


def _array(code: int, data: bytes) -> np.ndarray:
    if code not in (_ARRAY, _SCALAR):
        raise ValueError("it holds values that are not arrays")
    shape, dtype, content = msgpack.unpackb(data)
    return np.frombuffer(content, np.dtype(dtype)).reshape(shape)
