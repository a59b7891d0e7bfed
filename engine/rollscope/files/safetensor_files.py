"""`.safetensors` files, as NumPy arrays."""

from __future__ import annotations

import numpy as np

from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading

_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


def is_safetensors(file: File) -> bool:
    """The file starts with the length of its JSON header."""
    head = file.head(10)
    return head[8:] == b'{"' and int.from_bytes(head[:8], "little") < limits.TEXT_BYTES


def read_safetensors(file: File) -> dict[str, np.ndarray]:
    """The tensors by name. The format does not keep the order in which they were saved."""
    from safetensors import SafetensorError, deserialize

    with reading(file.name):
        if file.size > limits.TENSOR_BYTES:
            raise ValueError(f"it is larger than {limits.TENSOR_BYTES // limits.GIB} GiB")
        try:
            tensors = dict(deserialize(file.read()))
        except SafetensorError as error:
            raise EOFError from error
        arrays = {}
        for name, tensor in sorted(tensors.items()):
            if tensor["dtype"] not in _TYPES:
                raise ValueError(f"{name} is stored as {tensor['dtype']}, which is not supported")
            values = np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]])
            if tensor["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            arrays[name] = values.reshape(tensor["shape"])
        return arrays
