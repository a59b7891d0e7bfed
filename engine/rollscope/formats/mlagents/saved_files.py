"""Tells the files that hold an ML-Agents policy by their content, and reads their names."""

from __future__ import annotations

import math
import mmap
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.onnx_models import is_onnx
from rollscope.files.pickles import is_torch_file, mentions
from rollscope.files.tensorflow_checkpoints import is_index, read_index, shards_beside

# In the order in which they are preferred when several hold the same policy. A "graph" has no weights.
Kind = Literal["frozen", "onnx", "torch", "ckpt", "graph"]
KINDS: tuple[Kind, ...] = ("frozen", "onnx", "torch", "ckpt", "graph")

_EXTENSION = re.compile(r"(\.ckpt|\.cptk)?\.(onnx|pt|pth|pb|nn|index|meta|data-\d+-of-\d+)$", re.IGNORECASE)
_NUMBERED = re.compile(r"(.+)-(\d{1,15})")
_CHECKPOINT = re.compile(r"(?<![a-z])model-(\d{1,15})\.(ckpt|cptk)", re.IGNORECASE)
_NAMELESS = ("checkpoint", "frozen_graph_def", "raw_graph_def")
# Below this, the number in a loose `seed-3.onnx` is likelier to count runs than steps.
_LEAST_STEP = 100
_BARRACUDA = (16).to_bytes(8, "little")


@dataclass(frozen=True)
class Saved:
    file: File
    kind: Kind
    behaviour: str | None
    """As far as the file's name tells it."""
    step: int | None


def identify(file: File) -> Saved | None:
    kind = _kind(file)
    if kind is None:
        return None
    behaviour, step = parse_name(file)
    # Under any name, a bare graph serves the checkpoints beside it. A `.meta` file serves its own.
    is_shared = kind == "graph" and file.name.suffix.lower() != ".meta"
    return Saved(file, kind, None if is_shared else behaviour, step)


def parse_name(file: File) -> tuple[str | None, int | None]:
    """The behaviour and the step in names such as `Walker-499998.onnx` and `model-50000.ckpt.index`."""
    if checkpoint := _CHECKPOINT.search(file.name.name):
        return None, int(checkpoint[1])
    stem = _EXTENSION.sub("", file.name.name)
    if stem.lower() in _NAMELESS:
        return None, None
    if numbered := _NUMBERED.fullmatch(stem):
        behaviour, step = numbered[1], int(numbered[2])
        if step >= _LEAST_STEP or behaviour == file.name.parent.name:
            return behaviour, step
    return stem, None


def shards_of(index: File, files: Iterable[File]) -> list[File]:
    """The `.data-*` files of a checkpoint. They bear no mark, so a renamed one is known by its size."""
    neighbours = [file for file in files if file.name.parent == index.name.parent and file != index]
    if named := shards_beside(index, neighbours):
        return named
    size = max(
        one.offset + math.prod(one.shape) * np.dtype(one.dtype).itemsize for one in read_index(index).values()
    )
    # Every checkpoint of a run has this size, so the steps in the names must agree and leave no choice.
    step = parse_name(index)[1]
    alike = [file for file in neighbours if parse_name(file)[1] == step]
    fitting = [file for file in alike if file.size == size]
    has_rival = any(file.size == index.size and is_index(file) for file in alike)
    return fitting if len(fitting) == 1 and not has_rival else []


def is_barracuda(file: File) -> bool:
    """Unity's `.nn` format starts with its version, 16."""
    return file.head(8) == _BARRACUDA and (
        file.name.suffix.lower() == ".nn" or _holds(file, b"version_number")
    )


def _kind(file: File) -> Kind | None:
    first = file.head(1)
    if is_onnx(file):
        return "onnx" if _holds(file, b"version_number", b"memory_size") else None
    # A GraphDef starts with its field 1, and no text file holds a placeholder's encoded name.
    if first == b"\n" and _holds(
        file, b"\x12\x0bPlaceholder", b"action_output_shape", b"is_continuous_control"
    ):
        weightless = _holds(file, b"\x12\x0aVariableV2") or _holds(file, b"\x12\x0bVarHandleOp")
        return "graph" if weightless else "frozen"
    try:
        if is_torch_file(file):
            return "torch" if mentions(file, "network_body.") and mentions(file, "Policy") else None
        if first == b"\x00" and is_index(file):
            return (
                "ckpt"
                if {"action_output_shape", "is_continuous_control"} <= read_index(file).keys()
                else None
            )
    except BadInput:
        # Too damaged to tell whose it is. Within a run's folder, it is reported by its name.
        pass
    return None


def _holds(file: File, *words: bytes) -> bool:
    with file.location.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return all(data.find(word) >= 0 for word in words)
