"""The values that a script writes out."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import Any

from rollscope.files.bundle import File, nearest
from rollscope.files.scripts import FOUR_OPERATIONS, Script, read_script, remembered

UNREAD = (ValueError, TypeError, ArithmeticError, RecursionError)
LONGEST_TEXT = 4000
_MOST_NODES = 20_000


class Values:
    def __init__(self, scripts: Sequence[File]) -> None:
        self._scripts, self._nodes_left = scripts, _MOST_NODES

    def of(self, node: ast.expr | None, file: File) -> Any:
        """Raises `UNREAD` unless it is written out, or is made of names that are given such a value once."""
        self._nodes_left -= 1

        def value(part: ast.expr | None) -> Any:
            return self.of(part, file)

        match node if self._nodes_left > 0 else None:
            case ast.Constant(constant) if len(str(constant)) < LONGEST_TEXT:
                return constant
            case ast.List(parts) | ast.Tuple(parts):
                return [value(part) for part in parts]
            case ast.Dict(keys, values):
                return {value(key): value(one) for key, one in zip(keys, values, strict=True)}
            case ast.Call(ast.Name("dict"), [], keywords) if all(one.arg for one in keywords):
                return {one.arg: value(one.value) for one in keywords}
            case ast.Subscript(whole, key):
                return dict(value(whole)).get(value(key))
            case ast.Attribute(ast.Name("np" | "numpy" | "math"), "pi"):
                return math.pi
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in FOUR_OPERATIONS:
                return FOUR_OPERATIONS[type(sign)](_number(value(left)), _number(value(right)))
            case ast.Name(name):
                return self._named(name, file)
            case ast.Attribute(ast.Name(module), name) if module in _modules(read_script(file)):
                return self._imported(module, name, file)
        raise ValueError

    def source(self, node: ast.expr, file: File) -> ast.expr:
        """What a name is given once, of which only some parts may be readable."""
        match _bindings(read_script(file)).get(node.id) if isinstance(node, ast.Name) else None:
            case [ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value)]:
                return value
        return node

    def _named(self, name: str, file: File) -> Any:
        match _bindings(read_script(file)).get(name):
            case [ast.Assign(value=value) | ast.AnnAssign(value=value)]:
                return self.of(value, file)
            case [ast.ImportFrom(module=str(module), names=names)]:
                own = next(one.name for one in names if (one.asname or one.name) == name)
                return self._imported(module, own, file)
        raise ValueError

    def _imported(self, module: str, name: str, importer: File) -> Any:
        ending = f"/{module.replace('.', '/')}.py"
        (home,) = nearest([one for one in self._scripts if str(one).endswith(ending)], importer.name)
        return self.of(ast.Name(name), home)


def _number(value: Any) -> float:
    if not isinstance(value, int | float) or abs(value) > 1e9:
        raise ValueError
    return value


@remembered
def _modules(script: Script) -> set[str]:
    """Those that it imports whole, and in which it sets nothing."""
    imported = {
        one.name
        for node in script.nodes
        if isinstance(node, ast.Import)
        for one in node.names
        if not one.asname
    }
    stores = (
        node for node in script.nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    return imported - {getattr(node.value, "id", "") for node in stores} - _bindings(script).keys()


@remembered
def _bindings(script: Script) -> dict[str, list[ast.AST]]:
    """For each name, in any scope, whatever gives it a value or changes that."""
    found: dict[str, list[ast.AST]] = {}
    plain: dict[ast.AST, ast.AST] = {
        one.targets[0]: one for one in script.nodes if isinstance(one, ast.Assign)
    }
    plain |= {one.target: one for one in script.nodes if isinstance(one, ast.AnnAssign)}
    for node in script.nodes:
        names = []
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names = [name]
            case ast.ImportFrom(names=aliases):
                names = [one.asname or one.name for one in aliases]
            case ast.Subscript(inner, _, ast.Store()) | ast.Attribute(inner, "update" | "pop"):
                while isinstance(inner, ast.Subscript):
                    inner = inner.value
                names = [inner.id] if isinstance(inner, ast.Name) else []
        for name in names:
            found.setdefault(name, []).append(plain.get(node, node) if isinstance(node, ast.Name) else node)
    return found
