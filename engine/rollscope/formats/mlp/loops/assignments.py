"""Follows what a script assigns, changes in place and deletes."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.arithmetic import EARLY, combine, put
from rollscope.formats.mlp.loops.episodes import Episodes
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    UNKNOWN,
    VARIED,
    Array,
    Class,
    Counter,
    Instance,
    Once,
    Scope,
    Unknown,
    Varies,
    defines,
    unknown,
)


class Assignments(Expressions):
    episodes: Episodes
    _is_short = False
    """Whether the innermost loop has a known end and steps no environment."""

    def _assign_all(self, node: ast.Assign, scope: Scope) -> None:
        value = self.value(node.value, scope)
        for target in node.targets:
            if isinstance(value, int | float) and syntax.reads(node.value, target):
                self.assign(target, self._growing(self.value(target, scope), value), scope)
            else:
                self.assign(target, value, scope)
        if isinstance(value, Once) and self.episodes.are_under_way and value.kept_at is None:
            value.kept_at = len(self.journal)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            self.journal.write(scope.shared.get(target.id, scope).names, target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            for one, part in zip(target.elts, self._unpacked(target.elts, value), strict=True):
                self.assign(one.value if isinstance(one, ast.Starred) else one, part, scope)
        elif isinstance(target, ast.Attribute):
            whole = self.value(target.value, scope)
            if isinstance(whole, Instance) and (
                setter := getattr(whole.kind.member(target.attr), "setter", None)
            ):
                self.call(setter, [whole, value], {})
            elif defines(whole, "__setattr__") and whole.kind.is_wholly_known:
                self.journal.write(whole.names, target.attr, UNKNOWN)
                self.send(whole, "__setattr__", target.attr, value)
            elif isinstance(whole, Instance | Class | Scope):
                # torch orders its layers by when they were set, and None is no layer.
                if isinstance(value, Instance) and whole.names.get(target.attr, value) is None:
                    self.journal.remove(whole.names, target.attr)
                self.journal.write(whole.names, target.attr, value)
            elif (
                isinstance(whole, Array) and target.attr in ("shape", "data") and whole.node.name != "weight"
            ):
                is_known = target.attr == "data" and isinstance(value, Array)
                self.journal.write(whole.cell, "node", value.node if is_known and not whole.part else UNKNOWN)
        elif isinstance(target, ast.Subscript):
            self._put(target, value, scope)

    def _put(self, target: ast.Subscript, value: Any, scope: Scope) -> None:
        whole = self.value(target.value, scope)
        key = self.value(target.slice, scope)
        try:
            if isinstance(whole, Instance):
                self.send(whole, "__setitem__", key, value)
            else:
                put(self.tape, self.journal, whole, key, value)
        except FAULTS as fault:
            if isinstance(fault, Varies) and isinstance(whole, Array) and not isinstance(key, Unknown):
                self.journal.overwrite(whole, VARIED)
            else:
                self.journal.spoil(whole)

    def _unpacked(self, targets: list[ast.expr], value: Any) -> list[Any]:
        with suppress(*FAULTS):
            parts = self.items(value)
            for at in (at for at, one in enumerate(targets) if isinstance(one, ast.Starred)):
                end = len(parts) - (len(targets) - at - 1)
                parts = [*parts[:at], parts[at:end], *parts[end:]]
            if len(parts) == len(targets):
                return parts
        return [unknown(value)] * len(targets)

    def _update(self, node: ast.AugAssign, scope: Scope) -> None:
        old, other, new = self.value(node.target, scope), self.value(node.value, scope), UNKNOWN
        if isinstance(node.op, ast.Add) and defines(old, "__iadd__"):
            self.assign(node.target, self.send(old, "__iadd__", other), scope)
            return
        if isinstance(old, dict) and isinstance(node.op, ast.BitOr):
            self.send(old, "update", other)
            return
        with suppress(*FAULTS):
            extends = isinstance(old, list) and isinstance(node.op, ast.Add)
            new = combine(self.tape, node.op, old, self.items(other) if extends else other)
        if isinstance(old, Array) and old.is_of_a_weight and not isinstance(new, Array):
            return
        if isinstance(old, list):
            is_in_place = isinstance(node.op, ast.Add | ast.Mult)
        else:
            is_in_place = isinstance(old, Array) and (old.ndim > 0 or old.kind == "torch")
        is_part = isinstance(node.target, ast.Subscript) and isinstance(
            self.value(node.target.value, scope), Array
        )
        if is_part or not is_in_place:
            self.assign(node.target, self._growing(old, new), scope)
        elif isinstance(old, list) and isinstance(new, list):
            self.journal.refill(old, new)
        elif isinstance(old, Array) and isinstance(new, Array) and new.shape == old.shape:
            kept = new if new.dtype == old.dtype else self.tape.apply("cast", new, old.dtype)
            self.journal.overwrite(old, kept.node)
        elif isinstance(old, Array):
            self.journal.overwrite(old, unknown(new))
        else:
            self.journal.spoil(old)

    def _growing(self, old: Any, value: Any) -> Any:
        """A number that an episode keeps changing will take more values than are seen."""
        if not self.episodes.are_under_way or not isinstance(value, int | float) or self._is_short:
            return value
        if isinstance(value, bool) or not isinstance(old, int | float) or old == value:
            return value
        # One that counts down from afar reaches the early numbers only after the steps that are followed.
        is_far = EARLY < abs(value) < abs(old)
        return Counter(value) if isinstance(value, int) and not is_far else VARIED

    def counted(self, value: Any) -> Any:
        return int(value) if isinstance(value, Counter) and self.episodes.are_opening else value

    def note_growth(self, items: list[Any]) -> None:
        if self.episodes.are_under_way and not self._is_short:
            self.growing[id(items)] = items

    def _delete(self, target: ast.expr, scope: Scope) -> None:
        if isinstance(target, ast.Subscript):
            whole = self.value(target.value, scope)
            method = "pop" if isinstance(whole, dict) else "__delitem__"
            self.send(whole, method, self.value(target.slice, scope))
        elif isinstance(target, ast.Attribute):
            self.assign(target, UNKNOWN, scope)
