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
from rollscope.checkpoints.arguments.values import Values
from rollscope.checkpoints.statistics.moments import words_of
from rollscope.envs import catalogue
from rollscope.envs.families.highway import ROAD_ID
from rollscope.envs.usual_arguments import CHANGING_RETURNS, CHANGING_SPACES
from rollscope.files import limits
from rollscope.files.bundle import File, Played, ScriptArguments, Stated, nearest
from rollscope.files.imports import working_with
from rollscope.files.scripts import SCRIPT_SUFFIXES, Script, read_script, remembered

_MAKES = re.compile(rb"\.make(_vec)?\(|make_vec_env\(|highway")
_GIVES = re.compile(rf"\b({'|'.join(CHANGING_RETURNS)})(\\?[\"']\s*:|\s*=)|{HIGHWAY.pattern}".encode())


def kind_of(env_id: str) -> str:
    """The same for a task's versions, and for the ids that only stand for an argument of its spaces."""
    return re.sub(r"8x8|(?<=Lander)Continuous|-v\d+$", "", env_id)


class Makers:
    """The scripts that make environments."""

    def __init__(self, sources: Sequence[File]) -> None:
        self._files: dict[Script, File] = {}
        self._calls: dict[str, dict[File, list[Made]]] = {}
        """By the kind of task."""
        self._related: dict[frozenset[File], set[File]] = {}
        self._heeded: set[File] = set()
        scripts = [file for file in sources if file.name.suffix.lower() in SCRIPT_SUFFIXES]
        values, length = Values(scripts), 0
        # Most projects give none, and are not parsed for it.
        givers = filter(_may_give_arguments, scripts if len(scripts) <= limits.SCRIPTS else ())
        if not any(call.args for file in givers for call in made_in(file, values)):
            return
        known = {ANY_TASK, *map(kind_of, catalogue.environments())}
        for file in scripts:
            self._files[script := read_script(file)] = file
            for call in made_in(file, values):
                if (kind := kind_of(call.id)) in known or ROAD_ID.fullmatch(call.id):
                    self._calls.setdefault(kind, {}).setdefault(file, []).append(call)
            if (length := length + len(script.text or "")) > limits.SCRIPTS_BYTES:
                break

    def around(self, path: PurePosixPath, stated: Stated | None) -> ScriptArguments:
        found: dict[str, dict[str, tuple[str, ...]]] = {}
        circles, loops = self._circles(path, stated), stated.loops if stated else ()
        for kind in sorted(self._calls):
            groups = [self._calls.get(one, {}) for one in dict.fromkeys((kind, ANY_TASK))]
            makers = {file for group in groups for file in group}
            own = next(filter(None, (makers & circle for circle in circles)), None)
            chosen = nearest(sorted(own or makers, key=str), path)
            calls = [call for file in chosen for group in groups for call in group.get(file, ())]
            found[kind] = _offered(calls, True) and _offered(
                calls, bool(own) or self._has_a_word_of(path, chosen)
            )
            self._heeded.update(chosen if found[kind] else ())
        for kind in {kind_of(loop.env) for loop in loops}:
            own_loops = [loop for loop in loops if kind_of(loop.env) == kind]
            found[kind] = _followed(own_loops, found.get(kind, found.get(ANY_TASK, {})))
        return found if any(found.values()) else {}

    def has_read(self, name: str) -> bool:
        return any(f"/{file}".endswith(f"/{name}") for file in self._heeded)

    def _circles(self, path: PurePosixPath, stated: Stated | None) -> list[set[File]]:
        """The scripts that are about a file, the surest first."""
        # Many experiments save a `model`, each in a folder of its own.
        circles = []
        for name in (f"{path.parent.name}/{path.stem}", path.stem):
            counted = re.sub(r"\d+", r"(\g<0>|{[^{}]{0,40}}|%d)", re.escape(name))
            pattern = re.compile(rf"[\"'/]{counted}(\.\w+)?[\"']")
            naming = [file for script, file in self._files.items() if pattern.search(script.text or "")]
            circles += [set(nearest(naming, path)), self._working_with(nearest(naming, path))]
        if stated and not stated.may_be_anothers:
            homes = [file for file in self._files.values() if f"/{file}".endswith(f"/{stated.file}")]
            circles.append(self._working_with(nearest(homes, path)))
        return circles

    def _working_with(self, files: Collection[File]) -> set[File]:
        if (key := frozenset(files)) not in self._related:
            scripts = [script for script, file in self._files.items() if file in key]
            self._related[key] = {self._files[one] for one in working_with(scripts, self._files)}
        return self._related[key]

    def _has_a_word_of(self, path: PurePosixPath, makers: Collection[File]) -> bool:
        """Names are often put together, and people add words to keep a file."""
        words, related = (
            {word for word in words_of(path.stem) if not word.isdigit()},
            self._working_with(makers),
        )
        return any(words & words_in_strings(one) for one, file in self._files.items() if file in related)


@remembered
def words_in_strings(script: Script) -> set[str]:
    remarks = {node.value for node in script.nodes if isinstance(node, ast.Expr)}
    texts = (node.value for node in script.nodes if isinstance(node, ast.Constant) and node not in remarks)
    return {word for text in texts if isinstance(text, str) for word in words_of(text)}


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
    """A loop that was followed shows which call it has, and what the variables hold. It keeps no map."""
    calls = [
        Made(
            loop.env, {key: json.dumps(one) for key, one in loop.env_args.items() if key in CHANGING_RETURNS}
        )
        for loop in loops
    ]
    return {key: offered[key] for key in ("desc", "config") if key in offered} | _offered(calls, is_own=True)


def _may_give_arguments(file: File) -> bool:
    with suppress(OSError):
        text = file.read() if file.size <= limits.NOTEBOOK_BYTES else b""
        return bool(_MAKES.search(text) and _GIVES.search(text))
    return False
