"""Follows a class's `__init__` and methods through their text, and notes what reaches each layer."""

from __future__ import annotations

import ast
from itertools import pairwise
from typing import Any

from rollscope.files.scripts import last_name
from rollscope.formats.mlp.scripts.expressions import Expressions, Scope, text_of
from rollscope.formats.mlp.scripts.guesses import Budget, Guesses
from rollscope.formats.mlp.scripts.operations import bounded, call_library
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.values import (
    OPAQUE,
    Definition,
    Fails,
    Flow,
    Imported,
    Instance,
    Method,
    NotUnderstood,
    Step,
    Unknown,
    Weighted,
    flows_in,
    obscured,
)

_MOVING = ("to", "cuda", "cpu", "float", "double", "eval", "train", "apply", "requires_grad_")
_HARMLESS_DECORATORS = ("no_grad", "inference_mode", "staticmethod", "override", "export")


class _Leaves(Exception):
    """A `return`, a `break` or a `continue`."""

    def __init__(self, how: type[ast.stmt], value: Any = None) -> None:
        self.how, self.value = how, value


class Follower(Expressions):
    def __init__(self, project: Project, guesses: Guesses, budget: Budget) -> None:
        super().__init__(project, guesses, budget)
        self.own_layers: set[Instance] = set()
        """Instances that count as one layer, such as a noisy one."""
        self.reached: list[Flow] = []
        """The outputs of layers."""
        self.followed: set[ast.AST] = set()

    def call(self, function: Any, args: list[Any], named: dict[str, Any], label: str) -> Any:
        self.budget.spend()
        first = args[0] if args else None
        match function:
            case Definition(node=ast.ClassDef()):
                instance = Instance(function)
                if start := self.member(function, "__init__", instance):
                    self.call(start, args, named, label)
                return instance
            case Definition():
                return self._run(function, args, named)
            case Weighted() | Instance() if isinstance(function, Weighted) or function in self.own_layers:
                if not isinstance(first, Flow):
                    # What was made of the observation got lost.
                    first = Flow((OPAQUE,))
                self.reached.append(first.then(function))
                return self.reached[-1]
            case Instance(kind="Sequential"):
                for part in list(function.parts.values()):
                    first = self.call(part, [first], {}, label)
                return first
            case Instance():
                own = isinstance(function.kind, Definition) and self.member(
                    function.kind, "__call__", function
                )
                return self.call(own or self.attribute(function, "forward"), args, named, label)
            case Step() if isinstance(first, Flow):
                return first.then(function.name)
            case Imported():
                return self._call_imported(function.name, args, named, label)
            case Unknown() if function.label.endswith((".expand_as", ".repeat", ".expand")):
                return Unknown(label)
            case Method():
                return self._call_method(function.of, function.name, args, named, label)
        return obscured([*args, *named.values()], label)

    def member(self, kind: Definition, name: str, owner: Instance, inherited: bool = False) -> Any:
        if not isinstance(kind.node, ast.ClassDef):
            raise NotUnderstood
        self.budget.spend()
        for node in () if inherited else reversed(kind.node.body):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return Definition(node, kind.script, owner, {"__class__": kind})
        for base in (self.value(one, Scope(kind.script, {})) for one in kind.node.bases):
            if isinstance(base, Imported) and base.name.endswith(".Sequential"):
                raise NotUnderstood
            if isinstance(base, Definition) and (found := self.member(base, name, owner)):
                return found
        return None

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            count = len(target.elts)
            parts = (
                value if isinstance(value, list) else [obscured(value, text_of(one)) for one in target.elts]
            )
            if len(parts) != count:
                raise NotUnderstood
            for one, part in zip(target.elts, parts, strict=True):
                self.assign(one, part, scope)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            whole = self.value(target.value, scope)
            if isinstance(whole, Instance) and isinstance(target, ast.Attribute):
                whole.parts[target.attr] = value
            elif isinstance(whole, Flow):
                _obscure(whole, scope)
            elif not isinstance(whole, Unknown | Weighted | Imported):
                raise NotUnderstood
        else:
            raise NotUnderstood

    def _run(self, function: Definition, args: list[Any], named: dict[str, Any]) -> Any:
        node = function.node
        assert isinstance(node, ast.FunctionDef | ast.Lambda)
        decorators = [last_name(getattr(one, "func", one)) for one in getattr(node, "decorator_list", ())]
        if not set(decorators) <= set(_HARMLESS_DECORATORS):
            raise NotUnderstood
        self.followed.add(node)
        given = [function.owner, *args] if function.owner and "staticmethod" not in decorators else args
        scope = Scope(function.script, dict(function.outer), function.outer.get("__class__"))
        scope.names.update(self._parameters(node.args, given, named, scope))
        if isinstance(node, ast.Lambda):
            return self.value(node.body, scope)
        try:
            self._block(node.body, scope)
        except _Leaves as leaving:
            return leaving.value
        return None

    def _parameters(
        self, signature: ast.arguments, args: list[Any], named: dict[str, Any], scope: Scope
    ) -> dict[str, Any]:
        plain = [one.arg for one in (*signature.posonlyargs, *signature.args)]
        defaults = dict(zip(reversed(plain), reversed(signature.defaults), strict=False))
        only_named = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        defaults |= {one.arg: default for one, default in only_named if default}
        every = [*plain, *(one.arg for one in signature.kwonlyargs)]
        values = dict(zip(plain, args, strict=False)) | {key: named[key] for key in every if key in named}
        for name in (one for one in every if one not in values):
            values[name] = self.value(defaults[name], scope) if name in defaults else Unknown(name)
        if signature.vararg:
            values[signature.vararg.arg] = args[len(plain) :]
        if signature.kwarg:
            values[signature.kwarg.arg] = {key: one for key, one in named.items() if key not in every}
        return values

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for node in body:
            self.budget.spend()
            self._statement(node, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Assign():
                value = self.value(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(value=ast.expr() as given):
                self.assign(node.target, self.value(given, scope), scope)
            case ast.AugAssign():
                old, other = self.value(node.target, scope), self.value(node.value, scope)
                new = self.combine(node.op, old, other, (text_of(node.target), text_of(node.value)))
                if isinstance(old, list) and isinstance(new, list):
                    old[:], new = new, old
                elif isinstance(old, Flow):
                    _obscure(old, scope)
                self.assign(node.target, new, scope)
            case ast.Expr():
                result = self.value(node.value, scope)
                called = text_of(getattr(node.value, "func", node.value))
                # Such a call may change its tensor in place.
                if (
                    isinstance(result, Flow)
                    and result.steps
                    and "print" not in called
                    and ".append" not in called
                ):
                    _obscure(Flow(result.steps[:-1]), scope)
            case ast.If():
                self._block(node.body if self.holds(self.value(node.test, scope)) else node.orelse, scope)
            case ast.For(orelse=[]):
                self._loop(node, scope)
            case ast.With():
                self._block(node.body, scope)
            case ast.Return():
                raise _Leaves(ast.Return, node.value and self.value(node.value, scope))
            case ast.Break() | ast.Continue():
                raise _Leaves(type(node))
            case ast.Raise():
                raise Fails
            case ast.FunctionDef():
                scope.names[node.name] = Definition(node, scope.script, outer=scope.names)
            case ast.Pass() | ast.Assert() | ast.AnnAssign():
                pass
            case _:
                raise NotUnderstood

    def _loop(self, node: ast.For, scope: Scope) -> None:
        # Such loops set the initial weights.
        if last_name(getattr(node.iter, "func", node.iter)).endswith(("modules", "parameters")):
            if any(last_name(one) in ("setattr", "register_forward_hook") for one in ast.walk(node)):
                raise NotUnderstood
            return
        for item in self.items(self.value(node.iter, scope)):
            self.assign(node.target, item, scope)
            try:
                self._block(node.body, scope)
            except _Leaves as leaving:
                if leaving.how is ast.Return:
                    raise
                if leaving.how is ast.Break:
                    break

    def _call_method(self, of: Any, name: str, args: list[Any], named: dict[str, Any], label: str) -> Any:
        if isinstance(of, Flow):
            return call_library(name, [of, *args], named, label)
        if isinstance(of, Instance | Weighted | Step) and name in _MOVING:
            return of
        if name == "forward" and not (isinstance(of, Instance) and isinstance(of.kind, Definition)):
            return self.call(of, args, named, label)
        if name in ("append", "extend") and isinstance(of, list | Instance):
            new = self.items(args[0]) if name == "extend" else args[:1]
            if isinstance(of, list):
                of[:] = bounded([*of, *new])
            else:
                of.parts |= {str(place): one for place, one in enumerate(bounded(new), len(of.parts))}
            return None
        if name == "add_module" and isinstance(of, Instance) and isinstance(args[0], str):
            of.parts[args[0]] = args[1]
            return None
        if isinstance(of, list | dict) or "hook" in name or name in ("insert", "pop", "add_module"):
            raise NotUnderstood
        return (
            of.lower()
            if isinstance(of, str) and name == "lower"
            else obscured([*args, *named.values()], label)
        )

    def _call_imported(self, dotted: str, args: list[Any], named: dict[str, Any], label: str) -> Any:
        name = dotted.rpartition(".")[2]
        match name, args:
            case "len", [one]:
                return (
                    Unknown(label)
                    if flows_in(one) or (isinstance(one, Unknown) and "shape" in one.label)
                    else len(self.items(one))
                )
            case "range", [Unknown() as count]:
                return list(range(len(self.items(count))))
            case "range", [int() as start, Unknown() as end]:
                return list(range(start, start + len(self.items(end))))
            case "range", _ if all(isinstance(one, int) for one in args):
                return bounded(list(range(*args)[:1000]))
            case "list" | "tuple", _:
                return self.items(args[0]) if args else []
            case "zip", _:
                return [list(row) for row in zip(*map(self.items, args), strict=False)]
            case "pairwise", [one]:
                return [list(pair) for pair in pairwise(self.items(one))]
            case "enumerate", [one] if not named:
                return [list(pair) for pair in enumerate(self.items(one))]
            case "OrderedDict", [list() as pairs] if all(isinstance(pair[0], str) for pair in pairs):
                return dict(pairs)
            case "getattr", [of, str() as key]:
                return self.attribute(of, key)
            case "setattr", [Instance() as of, str() as key, value]:
                of.parts[key] = value
                return None
            case "int" | "float", [one]:
                return one if not isinstance(one, float) else Unknown(label)
        if dotted.startswith("builtins.") and name != "getattr":
            raise NotUnderstood
        return call_library(name, args, named, label)


def _obscure(changed: Flow, scope: Scope) -> None:
    """Under every name that it has."""
    for name, value in scope.names.items():
        if isinstance(value, Flow) and value.steps == changed.steps:
            scope.names[name] = obscured(value, name)
