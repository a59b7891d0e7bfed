"""The HDF5 files that Keras writes, as plain data."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.files import hdf5_reader, limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import unpickle

_MARK = b"\x89HDF\r\n\x1a\n"
_IDLE_SECONDS = 1
_PASSED_ON = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME")
_TORCH_NAMES = {
    "kernel": "weight", "W": "weight", "gamma": "weight", "bias": "bias", "b": "bias", "beta": "bias",
    "moving_mean": "running_mean", "running_mean": "running_mean",
    "moving_variance": "running_var", "running_std": "running_var",
}  # fmt: skip
# Keras 3 numbers a layer's weights, so their dimensions tell what they are.
_NUMBERED = {
    (2,): ("kernel",),
    (2, 1): ("kernel", "bias"),
    (4,): ("kernel",),
    (4, 1): ("kernel", "bias"),
    (1, 1): ("gamma", "beta"),
    (1, 1, 1, 1): ("gamma", "beta", "moving_mean", "moving_variance"),
    (1, 1, 0): ("mean", "variance", "count"),
    (2, 2, 1): ("kernel", "recurrent_kernel", "bias"),
    (2, 2, 2): ("kernel", "recurrent_kernel", "bias"),
}
_KERAS_EPSILON, _TORCH_EPSILON = 1e-3, 1e-5


@dataclass(frozen=True)
class Tree:
    """Groups and arrays are under their paths from the root. Attributes are text, or lists of text."""

    attributes: dict[str, dict[str, Any]]
    arrays: dict[str, np.ndarray]
    addresses: dict[str, int]


class _Reader:
    """Starts the reading process, and keeps it while files keep coming."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer = threading.Timer(0, self._stop)

    def read(self, location: Path, size: int) -> bytes:
        """Nothing, if the process did not survive the file."""
        most_bytes = min(limits.TENSOR_BYTES, limits.COPIED_BYTES + 8 * size)
        request = json.dumps([str(location.absolute()), most_bytes, limits.HDF5_SECONDS + size / 1e7])
        with self._lock:
            self._timer.cancel()
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            answer = b""
            try:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(f"{request}\n".encode())
                    process.stdin.flush()
                length = int.from_bytes(process.stdout.read(8), "little")
                answer = process.stdout.read(min(length, 2 * most_bytes))
            finally:
                if not answer:
                    self._stop()
            self._timer = threading.Timer(_IDLE_SECONDS, self._stop)
            self._timer.daemon = True
            self._timer.start()
            return answer

    def _start(self) -> subprocess.Popen[bytes]:
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        variables |= {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"}  # "::" means no plugins
        command, pipe = [sys.executable, "-P", hdf5_reader.__file__], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=variables)

    def _stop(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            process, self._process = self._process, None
            if process:
                with process:
                    process.kill()


@lru_cache(maxsize=1)
def _reader(process_id: int) -> _Reader:
    """A forked process must not share its parent's."""
    return _Reader()


def is_hdf5(file: File) -> bool:
    return file.head(len(_MARK)) == _MARK


def read_hdf5(file: File) -> Tree:
    """Without the optimiser's state. It is empty for a file that Keras did not write."""
    status = file.location.stat()
    with reading(file.name):
        answer = _answer(file.location, status.st_size, status.st_mtime_ns)
        if answer is None:
            raise EOFError
        if isinstance(answer, str):
            raise ValueError(answer)
        return Tree(*answer)


# Several formats look at a file, and a trial reads it again for each of its readings.
@lru_cache(maxsize=4)
def _answer(location: Path, size: int, stamp: int) -> Any:
    answer = _reader(os.getpid()).read(location, size)
    return unpickle(answer, "an HDF5 file") if answer else None


def read_layers(file: File) -> dict[str, np.ndarray]:
    """The weights in saved layer order, as the state_dict of a torch network that computes the same.

    So a linear layer that follows convolutions takes its inputs flattened as [channels, height, width], and
    a batch norm's variance makes up for Keras's larger epsilon. A layer norm's epsilon (1e-3) cannot be made
    up for. Other kinds of weights keep Keras's names. It is empty for a file that Keras did not write.
    """
    saved = read_hdf5(file)
    with reading(file.name):
        layers = _numbered_layers(saved) if "vars" in saved.attributes else named_layers(saved)
        weights: dict[str, np.ndarray] = {}
        channels = flattened = 0
        for layer, parts in layers.items():
            for part, array in parts.items():
                name = part if "recurrent_kernel" in parts else _TORCH_NAMES.get(part, part)
                if name == "weight" and array.ndim == 4:
                    array, channels, flattened = array.transpose(3, 2, 0, 1), array.shape[3], 0
                elif name == "weight" and array.ndim == 2:
                    array, flattened = array.T, flattened or len(array)
                    if channels and array.shape[1] == flattened and flattened % channels == 0:
                        array = array.reshape(len(array), -1, channels).swapaxes(1, 2).reshape(array.shape)
                elif name == "running_var":
                    array = array + (_KERAS_EPSILON - _TORCH_EPSILON)
                weights[f"{re.sub(r'[./]', '_', layer)}.{name}"] = array
        return weights


def _listed(attributes: dict[str, Any], key: str) -> list[str]:
    """Keras splits a long list over numbered attributes."""
    keys = [key, *(f"{key}{number}" for number in range(len(attributes)))]
    return [name for one in keys for name in attributes.get(one, ())]


def _split(name: str) -> tuple[str, str]:
    """A weight's layer and part. Keras 1 wrote `dense_1_W`, and later releases `dense_1/kernel:0`."""
    name = name.partition(":")[0]
    owner, _, part = name.rpartition("/")
    old = re.fullmatch(r"(.+?)_(W|b|gamma|beta|running_mean|running_std)", name)
    return (old[1], old[2]) if old and not owner else (owner, part)


def named_layers(saved: Tree) -> dict[str, dict[str, np.ndarray]]:
    """Each layer's weights in a file of Keras 1 or 2, in Keras's own layouts."""
    root = "model_weights" if "model_weights" in saved.attributes else ""
    layers: dict[str, dict[str, np.ndarray]] = {}
    for layer in [*_listed(saved.attributes.get(root, {}), "layer_names"), "top_level_model_weights"]:
        group = f"{root}/{layer}".removeprefix("/")
        names = _listed(saved.attributes.get(group, {}), "weight_names")
        split = [_split(name) for name in names]
        own: dict[str, dict[str, np.ndarray]] = {}
        is_nested = len({owner for owner, _ in split}) > 1
        for name, (owner, part) in zip(names, split, strict=True):
            parts = own.setdefault(owner if is_nested else layer, {})
            parts[part + "_" * (part in parts)] = saved.arrays[f"{group}/{name}"]
        # Two models inside one may name their layers alike.
        layers |= {f"{layer}/{owner}" if owner in layers else owner: parts for owner, parts in own.items()}
    return layers


def _numbered_layers(saved: Tree) -> dict[str, dict[str, np.ndarray]]:
    layers = {}
    groups: dict[str, list[str]] = {}
    for path in sorted(saved.arrays, key=lambda path: (len(path), path)):
        groups.setdefault(path.rpartition("/")[0], []).append(path)
    # The file lists its groups by name, but they lie in the order in which they were written.
    order = sorted(groups, key=lambda group: max(saved.addresses[path] for path in groups[group]))
    # A subclassed model is written in the alphabet's order. Its layers' names count them as they were made.
    made = {one: re.fullmatch(r"dense(?:_(\d+))?", saved.attributes[one].get("name", "")) for one in order}
    if all(made.values()) and not all(group.startswith("layers/") for group in order):
        order = sorted(
            order, key={one: int(match[1] or 0) for one, match in made.items() if match}.__getitem__
        )
    for group in order:
        arrays = [saved.arrays[path] for path in groups[group]]
        parts = _NUMBERED.get(tuple(array.ndim for array in arrays)) or map(str, range(len(arrays)))
        name = "_".join(part for part in group.split("/")[:-1] if part != "layers" and part[0] != "_")
        layers[name or "model"] = dict(zip(parts, arrays, strict=True))
    return layers
