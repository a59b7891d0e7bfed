"""Which of a project's scripts import each other."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping

from rollscope.files.bundle import File
from rollscope.files.scripts import Script, remembered


def working_with(
    scripts: Iterable[Script], among: Mapping[Script, File], spend: Callable[[], object] = lambda: None
) -> list[Script]:
    """Those scripts, the ones that import them in any number of steps, and all that these import."""
    names = {one: {file.name.stem, file.name.parent.name} for one, file in among.items()}
    found = set(scripts)

    def imports(importer: Script, other: Script) -> bool:
        spend()
        return not _imported(importer).isdisjoint(names.get(other, ()))

    for is_upwards in (True, False):
        waiting = list(found)
        for script in waiting:
            new = [
                one
                for one in among
                if one not in found and (imports(one, script) if is_upwards else imports(script, one))
            ]
            found.update(new)
            waiting += new
    return [one for one in among if one in found or not one.tree]


@remembered
def _imported(script: Script) -> set[str]:
    """Every part of the dotted names in its imports."""
    names = [
        (node.module or "") if isinstance(node, ast.ImportFrom) else node.name
        for node in script.nodes
        if isinstance(node, ast.ImportFrom | ast.alias)
    ]
    return {part for name in names for part in name.split(".")}
