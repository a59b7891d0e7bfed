"""The time limits that a script puts on an environment after making it."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field, replace

from rollscope.envs.usual_arguments import TIME_LIMIT
from rollscope.files.scripts import Script, last_name, remembered

SETS_A_LIMIT = rf"{TIME_LIMIT}\s*=|TimeLimit\("
# Any other wrapper may repeat an action, and a limit around it then counts something else.
_STEPS_ONCE = re.compile(r"(?!\w*(Skip|Repeat))(Monitor|Record\w+|\w*(Observation|Action|Reward|ObsWrapper))")
_DEEPEST = 16


@dataclass(frozen=True)
class Limit:
    steps: ast.expr | None
    """None if it may not count the task's own steps, or may hold for only some of its episodes."""
    only_shortens: bool = True
    """The limit that the environment already had still holds."""


@dataclass
class Limits:
    by_call: dict[ast.expr, list[Limit]] = field(default_factory=dict)
    """By the call that made the environment, in the same statement or earlier in the same block."""
    has_others: bool = False
    """A wrapper is given an environment that was made elsewhere."""


@dataclass(frozen=True)
class _Env:
    call: ast.Call
    name: str = ""
    """That of the variable through which it was reached."""
    is_as_made: bool = False
    """An attribute that is set on anything else does not reach the limit."""
    is_bare: bool = False
    may_repeat: bool = False


@remembered
def limits_set_in(script: Script) -> Limits:
    nodes, reader = script.nodes if re.search(SETS_A_LIMIT, script.text or "") else [], _Reader()
    for body in (getattr(node, "body", None) for node in nodes):
        reader.block(body if isinstance(body, list) else [])
    reader.named = {}
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) == "TimeLimit" and node not in reader.seen:
            reader.env(node, "")
    return reader.limits


class _Reader:
    def __init__(self) -> None:
        self.limits, self.seen, self.named = Limits(), set[ast.Call](), dict[str, _Env | None]()

    def block(self, body: list[ast.stmt]) -> None:
        self.named = {}
        for statement in body:
            match statement:
                case ast.Assign([ast.Attribute(holder, "_max_episode_steps")], steps):
                    if (env := self.named.get(ast.unparse(holder))) and env.is_as_made:
                        self._add(env, Limit(steps, only_shortens=False))
                case ast.Assign([ast.Name() | ast.Attribute() as target], value):
                    name = ast.unparse(target)
                    self.named[name] = self.env(value, name)
                case ast.Return(ast.expr() as value):
                    self.env(value, "")
                case ast.If() | ast.For() | ast.Try() | ast.With() if self.named:
                    for one in ast.walk(statement):
                        is_set = isinstance(getattr(one, "ctx", None), ast.Store)
                        if is_set and (env := self.named.get(name := ast.unparse(one))):
                            self.named[name] = _Env(env.call, may_repeat=True)

    def env(self, node: ast.expr, target: str, depth: int = 0) -> _Env | None:
        """The one that an expression may give, on its way into `target`. Notes the limits that it gets."""
        match node if depth < _DEEPEST else None:
            case ast.Name() | ast.Attribute(ast.Name()) if (name := ast.unparse(node)) in self.named:
                return (env := self.named[name]) and replace(env, name=name)
            case ast.Attribute(outer, "unwrapped" | "env" as part):
                env = self.env(outer, target, depth + 1)
                return env and replace(env, is_as_made=False, is_bare=env.is_as_made or part != "env")
            case ast.Call() as call:
                return self._called(call, target, depth)
        return None

    def _called(self, call: ast.Call, target: str, depth: int) -> _Env:
        self.seen.add(call)
        name, given = last_name(call.func), dict(zip(("env", TIME_LIMIT), call.args, strict=False))
        given |= {str(one.arg): one.value for one in call.keywords}
        is_wrapper = "env" in given and not name.startswith("make")
        if not (env := self.env(given["env"], target, depth + 1) if is_wrapper else None):
            self.limits.has_others |= name == "TimeLimit"
            return _Env(call, is_as_made=True)
        if name != "TimeLimit":
            return replace(
                env, is_as_made=False, may_repeat=env.may_repeat or not _STEPS_ONCE.fullmatch(name)
            )
        # Under its first name, the environment goes on without this limit.
        is_clear = not env.may_repeat and (not env.name or target in ("", env.name))
        self._add(env, Limit(given.get(TIME_LIMIT) if is_clear else None, not env.is_bare))
        return replace(env, is_as_made=False, is_bare=False)

    def _add(self, env: _Env, limit: Limit) -> None:
        self.limits.by_call.setdefault(env.call, []).append(limit)
