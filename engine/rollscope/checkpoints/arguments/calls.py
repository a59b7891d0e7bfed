"""The environments that one script makes, with their arguments."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rollscope.checkpoints.arguments.values import LONGEST_TEXT, UNREAD, Values
from rollscope.envs.families.highway import ROAD_ID, without_drawing
from rollscope.envs.usual_arguments import CHANGING_RETURNS, CHANGING_SPACES
from rollscope.files.bundle import File
from rollscope.files.scripts import read_script

ANY_TASK = ""
# In place of a value as JSON.
LEFT_OUT, UNREADABLE = "", "?"
MOST_OFFERED = 4
# Older releases register their tasks without being imported.
HIGHWAY = re.compile(f"highway_env|{ROAD_ID.pattern}")


@dataclass(frozen=True)
class Made:
    id: str
    args: Mapping[str, str]
    """As JSON."""


@dataclass
class _Call:
    id: str
    given: dict[str | None, ast.expr] = field(default_factory=dict)
    changes: list[ast.expr] = field(default_factory=list)
    """Those to highway-env's configuration."""
    lessons: set[int] = field(default_factory=set)
    """How many of the changes had been made whenever a model learned in it."""


def made_in(file: File, values: Values) -> list[Made]:
    """A change of configuration belongs to the last environment that was made above it.

    Where a model learns in that environment, each configuration that it has at such a time counts.
    """
    script, calls = read_script(file), list[_Call]()
    has_roads = bool(HIGHWAY.search(script.text or ""))
    for node in sorted((one for one in script.nodes if isinstance(one, ast.Call | ast.Assign)), key=_place):
        if isinstance(node, ast.Call) and (call := _call(node, file, values)):
            calls.append(call)
        elif has_roads and (change := _change_in(node)):
            calls = calls or [_Call(ANY_TASK)]
            calls[-1].changes.append(change)
        elif calls and isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "learn":
            calls[-1].lessons.add(len(calls[-1].changes))
    made = []
    for call in calls:
        keys = [key for key in (*CHANGING_SPACES, *CHANGING_RETURNS) if key in call.given]
        args = {key: _text(call.given[key], file, values) for key in keys}
        if not (has_roads and (call.id == ANY_TASK or ROAD_ID.fullmatch(call.id))):
            made.append(Made(call.id, args))
            continue
        for count in sorted(call.lessons or [len(call.changes)])[: MOST_OFFERED + 1]:
            made.append(Made(call.id, args | {"config": _config(call.changes[:count], file, values)}))
    return made


def _call(node: ast.Call, file: File, values: Values) -> _Call | None:
    match node.func:
        case ast.Attribute(ast.Name("gym" | "gymnasium"), "make" | "make_vec") | ast.Name("make_vec_env"):
            call = _Call(ANY_TASK, dict(_given(node, file, values)))
        case _:
            return None
    with suppress(*UNREAD):
        call.id = str(values.of(call.given.get("id"), file)).rpartition(":")[2]
    if "config" in call.given:
        call.changes.append(call.given["config"])
    elif None in call.given:
        call.changes.append(ast.Subscript(call.given[None], ast.Constant("config")))
    # Given a function, `make_vec_env` leaves the making to that.
    is_handed_on = isinstance(node.func, ast.Name) and not call.id and "env_kwargs" not in call.given
    return None if is_handed_on else call


def _given(call: ast.Call, file: File, values: Values) -> Iterator[tuple[Any, ast.expr]]:
    """The key is None for a dictionary of arguments that is not written out."""
    yield from zip(["id"], call.args, strict=False)
    for keyword in call.keywords:
        yield from [("id" if keyword.arg == "env_id" else keyword.arg, keyword.value)] * bool(keyword.arg)
        match values.source(keyword.value, file) if keyword.arg in ("env_kwargs", None) else None:
            case ast.Dict(keys, parts):
                yield from zip((getattr(key, "value", None) for key in keys), parts, strict=True)
            case ast.Call(ast.Name("dict"), [], keywords):
                yield from ((one.arg, one.value) for one in keywords)
            case ast.expr():
                yield None, keyword.value


def _text(node: ast.expr, file: File, values: Values) -> str:
    with suppress(*UNREAD):
        return _json(values.of(node, file))
    return UNREADABLE


def _config(changes: Sequence[ast.expr], file: File, values: Values) -> str:
    config: dict[str, Any] = {}
    with suppress(*UNREAD):
        for node in changes:
            change = dict(values.of(node, file) or {})
            # highway-env's examples raise this alone after training, for a smoother video.
            config |= {} if set(change) == {"simulation_frequency"} else change
        kept = without_drawing(config)
        return _json(kept) if kept else LEFT_OUT
    return UNREADABLE


def _json(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, allow_nan=False, ensure_ascii=False)
    return text if len(text.encode()) <= LONGEST_TEXT else UNREADABLE


def _place(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def _change_in(node: ast.AST) -> ast.expr | None:
    """What `env.configure(…)`, `env.config.update(…)` or `env.config[…] = …` sets."""
    match node:
        case ast.Call(ast.Attribute(owner, "configure"), [change]) if _is_environment(owner):
            return change
        case ast.Call(ast.Attribute(ast.Attribute(owner, "config"), "update"), args) if _is_environment(
            owner
        ):
            return args[0] if args else node
        case ast.Assign([ast.Subscript(ast.Attribute(owner, "config"), key)], value) if _is_environment(
            owner
        ):
            return ast.Dict([key], [value])
        case ast.Assign([ast.Subscript(inner)], value) if _change_in(ast.Assign([inner], value)):
            return ast.Dict([None], [value])  # Deeper in, it would change a default that is unknown here.
    return None


def _is_environment(node: ast.expr) -> bool:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return "env" in name.lower() or name == "unwrapped"
    return False
