"""Notes operations on arrays. The same operation on the same operands always gives the same node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rollscope.formats.mlp.loops.values import LONGEST, Array, Budget, Kind, Misfits, Node, fault_of, nodes_in
from rollscope.policies.programs.operations import DRAWS, OPERATIONS
from rollscope.policies.programs.sizes import require_small

REARRANGING = frozenset(
    ("item", "put", "array", "stack", "concatenate", "reshape", "transpose", "roll", "tile", "repeat", "cast")
)
_NUMBERS_PER_STEP = 200
_VIEWING = ("item", "reshape", "transpose")
_NAMED_AT = {"reduce": 1, "cast": 1, "pool": 1, "activation": 1, "holds": 1, "full": 2, "zoom": 3}
"""The one operand of each that may be a text. Of any other, NumPy would make an array."""
_MOST_AXES = 8


class Tape:
    def __init__(self, budget: Budget, given: Mapping[str, Callable[..., Any]]) -> None:
        self._budget, self._operations = budget, {**OPERATIONS, **given}
        self._nodes: dict[object, Node] = {}
        self._samples: dict[object, np.ndarray] = {}

    def leaf(self, name: str, operands: tuple[Any, ...], sample: np.ndarray, **traits: Any) -> Node:
        """A frame, a weight or a space's bound. The operands that a program lacks tell it from others."""
        key = (name, operands, traits.get("round"), traits.get("episode"), sample.shape)
        serial = len(self._nodes)
        return self._nodes.setdefault(key, Node(name, operands, sample, serial, likeliest=serial, **traits))

    def apply(self, name: str, *operands: Any, kind: Kind | None = None) -> Array:
        """The result has the kind of the first array among the operands."""
        arrays: list[Array] = []
        encoded = self._encode(operands, arrays)
        key = (name, _key(encoded, lambda node: node))
        if key not in self._nodes:
            self._nodes[key] = self._node(name, encoded)
        kinds = [one.kind for one in arrays if one.kind != "python"]
        kind = kind or ("torch" if "torch" in kinds else "numpy" if kinds or not arrays else "python")
        node = self._nodes[key]
        is_view = name in _VIEWING and arrays and (node.sample.ndim or kind == "torch")
        result = Array(node, kind, arrays[0] if is_view else None)
        keeps_an_array = name in REARRANGING and name != "item" and not (arrays and arrays[0].is_number)
        return result if keeps_an_array else result.as_number()

    def has_weighed(self, episode: object) -> bool:
        """Whether weights have met one of its frames."""
        self._budget.spend(len(self._nodes) // 16)
        return any(one.is_weighted and one.episode is episode for one in self._nodes.values())

    def _encode(self, operand: Any, arrays: list[Array]) -> Any:
        self._budget.spend()
        if isinstance(operand, Array):
            arrays.append(operand)
            if len(arrays) > LONGEST or operand.kind == "table":
                raise TypeError
            return operand.node
        if isinstance(operand, list | tuple):
            return tuple(self._encode(one, arrays) for one in operand)
        if isinstance(operand, int) and not isinstance(operand, bool):
            return int(operand)
        if operand is None or operand is ... or isinstance(operand, bool | float | str | slice | Node):
            return operand
        raise fault_of(operand)

    def _node(self, name: str, operands: tuple[Any, ...]) -> Node:
        sources = list(nodes_in(operands))
        episodes = {one.episode for one in sources if one.round >= 0}
        if len(episodes) > 1:
            raise ValueError
        is_known = name in OPERATIONS and all(one.is_known for one in sources)
        is_weighted = any(one.is_weighted for one in sources)
        depth = max((one.depth for one in sources if not one.is_weighted), default=0)
        likeliest = hash((name, _key(operands, lambda one: one.likeliest)))
        return Node(
            name,
            operands,
            self._sample(name, operands, is_known),
            len(self._nodes),
            max((one.round for one in sources), default=-1),
            next(iter(episodes), None),
            is_known,
            is_weighted,
            any(one.is_observed for one in sources) and not _may_be_undecided(name, sources),
            depth + (bool(episodes) and name not in REARRANGING and not is_weighted),
            sources[0].likeliest if name == "normal" else likeliest,
            name in DRAWS or any(one.draws for one in sources),
        )

    def _sample(self, name: str, operands: tuple[Any, ...], is_known: bool) -> np.ndarray:
        """Each round repeats the same operations on the same shapes, so those are worked out once."""
        key = (
            name,
            _key(operands, lambda one: one if one.is_known else (one.sample.shape, one.sample.dtype)),
        )
        if key not in self._samples:
            _require_numbers(name, operands)
            values = _values(operands)
            if name == "linear" and np.shape(values[0])[-1:] != values[1].shape[1:]:
                raise Misfits
            with np.errstate(all="ignore"):
                result = DRAWS[name](None, *values) if name in DRAWS else self._operations[name](*values)
            sample = np.asarray(result)
            if sample.dtype.kind not in "biuf" or not sample.size or sample.ndim > _MOST_AXES:
                raise TypeError
            self._budget.spend(2 + sample.size // _NUMBERS_PER_STEP)
            # Zeros are valid indices, and what is not known has no other use.
            self._samples[key] = sample if is_known else np.zeros(sample.shape, sample.dtype)
        return self._samples[key]


def _may_be_undecided(name: str, sources: list[Node]) -> bool:
    """Whether it reads a table, or looks for a tie among the policy's outputs."""
    first = sources[0]
    if name in ("equal", "not_equal"):
        return first.is_weighted and first.sample.dtype.kind == "f"
    return name in ("holds", "lookup", "item") and first.is_weighted and first.round < 0


def _require_numbers(name: str, operands: tuple[Any, ...]) -> None:
    """NumPy joins a list into one array, whatever it holds and however often."""

    def size(operand: Any) -> int:
        if isinstance(operand, str):
            raise TypeError
        if isinstance(operand, tuple):
            return sum(map(size, operand))
        return operand.sample.size if isinstance(operand, Node) else 1

    for at, operand in enumerate(operands):
        if not isinstance(operand, Node) and (at != _NAMED_AT.get(name) or not isinstance(operand, str)):
            require_small((size(operand),))


def _key(operand: Any, of_node: Callable[[Node], object]) -> object:
    if isinstance(operand, tuple):
        return tuple(_key(one, of_node) for one in operand)
    # By their text, since 1, 1.0 and True are equal.
    return of_node(operand) if isinstance(operand, Node) else repr(operand)


def _values(operand: Any) -> Any:
    if isinstance(operand, tuple):
        return list(map(_values, operand))
    return operand.sample if isinstance(operand, Node) else operand
