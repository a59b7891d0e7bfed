"""The scalars in a TensorBoard event file.

The file is a row of records: a length, its checksum, an `Event` message, and that message's checksum.
TensorBoard's own reader brings gRPC and a web server with it, so the few fields needed are declared here.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.protobuf import message_classes

_HEADER = struct.Struct("<QI")
# Longer records hold graphs, images or videos.
_LONGEST_SCALARS = 1 << 20
# The fields' numbers are those of TensorFlow's event.proto, summary.proto and tensor.proto.
_SCHEMA = {
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "float[]"),
        "double_val": (6, "double[]"),
        "int_val": (7, "int32[]"),
        "int64_val": (10, "int64[]"),
    },
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor")},
    "Summary": {"value": (1, "Value[]")},
    "Event": {"step": (2, "int64"), "summary": (5, "Summary")},
}
_PACKED = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}


@dataclass(frozen=True)
class Scalar:
    tag: str
    step: int
    value: float


def is_event_file(file: File) -> bool:
    head = file.head(64)
    return _length(head[: _HEADER.size]) is not None and (b"brain.Event" in head or "tfevents" in str(file))


def read_scalars(file: File, tags: Collection[str]) -> Iterator[Scalar]:
    """The scalars with those tags, as written. Raises `BadInput` on reaching a damaged record.

    A record that is still being written ends the file without an error.
    """
    wanted = {tag.encode(): tag for tag in tags}
    mentioned = re.compile(b"|".join(map(re.escape, wanted)))
    with reading(file.name), file.location.open("rb") as stream:
        size = file.size
        while len(header := stream.read(_HEADER.size)) == _HEADER.size:
            start = stream.tell() - _HEADER.size
            length = _length(header)
            if length is None:
                raise _damaged(file, start)
            if stream.tell() + length + 4 > size:
                return
            if length > _LONGEST_SCALARS:
                stream.seek(length + 4, 1)
                continue
            message, checksum = stream.read(length), stream.read(4)
            if not mentioned.search(message):
                continue
            if _checksum(message) != int.from_bytes(checksum, "little"):
                raise _damaged(file, start)
            event = _event_class().FromString(message)
            for entry in event.summary.value:
                if entry.tag in wanted and (value := _number(entry)) is not None:
                    yield Scalar(wanted[entry.tag], event.step, value)


def _damaged(file: File, offset: int) -> BadInput:
    return BadInput(f"{file} is damaged from byte {offset:,} on, and is read up to there. Copy it again.")


def _length(header: bytes) -> int | None:
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if _checksum(header[:8]) == checksum else None


def _number(entry: Any) -> float | None:
    if entry.HasField("simple_value"):
        return entry.simple_value
    tensor = entry.tensor
    layout = _PACKED.get(tensor.dtype)
    if layout and len(tensor.tensor_content) == struct.calcsize(layout):
        return float(struct.unpack(layout, tensor.tensor_content)[0])
    values = [*tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val]
    return float(values[0]) if len(values) == 1 else None


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as TFRecord files store it."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(crc >> 1) ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table


@cache
def _event_class() -> Any:
    return message_classes(_SCHEMA)["Event"]
