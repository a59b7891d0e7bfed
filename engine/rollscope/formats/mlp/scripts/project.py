"""The scripts around a file of weights, and what their names at the top level stand for."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath

from rollscope.files import limits
from rollscope.files.bundle import File, nearest
from rollscope.files.imports import working_with
from rollscope.files.scripts import SCRIPT_SUFFIXES, Script, last_name, read_script, remembered
from rollscope.formats.mlp.scripts.guesses import Budget

NAMES_AN_ACTIVATION = re.compile(r"(?i)activ|nonlin|(^|_)act(_?(fn|func?))?$")


class Project:
    def __init__(self, files: Iterable[File], weights: PurePosixPath) -> None:
        """A project that is too large to be read whole counts as empty."""
        self.weights, self.budget = weights, Budget()
        self.files: dict[Script, File] = {}
        self._related: dict[Script, list[Script]] = {}
        scripts, length = [file for file in files if file.name.suffix.lower() in SCRIPT_SUFFIXES], 0
        for file in scripts if len(scripts) <= limits.SCRIPTS else ():
            self.budget.spend()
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

    def working_with(self, scripts: Iterable[Script], among: Collection[Script]) -> list[Script]:
        return working_with(scripts, {one: self.files[one] for one in among}, lambda: self.budget.spend(0))

    def agreed(self, name: str, reader: Script) -> tuple[ast.expr, Script] | None:
        """A setting's value, if all agree that give one to a variable, parameter, key or option so named."""
        if reader not in self._related:
            self._related[reader] = self.working_with([reader], self.files)
        names, given = [name.lower()], {}
        for one in names:
            for script in self._related[reader]:
                for value in _settings(script).get(one, ()):
                    self.budget.spend(0)
                    if not NAMES_AN_ACTIVATION.search(other := setting_name(value).lower()):
                        given[other or ast.dump(value)] = value, script
                    elif other not in names:
                        names.append(other)
        return given.popitem()[1] if len(given) == 1 else None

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
            harmless |= {base for node in one.nodes if isinstance(node, ast.ClassDef) for base in node.bases}
            harmless |= {getattr(node, key, None) for node in one.nodes for key in ("annotation", "returns")}
            yield from ((one, call) for call in own)
            if not one.tree or any(last_name(node) == name and node not in harmless for node in one.nodes):
                yield one, None

    def heirs(self, name: str) -> Iterator[tuple[ast.ClassDef, Script]]:
        """The classes that extend that one."""
        for script in self.mentioning(name):
            classes = (node for node in script.nodes if isinstance(node, ast.ClassDef))
            yield from ((node, script) for node in classes if name in map(last_name, node.bases))

    def patches(self, name: str) -> bool:
        """Whether a script replaces a method of that class, or any `forward`."""
        for node in (node for script in self.mentioning(name) for node in script.nodes):
            match node:
                case ast.Attribute(ctx=ast.Store()) if (
                    node.attr == "forward" or last_name(node.value) == name
                ):
                    return True
        return False


@remembered
def _settings(script: Script) -> dict[str, list[ast.expr]]:
    """The values that names of an activation get."""
    pairs: list[tuple[object, ast.expr | None]] = []
    for node in script.nodes:
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                pairs.append((last_name(target), node.value))
            case ast.keyword():
                pairs.append((node.arg, node.value))
            case ast.Dict():
                pairs += [
                    (getattr(key, "value", None), one)
                    for key, one in zip(node.keys, node.values, strict=True)
                ]
            case ast.arguments():
                pairs += zip((one.arg for one in reversed(node.args)), reversed(node.defaults), strict=False)
            case ast.Call(func=ast.Attribute(attr="add_argument"), args=[*_, ast.Constant(str(option))]):
                # A command line may have given another, which the weights' signs or a control then show.
                dest = option.lstrip("-").replace("-", "_")
                pairs += [(dest, one.value) for one in node.keywords if one.arg == "default"]
    found: dict[str, list[ast.expr]] = defaultdict(list)
    for name, value in pairs:
        if isinstance(name, str) and value and NAMES_AN_ACTIVATION.search(name[:100]):
            found[name.lower()].append(value)
    return found


def setting_name(node: ast.AST) -> str:
    """That of a variable, an attribute or a key."""
    key = getattr(node.slice, "value", None) if isinstance(node, ast.Subscript) else None
    return key[:100] if isinstance(key, str) else last_name(node)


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
