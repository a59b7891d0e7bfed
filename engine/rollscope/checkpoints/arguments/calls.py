"""The environments that one script makes, with their arguments."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rollscope.checkpoints.arguments.time_limits import Limit, limits_set_in
from rollscope.checkpoints.arguments.values import LONGEST_TEXT, TELLING_KEYS, UNREAD, Values
from rollscope.envs.families.highway import ROAD_ID, without_drawing
from rollscope.envs.usual_arguments import CHANGING_RETURNS, CHANGING_SPACES, TIME_LIMIT, task_of_class
from rollscope.files.bundle import File
from rollscope.files.scripts import Script, read_script, remembered

ANY_TASK = ""
# In place of a value as JSON.
LEFT_OUT, UNREADABLE = "", "?"
AT_MOST = "<="
"""Before a time limit that holds only if it is shorter than the task's own."""
MOST_OFFERED = 4
_UNKNOWN = ast.expr()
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
    limits: Sequence[Limit] = ()


def made_in(file: File, values: Values) -> list[Made]:
    """A change of configuration belongs to the last environment that was made above it.

    Where a model learns in that environment, each configuration that it has at such a time counts.
    """
    script, calls = read_script(file), list[_Call]()
    registered, limits = _registered(file, values), limits_set_in(script)
    has_roads = bool(HIGHWAY.search(script.text or ""))
    for node in sorted((one for one in script.nodes if isinstance(one, ast.Call | ast.Assign)), key=_place):
        if isinstance(node, ast.Call) and (call := _call(node, file, values, registered)):
            is_open = limits.has_others and TIME_LIMIT not in call.given
            call.limits = limits.by_call.get(node, [Limit(None)] * is_open)
            calls.append(call)
        elif has_roads and (change := _change_in(node)):
            calls = calls or [_Call(ANY_TASK)]
            calls[-1].changes.append(change)
        elif calls and isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "learn":
            calls[-1].lessons.add(len(calls[-1].changes))
    made = []
    # An id may be made under a computed name, or in another script.
    are_all_named = calls and all(one.id != ANY_TASK for one in calls)
    for call in [*calls, *(() if are_all_named else registered.values())]:
        keys = [key for key in (*CHANGING_SPACES, *CHANGING_RETURNS, TIME_LIMIT) if key in call.given]
        args = {key: _text(call.given[key], file, values) for key in keys}
        for limit in call.limits:
            args[TIME_LIMIT] = _after(args.get(TIME_LIMIT), limit, file, values)
        if not (has_roads and (call.id == ANY_TASK or ROAD_ID.fullmatch(call.id))):
            made.append(Made(call.id, args))
            continue
        for count in sorted(call.lessons or [len(call.changes)])[: MOST_OFFERED + 1]:
            made.append(Made(call.id, args | {"config": _config(call.changes[:count], file, values)}))
    return made


def _call(node: ast.Call, file: File, values: Values, registered: Mapping[str, _Call]) -> _Call | None:
    script = read_script(file)
    match node:
        case ast.Call(ast.Attribute(ast.Name("gym" | "gymnasium"), "make" | "make_vec")):
            given = dict(_given(node, file, values))
        case ast.Call(ast.Name("make")) if re.search(r"from gym(nasium)? import make\b", script.text or ""):
            given = dict(_given(node, file, values))
        case ast.Call(ast.Name("make_vec_env") | ast.Attribute(attr="make_vec_env")):
            given = dict(_given(node, file, values))
            # Given a function, it leaves the making to that.
            if "env_kwargs" not in given and _is_a_function(given.get("id"), script):
                return None
        # Stable-Baselines3's algorithms make the environment that they are given the id of.
        case ast.Call(args=[ast.Constant(str(policy)), ast.Constant(str()) as env_id, *_]) if (
            "Policy" in policy
        ):
            given = {"id": env_id}
        case _:
            return None
    return _with_id(given, file, values, registered)


def _registered(file: File, values: Values) -> dict[str, _Call]:
    """The script's own ids for Gymnasium's classes."""
    found = {}
    for node in read_script(file).nodes:
        match node:
            case ast.Call(ast.Name("register") | ast.Attribute(attr="register")):
                given = dict(zip(("id", "entry_point"), node.args, strict=False)) | dict(
                    _given(node, file, values)
                )
                own, usual = task_of_class(str(getattr(given.get("entry_point"), "value", "")))
                if own and isinstance(name := getattr(given.pop("id", None), "value", None), str):
                    found[name] = _Call(own, {key: ast.Constant(one) for key, one in usual.items()} | given)
    return found


def _with_id(
    given: dict[Any, ast.expr], file: File, values: Values, registered: Mapping[str, _Call]
) -> _Call:
    call, script = _Call(ANY_TASK, given), read_script(file)
    with suppress(*UNREAD):
        call.id = str(values.of(given.get("id"), file)).rpartition(":")[2]
    if own := registered.get(call.id):
        call.id, given = own.id, own.given | given
    if "config" in given:
        call.changes.append(given["config"])
    elif None in given:
        call.changes.append(_UNKNOWN)
    # A dictionary that cannot be read may have any key that the script writes, or that its settings hold.
    keys = _keys_in(script) | values.keys_in_settings(file) if None in given else ()
    call.given = dict.fromkeys(keys, _UNKNOWN) | given
    return call


def _is_a_function(node: ast.expr | None, script: Script) -> bool:
    if isinstance(node, ast.Name):
        return bool(re.search(rf"\bdef {node.id}\b", script.text or "") or node.id.startswith("make"))
    return isinstance(node, ast.Lambda | ast.Call)


@remembered
def _keys_in(script: Script) -> set[str]:
    keys: list[Any] = []
    for node in script.nodes:
        match node:
            case ast.Dict(names):
                keys += [one.value for one in names if isinstance(one, ast.Constant)]
            case ast.Subscript(_, ast.Constant(key), ast.Store()):
                keys.append(key)
            case ast.keyword(key):
                keys.append(key)
    return set(TELLING_KEYS).intersection(keys)


def _given(call: ast.Call, file: File, values: Values) -> Iterator[tuple[Any, ast.expr]]:
    """The key is None for a dictionary of arguments that cannot be read."""
    yield from zip(["id"], call.args, strict=False)
    for keyword in call.keywords:
        if keyword.arg:
            yield "id" if keyword.arg == "env_id" else keyword.arg, keyword.value
        if keyword.arg in ("env_kwargs", "kwargs", None):
            yield from _entries(keyword.value, file, values)


def _entries(node: ast.expr, file: File, values: Values) -> list[tuple[Any, ast.expr]]:
    match values.source(node, file):
        case ast.Dict(keys, parts):
            return [
                (key.value if isinstance(key, ast.Constant) else None, part)
                for key, part in zip(keys, parts, strict=True)
            ]
        case ast.Call(ast.Name("dict"), [], keywords):
            return [(one.arg, one.value) for one in keywords]
    with suppress(*UNREAD):
        return [(key, ast.Constant(value)) for key, value in dict(values.of(node, file)).items()]
    return [(None, node)]


def _text(node: ast.expr, file: File, values: Values) -> str:
    with suppress(*UNREAD):
        return _json(values.of(node, file))
    return UNREADABLE


def _after(earlier: str | None, limit: Limit, file: File, values: Values) -> str:
    """The time limit once this one is set too."""
    steps = _text(limit.steps or _UNKNOWN, file, values)
    if earlier is None or not limit.only_shortens:
        return AT_MOST * limit.only_shortens + steps
    number = earlier.removeprefix(AT_MOST)
    if not (steps.isdigit() and number.isdigit()):
        return UNREADABLE
    return earlier.replace(number, min(steps, number, key=int))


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
