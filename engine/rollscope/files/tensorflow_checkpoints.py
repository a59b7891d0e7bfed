"""TensorFlow checkpoints: an `.index` table in LevelDB's format, and the `.data-*` files it points into."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.protobuf import read_varint
from rollscope.files.tensorflow_graphs import DTYPES, parse, shape_of

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_LONGEST_KEY = 4096


@dataclass(frozen=True)
class Variable:
    dtype: str
    shape: tuple[int, ...]
    shard: int
    offset: int


def is_index(file: File) -> bool:
    if file.size < _FOOTER_BYTES:
        return False
    with file.location.open("rb") as stream:
        stream.seek(-len(_MAGIC), io.SEEK_END)
        return stream.read() == _MAGIC


def read_index(file: File) -> dict[str, Variable]:
    """The numeric variables by name."""
    with reading(file.name):
        if not is_index(file):
            raise EOFError
        table = file.read()
        footer = io.BytesIO(table[-_FOOTER_BYTES:])
        _handle(footer)  # of the block of filters, which is empty
        blocks = {_handle(io.BytesIO(value)) for _, value in _block(table, *_handle(footer))}
        if sum(size for _, size in blocks) > len(table):
            raise EOFError
        # The entry without a name is the header.
        entries = {
            key.decode(): parse("BundleEntry", value)
            for block in sorted(blocks)
            for key, value in _block(table, *block)
            if key
        }
        return {
            name: Variable(DTYPES[entry.dtype], shape_of(entry.shape), entry.shard, entry.offset)
            for name, entry in entries.items()
            if entry.dtype in DTYPES
        }


def shards_beside(index: File, files: Iterable[File]) -> list[File]:
    """The `.data-*` files that are named after an index."""
    if index.name.suffix.lower() != ".index":
        return []
    start = f"{index.name.with_suffix('')}.data-".lower()
    return [file for file in files if str(file).lower().startswith(start)]


def read_variables(index: File, shards: Sequence[File]) -> dict[str, np.ndarray]:
    """`shards` are the `.data-*` files in order."""
    variables = read_index(index)
    if any(not 0 <= variable.shard < len(shards) for variable in variables.values()):
        raise BadInput(f"{index} only lists the weights. Add {index.name.stem}.data-00000-of-00001.")
    arrays = {}
    for number, shard in enumerate(shards):
        with reading(shard.name):
            if shard.size > limits.TENSOR_BYTES:
                raise ValueError(f"it is larger than {limits.TENSOR_BYTES // limits.GIB} GiB")
            data = shard.read()
            for name, variable in variables.items():
                if variable.shard == number:
                    count = math.prod(variable.shape)
                    if variable.offset + count * np.dtype(variable.dtype).itemsize > len(data):
                        raise EOFError
                    flat = np.frombuffer(data, variable.dtype, count, variable.offset)
                    arrays[name] = flat.reshape(variable.shape)
    return arrays


def _handle(stream: io.BytesIO) -> tuple[int, int]:
    """A block's offset and size."""
    return read_varint(stream), read_varint(stream)


def _block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values. A key is stored as what it adds to the start of the key before it."""
    if offset + size >= len(table):
        raise EOFError
    if table[offset + size]:
        raise ValueError("its table is compressed, which TensorFlow's Saver does not do")
    block = table[offset : offset + size]
    end = size - 4 * (int.from_bytes(block[-4:], "little") + 1)
    stream, key = io.BytesIO(block), b""
    while stream.tell() < end:
        shared, added, length = read_varint(stream), read_varint(stream), read_varint(stream)
        if shared + added > _LONGEST_KEY or length > size:
            raise EOFError
        key = key[:shared] + stream.read(added)
        yield key, stream.read(length)
