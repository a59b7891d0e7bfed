"""What a script saved, under torch's names and layouts: a state_dict, a pickled agent, or bare arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from rollscope.checkpoints.state_dicts import WRAPPERS
from rollscope.files import hdf5
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.flax_bytes import unpack_flax
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Global, Record
from rollscope.files.safetensor_files import is_safetensors, read_safetensors
from rollscope.files.signatures import kind_of
from rollscope.files.tensorflow_checkpoints import read_variables
from rollscope.formats.mlp.conventions import (
    from_matrices,
    from_the_right,
    has_layers_from_the_right,
    with_statistics_of_goals,
)
from rollscope.formats.mlp.names import numbers_in
from rollscope.formats.mlp.packed import packed_variables
from rollscope.formats.mlp.paddle import from_paddle

_DEEPEST, _MOST_ENTRIES, _LONGEST_LIST = 10, 100_000, 200
# Of a file that names no weights, and is more often recorded data.
LARGEST_UNNAMED = 16 << 20
TEXT_SUFFIXES = (".txt", ".csv")
_NO_NETWORK = re.compile(r"optim|buffer|memory|replay|scheduler|^env$|_space$|^rng|random", re.IGNORECASE)
_PART = re.compile(r"(?i)(|.*[-_])((?:w|b|weights?|bias(?:es)?|theta|layer)_?\d)((?:[-_].*)?\.npy)")
# What TensorFlow adds to a variable's name, and the names of its optimisers' variables.
_TF_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OF_TF_OPTIMISER = re.compile(
    r"OPTIMIZER_SLOT|optimizer|/(Adam|RMSProp|Momentum)|beta\d_power|keras_api|save_counter"
)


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
    variables: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those of a TensorFlow checkpoint, under their own names."""

    @property
    def is_of_a_class(self) -> bool:
        """Whether modules were pickled whole. Each then says whether it was training."""
        return any(key.endswith(".training") for key in self.entries)


def series_of(name: str) -> tuple[str, str] | None:
    """What the names have in common, if this is one of `W1.npy`, `b1.npy`, `W2.npy` and the like."""
    parts = _PART.fullmatch(name)
    return (parts[1], parts[3]) if parts else None


def parts_beside(file: File, files: Iterable[File]) -> list[File]:
    """The other files of a network whose layers are in a file each. The first matrix stands for them all."""
    if not (series := series_of(file.name.name)):
        return []
    own = [one for one in files if one.name.parent == file.name.parent and series_of(one.name.name) == series]
    own.sort(key=lambda one: (_part(one)[0] in "bB", numbers_in(_part(one)), one.name))
    return own[1:] if own and own[0].name == file.name else []


def _part(file: File) -> str:
    parts = _PART.fullmatch(file.name.name)
    return parts[2] if parts else ""


def read_saved(file: File, shards: Sequence[File] = ()) -> Saved:
    """Without optimisers and replay buffers. Empty for a file that holds no layers.

    `shards` are the data files of a TensorFlow checkpoint's index, or those of the other layers.
    """
    if hdf5.is_hdf5(file):
        return Saved(dict(hdf5.read_layers(file)), "Keras")
    if is_safetensors(file):
        return Saved(_entries(read_safetensors(file)), is_ordered=False)
    is_small, framework, own = file.size < LARGEST_UNNAMED, "NumPy", dict[str, np.ndarray]()
    if is_torch_file(file) or is_pickle(file):
        words = ("weight", "kernel", *(("ndarray", "_frombuffer", "_rebuild_tensor") if is_small else ()))
        saved = read_pickle(file) if mentions(file, *words) else {}
        if of_paddle := from_paddle(saved):
            return Saved(_entries(of_paddle), "PaddlePaddle")
        variables = packed_variables(saved)
        entries, framework = (
            (_of_tensorflow(variables), "TensorFlow") if variables else (_entries(saved), framework)
        )
    elif shards and is_npy(file):
        entries = {_part(one): read_npy(one) for one in (file, *shards)}
    elif is_small and (is_npz(file) or is_npy(file)):
        entries = _entries(read_npz(file) if is_npz(file) else read_npy(file))
    elif is_small and not shards and kind_of(file) == "flax":
        entries = _entries(unpack_flax(file.read(), file.name))
    elif shards:
        entries, framework = _of_tensorflow(own := read_variables(file, shards)), "TensorFlow"
    else:
        entries = {}
    if has_layers_from_the_right(entries):
        framework = "Flax" if any(".params." in f".{key}" for key in entries) else framework
        return Saved(from_the_right(entries), framework, is_ordered=False, variables=own)
    if any(re.search(r"(^|\.)(\w+\.w_mu|\w+\.mu_w|\w*weight(_mu)?)$", key) for key in entries):
        return Saved(with_statistics_of_goals(entries), variables=own)
    return Saved(from_matrices(entries, file.name.name), framework, variables=own)


def _of_tensorflow(variables: Mapping[str, Any]) -> dict[str, Any]:
    return _entries(
        {
            key.removesuffix(_TF_SUFFIX): one
            for key, one in variables.items()
            if not _OF_TF_OPTIMISER.search(key)
        }
    )


def _entries(saved: Any) -> dict[str, Any]:
    return {
        ".".join(part for part in re.split("[./]", name.removesuffix(":0")) if part not in WRAPPERS): value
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
        first = value[0][0] if isinstance(value[0], list | tuple) and value[0] else value[0]
        return dict(enumerate(value)) if isinstance(first, dict | Record | np.ndarray) else None
    return value if isinstance(value, dict) and value else None


def _is_module(value: Any) -> bool:
    return isinstance(value, Record) and all(
        isinstance(value.attributes.get(kind), dict) for kind in ("_parameters", "_buffers", "_modules")
    )


def _is_weight_or_module(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _is_module(value)
