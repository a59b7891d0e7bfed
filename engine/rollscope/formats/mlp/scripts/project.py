"""The scripts around a file of weights, and what their names at the top level stand for."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from rollscope.files import limits
from rollscope.files.bundle import File, nearest
from rollscope.files.scripts import SCRIPT_SUFFIXES, Script, read_script, remembered
from rollscope.formats.mlp.scripts.guesses import Budget


class Project:
    def __init__(self, files: Iterable[File], weights: PurePosixPath, budget: Budget) -> None:
        """A project that is too large to be read whole counts as empty."""
        self.weights, self.budget = weights, budget
        self.files: dict[Script, File] = {}
        scripts, length = [file for file in files if file.name.suffix.lower() in SCRIPT_SUFFIXES], 0
        for file in scripts if len(scripts) <= limits.SCRIPTS else ():
            budget.spend()
            script = read_script(file)
            self.files[script] = file
            length += len(script.text or "")
            if length > limits.SCRIPTS_BYTES:
                self.files = {}
                break

    def mentioning(self, *words: str) -> Iterator[Script]:
        for script in self.files:
            self.budget.spend()
            if script.text and all(word in script.text for word in words):
                yield script

    def shared_folder(self, script: Script) -> PurePosixPath:
        """The innermost one that holds both the script and the weights."""
        return next(one for one in self.files[script].name.parents if self.weights.is_relative_to(one))

    def under(self, folder: PurePosixPath) -> list[Script]:
        return [script for script, file in self.files.items() if file.name.is_relative_to(folder)]

    def module(self, name: str, importer: Script) -> Script | None:
        """The project's own script that an import names."""
        self.budget.spend()
        pattern = f"{name.replace('.', '/')}.py"
        named = [file for file in self.files.values() if f"/{file}".endswith(f"/{pattern}")]
        found = nearest(named, self.files[importer].name)
        return next(one for one, file in self.files.items() if file == found[0]) if len(found) == 1 else None

    def calls(self, name: str, script: Script) -> Iterator[tuple[Script, ast.Call | None]]:
        """Where the script's class is made. None stands for any other use, such as passing it on."""
        near = set(self.under(self.shared_folder(script)))
        for one in self.mentioning(name):
            if one not in near or (one is not script and _defines(one, name)):
                continue
            made = [node for node in one.nodes if isinstance(node, ast.Call)]
            own = [call for call in made if last_name(call.func) == name]
            harmless: set[object] = {call.func for call in own} | {
                arg for call in made if last_name(call.func) in ("super", "isinstance") for arg in call.args
            }
            harmless |= {getattr(node, key, None) for node in one.nodes for key in ("annotation", "returns")}
            yield from ((one, call) for call in own)
            if not one.tree or any(last_name(node) == name and node not in harmless for node in one.nodes):
                yield one, None

    def patches(self, name: str) -> bool:
        """Whether a script extends that class, or replaces a method of it or any `forward`."""
        for node in (node for script in self.mentioning(name) for node in script.nodes):
            match node:
                case ast.Attribute(ctx=ast.Store()) if (
                    node.attr == "forward" or last_name(node.value) == name
                ):
                    return True
                case ast.ClassDef() if name in map(last_name, node.bases):
                    return True
        return False


def last_name(node: ast.AST) -> str:
    """Cut short, since patterns are matched against it."""
    return (node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else "")[
        :100
    ]


def _defines(script: Script, name: str) -> bool:
    return any(isinstance(node, ast.ClassDef) for node in bindings(script).get(name, ()))


@remembered
def bindings(script: Script) -> dict[str, list[ast.AST]]:
    """The statements that give each name of the top level a value."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    waiting: list[ast.AST] = list(script.tree.body) if script.tree else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name].append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]].append(node)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and not node.targets[1:]:
            found[node.targets[0].id].append(node)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(node)
        else:
            waiting += ast.iter_child_nodes(node)
    for node in script.nodes:
        for name in node.names if isinstance(node, ast.Global) else ():
            found[name].append(node)
    return dict(found)
