"""What operators and indexing make of the values that stand for a script's."""

from __future__ import annotations

import ast
import math
import operator
import re
from contextlib import suppress
from functools import partial
from typing import Any

from rollscope.formats.mlp.loops.journal import Journal
from rollscope.formats.mlp.loops.number_types import are_the_same
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    DRAWN,
    LONGEST,
    RANDOM,
    SAVED,
    UNKNOWN,
    VARIED,
    Array,
    Counter,
    Deferred,
    Library,
    Node,
    Path,
    Ties,
    Unknown,
    as_key,
    bounded,
    is_table,
    plain,
    unknown,
)
from rollscope.formats.q_table.tables import state_of
from rollscope.policies.programs.operations import CENTRED, NORMALISED

EARLY = 10
"""A counter is compared with numbers up to this one, since the steps that are followed go well beyond it."""

_OPERATORS: dict[type, tuple[str, Any]] = {
    ast.Add: ("add", operator.add), ast.Sub: ("subtract", operator.sub), ast.Mult: ("multiply", operator.mul),
    ast.Div: ("true_divide", operator.truediv), ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("mod", operator.mod), ast.Pow: ("power", operator.pow), ast.MatMult: ("dot", None),
    ast.BitAnd: ("bitwise_and", operator.and_), ast.BitOr: ("bitwise_or", operator.or_),
    ast.Eq: ("equal", operator.eq), ast.NotEq: ("not_equal", operator.ne), ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le), ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
}  # fmt: skip
_WIDE_FORMAT = re.compile(r"[%:][^a-zA-Z}]*(\d{3}|[*{])")


def combine(tape: Tape, op: ast.AST, left: Any, right: Any) -> Any:
    """For a binary operator, or a comparison of values."""
    name, function = _OPERATORS[type(op)]
    if isinstance(left, Deferred) or isinstance(right, Deferred):
        return Deferred(partial(combine, tape, op), (left, right))
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _with_unknown(tape, op, name, left, right)
    if isinstance(left, list | tuple) and (name, type(right)) in (("add", list), ("add", tuple)):
        return bounded(left + right)
    if name == "multiply" and isinstance(right, list | tuple | str) and isinstance(left, int):
        left, right = right, left
    if isinstance(left, list | tuple | str) and name == "multiply" and isinstance(right, int):
        return bounded(left * min(right, LONGEST + 1))
    if isinstance(left, Array) or isinstance(right, Array):
        return _scalar(tape.apply(name, *_as_python(tape, op, left, right)))
    if isinstance(left, Library) or isinstance(right, Library):
        # Such as two types.
        return function(are_the_same(left, right), True) if name in ("equal", "not_equal") else UNKNOWN
    if isinstance(left, Counter) or isinstance(right, Counter):
        return _counted(op, function, left, right)
    if isinstance(left, Path) and name == "true_divide":
        return Path(bounded(f"{left}/{plain(right)}"))
    left, right = plain(left), plain(right)
    if (name == "power" and abs(right) > 64) or (isinstance(left, str) and name == "mod" and is_wide(left)):
        raise ValueError
    return bounded(function(left, right))


def is_wide(pattern: str) -> bool:
    """Whether a format might make a vast text."""
    return bool(_WIDE_FORMAT.search(pattern))


def _as_python(tape: Tape, op: ast.AST, *operands: Any) -> tuple[Any, ...]:
    """Python adds its truth values as numbers, and joins its lists."""
    arrays = [one for one in operands if isinstance(one, Array)]
    if any(one.kind != "python" for one in arrays):
        return operands
    if any(one.ndim for one in arrays):
        raise TypeError
    is_sum = isinstance(op, ast.Add | ast.Sub) and arrays[0].dtype == "bool"
    return tuple(tape.apply("cast", one, "int64") if is_sum and one is arrays[0] else one for one in operands)


def _scalar(result: Array) -> Any:
    return result.node.sample.item() if result.kind == "python" and result.node.is_known else result


def _with_unknown(tape: Tape, op: ast.AST, name: str, left: Any, right: Any) -> Any:
    draw, other = (left, right) if isinstance(left, Unknown) else (right, left)
    if isinstance(other, Array) and other.node.is_weighted:
        if draw.is_share and isinstance(op, ast.cmpop):
            share = tape.apply("uniform", other)
            return tape.apply(name, *((share, other) if draw is left else (other, share)))
        # The noise of exploration.
        if (name == "add" or (name == "subtract" and other is left)) and RANDOM in draw.marks:
            return other
    if isinstance(left, Array) and right.marks == {SAVED}:
        if name == "subtract" and _is_frame(left.node):
            return tape.apply(CENTRED, left)
        if name == "true_divide" and left.node.name == CENTRED:
            return tape.apply(NORMALISED, left)
    if draw.options and name == "add" and isinstance(other, int):
        return Unknown(DRAWN.marks, tuple(one + other for one in draw.options))
    return unknown(left, right)


def _is_frame(node: Node) -> bool:
    is_converted = node.name == "reshape" or (node.name == "cast" and node.sample.dtype.kind == "f")
    return _is_frame(node.operands[0]) if is_converted else node.name == "frame"


def _counted(op: ast.AST, function: Any, left: Any, right: Any) -> Any:
    other = right if isinstance(left, Counter) else left
    # One that is this large grows, so what it has passed stays behind it.
    is_past = (
        other is right
        and isinstance(other, int | float)
        and not isinstance(other, Counter)
        and EARLY < other <= left
    )
    if is_past and isinstance(op, ast.cmpop) and function(int(left), right) == function(math.inf, right):
        return function(int(left), right)
    if not isinstance(other, int) or abs(other) > EARLY:
        return VARIED
    if isinstance(op, ast.Add | ast.Sub):
        return Counter(bounded(function(left, right)))
    is_early = isinstance(op, ast.cmpop) or (isinstance(op, ast.Mod) and other is right)
    return function(int(left), int(right)) if is_early else VARIED


def _parts(key: Any) -> list[Any]:
    """A known number is no computed index."""
    parts = key if isinstance(key, tuple) else (key,)
    return [
        plain(one) if isinstance(one, Array) and one.node.is_known and not one.ndim else one for one in parts
    ]


def _flattened(key: Any) -> list[Any]:
    parts = [key]
    while any(isinstance(one, tuple) for one in parts):
        parts = bounded([part for one in parts for part in (one if isinstance(one, tuple) else [one])])
    return parts


def item(tape: Tape, whole: Any, key: Any) -> Any:
    if isinstance(whole, Unknown) or isinstance(key, Unknown):
        return unknown(whole, key)
    if isinstance(whole, Deferred):
        return Deferred(partial(item, tape), (whole, key))
    if isinstance(whole, Ties) and key == 0:
        return tape.apply("reduce", whole.mask, "argmax", None, False)
    if is_table(whole):
        return _row(tape, whole, key, whole.default)
    if isinstance(whole, Array):
        part, parts = tape.apply("item", whole, _parts(key)), _parts(key)
        if any(isinstance(one, list | tuple) or (isinstance(one, Array) and one.ndim) for one in parts):
            return Array(part.node, part.kind)
        # Such as the only row of a batch.
        is_simple = all(
            one is None or one is ... or one == slice(None) or isinstance(one, int) for one in parts
        )
        is_whole = is_simple and part.node.sample.size == whole.node.sample.size
        part = tape.apply("reshape", whole, part.shape).as_number() if is_whole else part
        # The nodes, since an index may be changed in place later.
        index = [one.node if isinstance(one, Array) else one for one in parts]
        part.part = (whole, index) if part.views is whole.views else None
        return part
    if isinstance(key, Array) and not key.node.is_known:
        # A table of actions.
        rows = [whole[at] for at in range(len(whole))] if isinstance(whole, dict) else whole
        return tape.apply("item", tape.apply("array", rows), [tape.apply("reshape", key, ())], kind="numpy")
    if isinstance(whole, list | tuple | str | dict):
        return whole[key if isinstance(key, slice) else plain(key)]
    raise TypeError


def _row(tape: Tape, table: Array, state: Any, default: Array | None) -> Any:
    row = tape.apply("lookup", table.node, _flattened(state), kind="numpy")
    if default is not None:
        row = tape.apply("where", holds(tape, table, state), row, default, kind="numpy")
    return {one: item(tape, row, at) for at, one in enumerate(table.actions)} or row


def _as_row(tape: Tape, table: Array, value: Any) -> Array:
    return tape.apply("array", [value[one] for one in table.actions] if isinstance(value, dict) else value)


def holds(tape: Tape, table: Array, state: Any) -> Any:
    if isinstance(state, Unknown):
        return unknown(state)
    # As where a script also takes a file that has its table under a name.
    if isinstance(state, str) and state_of(state) is None:
        return False
    return tape.apply("holds", table.node, table.node.operands[0], _flattened(state), kind="python")


def entry(tape: Tape, table: Array, state: Any, default: Any = None) -> Any:
    """A table's `get`."""
    if not isinstance(is_held := holds(tape, table, state), Array):
        return default if is_held is False else is_held
    if default is not None and not isinstance(default, Unknown):
        return _row(tape, table, state, _as_row(tape, table, default))
    found = item(tape, table, state)
    if default is None and isinstance(found, Array):
        found.exists = is_held
    return found


def note_default(tape: Tape, journal: Journal, table: Array, value: Any) -> None:
    """For what a script stores under a state. Anything but a constant is learning or exploration."""
    with suppress(TypeError, KeyError):
        if (row := _as_row(tape, table, value)).node.is_known and row.node.sample.any():
            if table.default is not None and table.default.node is not row.node:
                journal.overwrite(table, VARIED)
            table.default = row


def _is_fixed(value: Any) -> bool:
    return value.node.round < 0 if isinstance(value, Array) else not isinstance(value, Unknown)


def put(tape: Tape, journal: Journal, whole: Any, key: Any, value: Any) -> None:
    if is_table(whole):
        if not all(map(_is_fixed, _flattened(key))):
            note_default(tape, journal, whole, value)
    elif isinstance(whole, Array):
        # The file holds what learning came to.
        if not whole.is_of_a_weight or all(map(_is_fixed, [whole, *_parts(key), value])):
            journal.overwrite(whole, tape.apply("put", whole, _parts(key), value).node)
    elif isinstance(whole, list):
        changed = list(whole)
        changed[key if isinstance(key, slice) else plain(key)] = value
        journal.refill(whole, changed)
    elif isinstance(whole, dict):
        journal.write(bounded(whole), as_key(key), value)
