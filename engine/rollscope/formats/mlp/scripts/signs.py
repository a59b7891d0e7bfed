"""Searches the code around a network for signs that it changes observations or actions.

A false sign costs only a trial, so the search goes by names and errs on that side. Arithmetic counts only
on the way to an environment.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rollscope.checkpoints.critics import is_no_policy
from rollscope.checkpoints.statistics.moments import words_of
from rollscope.files.scripts import Script, last_name
from rollscope.formats.mlp.scripts.acting import acting_part, in_use, is_call, steps_among
from rollscope.formats.mlp.scripts.guesses import Budget
from rollscope.formats.mlp.scripts.operations import NAMES_A_BOUND
from rollscope.formats.mlp.scripts.project import Project

_OBSERVATION = re.compile(
    r"(?i)((next|new|curr?|current|prev|last)_?)?(obs?|states?|observations?)(_\w?|\d|_t\w*|_next)?"
)
_ACTION = re.compile(
    r"(?i)(?!max|min|n_|num|\w*log|q_|lr|learning)(\w+_)?(act|actions?|actor|policy|pi)"
    r"(_\w?|_t\w*|_local|_net\w*|_mean|_idx|_index)?"
)
_OUTPUT = re.compile(r"(?i)mu|(action_)?means?|out(put)?s?")
_PREPARING = re.compile(
    r"normali[sz]|standardi[sz]|scaler|z ?filter|running (mean std|stat)|\brms\b(?! ?prop)|preprocess"
    r"|(obs|state|observation) (norm|mean|std|filter)|norm (obs|state)|frame ?(stack|skip)"
    r"|featuri[sz]|(action|act) repeat|repeat action|skip frame"
)
_OF_TRAINING = re.compile(r"\b(adv|advantages?|rewards?|rew|returns?|grads?|weights?|probs?|rtgs?|log)\b")
_CHANGING = re.compile(
    r"(?i)process|transform|encod|featur|scale|norm(?!al(_|$))|filter|discreti|convert|adapt|round"
)
_CONVERTING = re.compile(
    r"(?i)to|cpu|cuda|float(32|64)?|double|detach|clone|copy|deepcopy|numpy|tolist|item|view|reshape|flatten"
    r"|(un)?squeeze|(as)?type|\w*tensor|from_numpy|(as)?array|variable|expand_dims|v?stack|cat|int|len"
    r"|ravel|list|tuple|isinstance|size|dim|sample|reset|step"
)
_RETYPING = re.compile(
    r"(?i)to|cpu|cuda|float(32)?|(un)?squeeze|(as_|float)?tensor|from_numpy|(as)?array|isinstance"
    r"|reshape|expand_dims|view|flatten|astype|len"
)
_PLAIN = (
    ast.FunctionDef, ast.arguments, ast.arg, ast.Assign, ast.Return, ast.Expr, ast.Call, ast.keyword,
    ast.Name, ast.Attribute, ast.Constant, ast.expr_context, ast.IfExp, ast.UnaryOp, ast.Not, ast.USub,
    ast.List, ast.Tuple, ast.If,
)  # fmt: skip
_MOST_NODES, _MOST_PARTS = 100_000, 80
_CLIPPING = ("clip", "clamp", "clamp_")
_CHOOSING = (
    *_CLIPPING,
    "argmax",
    "max",
    "gather",
    "choice",
    "index",
    "Normal",
    "Categorical",
    "categorical",
    "multinomial",
)
_COMPUTING = ("digitize", "concatenate", "hstack", "delete", "sin", "cos", "arctan2", "atan2", "abs", "sign")
_SQUASHING = re.compile(r"(?i)tanh\w+|sigmoid|squash\w*")
_ONE_HOT = re.compile(r"(?i)one_?hot")
_OF_KERAS = {"Sequential", "Model", "load_model", "predict", "Dense"}
_OF_NOISE = re.compile(r"Ornstein|^OU|(?<!Obs)(?<!Observation)Noise$")
_EXPLORING = re.compile(r"(?i)noise|rand|shape|explor|greedy")
_HARMLESS_WRAPPER = re.compile(r"Record|Monitor|TimeLimit|ClipAction|Reward|Render|FlattenObservation")


@dataclass(frozen=True)
class Signs:
    changes_observations: bool
    changes_actions: bool
    clips_actions: bool
    observation_clip: float | None = None
    """The one size at which observations are clipped."""
    squashes: bool = False
    stretches: bool = False
    """Whether actions go through a tanh, or are multiplied by their bound. Neither counts as a change."""
    is_blind: bool = False
    """The code around the network cannot be seen."""
    is_evident: bool = False
    """Observations are changed by more than a call or a wrapper whose effect is unknown."""
    actors: frozenset[str] = frozenset()
    """The classes with layers, other than critics, that the signs could be about."""


def signs_around(
    project: Project, homes: Sequence[Script], network: str = "", followed: Collection[ast.AST] = ()
) -> Signs:
    """In the scripts that work with those that hold the network. A project often has other experiments."""
    near = project.under(project.shared_folder(homes[0]))
    own = project.working_with(homes, near)
    signs = _signs_in(own, network, followed, project.budget)
    return _signs_in(near, network, followed, project.budget) if signs.is_blind and own != near else signs


def _signs_in(
    scripts: Collection[Script], network: str, followed: Collection[ast.AST], budget: Budget
) -> Signs:
    """Unless all scripts can be read and one steps an environment, anything may happen around the network."""
    around = (node for one in scripts for node in _around(one, network, followed, budget))
    nodes = list(islice(around, _MOST_NODES + 1))
    steps = steps_among(nodes)
    if not steps or len(nodes) > _MOST_NODES or not all(one.tree for one in scripts):
        return Signs(changes_observations=True, changes_actions=True, clips_actions=True, is_blind=True)
    nodes = in_use(nodes, network)
    marks = {network, *(getattr(one, "name", "") for one in followed)} - {"", "__init__"} or _OF_KERAS
    acting = acting_part(nodes, marks, budget)
    steps = steps_among(acting)
    # Whatever an environment is given or returns counts too, however it is called.
    returned = [
        one.targets[0] for one in nodes if isinstance(one, ast.Assign) and is_call(one.value, "step", "reset")
    ]
    names = _Names(
        frozenset(
            last_name(getattr(one, "elts", [one])[0]) for one in returned if getattr(one, "elts", [one])
        )
        - {"_", ""},
        frozenset(_subject(one.args[0]) for one in steps) - {""},
        _converters(nodes),
    )

    def timed(part: Iterable[ast.AST] = nodes) -> Iterator[ast.AST]:
        for node in part:
            budget.spend(0)
            yield node

    wrappers = [name for node in timed() for name in _wrappers(node) if not _HARMLESS_WRAPPER.search(name)]
    limits = set(map(names.observation_clip, timed())) - {None}
    # A call whose result is dropped may work in place, and the way may be cut short by a queue or a library.
    is_cut = not any(last_name(one) in marks for one in acting)
    calls = nodes if is_cut else [*acting, *(one.value for one in nodes if isinstance(one, ast.Expr))]
    is_evident = (
        any(re.search("Observation|Frame|VecN", one) for one in wrappers)
        or any(map(names.names_a_preparation, timed()))
        or any(map(names.computes_with_observations, timed(acting)))
    )
    return Signs(
        is_evident
        or any("Action" not in one for one in wrappers)
        or any(map(names.prepares_observations, timed(calls)))
        or any(map(names.changes_observations, timed(acting)))
        or any(map(_standardises, timed(acting))),
        any(not re.search("Observation|VecNormalize", one) for one in wrappers)
        or any(map(names.changes_actions, timed(acting)))
        or any(names.computes(one.args[0]) for one in steps)
        or any(map(_repeats_an_action, timed()))
        or any(isinstance(one, ast.Yield) for one in acting),
        any(map(names.clips_actions, timed())),
        limits.pop() if len(limits) == 1 else None,
        any(map(_squashes, timed(acting))),
        any(map(names.stretches, timed(acting))),
        is_evident=is_evident,
        actors=frozenset(
            one.name
            for one in nodes
            if isinstance(one, ast.ClassDef) and _has_layers(one) and not _may_judge(one.name)
        ),
    )


def _around(script: Script, network: str, followed: Collection[ast.AST], budget: Budget) -> Iterator[ast.AST]:
    """Without what was followed, and without the layers of other networks or the noise of exploration."""
    budget.spend()
    waiting = script.nodes[:1]
    while waiting:
        yield (node := waiting.pop())
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if isinstance(node, ast.ClassDef) and _OF_NOISE.search(node.name[:100]):
            # Such a process has a `state` and a `mu` of its own.
            children = ()
        elif isinstance(node, ast.ClassDef) and node.name != network:
            budget.spend()
            is_made = any(is_call(one, network) for one in ast.walk(node))
            if _has_layers(node) and not is_made:
                children = [
                    one for one in children if getattr(one, "name", "") not in ("__init__", "forward")
                ]
        waiting += [one for one in children if one not in followed]


def _has_layers(kind: ast.ClassDef) -> bool:
    return any(last_name(one) == "Linear" for one in ast.walk(kind))


def _may_judge(name: str) -> bool:
    return is_no_policy(name) or "q" in words_of(name)


def _converters(nodes: Iterable[ast.AST]) -> frozenset[str]:
    """The project's functions that only turn their argument into a tensor or an array."""
    verdicts: dict[str, bool] = {}
    for function in (one for one in nodes if isinstance(one, ast.FunctionDef)):
        # A shape may be worked out in any way.
        shapes = {
            part
            for one in _parts(function)
            if isinstance(one, ast.Subscript) and last_name(one.value) == "shape"
            for part in _parts(one)
        }
        parts = [one for one in _parts(function) if one not in shapes]
        given = [one for one in function.args.args if one.arg != "self"]
        is_negated = any(
            isinstance(one, ast.UnaryOp)
            and isinstance(one.op, ast.USub)
            and not isinstance(one.operand, ast.Constant)
            for one in parts
        )
        calls = {last_name(one.func) for one in parts if isinstance(one, ast.Call)}
        is_plain = len(given) == 1 and len(_parts(function)) < _MOST_PARTS and bool(calls) and not is_negated
        is_plain &= all(isinstance(one, _PLAIN) for one in parts) and all(map(_RETYPING.fullmatch, calls))
        verdicts[function.name] = verdicts.get(function.name, True) and is_plain
    return frozenset(name for name, is_plain in verdicts.items() if is_plain)


def _parts(expression: ast.AST) -> list[ast.AST]:
    return list(islice(ast.walk(expression), _MOST_PARTS))


def _repeats_an_action(node: ast.AST) -> bool:
    """Whether it is a loop that steps an environment without choosing anew."""
    if not isinstance(node, ast.For) or not is_call(node.iter, "range"):
        return False
    steps = steps_among(getattr(one, "value", one) for one in node.body)
    given = {one.args[0].id for one in steps if isinstance(one.args[0], ast.Name)}
    parts = ast.walk(node) if given else ()
    return bool(
        given - {one.id for one in parts if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
    )


def _standardises(node: ast.AST) -> bool:
    """As in `(x - self.a) / self.b`, under any names."""
    match node:
        case ast.BinOp(ast.BinOp(op=ast.Sub()), ast.Div(), divisor):
            return not isinstance(divisor, ast.Constant)
    return False


def _squashes(node: ast.AST) -> bool:
    return is_call(node, "tanh", "tanh_")


def _subject(node: ast.AST) -> str:
    """The name of which an expression is a conversion, or of the function that it calls."""
    while True:
        if is_call(node, "len", "size", "dim"):
            return ""
        if isinstance(node, ast.Call) and _CONVERTING.fullmatch(last_name(node.func)):
            owner = getattr(node.func, "value", None)
            is_method = owner is not None and last_name(owner) not in ("np", "numpy", "torch", "T", "th")
            node = owner if owner and is_method else node.args[0] if node.args else node.func
        elif (isinstance(node, ast.Attribute) and node.attr == "data") or (
            isinstance(node, ast.Subscript) and isinstance(node.value, ast.Call)
        ):
            node = node.value
        else:
            return last_name(node.func if isinstance(node, ast.Call) else node)


def _wrappers(node: ast.AST) -> list[str]:
    """The names of what it puts around an environment, or in the place of one."""
    if isinstance(node, ast.ClassDef):
        return [name for name in map(last_name, node.bases) if name.endswith(("Wrapper", "Env"))]
    if isinstance(node, ast.Call) and node.args and _subject(node.args[0]) in ("env", "envs", "make"):
        return (
            [name]
            if re.search(r"Wrap|Observation|Action|Frame|Vec[NF]", name := last_name(node.func))
            else []
        )
    return []


@dataclass(frozen=True)
class _Names:
    """Those that a project gives its observations and actions, beside the usual ones."""

    observations: frozenset[str]
    actions: frozenset[str]
    converters: frozenset[str]

    def converts(self, name: str) -> bool:
        # Discrete observations are played one-hot.
        return name in self.converters or bool(_CONVERTING.fullmatch(name) or _ONE_HOT.search(name))

    def is_observation(self, node: ast.AST) -> bool:
        return (name := _subject(node)) in self.observations or bool(_OBSERVATION.fullmatch(name))

    def is_output(self, node: ast.AST) -> bool:
        """Whether it may be an action, or be on its way to one."""
        return self.is_action(node) or _squashes(node) or bool(_OUTPUT.fullmatch(_subject(node)))

    def is_action(self, node: ast.AST) -> bool:
        return (name := _subject(node)) in self.actions or bool(_ACTION.fullmatch(name) and name != "pi")

    def names_a_preparation(self, node: ast.AST) -> bool:
        words = " ".join(words_of(name := last_name(node)))
        return bool(_PREPARING.search(words)) and not (_OF_TRAINING.search(words) or self.converts(name))

    def prepares_observations(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and (
            _CHANGING.search(name := last_name(node.func)) or name in _CLIPPING
        ):
            return not self.converts(name) and any(map(self.is_observation, node.args))
        return False

    def computes_with_observations(self, node: ast.AST) -> bool:
        match node:
            case ast.BinOp():
                return any(map(self._is_observed, (node.left, node.right)))
            case ast.Call() if is_call(node, *_COMPUTING):
                return any(self._is_observed(one) for arg in node.args for one in getattr(arg, "elts", [arg]))
        return False

    def changes_observations(self, node: ast.AST) -> bool:
        match node:
            case ast.AugAssign(target=target) | ast.Assign(targets=[target]):
                is_changed = self.is_observation(
                    target.value if isinstance(target, ast.Subscript) else target
                )
                return is_changed and (isinstance(node, ast.AugAssign) or self._reworks(node.value))
        return False

    def _is_observed(self, node: ast.AST) -> bool:
        """Whether it is an observation, or a part of one."""
        return self.is_observation(node.value if isinstance(node, ast.Subscript) else node)

    def _reworks(self, value: ast.AST) -> bool:
        """Whether it makes an observation from another by more than a conversion."""
        nodes = _parts(value)
        return any(map(self.is_observation, nodes)) and any(
            isinstance(one, ast.BinOp)
            or (isinstance(one, ast.Slice) and bool(one.lower or one.upper))
            or (isinstance(one, ast.Call) and not self.converts(last_name(one.func)))
            for one in nodes
        )

    def stretches(self, node: ast.AST) -> bool:
        match node:
            case (
                ast.BinOp(left=left, op=ast.Mult(), right=right)
                | ast.AugAssign(target=left, op=ast.Mult(), value=right)
            ):
                return any(
                    self.is_output(one)
                    and isinstance(other, ast.Name | ast.Attribute | ast.Subscript)
                    and bool(NAMES_A_BOUND.search(ast.unparse(other)[-80:]))
                    for one, other in ((left, right), (right, left))
                )
        return False

    def changes_actions(self, node: ast.AST) -> bool:
        match node:
            case _ if self.stretches(node):
                return False
            case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
                is_noise = isinstance(node.op, ast.Add) and ast.Constant not in (type(left), type(right))
                is_changed = self.is_output if isinstance(node.op, ast.Mult) else self.is_action
                return not is_noise and any(is_changed(one) or _squashes(one) for one in (left, right))
            case ast.Assign(targets=[target]) if last_name(target) in self.actions:
                return self.computes(node.value)
            case ast.Return(value=ast.expr() as value):
                return any(is_call(one, "argmin") for one in _parts(value))
            case ast.Call() if _CHANGING.search(last_name(node.func)):
                return any(map(self.is_action, node.args))
        return bool(_SQUASHING.fullmatch(last_name(node)))

    def computes(self, value: ast.AST) -> bool:
        """Whether an action is more than converted, clipped or chosen on its way to the environment."""
        parts = _parts(value)
        is_drawn = any(_EXPLORING.search(last_name(one)) for one in parts)
        return any(
            (isinstance(one, ast.BinOp) and not is_drawn and not self.stretches(one))
            or is_call(one, "argmin")
            or (isinstance(one, ast.Subscript) and self.is_action(one.slice))
            or (
                isinstance(one, ast.Call)
                and not _CONVERTING.fullmatch(last_name(one.func))
                and not is_call(one, *_CHOOSING, "tanh")
                and not any(re.search("(?i)noise", last_name(part)) for part in _parts(one.func))
                and any(_subject(arg) in (*self.actions, "action") for arg in one.args)
            )
            for one in parts
        )

    def observation_clip(self, node: ast.AST) -> float | None:
        match node:
            case ast.Call(
                args=[
                    clipped,
                    ast.UnaryOp(ast.USub(), ast.Constant(low)),
                    ast.Constant(int() | float() as high),
                ]
            ) if is_call(node, *_CLIPPING) and low == high and 1 < high < 1e9:
                return high if any(map(self.is_observation, _parts(clipped))) else None
        return None

    def clips_actions(self, node: ast.AST) -> bool:
        if is_call(node, *_CLIPPING):
            return any(self.is_action(one) or last_name(one) == "action_space" for one in _parts(node))
        return last_name(node) == "ClipAction"
