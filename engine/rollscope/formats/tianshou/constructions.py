"""The calls by which a script makes a policy, its actor and its `Net`, as answers to a file's settings.

The defaults are those of 0.4.1 to 2.x. Only a call's first arguments have kept their places in all of these.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rollscope.files.scripts import Script, last_name, remembered
from rollscope.formats.mlp.scripts.expressions import text_of
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.values import Imported, Unknown
from rollscope.formats.tianshou.assignments import values_of
from rollscope.policies.activations import NAMES

Answers = dict[str, str | None]
"""None where the script does not show the answer."""

_KINDS = {
    "Net": "net", "ImplicitQuantileNetwork": "implicit", "FullQuantileFunction": "implicit",
    "discrete.Actor": "discrete", "DiscreteActor": "discrete",
    "continuous.Actor": "deterministic", "ContinuousActorDeterministic": "deterministic",
    "ActorProb": "on-policy", "ContinuousActorProbabilistic": "on-policy",
}  # fmt: skip
# The policies that scale and clip by default, with how many networks and optimisers they take first.
_SCALING = {
    **dict.fromkeys(("PG", "A2C", "PPO", "NPG", "TRPO", "DDPG", "REDQ"), 4),
    **dict.fromkeys(("TD3", "TD3BC", "SAC", "CQL"), 6),
    **dict.fromkeys(("ProbabilisticActor", "ContinuousDeterministic"), 0),
    "GAIL": 7,
}
_BOUND = re.compile(r"(float\()?[\w.]*(action_space\.high\[0\]|action_info\.max_action)\)?")
_UNKNOWN = Unknown("argument")


@dataclass(frozen=True)
class Construction:
    script: Script
    call: ast.Call
    kind: str | None
    """Of the network that acts. None if it is not seen to be one of Tianshou's."""
    answers: Answers


def constructions_in(script: Script, project: Project) -> Iterator[Construction]:
    """One for each way in which a policy's parts may have been made."""
    for node in script.nodes:
        if isinstance(node, ast.Call) and last_name(node.func).endswith("Policy"):
            policy = _Call(node, script, project)
            for actor in policy.parts("actor", "model"):
                kind = actor and (_KINDS.get(actor.name) or _KINDS.get(actor.name_in_module))
                if not actor or not kind or not policy.name:
                    yield Construction(script, node, None, {})
                    continue
                kind = "soft" if kind == "on-policy" and re.match("SAC|REDQ|CQL", policy.name) else kind
                is_continuous = kind in ("deterministic", "on-policy", "soft")
                mapping = _of_actor(actor, kind) | _of_policy(policy, kind) if is_continuous else {}
                for net in [actor] if kind == "net" else actor.parts("preprocess_net"):
                    answers = _of_net(net, kind) if net and net.name == "Net" else {"activation": None}
                    yield Construction(script, node, kind, answers | mapping)


class _Call:
    def __init__(self, node: ast.Call, script: Script, project: Project) -> None:
        self.node, self.script, self.project = node, script, project
        self.given = {one.arg: one.value for one in node.keywords}
        dotted = self._dotted(node.func)
        *_, module, self.name = ["", "", *(dotted if "tianshou" in dotted else [])]
        """Empty unless it is Tianshou's."""
        self.name_in_module = f"{module}.{self.name}"

    def parts(self, *keys: str) -> Iterator[_Call | None]:
        """The calls that may have made its first argument."""
        first = [*self.node.args, *(self.given[key] for key in keys if key in self.given)]
        waiting = self.values(first[0]) if first else [ast.Constant(None)]
        for node in waiting:
            match node:
                case ast.Call(func=ast.Attribute(inner, "to" | "cuda" | "cpu" | "float")):
                    waiting += self.values(inner)
                case ast.Call(args=[inner]) if last_name(node.func) == "DataParallelNet":
                    waiting += self.values(inner)
                case _:
                    yield _Call(node, self.script, self.project) if isinstance(node, ast.Call) else None

    def shows_all(self, placed: int) -> bool:
        """Whether an argument without a keyword has its default, unless it is among so many first ones."""
        is_spread = None in self.given or any(isinstance(one, ast.Starred) for one in self.node.args)
        return len(self.node.args) <= placed and not is_spread

    def values(self, node: ast.expr) -> list[ast.expr]:
        return values_of(node, self.script, self.project.budget)

    def constant(self, key: str, default: Any, placed: int) -> Any:
        if key in _set_later(self.script):
            return _UNKNOWN
        if key not in self.given:
            return default if self.shows_all(placed) else _UNKNOWN
        first, *others = map(self._constant, self.values(self.given[key]))
        return first if all(one == first for one in others) else _UNKNOWN

    def _constant(self, node: ast.expr) -> Any:
        if _BOUND.fullmatch(text_of(node)):
            return "bound"
        if isinstance(node, ast.Constant):
            return node.value
        dotted = self._dotted(node)
        return Imported(".".join(dotted)) if dotted[:2] == ["torch", "nn"] else _UNKNOWN

    def _dotted(self, node: ast.expr) -> list[str]:
        """The parts of the whole name of something that was imported."""
        first, *rest = text_of(node).split(".")
        self.project.budget.spend()
        sources = imports_of(self.script).get(first, set())
        return [*next(iter(sources)).split("."), *rest] if len(sources) == 1 else []


@remembered
def _set_later(script: Script) -> set[str]:
    """The attributes that it gives a policy or an actor once they are made."""
    stores = (
        one for one in script.nodes if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store)
    )
    names = (one.attr.lstrip("_") for one in stores if re.search("policy|actor", last_name(one.value)))
    return {"max_action" if name == "max" else name for name in names}


@remembered
def imports_of(script: Script) -> dict[str, set[str]]:
    """The dotted names that its own stand for. A class that it defines has an empty one."""
    found: dict[str, set[str]] = defaultdict(set)
    for node in script.nodes:
        if isinstance(node, ast.ClassDef):
            found[node.name].add("")
        elif isinstance(node, ast.ImportFrom):
            for one in node.names:
                found[one.asname or one.name].add(f"{node.module or ''}.{one.name}".lstrip("."))
        elif isinstance(node, ast.Import):
            for one in node.names:
                top = one.name.partition(".")[0]
                found[one.asname or top].add(one.name if one.asname else top)
    return found


def _of_net(net: _Call, kind: str) -> Answers:
    activation = net.constant("activation", Imported("torch.nn.ReLU"), 4)
    name = activation.name.rpartition(".")[2].lower() if isinstance(activation, Imported) else None
    answers = {"activation": name if name in NAMES and "act_args" not in net.given else None}
    if "dueling_param" in net.given:
        is_set = any(
            getattr(node, "value", None) == "activation"
            or (isinstance(node, ast.Call) and last_name(node.func) == "dict")
            for node in net.script.nodes
        )
        answers["dueling_activation"] = None if is_set else "relu"
    if kind == "net":
        return answers
    shape = [*net.node.args[1:2], net.given.get("action_shape")][0]
    is_linear = shape is not None and not any(getattr(one, "value", None) == 0 for one in net.values(shape))
    endings = {(True, False): "linear", (True, True): "softmax", (False, False): "activation"}
    is_plain = net.shows_all(4) and "concat" not in net.given
    ending = endings.get((is_linear, net.constant("softmax", False, 4))) if is_plain else None
    return {**answers, "net_ending": ending}


def _of_actor(actor: _Call, kind: str) -> Answers:
    factor = actor.constant("max_action", 1, 3)
    is_number = type(factor) in (int, float) and 0 < factor < 1e9
    answers = {"max_action": f"{factor:.9g}" if is_number else "bound" if factor == "bound" else None}
    if kind != "deterministic":
        answers["unbounded"] = _switch(actor.constant("unbounded", False, 3))
        answers["algorithm"] = "sac" if kind == "soft" else "on-policy"
    return answers


def _of_policy(policy: _Call, kind: str) -> Answers:
    placed = _SCALING.get(policy.name.removesuffix("Policy"))
    scaling = method = None
    # Up to 0.4.0, an `action_range` did this in other ways.
    if placed is not None and "action_range" not in policy.given:
        if policy.constant("action_space", None, placed) is None:
            scaling, method = "off", "none"
        elif "action_space" in policy.given:
            scaling = _switch(policy.constant("action_scaling", True, placed))
            methods = {"clip": "clip", "tanh": "tanh", "": "none", None: "none"}
            method = methods.get(policy.constant("action_bound_method", "clip", placed))
    return {"action_scaling": scaling} | ({} if kind == "soft" else {"action_bound_method": method})


def _switch(value: Any) -> str | None:
    return {True: "on", False: "off"}.get(value)
