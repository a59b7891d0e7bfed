"""Python scripts and notebooks as syntax trees. Nothing in them is ever run or imported."""

from __future__ import annotations

import ast
import json
import re
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

from rollscope.files.bundle import File
from rollscope.files.text import decode

SCRIPT_SUFFIXES = (".py", ".ipynb")
# A notebook also holds its pictures.
_LARGEST_FILE, _LONGEST_CODE = 16 << 20, 256 << 10
_MAGIC = re.compile(r"(?m)^([ \t]*)(?:[!%]|pip ).*$")


@dataclass(frozen=True, eq=False)
class Script:
    text: str | None
    """None if it cannot be read."""

    @cached_property
    def tree(self) -> ast.Module | None:
        """None if it is not Python 3."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return None if self.text is None else ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree)) if self.tree else []


def read_script(file: File) -> Script:
    try:
        status = file.location.stat()
        return _read(File(file.name, file.location), status.st_size, status.st_ctime_ns)
    except OSError:
        return Script(None)


@lru_cache(maxsize=64)
def _read(file: File, size: int, changed: int) -> Script:
    """Each checkpoint of a folder asks for the same scripts."""
    is_notebook = file.name.suffix.lower() == ".ipynb"
    if size > (_LARGEST_FILE if is_notebook else _LONGEST_CODE):
        return Script(None)
    text = decode(file.read())
    if is_notebook:
        try:
            cells = [
                "".join(one["source"]) for one in json.loads(text)["cells"] if one["cell_type"] == "code"
            ]
        except (ValueError, LookupError, TypeError, RecursionError):
            return Script(None)
        text = "\n".join(cell for cell in cells if not re.match(r"%%(bash|sh|html|capture\s+apt)", cell))
        text = _MAGIC.sub(r"\1pass", text)
    return Script(text if len(text) <= _LONGEST_CODE else None)
