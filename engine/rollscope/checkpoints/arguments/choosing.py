"""Which of a project's calls of `gym.make` are about a checkpoint, and what they agree on."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from rollscope.checkpoints.arguments.calls import (
    ANY_TASK,
    HIGHWAY,
    LEFT_OUT,
    MOST_OFFERED,
    UNREADABLE,
    Made,
    made_in,
)
from rollscope.checkpoints.arguments.time_limits import SETS_A_LIMIT
from rollscope.checkpoints.arguments.values import Values
from rollscope.checkpoints.extras import without_stage
from rollscope.envs import catalogue
from rollscope.envs.families.highway import ROAD_ID
from rollscope.envs.usual_arguments import CHANGING_RETURNS, CHANGING_SPACES, TIME_LIMIT
from rollscope.files import limits
from rollscope.files.bundle import File, Played, ScriptArguments, Stated, nearest
from rollscope.files.imports import working_with
from rollscope.files.scripts import SCRIPT_SUFFIXES, Script, read_script, remembered

_MOST_KINDS = 100
_UNIT_TEST = re.compile(r"/tests/(.*/)?test_[^/]*$")
_MAKES = re.compile(rb"\b(make(_vec(_env)?)?|register)\(")
_GIVES = re.compile(rf"\*\*|kwargs\s*=|{SETS_A_LIMIT}|\b({'|'.join(CHANGING_RETURNS)})\s*=".encode())
_ON_ROADS = re.compile(HIGHWAY.pattern.encode())


def kind_of(env_id: str, is_large: bool = False) -> str:
    """The same for a task's versions, and for the ids that only stand for an argument of its spaces."""
    kind = re.sub(r"(?<=Lander)Continuous|-v\d+$", "", env_id)
    return f"{kind}8x8" if is_large and kind == "FrozenLake" else kind


def _kinds(call: Made) -> set[str]:
    """A lake's map tells two kinds apart, and one that cannot be read may be of either."""
    rows, name = (call.args.get(key, "null") for key in ("desc", "map_name"))
    if UNREADABLE in (rows, name):
        return {kind_of(call.id), kind_of(call.id, is_large=True)}
    return {kind_of(call.id, is_large=name == '"8x8"' if rows == "null" else rows.count(",") == 7)}


class Makers:
    """The scripts that make environments."""

    def __init__(self, sources: Sequence[File]) -> None:
        self._files: dict[Script, File] = {}
        self._calls: dict[str, dict[File, list[Made]]] = {}
        """By the kind of task."""
        self._related: dict[frozenset[File], set[File]] = {}
        self._heeded: set[File] = set()
        scripts = [file for file in sources if file.name.suffix.lower() in SCRIPT_SUFFIXES]
        values, length = Values(sources), 0
        # Most projects give none, and are not parsed for it.
        givers = filter(_may_give_arguments, scripts if len(scripts) <= limits.SCRIPTS else ())
        if not any(call.args for file in givers for call in made_in(file, values)):
            return
        known = {ANY_TASK, *map(kind_of, catalogue.environments())}
        for file in scripts:
            self._files[script := read_script(file)] = file
            for call in made_in(file, values):
                is_unlisted = ROAD_ID.fullmatch(call.id) or call.id.startswith("MiniGrid-")
                for kind in _kinds(call) if kind_of(call.id) in known or is_unlisted else ():
                    self._calls.setdefault(kind, {}).setdefault(file, []).append(call)
            if (length := length + len(script.text or "")) > limits.SCRIPTS_BYTES:
                break

    def around(self, path: PurePosixPath, stated: Stated | None) -> ScriptArguments:
        found: dict[str, dict[str, tuple[str, ...]]] = {}
        circles, loops = self._circles(path, stated), stated.loops if stated else ()
        for kind in sorted(self._calls)[:_MOST_KINDS]:
            groups = [self._calls.get(one, {}) for one in dict.fromkeys((kind, ANY_TASK))]
            makers = {file for group in groups for file in group}
            own = next(filter(None, (makers & circle for circle in circles)), None)
            chosen = self._with_rivals(nearest(own or (), path), makers, path)
            calls = [
                call for file in sorted(chosen, key=str) for group in groups for call in group.get(file, ())
            ]
            found[kind] = _offered(calls, True) and _offered(calls, bool(own) or self._spell(path, chosen))
            self._heeded.update(chosen if found[kind] else ())
        kinds = [kind_of(loop.env, loop.env_args.get("map_name") == "8x8") for loop in loops]
        for kind in set(kinds):
            own_loops = [loop for loop, its in zip(loops, kinds, strict=True) if its == kind]
            found[kind] = _followed(own_loops, found.get(kind, found.get(ANY_TASK, {})))
        return found if any(found.values()) else {}

    def has_read(self, name: str) -> bool:
        return any(f"/{file}".endswith(f"/{name}") for file in self._heeded)

    def _circles(self, path: PurePosixPath, stated: Stated | None) -> list[set[File]]:
        """The scripts that are about a file, the surest first."""
        # Many experiments save a `model`, each in a folder of its own.
        circles = []
        texts = {file: _neighbours(path).sub("", script.text or "") for script, file in self._files.items()}
        for name in (f"{path.parent.name}/{path.stem}", path.stem):
            counted = re.sub(r"\d+", r"(\g<0>|{[^{}]{0,40}}|%d)", re.escape(name))
            # The one that saves it has training's task, where a demonstration may have a harder one.
            for before in (r"(save|dump|export)\w{0,30}\([^\n]{0,100}", ""):
                pattern = re.compile(rf"{before}[\"'/]{counted}(\.\w+)?[\"']")
                naming = nearest((file for file, text in texts.items() if pattern.search(text)), path)
                circles += [set(naming), *[self._working_with(naming)] * (not before)]
        if stated and not stated.may_be_anothers:
            homes = [file for file in self._files.values() if f"/{file}".endswith(f"/{stated.file}")]
            circles.append(self._working_with(nearest(homes, path)))
        return circles

    def _with_rivals(self, own: list[File], makers: set[File], path: PurePosixPath) -> list[File]:
        """A script that only loads the file may change its task, and a nearer one may have saved it."""
        others = nearest((file for file in makers.difference(own) if not _UNIT_TEST.search(str(file))), path)
        is_saved = own and any(map(_saves, self._scripts_with(own)))
        return own if is_saved and own[0] in nearest([*own, *others], path) else [*own, *others]

    def _working_with(self, files: Collection[File]) -> set[File]:
        if (key := frozenset(files)) not in self._related:
            scripts = [script for script, file in self._files.items() if file in key]
            self._related[key] = {self._files[one] for one in working_with(scripts, self._files)}
        return self._related[key]

    def _scripts_with(self, files: Collection[File]) -> list[Script]:
        related = self._working_with(files)
        return [script for script, file in self._files.items() if file in related]

    def _spell(self, path: PurePosixPath, makers: Collection[File]) -> bool:
        """Whether they have the file's name but for its stage, as a callback that numbers its files does."""
        name, scripts = without_stage(path.stem), self._scripts_with(makers)
        if any(_neighbours(path).search(script.text or "") for script in scripts):
            return False
        return not name or any(name in _names_in(script) for script in scripts)


def _neighbours(path: PurePosixPath) -> re.Pattern[str]:
    """Finds the same name in a folder beside the file's, as `runs/windy/model` is for `runs/calm/model`."""
    above, own, stem = map(re.escape, (path.parent.parent.name, path.parent.name, path.stem))
    return re.compile(rf"\b{above}/(?!{own}/)[\w.-]{{1,100}}/{stem}\b")


@remembered
def _saves(script: Script) -> bool:
    return bool(re.search(r"(save\w{0,30}|export|dump|learn)\(", script.text or ""))


@remembered
def _names_in(script: Script) -> set[str]:
    texts = (node.value for node in script.nodes if isinstance(node, ast.Constant))
    return {without_stage(PurePosixPath(text[-200:]).stem) for text in texts if isinstance(text, str)}


def _offered(calls: Sequence[Made], is_own: bool) -> dict[str, tuple[str, ...]]:
    offered = {}
    for key in sorted({key for call in calls for key in call.args}.difference(CHANGING_SPACES)):
        # The calls may be another experiment's, but hardly anyone trains on a road as it comes.
        rivals = [] if is_own or key == "config" else [LEFT_OUT]
        texts = tuple(dict.fromkeys([*(call.args.get(key, LEFT_OUT) for call in calls), *rivals]))
        if texts != (LEFT_OUT,):
            offered[key] = texts if len(texts) <= MOST_OFFERED else (UNREADABLE,)
    return offered


def _followed(loops: Sequence[Played], offered: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """A followed loop shows which call it has, and what the variables hold. It keeps no map or limit."""
    calls = [
        Made(
            loop.env, {key: json.dumps(one) for key, one in loop.env_args.items() if key in CHANGING_RETURNS}
        )
        for loop in loops
    ]
    kept = {key: offered[key] for key in ("desc", "maze_map", "config", TIME_LIMIT) if key in offered}
    return kept | _offered(calls, is_own=True)


def _may_give_arguments(file: File) -> bool:
    with suppress(OSError):
        text = file.read() if file.size <= limits.NOTEBOOK_BYTES else b""
        return bool((_MAKES.search(text) and _GIVES.search(text)) or _ON_ROADS.search(text))
    return False
