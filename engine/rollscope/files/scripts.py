"""Python scripts and notebooks as syntax trees. Nothing in them is ever run or imported."""

from __future__ import annotations

import ast
import json
import operator
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, wraps
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.text import decode

SCRIPT_SUFFIXES = (".py", ".ipynb")
FOUR_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
}  # fmt: skip
_MAGIC = re.compile(r"(?m)^([ \t]*)(?:[!%]|pip ).*$")
_PYTHON_2 = re.compile(r"\bprint +[^ (=]")
_PRIVATE = re.compile(r"\b__\w*(?<!__)\b")
_NAMING_FIELDS: dict[type, str] = {
    ast.Attribute: "attr", ast.Name: "id", ast.FunctionDef: "name", ast.ClassDef: "name", ast.arg: "arg",
}  # fmt: skip
_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Script:
    text: str | None
    """None if it cannot be read."""

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Empty if it is not Python 3, or too large."""
        if self.text is None:
            return []
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = list(islice(ast.walk(ast.parse(self.text)), limits.SCRIPT_NODES))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return []
        if len(nodes) == limits.SCRIPT_NODES:
            return []
        if _PRIVATE.search(self.text):
            _mangle(nodes)
        return nodes

    @property
    def tree(self) -> ast.Module | None:
        return self.nodes[0] if self.nodes and isinstance(self.nodes[0], ast.Module) else None


def _mangle(nodes: list[ast.AST]) -> None:
    """Within a class, Python puts its name before each private one. The nodes come before their children."""
    owners: dict[ast.AST, str] = {}
    for node in nodes:
        field = _NAMING_FIELDS.get(type(node), "")
        if (owner := owners.get(node)) and _PRIVATE.fullmatch(name := getattr(node, field, None) or ""):
            setattr(node, field, f"_{owner}{name}")
        if owner:
            owners.update(dict.fromkeys(ast.iter_child_nodes(node), owner))
        if isinstance(node, ast.ClassDef):
            owners.update(dict.fromkeys(node.body, node.name.lstrip("_")))


def remembered(function: Callable[[_Part], _Result]) -> Callable[[_Part], _Result]:
    """Caches a function of a script or a node, without keeping that alive."""
    known: WeakKeyDictionary[_Part, _Result] = WeakKeyDictionary()

    @wraps(function)
    def recalled(part: _Part) -> _Result:
        return known[part] if part in known else known.setdefault(part, function(part))

    return recalled


def read_script(file: File) -> Script:
    try:
        status = file.location.stat()
        return _read(File(file.name, file.location), status.st_size, status.st_ctime_ns)
    except OSError:
        return Script(None)


@lru_cache(maxsize=32)
def _read(file: File, size: int, changed: int) -> Script:
    """Each checkpoint of a folder asks for the same scripts."""
    is_notebook = file.name.suffix.lower() == ".ipynb"
    if size > (limits.NOTEBOOK_BYTES if is_notebook else limits.SCRIPT_BYTES):
        return Script(None)
    text = decode(file.read())
    if is_notebook:
        try:
            cells = [
                "".join(one["source"]) for one in json.loads(text)["cells"] if one["cell_type"] == "code"
            ]
        except (ValueError, LookupError, TypeError, RecursionError):
            return Script(None)
        cells = [
            _MAGIC.sub(r"\1pass", one)
            for one in cells
            if not re.match(r"%%(bash|sh|html|capture\s+apt)", one)
        ]
        text = "\n".join(cells)
    if len(text) > limits.SCRIPT_BYTES:
        return Script(None)
    if (script := Script(text)).tree:
        return script
    # What a notebook's export keeps of its magics, or its cells that can never have run.
    mended = (
        Script("\n".join(one for one in cells if _PYTHON_2.search(one) or Script(one).tree))
        if is_notebook
        else Script(_MAGIC.sub(r"\1pass", text))
    )
    return mended if mended.tree else script


def last_name(node: ast.AST) -> str:
    """Cut short, since patterns are matched against it."""
    name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
    return name[:100]
