"""Gives a script's expressions the values that stand for theirs."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from rollscope.formats.mlp.loops.arithmetic import combine, holds, is_wide, item
from rollscope.formats.mlp.loops.journal import Journal
from rollscope.formats.mlp.loops.number_types import are_the_same
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    LONGEST,
    TYPED,
    UNKNOWN,
    Array,
    Budget,
    Class,
    Counter,
    Deferred,
    Function,
    Instance,
    Library,
    Names,
    Once,
    Scope,
    Text,
    Ties,
    Unknown,
    as_key,
    bounded,
    defines,
    is_table,
    plain,
    settled,
    unknown,
    unknown_after,
)


class Expressions(ABC):
    def __init__(self, tape: Tape, budget: Budget) -> None:
        self.tape, self.budget, self.journal = tape, budget, Journal(tape, budget)
        self.growing: dict[int, list[Any]] = {}
        """The lists that an episode adds to, by their identities."""

    @abstractmethod
    def note_growth(self, items: list[Any]) -> None: ...

    @abstractmethod
    def counted(self, value: Any) -> Any:
        """A counter as the number that it is, in the steps that are followed one by one."""

    @abstractmethod
    def typed_key(self, table: dict[Any, Any], typed: Unknown) -> Any:
        """The one that the command line picks, as of a table of experiments."""

    @abstractmethod
    def call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any: ...

    @abstractmethod
    def attribute(self, value: Any, name: str) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    @abstractmethod
    def meant(self, node: ast.If | ast.IfExp, truth: Any) -> Any:
        """The branch that playing this file takes, whatever the test gives."""

    @abstractmethod
    def both(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        """Follows two branches of which it is unknown which is taken."""

    def send(self, to: Any, method: str, *args: Any) -> Any:
        return self.call(self.attribute(to, method), list(args), {})

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self.budget.spend()
        try:
            value = self._value(node, scope)
            return bounded(value) if isinstance(value, int | tuple) else settled(value)
        except FAULTS as fault:
            return unknown_after(fault)

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Name():
                holder: Scope | None = scope
                while holder and node.id not in holder.names:
                    holder = holder.outer
                return holder.names[node.id] if holder else Library(f"builtins.{node.id}")
            case ast.Attribute(attr="training", ctx=ast.Load()):
                # Noisy layers and agents ask it, and are played as after training.
                return False
            case ast.Attribute():
                return self.attribute(self.value(node.value, scope), node.attr)
            case ast.Constant():
                return UNKNOWN if isinstance(node.value, bytes) else bounded(node.value)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript():
                whole, key = self.value(node.value, scope), self.value(node.slice, scope)
                if isinstance(whole, Instance):
                    return self.send(whole, "__getitem__", key)
                if isinstance(whole, dict) and isinstance(key, Unknown) and key.marks == {TYPED}:
                    key = self.typed_key(whole, key)
                return whole if isinstance(whole, Class) else item(self.tape, whole, key)
            case ast.Slice():
                ends: list[Any] = [
                    one and plain(self.value(one, scope)) for one in (node.lower, node.upper, node.step)
                ]
                start, stop, step = (one if one is None else int(one) for one in ends)
                return slice(start, stop, step)
            case ast.List():
                return self.spread(node.elts, scope)
            case ast.Set():
                return list(set(plain(self.spread(node.elts, scope))))
            case ast.Tuple():
                return tuple(self.spread(node.elts, scope))
            case ast.Dict():
                entries: dict[Any, Any] = {}
                for key, part in zip(node.keys, node.values, strict=True):
                    value = self.value(part, scope)
                    entries |= {as_key(self.value(key, scope)): value} if key else value
                return bounded(entries)
            case ast.BinOp():
                left, right = self.value(node.left, scope), self.value(node.right, scope)
                return combine(
                    self.tape, node.op, self.counted(left) if isinstance(node.op, ast.Mod) else left, right
                )
            case ast.UnaryOp():
                return self._unary(node.op, self.value(node.operand, scope))
            case ast.BoolOp():
                return self._logic(isinstance(node.op, ast.Or), node.values, scope)
            case ast.Compare():
                values = [self.counted(self.value(one, scope)) for one in (node.left, *node.comparators)]
                result = self._compare(node.ops[0], *values[:2])
                for op, left, right in zip(node.ops[1:], values[1:], values[2:], strict=False):
                    result = self._joined(False, result, self._compare(op, left, right))
                return result
            case ast.IfExp():
                return self._choice(node, scope)
            case ast.ListComp(generators=[ast.comprehension(ifs=[ast.Compare(ops=[ast.Eq()])]) as only]):
                return self._filtered(node.elt, only, scope)
            case ast.ListComp() | ast.GeneratorExp():
                first = islice(self._rows(node.generators, scope), LONGEST + 1)
                made = [self.value(node.elt, inner) for inner in first]
                return bounded(Once(made) if isinstance(node, ast.GeneratorExp) else made)
            case ast.DictComp():
                rows = self._rows(node.generators, scope)
                return {plain(self.value(node.key, one)): self.value(node.value, one) for one in rows}
            case ast.Lambda():
                return self.function(node, scope)
            case ast.JoinedStr():
                parts = [self.value(one, scope) for one in node.values]
                return (
                    bounded("".join(parts)) if all(isinstance(one, str) for one in parts) else unknown(*parts)
                )
            case ast.FormattedValue():
                spec = self.value(node.format_spec, scope) if node.format_spec else ""
                value = self.value(node.value, scope)
                return (
                    unknown(value)
                    if isinstance(value, Unknown) or is_wide(f":{spec}")
                    else format(plain(value), spec)
                )
            case ast.NamedExpr():
                self.assign(node.target, value := self.value(node.value, scope), scope)
                return value
        return UNKNOWN

    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        signature = node.args
        pairs = [
            *zip(
                reversed([*signature.posonlyargs, *signature.args]),
                reversed(signature.defaults),
                strict=False,
            ),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        return Function(node, scope, {one.arg: self.value(given, scope) for one, given in pairs if given})

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        function = self.value(node.func, scope)
        name = function.name if isinstance(function, Library) else ""
        if name == "builtins.globals":
            return scope.module.names
        if name == "builtins.super":
            holder: Scope | None = scope
            while holder and not holder.method:
                holder = holder.outer
            return self.call(function, list(holder.method) if holder and holder.method else [], {})
        args, named = self.spread(node.args, scope), dict[str, Any]()
        for keyword in node.keywords:
            value = self.value(keyword.value, scope)
            named |= {keyword.arg: value} if keyword.arg else value
        return self.call(function, args, named)

    def spread(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            value = self.value(getattr(node, "value", node) if is_starred else node, scope)
            values += self.items(value) if is_starred else [value]
        return bounded(values)

    def items(self, value: Any) -> list[Any]:
        if isinstance(value, Instance):
            value = self.send(value, "__iter__")
        value = settled(value)
        if isinstance(value, Once) and value.kept_at not in (None, len(self.journal)):
            raise TypeError
        if isinstance(value, Array) and not is_table(value) and value.ndim and value.shape[0] <= LONGEST:
            return [item(self.tape, value, at) for at in range(value.shape[0])]
        if isinstance(value, list | tuple | dict | str):
            self.budget.spend(1 + len(value) // 16)
            for one in (one for one in value if isinstance(one, tuple)):
                self.budget.spend()
                bounded(one)
            found = list(value)
            if isinstance(value, Once):
                self.journal.spoil(value)
            return found
        raise TypeError

    def unwrapped(self, value: Any) -> Any:
        """As the `LazyFrames` of the Atari wrappers are."""
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Instance):
            return [self.unwrapped(value[0])]
        return self.send(value, "__array__") if isinstance(value, Instance) else value

    def truth(self, value: Any) -> bool | Array | Unknown:
        if isinstance(value, Array):
            if value.node.sample.size != 1:
                return UNKNOWN
            return bool(value.node.sample.item()) if value.node.is_known else value
        if isinstance(value, Instance) and (value.kind.member("__len__") or value.kind.member("__bool__")):
            return value.kind.extends("Module") or UNKNOWN
        if isinstance(value, Library):
            return UNKNOWN if value.name.startswith("builtins.") else True
        return value if isinstance(value, Unknown) else UNKNOWN if isinstance(value, Text) else bool(value)

    def _unary(self, op: ast.unaryop, value: Any) -> Any:
        if isinstance(op, ast.Not):
            value = self.truth(value)
        if isinstance(value, Deferred):
            return Deferred(partial(self._unary, op), (value,))
        if isinstance(value, Unknown | Counter):
            return unknown(value)
        if isinstance(op, ast.UAdd):
            return Array(value.node, "numpy") if getattr(value, "kind", "") == "numpy" else value
        if isinstance(value, Array):
            name = {ast.Not: "logical_not", ast.USub: "negative"}.get(type(op), "invert")
            return self.tape.apply(name, value)
        return (
            not value
            if isinstance(op, ast.Not)
            else -plain(value)
            if isinstance(op, ast.USub)
            else ~plain(value)
        )

    def _logic(self, is_or: bool, nodes: list[ast.expr], scope: Scope) -> Any:
        value = self.value(nodes[0], scope)
        if len(nodes) == 1 or (truth := self.truth(value)) is is_or:
            return value
        rest = self._logic(is_or, nodes[1:], scope)
        if isinstance(truth, bool):
            return rest
        # As in `x > 0 and 2 or 0`, whose result is no truth value.
        if isinstance(truth, Array) and not all(map(_is_truth, (value, rest))):
            return self.journal.either(truth, *((value, rest) if is_or else (rest, value)))
        return self._joined(is_or, value, rest)

    def _joined(self, is_or: bool, first: Any, second: Any) -> Any:
        a, b = self.truth(first), self.truth(second)
        if a is is_or or b is is_or:
            # Unless it is a truth value, as the default in `path or "model.pt"` is not.
            return is_or if isinstance(second, bool | Array | Unknown) else unknown(a, b)
        if isinstance(a, Unknown) or isinstance(b, Unknown):
            return unknown(a, b)
        if isinstance(a, bool) or isinstance(b, bool):
            return b if isinstance(a, bool) else a
        return self.tape.apply("logical_or" if is_or else "logical_and", a, b)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.IsNot | ast.NotIn):
            return self._unary(
                ast.Not(), self._compare(ast.Is() if isinstance(op, ast.IsNot) else ast.In(), left, right)
            )
        if isinstance(op, ast.In) and defines(right, "__contains__"):
            return self.truth(self.send(right, "__contains__", left))
        if isinstance(op, ast.Eq | ast.NotEq) and any(defines(one, "__eq__") for one in (left, right)):
            return UNKNOWN
        if isinstance(op, ast.In) and is_table(right):
            return holds(self.tape, right, left)
        if isinstance(op, ast.Is | ast.Eq) and right is None and getattr(left, "exists", None):
            return self.tape.apply("logical_not", left.exists)
        if isinstance(op, ast.Is | ast.In) and (isinstance(left, Unknown) or isinstance(right, Unknown)):
            return unknown(left, right)
        if isinstance(op, ast.Is):
            return left is right or (
                isinstance(left, Library) and isinstance(right, Library) and are_the_same(left, right)
            )
        if isinstance(op, ast.In):
            if isinstance(right, str | dict):
                return plain(left) in right
            result: Any = False
            for one in self.items(right):
                result = self._joined(True, result, self._compare(ast.Eq(), left, one))
            return result
        if isinstance(op, ast.Eq | ast.NotEq) and (left is None or right is None):
            other = right if left is None else left
            return other if isinstance(other, Unknown) else (other is None) == isinstance(op, ast.Eq)
        return combine(self.tape, op, left, right)

    def _choice(self, node: ast.IfExp, scope: Scope) -> Any:
        truth = self.truth(self.value(node.test, scope))
        truth = self.meant(node, truth)
        if isinstance(truth, bool):
            return self.value(node.body if truth else node.orelse, scope)
        return self.both(truth, *(partial(self.value, one, scope) for one in (node.body, node.orelse)))

    def _filtered(self, element: ast.expr, loop: ast.comprehension, scope: Scope) -> Any:
        """It may list the places of the best scores."""
        every = self._rows([ast.comprehension(loop.target, loop.iter, [], 0)], scope)
        rows = [Scope(scope.script, Names(one.names), scope) for one in every]
        tests = [self.truth(self.value(loop.ifs[0], one)) for one in rows]
        values = [
            self.value(element, row) for row, test in zip(rows, tests, strict=True) if test is not False
        ]
        if all(isinstance(one, bool) for one in tests):
            return values
        mask = self.tape.apply("array", tests)
        if plain(values) != list(range(len(rows))) or not mask.node.is_weighted:
            raise TypeError
        return Ties(mask)

    def _rows(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not loops:
            yield scope
            return
        # One for all rows, so a function that is made here sees the last.
        inner = Scope(scope.script, Names(), scope)
        for one in self.items(self.value(loops[0].iter, scope)):
            self.assign(loops[0].target, one, inner)
            tests = [self.truth(self.value(test, inner)) for test in loops[0].ifs]
            if not all(isinstance(test, bool) for test in tests):
                raise TypeError
            if all(tests):
                yield from self._rows(loops[1:], inner)


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool | Unknown) or (isinstance(value, Array) and value.dtype == "bool")
