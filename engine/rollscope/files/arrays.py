"""NumPy's `.npy` and `.npz` files, object arrays included."""

from __future__ import annotations

import io
import math
import zipfile

import numpy as np
from numpy.lib import format as npy

from rollscope.files import limits
from rollscope.files.archives import is_npz as _has_npz_members
from rollscope.files.archives import member_names, read_member
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import unpickle


def is_npy(file: File) -> bool:
    return file.head(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def is_npz(file: File) -> bool:
    return file.head(4) == b"PK\x03\x04" and _has_npz_members(file.name, member_names(file.location))


def read_npy(file: File) -> np.ndarray:
    with reading(file.name):
        if file.size > limits.TENSOR_BYTES:
            raise ValueError(f"it is larger than {limits.TENSOR_BYTES // limits.GIB} GiB")
        return parse_npy(file.read(), file.name)


def read_npz(file: File) -> dict[str, np.ndarray]:
    with reading(file.name), zipfile.ZipFile(file.location) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.TENSOR_BYTES:
            raise ValueError(f"it unpacks to more than {limits.TENSOR_BYTES // limits.GIB} GiB")
        return {
            member.removesuffix(".npy"): parse_npy(read_member(archive, member), file.name)
            for member in archive.namelist()
        }


def parse_npy(data: bytes, name: object) -> np.ndarray:
    """The bytes of an `.npy` file that is, or lay inside, the file `name`."""
    with reading(name):
        stream = io.BytesIO(data)
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            array = unpickle(stream.read(), name)
            if not isinstance(array, np.ndarray):
                raise ValueError("it holds no array")
            return array
        if min(shape, default=0) < 0:
            raise ValueError("an array has an impossible shape")
        if math.prod(shape) * dtype.itemsize > len(data) - stream.tell():
            raise EOFError
        flat = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        return flat.reshape(shape, order="F" if fortran else "C")
