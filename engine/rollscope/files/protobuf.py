"""Protocol buffers: a look at a file's outermost fields, and message classes from a short schema."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from typing import IO, Any

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def read_varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise EOFError
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("it holds a number that never ends")


def field_numbers(stream: IO[bytes]) -> Iterator[int]:
    """The outermost fields, without reading their content. Raises `EOFError` after one that is cut off."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    while stream.tell() < size:
        number, kind = divmod(read_varint(stream), 8)
        if not number or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise ValueError("it is not a protocol buffer")
        yield number
        length = _FIXED_BYTES.get(kind) or read_varint(stream)
        if kind != _VARINT:
            if length > size - stream.tell():
                raise EOFError
            stream.seek(length, io.SEEK_CUR)


def message_classes(schema: Mapping[str, Mapping[str, tuple[int, str]]]) -> dict[str, Any]:
    """Parsers for {message: {field: (number, type)}}. A type that ends in `[]` is repeated."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.removesuffix("[]")
            label = kinds.LABEL_OPTIONAL if kind == written else kinds.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in schema:
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in schema}
