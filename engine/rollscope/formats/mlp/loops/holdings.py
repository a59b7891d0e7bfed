"""What a file holds, under the keys by which a program asks for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rollscope.checkpoints.state_dicts import WRAPPERS
from rollscope.checkpoints.traced import Output, Program
from rollscope.errors import BadInput
from rollscope.files import hdf5
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import is_pickle, is_torch_file, read_pickle
from rollscope.files.records import Record
from rollscope.files.safetensor_files import is_safetensors, read_safetensors
from rollscope.files.text import read_json, read_text
from rollscope.formats.mlp.loops.listed import Listed, has_states, listed
from rollscope.formats.mlp.loops.values import Misfits
from rollscope.formats.mlp.saved import TEXT_SUFFIXES, read_saved
from rollscope.policies.backend import backend_for
from rollscope.policies.graphs import Memory
from rollscope.policies.stages import NetworkState, walk

VARIABLE = "variable:"
_DEEPEST, _MOST_ENTRIES, _MOST_LEAVES = 8, 5000, 20_000
_COUNTING = re.compile(r"(?i)step|epoch|iter|episode|loss|reward|return|score|epsilon|time|frame_?idx")


@dataclass(frozen=True)
class Holdings:
    name: PurePosixPath
    content: Any
    """As the script's own call would have loaded it."""
    is_keras: bool = False
    network: Callable[[np.ndarray, int, bool], np.ndarray] | None = None
    """For a whole Keras model: one of its outputs."""
    outputs: int = 0
    parts: dict[str, Any] = field(default_factory=dict)
    """The contents of the other files that hold its layers, by their names."""
    varying: frozenset[str] = frozenset()
    """The keys of the settings that may differ among its snapshots. Their one program reads them."""
    variables: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of a TensorFlow 1 checkpoint, under `VARIABLE` and their own names."""

    @cached_property
    def _leaves(self) -> dict[str, Any]:
        whole = [_leaves(self.content, "", 0), *(_leaves(one, name, 0) for name, one in self.parts.items())]
        return {key: value for found in whole for key, value in islice(found, _MOST_LEAVES)}

    @cached_property
    def tensors(self) -> dict[str, np.ndarray]:
        if self.network:
            return {"model": np.zeros(1)}
        arrays = ((key, getattr(one, "cells", one)) for key, one in self._leaves.items())
        return {key: one for key, one in arrays if isinstance(one, np.ndarray)}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its texts, its numbers and its lists of numbers."""
        return {key: one for key, one in self._leaves.items() if key not in self.tensors}

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        arrays = ((key, np.asarray(one)) for key, one in self.settings.items() if not isinstance(one, str))
        return {key: one for key, one in arrays if one.dtype.kind in "biuf"}

    @cached_property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """All that a program may ask for."""
        return self.numbers | self.tensors | self.variables

    def table(self, key: str) -> Listed | None:
        return found if isinstance(found := self._leaves.get(key), Listed) else None

    def tensor(self, key: str) -> np.ndarray:
        return self.arrays[key]

    def among(self, snapshots: Iterable[File]) -> Holdings:
        varying = {key for key in self.settings if "." not in key and _COUNTING.search(key)}
        others = [one for one in snapshots if one.name != self.name and not self.is_keras]
        for file in (one for one in others if len(varying) < len(self.settings)):
            other = holdings_of([file]).settings
            varying |= {key for key, own in self.settings.items() if other.get(key) != own}
        return replace(self, varying=frozenset(varying)) if varying else self

    def operations(self, are_samples: bool = False) -> dict[str, Callable[..., Any]]:
        """Those that read the file. For samples, only the shapes of their results matter."""

        def network(_: Any, x: np.ndarray, output: int) -> np.ndarray:
            if self.network is None:
                raise ValueError
            return self.network(x, output, are_samples)

        tables = {id(one.cells): one for one in self._leaves.values() if isinstance(one, Listed)}
        return {
            "weight": self.tensor,
            "lookup": lambda cells, state: tables[id(cells)].row(state),
            "holds": lambda cells, _, state: tables[id(cells)].holds(state),
            "network": network,
        }


def holdings_of_model(name: PurePosixPath, program: Program) -> Holdings:
    """For a whole model, which the script calls as one function."""
    outputs = [one for one in program.outputs.values() if isinstance(one, Output) and not one.is_chosen]
    has_memory = any(isinstance(stage, Memory) for one in outputs for stage in one.graph.stages)
    if has_memory or len(outputs) != len(program.outputs):
        raise BadInput(f"{name} is not played by a script's loop.")

    @cache
    def forward(output: int) -> Callable[[np.ndarray], np.ndarray]:
        graph = outputs[output].graph
        on = backend_for("cpu", convolutions=any(getattr(one, "needs_torch", False) for one in walk(graph)))
        run = graph.build(on)
        return lambda x: on.get(run(on.put(x), NetworkState(1, None)))

    def network(x: np.ndarray, output: int, is_sample: bool) -> np.ndarray:
        if [size for size in x.shape if size > 1] != [size for size in program.shape if size > 1]:
            raise Misfits if is_sample else ValueError
        width = outputs[output].outputs.width
        return np.zeros((1, width), np.float32) if is_sample else forward(output)(x.reshape(1, -1))

    return Holdings(name, None, is_keras=True, network=network, outputs=len(outputs))


def holdings_of(files: Sequence[File]) -> Holdings:
    """Of one file, of a TensorFlow checkpoint's index with its data, or of one file for each layer."""
    first = files[0]
    with reading(first.name):
        if first.name.suffix == ".index":
            saved = read_saved(first, files[1:])
            own = saved.variables.items()
            named = {f"{VARIABLE}{key}": one for key, one in own if "/.ATTRIBUTES/" not in key}
            return Holdings(
                first.name, saved.entries, is_keras=True, variables=named if len(named) > 1 else {}
            )
        if len(files) > 1:
            return Holdings(first.name, None, parts={one.name.name: _content(one) for one in files})
        if hdf5.is_hdf5(first):
            return Holdings(first.name, hdf5.read_layers(first), is_keras=True)
        return Holdings(first.name, _content(first))


def _content(file: File) -> Any:
    if file.name.suffix == ".json":
        return _with_arrays(read_json(file), 0)
    if file.name.suffix in TEXT_SUFFIXES:
        return np.loadtxt(read_text(file).replace(",", " ").splitlines())
    if is_safetensors(file):
        return read_safetensors(file)
    if is_torch_file(file) or is_pickle(file):
        return read_pickle(file)
    return read_npz(file) if is_npz(file) else read_npy(file) if is_npy(file) else None


def _with_arrays(value: Any, depth: int) -> Any:
    """JSON, with an array for each regular list of numbers that are not all whole."""
    if depth > _DEEPEST or not isinstance(value, list | dict):
        return value
    if isinstance(value, dict):
        return {key: _with_arrays(one, depth + 1) for key, one in value.items()}
    if all(isinstance(one, int | float) for one in value):
        return np.array(value, float) if any(isinstance(one, float) for one in value) else value
    rows = [_with_arrays(one, depth + 1) for one in value]
    shapes = {np.shape(one) if isinstance(one, np.ndarray) else None for one in rows}
    return np.array(rows) if len(shapes) == 1 and None not in shapes else rows


def opened(value: Any) -> Any:
    """An array, a table, a list or a dictionary where it stands for one."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject and value.size <= _MOST_ENTRIES:
        value = value.tolist()
    if isinstance(value, Record) and value.name == "torch.nn.parameter.Parameter" and value.args:
        return value.args[0]
    if isinstance(value, Record) and value.items:
        value = value.items
    if has_states(value):
        return listed(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def members(value: Any) -> dict[Any, Any]:
    """Of what `opened` gives. A pickled module has its layers and tensors as attributes."""
    if isinstance(value, Record):
        own = value.attributes
        held = (
            own[kind] for kind in ("_parameters", "_buffers", "_modules") if isinstance(own.get(kind), dict)
        )
        return {key: one for key, one in own.items() if key[:1] != "_"} | {
            key: one for part in held for key, one in part.items()
        }
    if isinstance(value, list | tuple):
        return dict(enumerate(value[:_MOST_ENTRIES]))
    return value if isinstance(value, dict) and "param_groups" not in value else {}


def key_of(above: str, name: Any) -> str:
    parts = (*above.split("."), *f"{name!s:.200}".split("."))
    return ".".join(part for part in parts if part and part not in WRAPPERS)


def _leaves(value: Any, key: str, depth: int) -> Iterator[tuple[str, Any]]:
    value = opened(value)
    is_row = isinstance(value, list | tuple) and all(isinstance(one, int | float) for one in value)
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    if is_row or is_array or isinstance(value, Listed | int | float | str):
        yield key, value
    elif depth < _DEEPEST:
        for name, part in members(value).items():
            # An agent's replay memory must leave room for the network that comes after it.
            yield from islice(_leaves(part, key_of(key, name), depth + 1), _MOST_ENTRIES)
