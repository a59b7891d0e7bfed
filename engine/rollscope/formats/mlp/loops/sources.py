"""The scripts and settings of a project, as its imports and its calls of `open` find them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.bundle import File, nearest
from rollscope.files.scripts import Script
from rollscope.files.text import read_json, read_yaml
from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.values import UNKNOWN
from rollscope.formats.mlp.scripts.project import Project

_INSTALLED = ("gym", "gymnasium", "torch", "torchvision", "numpy", "cv2", "tensorflow", "keras")
_SETTINGS = re.compile(r"(?i)\.ya?ml$|(config|param|args|setting).*\.json$")
_OF_TOOLS = re.compile(r"(?i)^(\.|environment|conda|docker|mkdocs|codecov)")


class Sources:
    def __init__(self, project: Project, files: Sequence[File]) -> None:
        self.project, self._files = project, files
        self.scripts = {
            one if one.tree else syntax.as_python_3(one): file for one, file in project.files.items()
        }
        self._originals = dict(zip(self.scripts, project.files, strict=True))
        self.module, self.related = cache(self._module), cache(self._related)

    def path(self, script: Script) -> str:
        """Empty for a stand-in."""
        return str(self.scripts[script].name) if script in self.scripts else ""

    def original(self, script: Script) -> Script:
        return self._originals[script]

    def _module(self, name: str, importer: Script) -> Script | None:
        top = name.partition(".")[0]
        if importer not in self.scripts or top in (*_INSTALLED, "builtins") or top in sys.stdlib_module_names:
            return None
        path = name.replace(".", "/")
        named = {
            file: one
            for one, file in self.scripts.items()
            if f"/{file}".endswith((f"/{path}.py", f"/{path}/__init__.py"))
        }
        # A script imports itself only if there is no other of its name.
        named = {file: one for file, one in named.items() if one is not importer} or named
        found = nearest(named, self.scripts[importer].name)
        depth = min((len(one.name.parts) for one in found), default=0)
        found = [one for one in found if len(one.name.parts) == depth]
        return named[found[0]] if len(found) == 1 else None

    def _related(self, entry: Script) -> list[Script]:
        """The script, and all that it imports in any number of steps."""
        found = [entry]
        for script in found:
            modules = [self.module(name, script) for name in syntax.imported(script)]
            for start, end in syntax.computed_imports(script):
                modules += [one for one in self.scripts if _may_be(self.path(one), start, end)]
            found += [one for one in dict.fromkeys(modules) if one and one not in found]
        return found

    def stepping(self, entry: Script) -> frozenset[str]:
        return syntax.stepping_names(self.related(entry))

    def settings_files(self, path: Any, reader: Script) -> list[File]:
        """The JSON or YAML files that a path may stand for."""
        small = [one for one in self._files if one.size <= limits.SCRIPT_BYTES]
        if not isinstance(path, str):
            return [
                one
                for one in small
                if _SETTINGS.search("/".join(one.name.parts[-2:])) and not _OF_TOOLS.search(one.name.name)
            ]
        every = PurePosixPath(path).parts
        parts = [one for one in every if one not in ("..", "/", "?")][-2:]
        named = [one for one in small if one.name.parts[-len(parts) :] == tuple(parts)]
        return named if every[-2:-1] == ("?",) else nearest(named, self.scripts[reader].name)


def _may_be(path: str, start: str, end: str) -> bool:
    """Whether it is a module whose dotted name starts and ends so."""
    dotted = path.removesuffix(".py").replace("/", ".")
    return dotted.endswith(end) and f".{start}" in dotted


def read_settings(file: File | None) -> Any:
    with suppress(BadInput, OSError):
        if file:
            return read_json(file) if file.name.suffix == ".json" else read_yaml(file)
    return UNKNOWN
