"""What stands for a script's values while its loop is followed."""

from __future__ import annotations

import ast
import gc
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

from rollscope.files import limits
from rollscope.files.scripts import Script

Kind = Literal["numpy", "torch", "python", "picture", "table"]
"""Whose semantics an array has. A picture is Pillow's, and a table is a saved dictionary of states."""
LONGEST = 2000
"""Of a list or a text."""
LAYERS = ("linear", "dot", "convolve", "network")
"""The operations that multiply by weights."""
RANDOM, LIVES, TYPED = "random", "lives", "typed"
"""The marks of what comes from a random draw, from a game's lives, or from the command line."""
VARYING = "varying"
"""The mark of what is seen to depend on more than the observations, such as the time or the rewards."""
MISFIT = "misfit"
"""The mark of what comes from layers that the file lacks, or that have other sizes than their inputs."""
SAVED = "saved"
"""The mark of what comes from a file that is named like statistics."""
OBSERVED, STEERED = "observed", "steered"
"""The marks of what is made from an observation, and of a draw whose chance depends on one."""

# The text is anyone's, so following it may go wrong in any of the ways in which running it could.
FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, RuntimeError)


class Exhausted(Exception):
    """The scripts take more work than one file is given."""


class Budget:
    """Of steps, time and memory. No single step may take much of the last two."""

    def __init__(self) -> None:
        import psutil

        self._left, self._deadline = limits.LOOP_STEPS, time.thread_time() + limits.LOOP_CPU_SECONDS
        self._process, self._next_weighing = psutil.Process(), self._left
        self._most_bytes = self._process.memory_info().rss + limits.LOOP_BYTES

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    @property
    def spent(self) -> int:
        return limits.LOOP_STEPS - self._left

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        is_late = (steps > 1 or not self._left % 16) and time.thread_time() > self._deadline
        if self._left < 0 or is_late or (self._left <= self._next_weighing and self._is_heavy()):
            self._left = -1
            raise Exhausted

    def tidy(self) -> None:
        """A follower's values refer to each other, so its arrays would outlast it."""
        if self._process.memory_info().rss > self._most_bytes - limits.LOOP_BYTES // 2:
            gc.collect()

    def _is_heavy(self) -> bool:
        self._next_weighing = self._left - 1000
        return self._process.memory_info().rss > self._most_bytes


@dataclass(frozen=True)
class Unknown:
    marks: frozenset[str] = frozenset()
    options: tuple[int, ...] = ()
    """The equally likely values of a random draw."""
    is_share: bool = False
    """It is a draw from [0, 1)."""


UNKNOWN, DRAWN, VARIED = Unknown(), Unknown(frozenset([RANDOM])), Unknown(frozenset([VARYING]))
MISFITTING = Unknown(frozenset([MISFIT]))


def unknown(*sources: Any) -> Unknown:
    """With the marks of what it is made from."""
    marks = frozenset[str]().union(*(one.marks for one in sources if isinstance(one, Unknown)))
    if any(isinstance(one, Array) and getattr(one.cell["node"], "is_observed", False) for one in sources):
        marks |= {OBSERVED}
    return Unknown(marks) if marks else UNKNOWN


def is_varied(value: Any) -> bool:
    """Unless it is exploration, which follows a schedule too."""
    marks = value.marks if isinstance(value, Unknown) else frozenset()
    return STEERED in marks or (VARYING in marks and RANDOM not in marks)


class Varies(TypeError):
    """An operand is seen to depend on more than the observations."""


class Misfits(TypeError):
    """The file is seen not to be that of this network or this environment."""


def fault_of(value: Any) -> type[TypeError]:
    """For one that is no operand."""
    return Varies if is_varied(value) else Misfits if MISFIT in unknown(value).marks else TypeError


def unknown_after(fault: Exception) -> Unknown:
    return VARIED if isinstance(fault, Varies) else MISFITTING if isinstance(fault, Misfits) else UNKNOWN


class Counter(int):
    """A number that grows from step to step, and of which only the first few values are seen."""


class Path(str):
    """One of pathlib's."""


@dataclass(frozen=True)
class Text:
    """What reading a file gives."""

    path: str


class Names(dict[str, Any]):
    """Variables or attributes."""


class Once(list[Any]):
    """What an iterator gives. Going through it a second time would give only what the first has left."""

    kept_at: int | None = None
    """The journal's length when it was stored. The script works it out only later, after any changes."""


class Ordered(dict[Any, Any]):
    """An `OrderedDict`, which Gymnasium does not sort."""


class Queue(list[Any]):
    maxlen: int | None = None


@dataclass(frozen=True)
class Rounds:
    """A range that is too long to go through, or whose length is unknown or random."""

    start: Any = 0
    counts: tuple[int, ...] = ()


@dataclass(eq=False)
class Node:
    """The result of an operation of `policies/programs`."""

    name: str
    operands: tuple[Any, ...]
    sample: np.ndarray
    """Its value if `is_known`, and otherwise one of its shape and type."""
    serial: int
    round: int = -1
    """The number of decisions before its latest frame. Negative for a constant."""
    episode: object = None
    is_known: bool = False
    is_weighted: bool = False
    is_observed: bool = False
    """It depends on a frame, and by more than a tie or a table's entry, which may be one never learned."""
    depth: int = 0
    """The longest chain of arithmetic since a frame, without weights."""
    likeliest: object = None
    """Equal for nodes that differ only in whether a normal distribution gives a draw or its mean."""
    draws: bool = False


def nodes_in(operand: Any) -> Iterator[Node]:
    if isinstance(operand, Node):
        yield operand
    elif isinstance(operand, tuple):
        for one in operand:
            yield from nodes_in(one)


def unconverted(operand: Any) -> Any:
    """What it was before it only got another shape or type."""
    while isinstance(operand, Node) and operand.name in ("reshape", "cast"):
        operand = operand.operands[0]
    return operand


class Array:
    """An array that the script may change in place."""

    def __init__(self, node: Node, kind: Kind, base: Array | None = None) -> None:
        self.cell: dict[str, Any] = {"node": node}
        self.kind = kind
        self.views: WeakValueDictionary[int, Array] = base.views if base else WeakValueDictionary()
        """All that may share its memory, in the order in which they were made."""
        self.views[id(self)] = self
        self.part: tuple[Array, list[Any]] | None = base.part if base and base.cell["node"] is node else None
        """The array and the index, if it is a slice."""
        self.is_number = False
        """Whether it is one of NumPy's scalars, which an array without axes is not."""
        self.actions: tuple[Any, ...] = ()
        """For a table whose rows are dictionaries, their keys."""
        self.default: Array | None = None
        """For a table, what the script gives a new state, unless that is zeros."""
        self.exists: Array | None = None
        """For what a table's `get` gave, whether it is anything but None."""

    def copy(self) -> Array:
        made = Array(self.node, self.kind)
        made.actions, made.default = self.actions, self.default
        return made

    def as_number(self) -> Array:
        self.is_number = self.kind == "numpy" and not self.ndim
        return self

    @property
    def is_scalar(self) -> bool:
        """Whether it is one of NumPy's or of Python's numbers."""
        return self.is_number or (self.kind == "python" and not self.ndim)

    @property
    def is_of_a_weight(self) -> bool:
        return self.part[0].is_of_a_weight if self.part else self.node.name == "weight"

    @property
    def node(self) -> Node:
        if not isinstance(node := self.cell["node"], Node):
            raise TypeError
        return node

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.sample.shape

    @property
    def ndim(self) -> int:
        return self.node.sample.ndim

    @property
    def dtype(self) -> str:
        return self.node.sample.dtype.name


@dataclass(eq=False)
class Scope:
    script: Script
    names: Names = field(default_factory=Names)
    outer: Scope | None = None
    method: tuple[Class, Any] | None = None
    """What `super()` needs."""
    shared: dict[str, Scope] = field(default_factory=dict)
    """Where the names live that are declared `global` or `nonlocal`."""

    @property
    def module(self) -> Scope:
        return self.outer.module if self.outer else self


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    binding: str = "method"
    owner: Class | None = None
    setter: Function | None = None


@dataclass(eq=False)
class Class:
    name: str
    bases: list[Any]
    names: Names
    node: ast.ClassDef | None = None
    fields: list[str] | None = None
    """Those of a dataclass."""
    lineage: list[Class] = field(init=False)

    def __post_init__(self) -> None:
        above = [one for base in self.bases if isinstance(base, Class) for one in base.lineage]
        self.lineage = [self, *reversed(dict.fromkeys(reversed(above)))]

    def member(self, name: str) -> Any:
        return next((one.names[name] for one in self.lineage if name in one.names), None)

    @property
    def is_wholly_known(self) -> bool:
        return all(isinstance(base, Class) for one in self.lineage for base in one.bases)

    def extends(self, name: str) -> bool:
        return any(one.name == name for one in self.lineage)


@dataclass(eq=False)
class Instance:
    kind: Class
    names: Names = field(default_factory=Names)


def is_table(value: Any) -> bool:
    return isinstance(value, Array) and value.kind == "table"


def defines(value: Any, method: str) -> bool:
    return isinstance(value, Instance) and value.kind.member(method) is not None


@dataclass(frozen=True)
class Ties:
    """The places of the scores that equal a number, such as their maximum. How many is unknown."""

    mask: Array


@dataclass(frozen=True, eq=False)
class Deferred:
    """A tensor of a TensorFlow 1 graph, which gets its value when a session is fed the placeholders."""

    compute: Callable[..., Any]
    operands: tuple[Any, ...] = ()


def holds_deferred(values: Iterable[Any]) -> bool:
    parts = (part for one in values for part in (one if isinstance(one, list | tuple) else [one]))
    return any(isinstance(one, Deferred) for one in parts)


@dataclass(frozen=True)
class Bound:
    function: Function
    to: Any


@dataclass(frozen=True)
class Above:
    """What `super()` gives."""

    kind: Class
    of: Any


@dataclass(frozen=True)
class Library:
    """Something that is imported, by its dotted name."""

    name: str


@dataclass(frozen=True, eq=False)
class Method:
    """Of a value that is not of the script's classes."""

    of: Any
    name: str


@dataclass(eq=False)
class Parameter:
    """A tensor of a layer, which is looked for in the file when it is first used."""

    shape: Any = None
    is_optional: bool = False
    cell: dict[str, Any] = field(default_factory=dict)
    """Holds the node of the tensor that the script loaded into it."""


def settled(value: Any) -> Any:
    """Unknown, if the value was changed in place in a way that was not followed."""
    if isinstance(value, Array):
        return value if isinstance(value.cell["node"], Node) else unknown(value.cell["node"])
    if isinstance(value, list):
        return UNKNOWN if value and value[0] is SPOILT else value
    return UNKNOWN if isinstance(value, dict) and SPOILT in value else value


SPOILT = Unknown(frozenset(["spoilt"]))
"""The first item of such a list, or a key of such a dictionary."""


def plain(value: Any) -> Any:
    """As Python's own values, on which Python's own functions are safe. Raises for anything else."""
    left = LONGEST

    def convert(one: Any) -> Any:
        nonlocal left
        if (left := left - 1 - (len(one) // 16 if isinstance(one, str) else 0)) < 0:
            raise ValueError
        if one is None or isinstance(one, bool | int | float | str):
            return bounded(one)
        if isinstance(one, list | tuple):
            return (list if isinstance(one, list) else tuple)(map(convert, one))
        if isinstance(one, Array) and one.node.is_known and one.node.sample.size <= left:
            return convert(one.node.sample.tolist())
        raise TypeError

    return convert(value)


def as_key(value: Any) -> Any:
    """Of a dictionary."""
    return value if isinstance(value, Deferred) else plain(value)


def bounded(value: Any) -> Any:
    # Python hashes all that a tuple holds, however often it holds the same, and nothing can interrupt that.
    parts = [value] if isinstance(value, tuple) else []
    for part in parts:
        parts += part if isinstance(part, tuple) else ()
        if len(parts) > 1 + LONGEST:
            raise ValueError
    is_long = isinstance(value, str | list | dict) and len(value) > LONGEST
    if is_long or isinstance(value, complex) or (isinstance(value, int) and abs(value) > 2**63):
        raise ValueError
    return value
