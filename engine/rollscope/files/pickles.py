"""Pickles and `torch.save` files (zip and legacy) as plain data, with tensors as NumPy arrays."""

from __future__ import annotations

import contextlib
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from rollscope.errors import USE_OWN_CODE, HoldsCode
from rollscope.files import limits
from rollscope.files.archives import is_torch_zip, member_names, read_member
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.structure import require_walkable
from rollscope.files.unpickler import Allowance, RestrictedUnpickler

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MOST_NOTES, _NOTE_BYTES = 64, 1 << 16
_STORAGE_TYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "UntypedStorage": "u1",
    "BoolStorage": "?",
    "ComplexFloatStorage": "<c8",
    "ComplexDoubleStorage": "<c16",
}


def is_torch_file(file: File) -> bool:
    """Whether `torch.save` wrote the file, going by its content."""
    head = file.head(32)
    if head.startswith(b"PK\x03\x04"):
        return is_torch_zip(member_names(file.location))
    return head.startswith(b"\x80") and _LEGACY_MAGIC.to_bytes(10, "little") in head


def is_pickle(file: File) -> bool:
    """Whether the file is a pickle and not a torch file. Protocols 0 and 1 have no mark but the name."""
    head = file.head(2)
    marked = len(head) == 2 and head[0] == 0x80 and 2 <= head[1] <= 5
    unmarked = file.name.suffix.lower() in (".pkl", ".pickle") and head[:1] in (b"(", b"c", b"]", b"}")
    return (marked or unmarked) and not is_torch_file(file)


def mentions(file: File, *words: str, within: int = 4 << 20) -> bool:
    """Whether the start of the file's pickle holds one of the words: a cheap test before a full read."""
    head = file.head(within)
    if head.startswith(b"PK\x03\x04") and is_torch_file(file):
        with reading(file.name), zipfile.ZipFile(file.location) as archive:
            head = read_member(archive, f"{_zip_root(archive)}data.pkl", within)
    return any(word.encode() in head for word in words)


def read_pickle(file: File) -> Any:
    """A pickle or a torch file. Tensors come back as read-only arrays, wherever they were stored."""
    with reading(file.name), file.location.open("rb") as stream:
        return _read_whole(stream, str(file))


def unpickle(data: bytes, name: object) -> Any:
    """A pickle or a torch file that lay inside the file `name`."""
    with reading(name):
        return _read_whole(io.BytesIO(data), str(name))


def _read_whole(stream: IO[bytes], name: str) -> Any:
    allowance = Allowance()
    allowance.grant(stream.seek(0, 2))
    stream.seek(0)
    value = _read(stream, name, allowance, depth=0)
    require_walkable(value)
    return value


def _read(stream: IO[bytes], name: str, allowance: Allowance, depth: int) -> Any:
    if depth > limits.PICKLE_NESTING:
        raise ValueError("its pickles are nested too deeply")

    def nested(data: bytes) -> Any:
        if data.startswith(b"PK"):
            raise ValueError("it has a zip file where torch writes a storage")
        return _read(io.BytesIO(data), name, allowance, depth + 1)

    def load(source: IO[bytes], storages: Callable[[Any], Any] | None = None) -> Any:
        # torch's own `_load_from_bytes` is an unrestricted load, so it is replaced by this reader.
        extra = {"torch.storage._load_from_bytes": nested}
        return RestrictedUnpickler(source, allowance, storages=storages, extra=extra).load()

    is_zip = stream.read(4) == b"PK\x03\x04"
    stream.seek(0)
    if is_zip:
        with zipfile.ZipFile(stream) as archive:
            if _is_script(archive.namelist()):
                raise HoldsCode(
                    f"{name} is a TorchScript program, where weights were expected. {USE_OWN_CODE}"
                )
            return _read_zip(archive, "data", load, allowance)
    value = load(stream)
    return _read_legacy(stream, load) if type(value) is int and value == _LEGACY_MAGIC else value


@dataclass(frozen=True)
class Script:
    """What `torch.jit.save` wrote."""

    module: Any
    constants: Any
    sources: dict[str, str]
    """By module, such as `__torch__.torch.nn.functional`. They are text, and are never run."""
    examples: Any
    """The inputs that it was traced with, as zeros, where it has them."""
    origins: bytes
    """The start of its notes on the Python files that it was made from."""


def is_script(file: File) -> bool:
    return is_torch_file(file) and _is_script(member_names(file.location))


def _is_script(members: list[str]) -> bool:
    return any(member.partition("/")[2] == "constants.pkl" for member in members)


def read_script(file: File) -> Script:
    allowance = Allowance()
    allowance.grant(file.size)

    def load(source: IO[bytes], storages: Callable[[Any], Any]) -> Any:
        value = RestrictedUnpickler(source, allowance, storages=storages).load()
        require_walkable(value)
        return value

    def zeros(pid: Any) -> np.ndarray:
        allowance.spend(max(pid[4], 0))
        return np.zeros(pid[4], np.uint8)

    with reading(file.name), zipfile.ZipFile(file.location) as archive:
        root = _zip_root(archive)
        code = {
            one.filename.removeprefix(f"{root}code/"): one
            for one in archive.infolist()[: limits.MEMBERS]
            if one.filename.startswith(f"{root}code/")
        }
        if sum(one.file_size for name, one in code.items() if name.endswith(".py")) > limits.PROGRAM_BYTES:
            raise HoldsCode(f"{file} has more than {limits.PROGRAM_BYTES >> 20} MiB of code. {USE_OWN_CODE}")
        module, constants = (_read_zip(archive, part, load, allowance) for part in ("data", "constants"))
        sources = {
            name.removesuffix(".py").replace("/", "."): read_member(archive, one.filename).decode()
            for name, one in code.items()
            if name.endswith(".py")
        }
        notes = [one.filename for name, one in code.items() if name.endswith(".debug_pkl")][:_MOST_NOTES]
        origins = b"".join(read_member(archive, name, _NOTE_BYTES) for name in notes)
        examples = None
        with contextlib.suppress(KeyError, ValueError, TypeError):
            examples = load(io.BytesIO(read_member(archive, f"{root}traced_inputs.pkl", _NOTE_BYTES)), zeros)
        return Script(module, constants, sources, examples, origins)


def _storage_type(type_name: str) -> np.dtype[Any]:
    if type_name not in _STORAGE_TYPES:
        raise ValueError(f"it holds quantised or unknown tensors ({type_name}); save the float weights")
    return np.dtype(_STORAGE_TYPES[type_name])


def _storage_key(key: Any) -> str | int:
    if not isinstance(key, str | int):
        raise ValueError("a storage has no name")
    return key


def _storage(data: bytes, type_name: str) -> np.ndarray:
    values = np.frombuffer(data, _storage_type(type_name))
    if type_name == "BFloat16Storage":
        # NumPy has no bfloat16; it is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def _zip_root(archive: zipfile.ZipFile) -> str:
    pickles = [member for member in archive.namelist() if member.endswith("/data.pkl")]
    if not pickles:
        raise ValueError("it is a zip archive, not a torch file")
    return min(pickles, key=len).removesuffix("data.pkl")


def _read_zip(archive: zipfile.ZipFile, part: str, load: Callable[..., Any], allowance: Allowance) -> Any:
    root = _zip_root(archive)
    if sum(member.file_size for member in archive.infolist()) > limits.UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {limits.UNPACKED_BYTES // limits.GIB} GiB")
    order = f"{root}byteorder"
    if order in archive.namelist() and read_member(archive, order, 3) == b"big":
        raise ValueError("it was saved on a big-endian machine; load and save it again on another")
    loaded: dict[str | int, np.ndarray] = {}

    def storage(pid: Any) -> np.ndarray:
        kind, key = pid[1], _storage_key(pid[2])
        if key not in loaded:
            loaded[key] = _storage(read_member(archive, f"{root}{part}/{key}"), kind.short_name)
        return loaded[key]

    pickled = read_member(archive, f"{root}{part}.pkl")
    allowance.grant(len(pickled))
    return load(io.BytesIO(pickled), storage)


def _read_legacy(stream: IO[bytes], load: Callable[..., Any]) -> Any:
    """The storages follow the pickle, so a first pass learns their types and a second uses them."""
    load(stream)  # the format's version
    load(stream)  # the machine's type sizes
    start = stream.tell()
    size = stream.seek(0, 2)
    blank = np.zeros(size + -size % 8, np.uint8)
    types: dict[str | int, str] = {}

    # A whole model's classes are saved as ("module", class, file, source text).
    def placeholder(pid: Any) -> Any:
        if pid[0] == "module":
            return pid[1]
        types[_storage_key(pid[2])] = pid[1].short_name
        if pid[4] > size:
            raise EOFError
        return blank

    stream.seek(start)
    load(stream, placeholder)
    loaded = {}
    for key in map(_storage_key, load(stream)):
        count = stream.read(8)
        length = int.from_bytes(count, "little") * _storage_type(types[key]).itemsize
        if len(count) < 8 or length > size - stream.tell():
            raise EOFError
        loaded[key] = _storage(stream.read(length), types[key])

    def storage(pid: Any) -> Any:
        if pid[0] == "module":
            return pid[1]
        view = pid[5] if len(pid) > 5 else None
        return loaded[pid[2]] if view is None else loaded[pid[2]][view[1] : view[1] + view[2]]

    stream.seek(start)
    return load(stream, storage)
