"""What a script saved, under torch's names and layouts: a state_dict, a pickled agent, or bare arrays."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from rollscope.files import hdf5
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Global, Record
from rollscope.files.safetensor_files import is_safetensors, read_safetensors

_DEEPEST, _MOST_ENTRIES, _LONGEST_LIST = 10, 100_000, 200
# Of a file that names no weights, and is more often recorded data.
_LARGEST_UNNAMED = 16 << 20
_WRAPPERS = ("module", "_orig_mod")
_NO_NETWORK = re.compile(r"optim|buffer|memory|replay|scheduler|^env$|_space$|^rng|random", re.IGNORECASE)
_FROM_THE_RIGHT = re.compile(r"\.(kernel|[wW])$")
_NAMED_AS_MATRIX = re.compile(r"(^|[._])(w|weights?|theta|layer|fc)[._]?\d*$", re.IGNORECASE)
_NAMED_AS_BIAS = re.compile(r"(^|[._])(b|bias(es)?)[._]?\d*$", re.IGNORECASE)


@dataclass(frozen=True)
class Operation:
    """A pickled module or function without weights, such as `ReLU`."""

    name: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Saved:
    entries: dict[str, Any]
    framework: str = "PyTorch"
    is_ordered: bool = True
    """Whether the entries are in the order in which the script made them."""


def read_saved(file: File) -> Saved:
    """Without optimisers and replay buffers. Empty for a file that holds no layers."""
    if hdf5.is_hdf5(file):
        return Saved(dict(hdf5.read_layers(file)), "Keras")
    if is_safetensors(file):
        return Saved(_entries(read_safetensors(file)), is_ordered=False)
    is_small = file.size < _LARGEST_UNNAMED
    if is_torch_file(file) or is_pickle(file):
        words = ("weight", "kernel", *(("ndarray", "_frombuffer", "_rebuild_tensor") if is_small else ()))
        entries = _entries(read_pickle(file)) if mentions(file, *words) else {}
    elif is_small and (is_npz(file) or is_npy(file)):
        entries = _entries(read_npz(file) if is_npz(file) else read_npy(file))
    else:
        entries = {}
    if any(_FROM_THE_RIGHT.search(key) and _is_matrix(value) for key, value in entries.items()):
        framework = "Flax" if any(".params." in f".{key}" for key in entries) else "NumPy"
        return Saved(_from_the_right(entries), framework, is_ordered=False)
    names_layers = any(re.search(r"(^|\.)(\w+\.w_mu|\w+\.mu_w|\w*weight(_mu)?)$", key) for key in entries)
    return Saved(entries) if names_layers else Saved(_from_matrices(entries), "NumPy")


def _entries(saved: Any) -> dict[str, Any]:
    return {
        ".".join(part for part in re.split("[./]", name.removesuffix(":0")) if part not in _WRAPPERS): value
        for name, value in islice(_leaves(saved, "", ()), _MOST_ENTRIES)
    }


def _leaves(value: Any, path: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray) and value.dtype.hasobject and value.size <= _LONGEST_LIST:
        value = value.tolist()
    if isinstance(value, Record) and value.name == "torch.nn.parameter.Parameter" and value.args:
        value = value.args[0]
    parts = _parts(value, is_root=not above)
    if parts is None or id(value) in above or len(above) > _DEEPEST:
        if _is_module(value) or isinstance(value, Global):
            value = Operation(value.short_name, value.attributes if isinstance(value, Record) else {})
        yield path.removesuffix("."), value
    elif "param_groups" not in parts:
        for key, part in parts.items():
            if isinstance(key, str) and _NO_NETWORK.search(key) and not _is_weight_or_module(part):
                continue
            yield from _leaves(part, f"{path}{key!s:.200}.", (*above, id(value)))


def _parts(value: Any, is_root: bool) -> dict[Any, Any] | None:
    if _is_module(value):
        own = value.attributes
        held = {
            key: part
            for kind in ("_parameters", "_buffers", "_modules")
            for key, part in own.get(kind, {}).items()
        }
        public = {key: part for key, part in own.items() if not key.startswith("_")}
        return {**held, **public} if held else None
    if isinstance(value, Record):
        # Any other object stays whole, since it may be a normaliser.
        parts = {**value.attributes, **value.items}
        return parts if is_root or value.items or any(map(_is_module, parts.values())) else None
    if isinstance(value, list | tuple) and 0 < len(value) <= _LONGEST_LIST:
        return (
            dict(enumerate(value))
            if isinstance(value[0], dict | Record | np.ndarray | list | tuple) and not _is_table(value)
            else None
        )
    return value if isinstance(value, dict) and value else None


def _is_table(rows: Any) -> bool:
    return isinstance(rows[0], list | tuple) and not any(isinstance(one, np.ndarray) for one in rows[0][:1])


def _is_module(value: Any) -> bool:
    return isinstance(value, Record) and all(
        isinstance(value.attributes.get(kind), dict) for kind in ("_parameters", "_buffers", "_modules")
    )


def _is_weight_or_module(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _is_module(value)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def _from_the_right(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Flax, Haiku and TensorFlow keep a matrix as [in, out]. Their convolutions are left unread."""
    converted = {}
    for key, value in entries.items():
        layer, _, part = key.rpartition(".")
        bias = entries.get(f"{layer}.b")
        if _FROM_THE_RIGHT.search(key) and isinstance(value, np.ndarray):
            is_turned = not isinstance(bias, np.ndarray) or bias.size == value.shape[-1]
            key, value = (
                f"{layer}.weight",
                (value.T if is_turned else value) if value.ndim == 2 else value[None],
            )
        elif part == "scale" and f"{layer}.bias" in entries:
            key = f"{layer}.weight"
        elif part == "b" and isinstance(value, np.ndarray):
            value = value.ravel()
        converted[key] = value
    return converted


def _from_matrices(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays such as W1, b1 and W2, or a list of them, if they fit together one way round."""
    arrays = {
        key: value
        for key, value in entries.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim
    }
    named = {
        key: one for key, one in arrays.items() if _NAMED_AS_MATRIX.search(key) or _NAMED_AS_BIAS.search(key)
    }
    arrays = named or {key: one for key, one in arrays.items() if key[-1:].isdecimal()}
    matrices = {key: one for key, one in arrays.items() if one.ndim == 2 and not _NAMED_AS_BIAS.search(key)}
    biases: list[Any] = [one.ravel() for key, one in arrays.items() if key not in matrices]
    # One matrix alone may be anything.
    if len(arrays) < 2 or not matrices or len(biases) not in (0, len(matrices)):
        return {}
    ways = [
        weights
        for weights in ([one.T for one in matrices.values()], list(matrices.values()))
        if all(len(first) == second.shape[1] for first, second in pairwise(weights))
        if all(len(weight) == len(bias) for weight, bias in zip(weights, biases, strict=False))
    ]
    if len(ways) != 1:
        return {}
    layers = {f"layer{number}.weight": weight for number, weight in enumerate(ways[0], 1)}
    layers |= {f"layer{number}.bias": bias for number, bias in enumerate(biases, 1)}
    return {key: value for key, value in entries.items() if key not in arrays} | layers
