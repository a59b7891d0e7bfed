"""Follows a script's calls, classes and imports."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

from rollscope.files.records import Record
from rollscope.files.scripts import Script, last_name
from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.core import Core
from rollscope.formats.mlp.loops.episodes import Episodes
from rollscope.formats.mlp.loops.holdings import Holdings
from rollscope.formats.mlp.loops.invocations import CommandLine
from rollscope.formats.mlp.loops.libraries import Libraries, stand_in_for, usual_name
from rollscope.formats.mlp.loops.sources import Sources
from rollscope.formats.mlp.loops.statements import Leaves, Statements
from rollscope.formats.mlp.loops.tape import Tape
from rollscope.formats.mlp.loops.values import (
    UNKNOWN,
    Above,
    Array,
    Bound,
    Budget,
    Class,
    Function,
    Instance,
    Library,
    Method,
    Names,
    Parameter,
    Scope,
    Unknown,
    plain,
    unknown,
)
from rollscope.formats.mlp.loops.weights import Binder

_DEEPEST = 36
_PLAIN_BASES = ("object", "ABC", "Generic", "NamedTuple")


class Follower(Statements):
    def __init__(
        self, sources: Sources, entry: Script, holdings: Holdings, command: CommandLine, budget: Budget
    ) -> None:
        super().__init__(Tape(budget, holdings.operations(are_samples=True)), budget)
        self.binder = Binder(holdings, self.tape, self.journal, budget)
        self.episodes = Episodes(self.tape, self.journal, self.binder)
        self.sources, self.entry, self.stepping = sources, entry, sources.stepping(entry)
        self.networks = syntax.networks(sources.related(entry), holdings.tensors)
        self.modules: dict[Script, Scope] = {}
        core = Core(self, self.binder, self.episodes, sources.related(entry), command, self.revive)
        self._libraries = Libraries(self, self.binder, core)
        self._exits, self._finished, self._depth = [], set(), 0
        self._command = command
        self._called: set[ast.AST] = set()

    def follow(self) -> None:
        """The entry script, and then its functions that nothing called."""
        scope = self.module(self.entry, "__main__")
        for function in list(scope.names.values()):
            is_idle = isinstance(function, Function) and function.node not in self._called
            if is_idle and function.scope is scope and getattr(function.node, "name", "") in self.stepping:
                with self.episodes.doubting(is_forced=True):
                    self._aside(lambda: self.call(function, [], {}))  # noqa: B023

    def typed_key(self, table: dict[Any, Any], typed: Unknown) -> Any:
        return self._command.key(table, typed)

    def module(self, script: Script, name: str = "") -> Scope:
        if script not in self.modules:
            scope = self.modules[script] = Scope(
                script, Names(__name__=name, __file__=self.sources.path(script))
            )
            # What a module defines stays, whichever branch imported it.
            with self.journal.lasting():
                exits = self._exits
                for node in script.tree.body if script.tree else ():
                    self._exits = []
                    with suppress(Leaves):
                        self.block([node], scope)
                self._exits = exits
        return self.modules[script]

    def define(self, node: ast.stmt, scope: Scope) -> None:
        if isinstance(node, ast.FunctionDef):
            self.journal.write(scope.names, node.name, self._decorated(node, scope))
        elif isinstance(node, ast.ClassDef):
            self.journal.write(scope.names, node.name, self._class(node, scope))
        elif isinstance(node, ast.Import):
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                self.journal.write(scope.names, alias.asname or name, self._imported(name, scope.script))
        elif isinstance(node, ast.ImportFrom):
            self._import_from(node, scope)

    def _imported(self, name: str, importer: Script) -> Any:
        # Only a stand-in reaches these, and a project may have a `core` of its own.
        if name == "core" and not self.sources.path(importer):
            return Library("<core>")
        script = self.sources.module(name, importer)
        return self.module(script) if script else Library(name)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        above = node.module or ""
        module = self._imported(above, scope.script) if above else Library("")
        for alias in node.names:
            if alias.name == "*":
                known = module.names if isinstance(module, Scope) else self._stand_ins(module.name)
                names = {key: one for key, one in known.items() if not key.startswith("_")}
            elif isinstance(module, Scope) and alias.name in module.names:
                names = {alias.asname or alias.name: module.names[alias.name]}
            else:
                whole = self._imported(f"{above}.{alias.name}".lstrip("."), scope.script)
                names = {
                    alias.asname or alias.name: self._library(whole.name)
                    if isinstance(whole, Library)
                    else whole
                }
            for name, value in names.items():
                self.journal.write(scope.names, name, value)

    def _stand_ins(self, dotted: str) -> Names:
        script = stand_in_for(dotted)
        known = self.module(script).names if script else {}
        return Names({key: one for key, one in known.items() if isinstance(one, Class | Function)})

    def _library(self, dotted: str) -> Any:
        dotted = usual_name(dotted)
        if (script := stand_in_for(dotted)) and "." in dotted:
            names, name = self.module(script).names, dotted.rpartition(".")[2]
            # Two libraries of one stand-in may have the same name for different things.
            found = names.get(f"{dotted.partition('.')[0]}_{name}") or names.get(name)
            if isinstance(found, Class | Function) or (name.isupper() and isinstance(found, dict)):
                return found
        return self._libraries.constant(dotted)

    def _decorated(self, node: ast.FunctionDef, scope: Scope) -> Any:
        function = self.function(node, scope)
        for whole in reversed(node.decorator_list):
            name = last_name(decorator := getattr(whole, "func", whole))
            if name in ("staticmethod", "classmethod", "property"):
                function.binding = name
            elif name == "setter":
                getter = scope.names[node.name]
                getter.setter = function
                return getter
            elif not isinstance(self.value(decorator, scope), Library):
                function = self.call(self.value(whole, scope), [function], {})
                if not isinstance(function, Function):
                    return UNKNOWN
        return function

    def _class(self, node: ast.ClassDef, scope: Scope) -> Class:
        inner = Scope(scope.script, Names(), scope)
        bases = [self.value(one, scope) for one in node.bases if last_name(one) not in _PLAIN_BASES]
        with self.journal.lasting():
            self.block(node.body, inner)
        kind = Class(node.name, bases[:8], inner.names, node)
        marks = [last_name(getattr(one, "func", one)) for one in (*node.decorator_list, *node.bases)]
        if "dataclass" in marks or "NamedTuple" in marks:
            own = [last_name(one.target) for one in node.body if isinstance(one, ast.AnnAssign)]
            kind.fields = [*(name for base in kind.lineage[1:2] for name in base.fields or ()), *own]
        for function in inner.names.values():
            if isinstance(function, Function) and function.scope is inner:
                for one in filter(None, (function, function.setter)):
                    one.owner, one.scope = kind, scope
        return kind

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Instance):
            return self._of_instance(value, name)
        if isinstance(value, Library):
            # torch's own modules import it, so `F.torch` is torch.
            dotted = "torch" if name == "torch" and value.name.startswith("torch") else f"{value.name}.{name}"
            dotted = dotted[-200:]
            own = self.sources.module(dotted, self.entry)
            return self.module(own) if own else self._library(dotted)
        if isinstance(value, Unknown):
            return unknown(value)
        if isinstance(value, Scope):
            package = self.sources.path(value.script).removesuffix("/__init__.py").rpartition("/")[2]
            return (
                value.names[name]
                if name in value.names
                else self._imported(f"{package}.{name}", value.script)
            )
        if isinstance(value, Class):
            if name == "__name__":
                return value.name
            return self._member(value.lineage, name, None, value)
        if isinstance(value, Above):
            lineage = value.of.kind.lineage
            with suppress(AttributeError):
                return self._member(lineage[lineage.index(value.kind) + 1 :], name, value.of, value.of.kind)
            return Method(value.of.names, "__setitem__") if name == "__setattr__" else UNKNOWN
        return self._libraries.attribute(value, name)

    def _of_instance(self, instance: Instance, name: str) -> Any:
        kind = instance.kind
        if name in instance.names:
            value = instance.names[name]
            if isinstance(value, Parameter):
                return self.binder.resolve(value)
            # A pickled layer has its tensors themselves.
            self.binder.uses += (isinstance(value, Array) and name == "weight") or name == "held"
            # Training changes such statistics where the episode does not show it.
            is_running = (
                kind.node and name in syntax.running_statistics(kind.node) and self.episodes.are_under_way
            )
            return (
                UNKNOWN if is_running and isinstance(value, Array) and not value.node.is_weighted else value
            )
        if name in ("__dict__", "__class__"):
            return instance.names if name == "__dict__" else kind
        try:
            return self._member(kind.lineage, name, instance, kind)
        except AttributeError:
            if not kind.is_wholly_known:
                return UNKNOWN
            return self.call(self._member(kind.lineage, "__getattr__", instance, kind), [name], {})

    def _member(self, lineage: list[Class], name: str, instance: Instance | None, kind: Class) -> Any:
        for holder in (one for one in lineage if name in one.names):
            value = holder.names[name]
            if not isinstance(value, Function) or value.binding == "staticmethod":
                return value
            if value.binding == "property":
                return self.call(value, [instance], {})
            return (
                Bound(value, kind)
                if value.binding == "classmethod"
                else Bound(value, instance)
                if instance
                else value
            )
        raise AttributeError(name)

    def call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        match function:
            case Bound():
                return self._run(function.function, [function.to, *args], named)
            case Function():
                return self._run(function, args, named)
            case Library("importlib.import_module"):
                name = self._command.module(args[0]) if isinstance(args[0], Unknown) else args[0]
                return self._imported(plain(name).lstrip("."), self.entry)
            case Library():
                return self._libraries.call(function.name, args, named)
            case Method():
                return self._libraries.call_method(function.of, function.name, args, named)
            case Instance():
                return self.call(self.attribute(function, "__call__"), args, named)
            case Class():
                return self._make(function, args, named)
        return unknown(function)

    def _make(self, kind: Class, args: list[Any], named: dict[str, Any]) -> Instance:
        instance = Instance(kind)
        if kind.extends("Module") or kind.extends("Layer"):
            self.binder.instances.append(instance)
        if kind.fields is not None:
            instance.names.update(zip(kind.fields, args, strict=False), **named)
            args, named = [], {}
        start = "__init__" if kind.fields is None else "__post_init__"
        if kind.member(start):
            self.call(self._member(kind.lineage, start, instance, kind), args, named)
        return instance

    def revive(self, record: Record) -> Any:
        """An object without attributes, of the class that a pickle names."""
        known = [self._library(record.name)] if not record.name.startswith("__main__") else []
        # Unpickling imports it.
        if script := self.sources.module(record.name.rpartition(".")[0], self.entry):
            known.append(self.module(script).names.get(record.short_name))
        known += [
            one.names.get(record.short_name)
            for script, one in self.modules.items()
            if self.sources.path(script)
        ]
        return next((Instance(one) for one in known if isinstance(one, Class)), UNKNOWN)

    def _run(self, function: Function, args: list[Any], named: dict[str, Any]) -> Any:
        node, signature = function.node, function.node.args
        if self._depth > _DEEPEST:
            raise RecursionError
        # Once shows what it changes.
        if node in self._called and syntax.optimises(node) and getattr(node, "name", "") not in self.stepping:
            return UNKNOWN
        self._called.update(() if syntax.has_yield(node) else [node])
        places = [one.arg for one in (*signature.posonlyargs, *signature.args)]
        every = [*places, *(one.arg for one in signature.kwonlyargs)]
        others = {key: one for key, one in named.items() if key not in every}
        if (len(args) > len(places) and not signature.vararg) or (others and not signature.kwarg):
            raise TypeError
        names = Names({name: named.get(name, function.defaults.get(name, UNKNOWN)) for name in every})
        names.update(zip(places, args, strict=False))
        if signature.vararg:
            names[signature.vararg.arg] = tuple(args[len(places) :])
        if signature.kwarg:
            names[signature.kwarg.arg] = others
        method = (function.owner, args[0]) if function.owner and args else None
        scope = Scope(function.scope.script, names, function.scope, method)
        if isinstance(node, ast.FunctionDef) and syntax.has_yield(node) and not syntax.only_reports(node):
            self.forget_call(node, scope)
            return UNKNOWN
        self._depth += 1
        was_drawing, self.is_drawing = self.is_drawing, syntax.draws(node)
        try:
            if isinstance(node, ast.Lambda):
                return self.value(node.body, scope)
            result = self.body(node.body, scope)
            return UNKNOWN if syntax.has_yield(node) else result
        finally:
            self._depth, self.is_drawing = self._depth - 1, was_drawing
