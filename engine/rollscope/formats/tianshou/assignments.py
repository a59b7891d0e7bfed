"""What a variable in a script may hold at the place where it is used."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass

from rollscope.files.scripts import Script, remembered
from rollscope.formats.mlp.scripts.expressions import text_of
from rollscope.formats.mlp.scripts.guesses import Budget

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True)
class _Assignment:
    value: ast.expr | None
    """None for a parameter, a loop's variable, a part of a tuple and the like."""
    function: ast.AST | None
    done: tuple[int, int]
    """The line and the column from which it holds."""
    last_line: int
    """That of its block, within which it replaces the earlier ones."""


@dataclass(frozen=True)
class _Index:
    assignments: dict[str, list[_Assignment]]
    functions: dict[ast.AST, ast.AST | None]


def function_of(node: ast.AST, script: Script) -> ast.AST | None:
    """The innermost one around it."""
    return _index(script).functions[node]


def values_of(node: ast.expr, script: Script, budget: Budget) -> list[ast.expr]:
    """The expressions that it may stand for. A variable that cannot be followed stands for itself."""
    budget.spend()
    if isinstance(node, ast.IfExp):
        return [*values_of(node.body, script, budget), *values_of(node.orelse, script, budget)]
    found = _reaching(node, script, budget) if isinstance(node, ast.Name | ast.Attribute) else []
    given = [one.value for one in found if one.value]
    if not found or len(given) < len(found):
        return [node]
    return [value for one in given for value in values_of(one, script, budget)]


def _reaching(node: ast.expr, script: Script, budget: Budget) -> list[_Assignment]:
    every, function = _index(script).assignments.get(text_of(node), []), function_of(node, script)
    budget.spend(len(every))
    found: list[_Assignment] = []
    for one in every:
        if one.function is function and one.done <= (node.lineno, node.col_offset):
            found = [one] if node.lineno <= one.last_line else [*found, one]
    if isinstance(node, ast.Attribute) and not (found and node.lineno <= found[0].last_line):
        # Any method may set an attribute of its own. Those of `args` come from the command line otherwise.
        return every if text_of(node.value) == "self" else []
    while function and not found:
        function = function_of(function, script)
        found = [one for one in every if one.function is function]
    return found


@remembered
def _index(script: Script) -> _Index:
    assignments, functions = defaultdict(list), dict[ast.AST, ast.AST | None]()
    plain: dict[ast.AST, tuple[ast.stmt, ast.expr | None, int]] = {}
    # A node comes after the one that holds it.
    for node in script.nodes:
        function = functions.setdefault(node, None)
        inner = node if isinstance(node, _FUNCTIONS) else function
        functions |= dict.fromkeys(ast.iter_child_nodes(node), inner)
        for block in (field for _, field in ast.iter_fields(node) if isinstance(field, list)):
            for one in (one for one in block if isinstance(one, ast.Assign | ast.AnnAssign)):
                targets = one.targets if isinstance(one, ast.Assign) else [one.target]
                plain |= dict.fromkeys(targets, (one, one.value, block[-1].end_lineno))
        if isinstance(node, ast.arg) or (
            isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
        ):
            whole, value, last_line = plain.get(node, (node, None, 0))
            done = whole.end_lineno or 0, whole.end_col_offset or 0
            name = node.arg if isinstance(node, ast.arg) else text_of(node)
            assignments[name].append(_Assignment(value, function, done, last_line))
    return _Index(
        {name: sorted(found, key=lambda one: one.done) for name, found in assignments.items()}, functions
    )
