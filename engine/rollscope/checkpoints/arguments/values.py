"""The values that a script writes out."""

from __future__ import annotations

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from rollscope.envs.usual_arguments import CHANGING_RETURNS
from rollscope.files import limits
from rollscope.files.bundle import File, nearest
from rollscope.files.scripts import (
    FOUR_OPERATIONS,
    SCRIPT_SUFFIXES,
    Script,
    last_name,
    read_script,
    remembered,
)

UNREAD = (ValueError, TypeError, ArithmeticError, RecursionError)
LONGEST_TEXT = 4000
_MOST_NODES = 20_000
_OF_LAKES = "generate_random_map"
_OF_SETTINGS = (".json", ".yaml", ".yml", ".toml")
_LOADS_SETTINGS = re.compile(r"(?i)json\.load|yaml|toml|hydra|omegaconf|\b(cfg|config|settings)\b")
# Anything may have these.
TELLING_KEYS = tuple(one for one in CHANGING_RETURNS if one not in ("mode", "max_steps"))
_KEY = re.compile(rf"\b({'|'.join(TELLING_KEYS)})[\"']? ?[:=]".encode())


class Values:
    def __init__(self, sources: Sequence[File]) -> None:
        self._scripts = [one for one in sources if one.name.suffix.lower() in SCRIPT_SUFFIXES]
        self._settings = [one for one in sources if one.name.suffix.lower() in _OF_SETTINGS]
        self._nodes_left = _MOST_NODES

    def keys_in_settings(self, reader: File) -> set[str]:
        """The arguments that a script may load from a file."""
        return self._keys if _LOADS_SETTINGS.search(read_script(reader).text or "") else set()

    @cached_property
    def _keys(self) -> set[str]:
        keys = set[str]()
        for file in self._settings[: limits.SCRIPTS]:
            with suppress(OSError):
                text = file.read() if file.size <= limits.SCRIPT_BYTES else b""
                keys.update(one.decode() for one in _KEY.findall(text))
        return keys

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
            case ast.Attribute(ast.Name("self"), name):
                return self._own(name, file)
            case ast.Call(function, args, keywords) if _draws_a_lake(function, read_script(file)):
                return _lake(*map(value, args), **{str(one.arg): value(one.value) for one in keywords})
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

    def _own(self, name: str, file: File) -> Any:
        """An attribute to which the script always gives one plain value."""
        script = read_script(file)
        (text,) = {json.dumps(self.of(one, file)) for one in _attribute_values(script).get(name, ())}
        if "setattr" in (script.text or "") or text[0] in "[{":
            raise ValueError
        return json.loads(text)

    def _imported(self, module: str, name: str, importer: File) -> Any:
        ending = f"/{module.replace('.', '/')}.py"
        (home,) = nearest([one for one in self._scripts if str(one).endswith(ending)], importer.name)
        return self.of(ast.Name(name), home)


def _draws_a_lake(function: ast.expr, script: Script) -> bool:
    """Whether it is Gymnasium's own function."""
    name = last_name(function)
    return name == _OF_LAKES and "toy_text" in (text := script.text or "") and f"def {name}" not in text


def _lake(size: Any = 8, p: Any = 0.8, seed: Any = None) -> list[str]:
    """Gymnasium draws maps until one has a way to the goal, which few vast or holey ones have."""
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    if type(seed) is not int or seed < 0 or not (2 <= size <= 16 and p >= 0.6):
        raise ValueError
    return generate_random_map(size, p, seed)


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
def _attribute_values(script: Script) -> dict[str, list[ast.expr | None]]:
    """For each name, what is assigned to such an attribute of any object. None is any other change."""
    given = {one: node.value for node in script.nodes if isinstance(node, ast.Assign) for one in node.targets}
    found: dict[str, list[ast.expr | None]] = {}
    for node in script.nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            found.setdefault(node.attr, []).append(given.get(node))
    return found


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
