"""What the text of a statement shows without being followed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rollscope.files.scripts import Script, last_name, remembered

_LOADING = re.compile(r"_*(load|restore)(_?(state_dict|weights|models?|params?|checkpoints?|agent))?_*")
_LEARNING = re.compile(
    r"(?i)_?(learn|update(?!_?(frame|stack|state|plot))|optimi[sz]e|train_|replay|backward|fit$|store|remember"
    r"|memori[sz]e|experience|\w*_backward)"
)
_DRAWING = ("randint", "randrange", "integers", "choice", "choices", "sample", "uniform")
_NOT_TRAINING = ("__init__", "to", "cuda", "cpu")
_RESIZING = ("append", "extend", "insert", "pop", "remove", "clear")
_MISSING = {"KeyError", "IndexError", "LookupError"}
_OF_NUMBERS = {"ZeroDivisionError", "OverflowError", "FloatingPointError", "ArithmeticError"}
_STATISTIC = re.compile(r"(?i)mean|std|var|rms|scale|mu$|sigma|min|max|^_?[ms]$")
_OF_GYMNASIUM = re.compile(r"import gymnasium|\.reset\(\)\[0\]")
_NORMALISER = re.compile(
    r"(?i)normali[sz]e_?obs|VecNormali[sz]e|running_?(mean_?std|stat|norm)|z_?filter|(obs|state)_?(rms|norm)|(?<!grad)scaler$"
)
_PRINTING = re.compile(r"(?m)^([ \t]*(?:\w[^\n#'\"]*:[ \t]*)?)print(?: +[^ =\n].*(?:\\\n.*)*)?$")


@remembered
def called_in(node: ast.AST) -> frozenset[str]:
    calls = [one for one in ast.walk(node) if isinstance(one, ast.Call)]
    targets = [one.value for call in calls for one in call.keywords if one.arg == "target"]
    return frozenset(map(last_name, (*(one.func for one in calls), *targets)))


@remembered
def learns(node: ast.AST) -> bool:
    return any(map(_LEARNING.match, called_in(node))) or any(map(_is_given_experience, ast.walk(node)))


def _is_given_experience(node: ast.AST) -> bool:
    """As in `agent.train(memory)` or `buffer.add(state, action, reward, after)`."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    if node.func.attr == "train":
        return any(not isinstance(one, ast.Constant) for one in node.args)
    parts = [part for one in node.args for part in getattr(one, "elts", [one])]
    is_adding = node.func.attr in ("add", "push", "put", "append", "step") and len(parts) >= 4
    # A plain list that is called `replay` may be kept for watching.
    holders = "(?i)buf|memory" if node.func.attr == "append" else "(?i)buf|memory|replay|agent"
    return is_adding and bool(re.search(holders, last_name(node.func.value)))


def optimises(node: ast.AST) -> bool:
    return not called_in(node).isdisjoint(("backward", "fit", "train_on_batch", "apply_gradients"))


@remembered
def has_text(node: ast.expr) -> bool:
    compared = (part for one in ast.walk(node) if isinstance(one, ast.Compare) for part in one.comparators)
    return any(map(_is_text, compared))


def branches(node: ast.If | ast.IfExp) -> list[list[Any]]:
    return [one if isinstance(one, list) else [one] for one in (node.body, node.orelse)]


def restarts(block: Sequence[ast.AST]) -> bool:
    """Whether one of its own statements resets an environment."""
    calls = (getattr(one, "value", None) for one in block)
    owners = (
        one.func.value
        for one in calls
        if isinstance(one, ast.Call) and isinstance(one.func, ast.Attribute) and one.func.attr == "reset"
    )
    return any("env" in last_name(one).lower() for one in owners)


@remembered
def only_restarts(loop: ast.While) -> bool:
    """Whether it resets an environment, and does nothing else but take the new observation apart."""
    made = set[str]()
    for one in loop.body:
        if not isinstance(one, ast.Assign):
            return False
        names = {part.id for part in ast.walk(one.value) if isinstance(part, ast.Name)}
        if not restarts([one]) and not (names & made and names <= {*made, "np"}):
            return False
        made |= {part.id for target in one.targets for part in ast.walk(target) if isinstance(part, ast.Name)}
    return bool(made)


@remembered
def _places_read(node: ast.expr) -> set[str]:
    return {
        ast.unparse(one)
        for one in ast.walk(node)
        if isinstance(one, ast.Name | ast.Attribute | ast.Subscript)
    }


def reads(value: ast.expr, target: ast.expr) -> bool:
    return not isinstance(value, ast.Constant) and ast.unparse(target) in _places_read(value)


@remembered
def falls_back(node: ast.Try) -> bool:
    """Whether it has another way, and no random one, for when a computed key or number will not do."""
    if not node.handlers or any(map(_draws, node.handlers[0].body)):
        return False
    kinds = {last_name(one) for one in ast.walk(node.handlers[0].type or ast.Name("Exception"))}
    keys = (one.slice for part in node.body for one in ast.walk(part) if isinstance(one, ast.Subscript))
    is_computed = any(isinstance(one, ast.Name | ast.Call | ast.Tuple) for one in keys)
    sets = any(isinstance(one, ast.Assign | ast.Return) for one in node.handlers[0].body)
    if kinds & _OF_NUMBERS:
        return True
    return is_computed and sets and (bool(kinds & _MISSING) or ("Exception" in kinds and len(node.body) == 1))


def handler_of(node: ast.Try, kinds: Any) -> ast.ExceptHandler | None:
    """The first, if the error's kinds are unknown."""
    for handler in node.handlers:
        named = {last_name(one) for one in ast.walk(handler.type or ast.Name("Exception"))}
        if not isinstance(kinds, frozenset) or named & {"BaseException", *kinds}:
            return handler
    return None


@remembered
def changes_what_it_goes_through(loop: ast.For) -> bool:
    methods = (one.func for one in ast.walk(loop) if isinstance(one, ast.Call))
    return any(
        isinstance(one, ast.Attribute)
        and one.attr in _RESIZING
        and ast.dump(one.value) == ast.dump(loop.iter)
        for one in methods
    )


def loads(block: Sequence[ast.AST]) -> bool:
    return any(_LOADING.fullmatch(name) for node in block for name in called_in(node))


@remembered
def greedy_branch(node: ast.If | ast.IfExp) -> bool | None:
    """What its test is taken to give, if one branch only picks an action at random, as in ε-greedy."""
    blocks = branches(node)
    first, second = (
        len(block) <= 4 and (any(map(_draws, block)) or _is_only_noise(block, other))
        for block, other in (blocks, blocks[::-1])
    )
    is_other = first == second or any(
        re.search("(?i)no_?op|seed", last_name(one)) for one in ast.walk(node.test)
    )
    return None if is_other else second


@remembered
def names_by_branch(node: ast.If | ast.IfExp) -> list[set[str]]:
    """Empty for a branch that is more than a few plain statements."""
    blocks = branches(node)
    are_short = all(len(block) <= 6 and not any(map(steps, block)) for block in blocks)
    return [
        {last_name(part) for one in block for part in ast.walk(one)} if are_short else set()
        for block in blocks
    ]


def networks(scripts: Iterable[Script], keys: Iterable[str]) -> dict[str, bool]:
    """Their torch classes, each with whether its attributes are the modules of these tensors."""
    paths = [parts for key in keys if len(parts := key.split(".")[:-1])]
    levels = [{one[at] for one in paths if len(one) > at} for at in (0, 1)]
    found: dict[str, bool] = {}
    for kind in (one for script in scripts for one in script.nodes if isinstance(one, ast.ClassDef)):
        if "Module" in map(last_name, kind.bases):
            stored = {
                one.attr
                for one in ast.walk(kind)
                if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store)
            }
            found[kind.name] = found.get(kind.name) or any(names and names <= stored for names in levels)
    return found


def _draws(node: ast.AST) -> bool:
    value = node if isinstance(node, ast.expr) else getattr(node, "value", None)
    if not value or isinstance(node, ast.Expr | ast.AugAssign):
        return False
    parts = list(ast.walk(value))
    if any(isinstance(one, ast.IfExp) or re.search("argmax|^max$|^step$", last_name(one)) for one in parts):
        return False
    return any(_is_blind_draw(one) for one in parts if isinstance(one, ast.Call))


def _is_only_noise(block: Sequence[ast.AST], other: Sequence[ast.AST]) -> bool:
    """Whether it gives noise where the other block gives something else, as in a warm-up."""
    match block:
        case [ast.Assign([target], value)]:
            targets = (one for node in other if isinstance(node, ast.Assign) for one in node.targets)
            parts = list(ast.walk(value))
            means = [
                [*one.args[:1], *(key.value for key in one.keywords if key.arg in ("loc", "mean"))]
                for one in parts
                if isinstance(one, ast.Call) and last_name(one.func) == "normal"
            ]
            return (
                ast.unparse(target) in map(ast.unparse, targets)
                and any(all(isinstance(one, ast.Constant) for one in mean) for mean in means)
                and not any(isinstance(one, ast.BinOp | ast.Compare | ast.IfExp) for one in parts)
            )
    return False


def _is_blind_draw(call: ast.Call) -> bool:
    name, owner = last_name(call.func), last_name(getattr(call.func, "value", call))
    if name == "sample":
        return "space" in owner or (owner == "random" and "range" in called_in(call))
    is_weighted = any(one.arg in ("p", "weights") for one in call.keywords) or len(call.args) > (
        1 if name == "choices" else 3
    )
    return name in _DRAWING and not is_weighted


def stepping_names(scripts: Sequence[Script]) -> frozenset[str]:
    """Those of the functions that may lead to `env.step`."""
    functions = [one for script in scripts for one in script.nodes if isinstance(one, ast.FunctionDef)]
    names = {one.name for one in functions if steps(one)} - {"__init__", "reset"}
    for _ in range(5):
        names |= {one.name for one in functions if not (names - {"step"}).isdisjoint(called_in(one))}
    # A constructor may play by itself.
    names |= {
        kind.name
        for script in scripts
        for kind in script.nodes
        if isinstance(kind, ast.ClassDef)
        for one in kind.body
        if getattr(one, "name", "") == "__init__"
        and not (names - {"step", "__init__"}).isdisjoint(called_in(one))
    }
    return frozenset(names - {"step"})


@remembered
def steps(node: ast.AST) -> bool:
    return any(
        isinstance(one, ast.Call) and last_name(one.func) == "step" and len(one.args) + len(one.keywords) == 1
        for one in ast.walk(node)
    )


@remembered
def running_statistics(kind: ast.ClassDef) -> frozenset[str]:
    """The attributes that are named like statistics, and that a method changes."""
    methods = [one for one in kind.body if isinstance(one, ast.FunctionDef) and one.name not in _NOT_TRAINING]
    nodes = [node for one in methods if not _LOADING.fullmatch(one.name) for node in ast.walk(one)]
    stored = (one for one in nodes if isinstance(getattr(one, "ctx", None), ast.Store))
    targets = (one.value if isinstance(one, ast.Subscript) else one for one in stored)
    return frozenset(
        one.attr for one in targets if isinstance(one, ast.Attribute) and _STATISTIC.search(one.attr)
    )


@remembered
def draws(node: ast.AST) -> bool:
    """Whether it paints with pygame, and steps no environment."""
    names = {last_name(one) for one in ast.walk(node)}
    return ({"pygame", "draw"} <= names or "blit" in names) and "step" not in called_in(node)


@remembered
def has_yield(node: ast.AST) -> bool:
    return any(isinstance(one, ast.Yield | ast.YieldFrom) for one in ast.walk(node))


@remembered
def only_reports(generator: ast.FunctionDef) -> bool:
    """Whether it plays whole episodes and yields only between them, so that nothing can act in its place."""
    loops = [one for one in ast.walk(generator) if isinstance(one, ast.For | ast.While) and steps(one)]
    restarts = "reset" in called_in(generator)
    return restarts and any(not has_yield(one) and "reset" not in called_in(one) for one in loops)


def interface(scripts: Sequence[Script]) -> tuple[bool, bool]:
    """Whether they expect five values of `step`, and a pair of `reset`, as Gymnasium gives them."""
    counts = {
        len(node.targets[0].elts)
        for script in scripts
        for node in script.nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and steps(node.value)
        if not any(isinstance(one, ast.Starred) for one in node.targets[0].elts)
    }
    text = "\n".join(one.text or "" for one in scripts)
    is_new = 5 in counts or 4 not in counts or bool(_OF_GYMNASIUM.search(text))
    return is_new, is_new and ("new_step_api" not in text or "return_info" in text)


def may_normalise(scripts: Iterable[Script]) -> bool:
    """Whether they name what keeps running statistics of observations."""
    return any(map(_names_a_normaliser, scripts))


@remembered
def _names_a_normaliser(script: Script) -> bool:
    names = set(map(last_name, script.nodes))
    # One of gradients, where that is all there is.
    return any(map(_NORMALISER.search, names - {"scaler"} if "GradScaler" in names else names))


@remembered
def as_python_3(script: Script) -> Script:
    """For one that cannot be parsed: without the `print` statements of Python 2."""
    return Script(script.text and _PRINTING.sub(r"\1pass", script.text).expandtabs(8))


@remembered
def imported(script: Script) -> list[str]:
    """The dotted names that its imports may stand for."""
    names: list[str] = []
    for node in script.nodes:
        if isinstance(node, ast.Import):
            names += [one.name for one in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = node.module or ""
            names += [above, *(f"{above}.{one.name}".lstrip(".") for one in node.names)]
    return names


@remembered
def computed_imports(script: Script) -> list[tuple[str, str]]:
    """The texts with which the names that it gives `import_module` start and end."""
    ends = []
    for node in script.nodes:
        match node:
            case ast.Call(args=[name, *_]) if last_name(node.func) == "import_module":
                parts: list[Any] = (
                    [name.left, name.right]
                    if isinstance(name, ast.BinOp)
                    else getattr(name, "values", [name])
                )
                texts = [one.value if _is_text(one) else "" for one in parts] or [""]
                ends += [(texts[0], texts[-1])] if texts[0] or texts[-1] else []
    return ends[:4]


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


@remembered
def compared_texts(script: Script) -> dict[str, list[str]]:
    """Those that each variable or attribute is tested for."""
    found: dict[str, list[str]] = {}
    for node in script.nodes:
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                parts: list[Any] = getattr(right, "elts", [right])
                found.setdefault(last_name(left), []).extend(one.value for one in parts if _is_text(one))
    return found


@remembered
def variables_set(script: Script) -> set[str]:
    """The environment variables that it sets itself."""
    setting = r"""environ(?:\[\s*|\.setdefault\(\s*)['"](\w+)['"]\s*(?:,|\]\s*=(?!=))"""
    return set(re.findall(setting, script.text or ""))
