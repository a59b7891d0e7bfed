"""The time limits that a script puts on an environment after making it."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from rollscope.files.scripts import Script, remembered

SETS_A_LIMIT = r"max_episode_steps\s*=|TimeLimit\("
# Any other wrapper may repeat an action, and a limit around it then counts something else.
_STEPS_ONCE = re.compile(r"Monitor|Record\w+|\w*(Observation|Action|Reward|ObsWrapper)")


@dataclass(frozen=True)
class Limit:
    steps: ast.expr | None
    """None if it may not count the task's own steps."""
    only_shortens: bool
    """The limit that the environment already had still holds."""


@dataclass(frozen=True)
class _Wrapped:
    call: ast.Call
    """The one that made the environment."""
    is_bare: bool = False
    may_repeat: bool = False
    is_as_made: bool = False
    """An attribute that is set on anything else does not reach the limit."""


@remembered
def limits_set_in(script: Script) -> dict[ast.expr, Limit]:
    """By the call that made the environment, in the same statement or earlier in the same block."""
    limits: dict[ast.expr, Limit] = {}
    for node in script.nodes if re.search(SETS_A_LIMIT, script.text or "") else ():
        named: dict[str, _Wrapped | None] = {}
        for statement in body if isinstance(body := getattr(node, "body", None), list) else ():
            match statement:
                case ast.Assign([ast.Attribute(env, "_max_episode_steps")], steps):
                    if (inner := named.get(ast.unparse(env))) and inner.is_as_made:
                        limits[inner.call] = Limit(steps, only_shortens=False)
                case ast.Assign([ast.Name() | ast.Attribute() as env], value):
                    named[ast.unparse(env)] = _wrapped(value, named, limits, 0)
                case ast.Return(ast.expr() as value):
                    _wrapped(value, named, limits, 0)
    return limits


def _wrapped(
    node: ast.expr, named: dict[str, _Wrapped | None], limits: dict[ast.expr, Limit], depth: int
) -> _Wrapped | None:
    """The environment that an expression may give. Notes the limits that it puts on it."""
    match node if depth < 16 else None:
        case ast.Name() | ast.Attribute(ast.Name()) if ast.unparse(node) in named:
            return named[ast.unparse(node)]
        case ast.Attribute(outer, "unwrapped" | "env"):
            inner = _wrapped(outer, named, limits, depth + 1)
            return inner and _Wrapped(inner.call, is_bare=True)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), args, keywords) as call:
            given = dict(zip(("env", "max_episode_steps"), args, strict=False))
            given |= {str(one.arg): one.value for one in keywords}
            is_wrapper = "env" in given and not name.startswith("make")
            if not (inner := _wrapped(given["env"], named, limits, depth + 1) if is_wrapper else None):
                return _Wrapped(call, is_as_made=True)
            if name != "TimeLimit":
                may_repeat = inner.may_repeat or not _STEPS_ONCE.fullmatch(name)
                return _Wrapped(inner.call, inner.is_bare, may_repeat)
            is_plain = not inner.may_repeat and (inner.is_bare or inner.call not in limits)
            limits[inner.call] = Limit(
                given.get("max_episode_steps") if is_plain else None, not inner.is_bare
            )
            return _Wrapped(inner.call, may_repeat=inner.may_repeat)
    return None
