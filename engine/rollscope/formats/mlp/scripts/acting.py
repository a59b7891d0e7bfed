"""Narrows a project down to the code on which the actions that it gives an environment can depend.

Losses and replay buffers compute with states and actions too, but change neither for the policy. The search
goes backwards from `env.step` by names, whatever the order of the statements, so it errs on the wide side.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from rollscope.files.scripts import last_name
from rollscope.formats.mlp.scripts.guesses import Budget

Function: TypeAlias = ast.FunctionDef | None
"""None stands for the top level of all scripts."""

# What is returned beside an action or an observation.
_BESIDE = re.compile(
    r"(?i)log_?p|entropy|loss|reward|std|sigma|^(_|values?|v|done|info|terminated|truncated)$"
)
_OF_AN_INSTANCE = ("forward", "call", "__call__")
_MOST_APART = 20
_FILLING = ("append", "appendleft", "extend", "insert")


def is_call(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in names


def steps_among(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [one for one in nodes if isinstance(one, ast.Call) and is_call(one, "step") and len(one.args) == 1]


def acting_part(nodes: Sequence[ast.AST], marks: Collection[str], budget: Budget) -> list[ast.AST]:
    """Of `nodes`, among which each comes after its parent. `marks` are the names of the network.

    A loop whose way leads to none of those is another agent's, unless that holds for all.
    """
    index, steps = _Index(nodes), steps_among(nodes)
    groups = [[step] for step in steps] if len(steps) <= _MOST_APART else [steps]
    ways = [index.way_to(group, budget) for group in groups]
    ways = [way for way in ways if any(last_name(node) in marks for node in way)] or ways
    found = index.way_to([one for name in _OF_AN_INSTANCE for one in index.results[name]], budget).union(
        *ways
    )
    return [node for node in nodes if node in found]


def in_use(nodes: Sequence[ast.AST], network: str) -> list[ast.AST]:
    """Without the functions and wrappers of the top level that no other code names."""
    defined = {
        one: list(ast.walk(one))
        for node in nodes
        if isinstance(node, ast.Module)
        for one in node.body
        if isinstance(one, ast.FunctionDef | ast.ClassDef)
    }
    # A function that steps an environment or makes the network may be called from outside.
    unused = {
        one: parts
        for one, parts in defined.items()
        if (
            any("Wrapper" in last_name(base) for base in one.bases)
            if isinstance(one, ast.ClassDef)
            else not (
                one.decorator_list or steps_among(parts) or any(is_call(part, network) for part in parts)
            )
        )
    }
    by_name = defaultdict(list)
    for one in unused:
        by_name[one.name].append(one)
    within = {part for parts in unused.values() for part in parts}
    used = [node for node in nodes if node not in within]
    for node in used:
        name = node.name if isinstance(node, ast.alias) and node.asname else last_name(node)
        used += [part for one in by_name.pop(name, ()) for part in unused[one]]
    kept = set(used)
    return [node for node in nodes if node in kept]


class _Index:
    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        self.function_of: dict[ast.AST, Function] = {}
        self.results: dict[str, list[ast.AST]] = defaultdict(list)
        """By their function's name."""
        self._setting: dict[tuple[Function | str, str], list[ast.AST]] = defaultdict(list)
        self._arguments: dict[str, list[ast.AST]] = defaultdict(list)
        self._class_of: dict[ast.AST, str] = {}
        within: dict[ast.AST, Function] = {}
        for node in nodes:
            function = self.function_of[node] = within.get(node)
            inner = node if isinstance(node, ast.FunctionDef) else function
            within |= dict.fromkeys(ast.iter_child_nodes(node), inner)
            for target in _targets(node):
                name = last_name(target)
                self._setting["." if isinstance(target, ast.Attribute) else function, name].append(node)
            match node:
                case ast.Return() | ast.Yield() if function:
                    self.results[function.name].append(node)
                case ast.Call():
                    self._arguments[last_name(node.func)] += [*node.args, *node.keywords]
                case ast.ClassDef():
                    self._class_of |= dict.fromkeys(node.body, node.name)

    def way_to(self, ends: Iterable[ast.AST], budget: Budget) -> set[ast.AST]:
        waiting, found, given = list(ends), set[ast.AST](), set[object]()
        while waiting:
            budget.spend(0)
            if (node := waiting.pop()) not in found and node in self.function_of:
                found.add(node)
                waiting += self._sources(node, given)
        return found

    def _sources(self, node: ast.AST, given: set[object]) -> Iterator[ast.AST]:
        """What its value is made from. Each name's are given once."""

        def once(key: object, nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
            is_new = key not in given
            given.add(key)
            return nodes if is_new else ()

        if isinstance(node, ast.For):
            yield node.iter
        elif isinstance(node, ast.Assign):
            yield node.value
        else:
            yield from ast.iter_child_nodes(node)
        name = last_name(node)
        if not name or _BESIDE.search(name):
            return
        yield from once(("result", name), self.results.get(name, ()))
        if isinstance(node, ast.Attribute):
            yield from once((".", name), self._setting.get((".", name), ()))
            return
        function = self.function_of[node]
        while (function, name) not in given:
            given.add((function, name))
            yield from self._setting.get((function, name), ())
            if function is None:
                return
            if name != "self" and any(one.arg == name for one in function.args.args):
                called = self._class_of.get(function, "") if function.name == "__init__" else function.name
                yield from once(("arguments", called), self._arguments.get(called, ()))
                return
            if (function, name) in self._setting:
                return
            function = self.function_of[function]


def _targets(node: ast.AST) -> Iterator[ast.AST]:
    """The names and attributes that a statement sets or changes."""
    waiting: list[ast.AST] = []
    match node:
        case ast.Assign():
            waiting += node.targets
        case ast.AugAssign() | ast.AnnAssign() | ast.For() | ast.NamedExpr():
            waiting.append(node.target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))):
            waiting += [owner] if method in _FILLING or method.endswith("_") else []
    for one in waiting:
        if isinstance(one, ast.Tuple | ast.List):
            waiting += one.elts
        elif isinstance(one, ast.Subscript | ast.Starred):
            waiting.append(one.value)
        else:
            yield one
