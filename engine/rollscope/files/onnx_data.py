"""ONNX's external data: weights that a model keeps in other files.

The location that a model names is only ever looked up among the names of a bundle, and never opened.
"""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.archives import clean_name
from rollscope.files.bundle import Bundle, File, file_at
from rollscope.files.damage import reading
from rollscope.files.links import is_file
from rollscope.files.onnx_models import external_tensors, is_onnx, parse_onnx
from rollscope.files.signatures import PLACEHOLDERS, kind_of

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto

# onnxruntime is handed the whole model as one protocol buffer, which cannot be larger.
_MOST_BYTES = 2 * limits.GIB - (64 << 20)
# Tied weights may share their bytes, but a small file must not fill the memory that way.
_MOST_REUSE = 8


@dataclass(frozen=True)
class Store:
    """One file of a model's weights."""

    file: File | None
    tensors: tuple[tuple[TensorProto, int, int], ...]
    """Each with its offset and length."""
    problem: str
    """Why it cannot be used, if so."""
    is_oversized: bool

    def fill(self) -> None:
        """Moves the values into the model."""
        assert self.file is not None
        with self.file.location.open("rb") as stream:
            for tensor, offset, length in self.tensors:
                stream.seek(offset)
                tensor.raw_data = stream.read(length)
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")


def is_named_as_data(name: str) -> bool:
    return bool(re.search(r"\.onnx[._]data$", name, re.IGNORECASE))


def stores_of(model: ModelProto, file: File, bundle: Bundle) -> list[Store]:
    placed = _placed(model, file)
    if sum(length for tensors in placed.values() for _, _, length in tensors) > _MOST_BYTES:
        raise BadInput(
            f"{file} has nearly 2 GiB of weights or more, the limit for ONNX. Export a smaller one."
        )
    files, stores = {one.name: one for one in bundle if one != file}, []
    for location, tensors in placed.items():
        names = (file.name.parent / name for name in _names(location, file.name.name))
        data = next((files[name] for name in names if name in files), None)
        end = max(offset + length for _, offset, length in tensors)
        if sum(length for _, _, length in tensors) > _MOST_REUSE * end:
            raise BadInput(f"{file} takes the same external data for many of its weights. Export it again.")
        if data is None:
            problem = f"{file.name.name} keeps its weights in {location.name:.200}. Add that file."
        elif cause := PLACEHOLDERS.get(kind_of(data)):
            problem = f"{data} {cause}"
        elif data.size < end:
            problem = (
                f"{data} has {data.size:,} bytes, but {file.name.name} needs {end:,}. It is cut off, or from "
                "another export. Add the one that was written with the model."
            )
        else:
            problem = ""
        stores.append(Store(data, tuple(tensors), problem, data is not None and data.size > end))
    return stores


def data_files(file: File, bundle: Bundle) -> list[File]:
    """None for a model that cannot be read, whose reader then says why."""
    try:
        stores = stores_of(parse_onnx(file), file, bundle) if len(bundle) > 1 else []
    except BadInput:
        return []
    return [store.file for store in stores if store.file]


def data_on_disk(path: Path) -> list[Path]:
    """Beside a model that was named alone. Whatever it names, only files of this kind come along."""
    file = file_at(path)
    try:
        locations = list(_placed(parse_onnx(file), file)) if is_file(path) and is_onnx(file) else []
    except (BadInput, OSError):
        return []
    names = (name.name for location in locations for name in _names(location, path.name))
    paths = (path.with_name(name) for name in names if name.lower().endswith((".data", ".onnx_data")))
    return list(filter(os.path.lexists, paths))


def _names(location: PurePosixPath, model: str) -> list[PurePosixPath]:
    """From the model's folder. A model and its data are often renamed together, or lose their folders."""
    renamed = [f"{model}.data", f"{model}_data"] if is_named_as_data(location.name) else []
    return [*map(PurePosixPath, renamed), location, PurePosixPath(location.name)]


def _placed(model: ModelProto, file: File) -> dict[PurePosixPath, list[tuple[TensorProto, int, int]]]:
    from onnx.helper import tensor_dtype_to_np_dtype

    placed: dict[PurePosixPath, list[tuple[TensorProto, int, int]]] = {}
    with reading(file.name):
        for tensor in external_tensors(model):
            stated = {entry.key: entry.value for entry in tensor.external_data}
            location = clean_name(stated.get("location", ""))
            if not location.name:
                raise ValueError("it has external data, but does not say in which file")
            whole = math.prod(tensor.dims) * tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            offset, length = int(stated.get("offset", 0)), int(stated.get("length", whole))
            if offset < 0 or not 0 <= length <= whole:
                raise ValueError(f"the external data of {tensor.name:.80} does not fit its shape")
            placed.setdefault(location, []).append((tensor, offset, length))
    return placed
