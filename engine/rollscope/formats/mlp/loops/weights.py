"""Gives a script's layers and arrays the tensors of the file."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rollscope.files.records import Global, Record
from rollscope.formats.mlp.loops.games import Game
from rollscope.formats.mlp.loops.holdings import VARIABLE, Holdings, key_of, members, opened
from rollscope.formats.mlp.loops.journal import LOADED, Journal
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    LONGEST,
    MISFITTING,
    SAVED,
    UNKNOWN,
    Array,
    Bound,
    Budget,
    Instance,
    Kind,
    Library,
    Names,
    Node,
    Parameter,
    Queue,
    Unknown,
    plain,
    settled,
)
from rollscope.formats.mlp.names import JUDGING, module_of, numbers_in, tags_of
from rollscope.formats.mlp.saved import TEXT_SUFFIXES

_FAMILIES = {1: "norm", 2: "linear", 4: "convolution"}
_STATISTICS = re.compile(r"(?i)(?<![a-z])(means?|std|var|rms|stats)(?![a-z])")
_OF_A_MODULE = re.compile(r"\.\D\w*$|^weight$")
_NUMBER = re.compile(r"_\d+(?=/|$)")
_OF_NUMPY = (".npy", ".npz", *TEXT_SUFFIXES)
_BOOKKEEPING = re.compile(r"num_batches_tracked$|optimi[sz]er\.")


class Binder:
    def __init__(self, holdings: Holdings, tape: Tape, journal: Journal, budget: Budget) -> None:
        self.holdings, self._tape, self._journal, self._budget = holdings, tape, journal, budget
        self.instances: list[Instance] = []
        """The torch modules and Keras layers, as they were made."""
        self.loaded: list[Any] = []
        self.uses = 0
        self.has_arrays = False
        """Whether the script has the file as NumPy's arrays, whose uses are not counted."""
        self.inexact: set[Node] = set()
        """The weights whose sizes are not those that the script gives."""
        self.variables: set[str] = set()
        """Those of a TensorFlow 1 graph that were found in the file."""
        self._named: dict[Parameter, Node] = {}
        self._sought: dict[Parameter, int] = {}

    def weight(self, key: str, site: object, kind: Kind = "torch") -> Array:
        """`site` is what took it from the file."""
        return Array(
            self._tape.leaf("weight", (key, site), self.holdings.tensor(key), is_weighted=True), kind
        )

    def variable(self, name: Any, shape: Any = None) -> Any:
        """One of a TensorFlow 1 graph. The file must have its name, and the sizes that are known."""
        if not self.holdings.variables or not isinstance(name, str):
            return UNKNOWN
        if (key := f"{VARIABLE}{name}") not in self.holdings.variables:
            return MISFITTING
        array = self.weight(key, "", "numpy")
        self._measured(Parameter(shape if isinstance(shape, list | tuple) else None), array.node)
        self.variables.add(key)
        return array

    def has_counted(self, weights: Iterable[Node]) -> bool:
        """Whether it made all variables that are numbered like these. A missed one shifts the rest."""
        missed = {_NUMBER.sub("", key) for key in self.holdings.variables.keys() - self.variables}
        return missed.isdisjoint(_NUMBER.sub("", one.operands[0]) for one in weights)

    def load(self, path: Any, kind: Kind, revive: Callable[[Record], Any]) -> Any:
        """What a call that loads a file gives. Any path may stand for this file, if it has its ending."""
        holdings, name = (
            self.holdings,
            PurePosixPath(path.replace("\\", "/")) if isinstance(path, str) else None,
        )
        if name and name.name in holdings.parts:
            return self._converted(holdings.parts[name.name], key_of("", name.name), "", kind, revive, 0)
        is_of_statistics = name and name.name != holdings.name.name and _STATISTICS.search(name.stem)
        if is_of_statistics and (kind == "numpy" or not _STATISTICS.search(holdings.name.stem)):
            return Unknown(frozenset([SAVED]))
        is_other = name and name.suffix != holdings.name.suffix and kind != "torch"
        is_other = is_other or (kind == "torch" and holdings.name.suffix in _OF_NUMPY)
        is_other = is_other or (holdings.name.suffix == ".json") != (kind == "python")
        if is_other or holdings.is_keras or holdings.parts:
            return UNKNOWN
        self.loaded.append(path)
        site = str(name or len(self.loaded))
        return self._converted(holdings.content, "", site, kind, revive, 0)

    def _converted(
        self, value: Any, key: str, site: str, kind: Kind, revive: Callable[[Record], Any], depth: int
    ) -> Any:
        self._budget.spend()
        if table := self.holdings.table(key):
            self.has_arrays, array = True, self.weight(key, site, "table")
            array.actions = table.actions
            return array
        if isinstance(value := opened(value), np.ndarray):
            self.has_arrays |= kind != "torch"
            return self.weight(key, site, kind) if key in self.holdings.tensors else UNKNOWN
        if key in self.holdings.varying:
            return self.weight(key, site, "python") if key in self.holdings.numbers else UNKNOWN
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, Global):
            return Library(value.name) if value.name[:1].isidentifier() else UNKNOWN
        if depth > 8 or len(parts := members(value)) > LONGEST:
            return UNKNOWN
        made = {
            name: self._converted(one, key_of(key, name), site, kind, revive, depth + 1)
            for name, one in parts.items()
        }
        if isinstance(value, Record):
            instance = revive(value)
            if isinstance(instance, Instance):
                instance.names.update(made)
            return instance
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(made.values())
        return made if isinstance(value, dict) else UNKNOWN

    def table(self, shape: tuple[int, ...]) -> Array | None:
        """For an array that a training script makes, and that it would have saved as this file."""
        lone = self.holdings.tensors.get("")
        if lone is None or lone.shape != shape or lone.ndim < 2 or self.holdings.parts:
            return None
        self.uses, self.has_arrays = self.uses + 1, True
        return self.weight("", f"made {self.uses}", "numpy")

    def parameters(self, value: Any, above: str = "") -> Iterator[tuple[str, Parameter]]:
        """Under their names in a state_dict."""
        self._budget.spend()
        for name, part in value.names.items():
            if isinstance(part, Parameter):
                yield f"{above}{name}", part
            elif isinstance(part, Instance) and part.kind.extends("Module"):
                yield from self.parameters(part, f"{above}{name}.")

    @property
    def has_loaded(self) -> bool:
        """Whether the script has loaded a layer."""
        parts = (part for one in self.instances for part in one.names.values())
        return any(isinstance(one, Parameter) and LOADED in one.cell for one in parts)

    @cached_property
    def _has_no_layers(self) -> bool:
        return not any(
            one.ndim > 1 and _OF_A_MODULE.search(key) for key, one in self.holdings.tensors.items()
        )

    def places(self, module: Instance) -> Any:
        """Its parameters in torch's order, with their names and shapes, if all of those are known."""
        own = list(self.parameters(module)) if self._has_no_layers else []
        if not own or any(one.shape is None for _, one in own):
            return UNKNOWN
        # A layer that is not followed would shift the others.
        sizes = [one.size for one in self.holdings.tensors.values()]
        if sum(math.prod(plain(one.shape)) for _, one in own) not in (sum(sizes), *sizes):
            return UNKNOWN
        return [(name, one, plain(one.shape)) for name, one in own]

    def fill(self, parameter: Parameter, value: Any) -> None:
        """With what the script cut from the file's arrays. Anything else leaves it unknown."""
        is_saved = isinstance(value, Array) and value.node.is_weighted and value.node.round < 0
        self._journal.write(
            parameter.cell, LOADED, self._measured(parameter, value.node) if is_saved else UNKNOWN
        )

    def state(self, module: Instance) -> Any:
        """Its `state_dict`, if the script has loaded it."""
        held = {name: one.cell.get(LOADED) for name, one in self.parameters(module)}
        return {name: Array(one, "torch") for name, one in held.items() if isinstance(one, Node)} or UNKNOWN

    def deep_copy(self, value: Any, made: dict[int, Any]) -> Any:
        """The script may load other tensors into that of a module."""
        self._budget.spend()
        if id(value) in made:
            return made[id(value)]
        copy: Any = value
        if isinstance(value, Instance):
            copy = made[id(value)] = Instance(value.kind)
            self.instances += [copy] * (value.kind.extends("Module") or value.kind.extends("Layer"))
            copy.names.update(self.deep_copy(value.names, made))
        elif isinstance(value, Parameter):
            copy = replace(value, cell=dict(value.cell))
        elif isinstance(value, Array):
            copy = value.copy() if settled(value) is value else UNKNOWN
        elif isinstance(value, Bound):
            copy = Bound(value.function, self.deep_copy(value.to, made))
        elif isinstance(value, Game):
            # One that is copied within an episode looks ahead.
            copy = UNKNOWN if value.cell else replace(value, cell={})
        elif isinstance(value, dict):
            copy = {key: self.deep_copy(one, made) for key, one in value.items()}
        elif isinstance(value, list | tuple):
            copy = type(value)(self.deep_copy(one, made) for one in value)
            if isinstance(value, Queue):
                copy.maxlen = value.maxlen
        made[id(value)] = copy
        return copy

    def load_state(self, module: Instance, state: Any) -> None:
        if not isinstance(state, dict):
            return
        given = {key_of("", key): one.node for key, one in state.items() if isinstance(one, Array)}
        own = dict(self.parameters(module))
        if all(name in given or one.is_optional for name, one in own.items()):
            for name in own.keys() & given.keys():
                self._journal.write(own[name].cell, LOADED, self._measured(own[name], given[name]))

    def resolve(self, parameter: Parameter) -> Any:
        """A network that is never loaded, as in training, gets the tensors that have its names."""
        # A constructor may call its first layers before it has made the others.
        is_bound = LOADED in parameter.cell or parameter in self._named
        if not is_bound and self._sought.get(parameter) != len(self.instances):
            self._sought[parameter] = len(self.instances)
            self._bind_by_names(parameter)
        node = parameter.cell.get(LOADED) or self._named.get(parameter)
        self.uses += node is not None and node not in self.inexact
        return Array(node, "torch") if isinstance(node, Node) else UNKNOWN if node else MISFITTING

    def _measured(self, parameter: Parameter, node: Node) -> Node:
        try:
            is_exact = parameter.shape is None or all(
                not isinstance(size, int) or size == own
                for size, own in zip(parameter.shape, node.sample.shape, strict=True)
            )
        except FAULTS:
            is_exact = False
        if not is_exact:
            self.inexact.add(node)
        return node

    def _bind_by_names(self, parameter: Parameter) -> None:
        owners = [dict(self.parameters(one)) for one in self.instances if one.kind.extends("Module")]
        owners = sorted((one for one in owners if parameter in one.values()), key=len, reverse=True)
        keys = [key for key in self.holdings.tensors if not _BOOKKEEPING.search(key)]
        for own in owners:
            needed = {name for name, one in own.items() if not one.is_optional}
            start = min(needed, default="\0")
            prefixes = [key.removesuffix(start) for key in keys if f".{key}".endswith(f".{start}")]
            # Only a whole network can lie under a key.
            fitting = [
                prefix
                for prefix in prefixes
                if len(own) == len(owners[0]) or not prefix
                if needed <= (held := {key.removeprefix(prefix) for key in keys if key.startswith(prefix)})
                if all(name in own for name in held if prefix or "." in name)
            ]
            acting = [one for one in fitting if not tags_of(one) & {"copy", *JUDGING}]
            if len(acting) == 1:
                for name, one in own.items():
                    if acting[0] + name in self.holdings.tensors:
                        self._named[one] = self._measured(
                            one, self.weight(acting[0] + name, id(parameter)).node
                        )
                return

    def bind_keras(self, model: Instance) -> None:
        """In HDF5, Keras names the layers of each kind by counting them."""
        if self.holdings.name.suffix == ".index":
            placed = list(self._by_paths(model, ""))
            if {name for _, name in placed} == set(map(module_of, self.holdings.tensors)):
                self._hold(placed, model)
            return
        layers = set(self._reachable(model, set()))
        if not self.holdings.is_keras:
            self._bind_listed(
                [one for one in self.instances if one in layers and "family" in one.names], model
            )
            return
        groups: dict[str, list[str]] = {}
        for key, value in self.holdings.tensors.items():
            if key.endswith(".weight"):
                groups.setdefault(_FAMILIES[value.ndim], []).append(module_of(key))
        pairs: list[tuple[Instance, str]] = []
        for family in _FAMILIES.values():
            own = [one for one in self.instances if one in layers and one.names.get("family") == family]
            saved = groups.get(family, [])
            if len(own) != len(saved):
                return
            named = [
                (one, name) for one in own if isinstance(name := one.names.get("name"), str) and name in saved
            ]
            rest = [name for name in saved if all(name != taken for _, taken in named)]
            if len({re.sub(r"_?\d+$", "", name) for name in rest}) == 1:
                rest.sort(key=numbers_in)
            pairs += [*named, *zip((one for one in own if one not in dict(named)), rest, strict=True)]
        self._hold(pairs, model)

    def _by_paths(self, value: Any, path: str) -> Iterator[tuple[Instance, str]]:
        """A checkpoint names a layer by the attributes that lead to it, or by its place in a chain."""
        self._budget.spend()
        parts: dict[Any, Any] = dict(enumerate(value)) if isinstance(value, list | tuple) else {}
        if isinstance(value, Instance) and value.kind.extends("Layer"):
            if "family" in value.names:
                yield value, path
            parts = value.names
            if chain := _chain(value):
                weighted = (one for one in chain if "family" in one.names or one.kind.extends("Model"))
                parts = {f"layer_with_weights-{at}": one for at, one in enumerate(weighted)}
        for name, part in parts.items():
            yield from self._by_paths(part, key_of(path, name))

    def _hold(self, pairs: list[tuple[Instance, str]], model: Instance) -> None:
        for layer, name in pairs:
            held = Names()
            for key in (key for key in self.holdings.tensors if module_of(key) == name):
                held[key.rpartition(".")[2]] = self.weight(key, id(model), "numpy")
            self._count_units(layer, held["weight"], held["weight"].shape[0])
            layer.names["held"] = held
        self.uses += bool(pairs)

    def _bind_listed(self, layers: list[Instance], model: Instance) -> None:
        """To what `get_weights` gives for a chain of dense layers."""
        keys = list(self.holdings.tensors)
        is_chain = model.kind.extends("Sequential") and all(one.names["family"] == "linear" for one in layers)
        if is_chain and keys == list(map(str, range(2 * len(layers)))):
            self.uses += 1
            for layer, *pair in zip(layers, keys[::2], keys[1::2], strict=True):
                kernel, bias = (self.weight(key, id(model), "numpy") for key in pair)
                layer.names["held"] = Names(weight=self._tape.apply("transpose", kernel, (1, 0)), bias=bias)
                self._count_units(layer, kernel, bias.shape[0])

    def _count_units(self, layer: Instance, kernel: Array, saved: int) -> None:
        if isinstance(units := layer.names.get("units"), int) and units != saved:
            self.inexact.add(kernel.node)

    def _reachable(self, value: Any, seen: set[int]) -> Iterator[Instance]:
        self._budget.spend()
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, Instance):
            yield value
        parts = (
            value.names.values()
            if isinstance(value, Instance)
            else value
            if isinstance(value, list | tuple)
            else ()
        )
        for part in parts:
            yield from self._reachable(part, seen)


def _chain(model: Instance) -> list[Instance]:
    """The layers of a sequential model, or of a functional one that has no branches."""
    if model.kind.extends("Sequential"):
        return list(model.names["layers"])
    layers, symbol = list[Instance](), model.names.get("outputs")
    symbol = symbol[0] if isinstance(symbol, list) and len(symbol) == 1 else symbol
    while isinstance(symbol, Instance) and len(layers) < LONGEST:
        if symbol.names["layer"] is None:
            return layers[::-1]
        layers.append(symbol.names["layer"])
        symbol = symbol.names["sources"]
    return []
