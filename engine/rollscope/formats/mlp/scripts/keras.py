"""What the Keras scripts around a file say about its network."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from rollscope.checkpoints.critics import is_no_policy
from rollscope.errors import BadInput
from rollscope.files.bundle import File, Stated, nearest
from rollscope.files.scripts import Script, last_name
from rollscope.formats.mlp.contents import Contents
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.scripts.classes import UNFOLLOWED, Match, Steps
from rollscope.formats.mlp.scripts.operations import CHOICE
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.signs import signs_around
from rollscope.formats.mlp.scripts.stating import stated_around, stated_by_matches
from rollscope.formats.mlp.scripts.values import OPAQUE, Definition, NotUnderstood
from rollscope.policies.activations import activation_name

_NAMED = re.compile(
    r"(?:\bactivation(?:_fn)? ?= ?|\bActivation\()[\"']?([\w.]{1,80})"
    r"|\b(\w{0,5}ReLU|ELU)\(|\btf\.nn\.(\w{0,8}lu|tanh)\("
)
# A layer that is as wide as the actions, or is named as the last one.
_OF_ACTIONS = re.compile(r"(?i)dense\([^,]*action|\b(mu|means?|out(put)?s?|actions?) ?= ?[\w.]*dense\(")
_OF_OUTPUTS = {"softmax", "linear", "None", "sigmoid", "softplus"}
# Those whose Keras and torch versions are alike.
_STEPS = {name: name for name in ("relu", "tanh", "elu", "selu", "gelu", "silu", "mish")} | {
    "swish": "silu", "softmax": CHOICE, "linear": "", "none": "",
}  # fmt: skip
_ENDING_A_MODEL = ("Sequential", "Input", "Model", "compile")
_OTHER_LAYER = re.compile(
    r"Lambda|Add|Subtract|Multiply|Average|[Cc]oncat\w*|[Mm]erge|Rescaling|\w*Normalization|\w+ReLU|leaky_relu"
    r"|sigmoid|softplus|Conv\w*|LSTM|GRU|Embedding|Noisy\w*"
)


def stated_by_keras_script(
    contents: Contents, weights: PurePosixPath, files: Iterable[File]
) -> Stated | None:
    with suppress(NotUnderstood):
        project = Project(files, weights)
        scripts = _nearest(project, "ense(")
        with suppress(*UNFOLLOWED):
            if found := [one for script in scripts for one in _matches(script, contents)]:
                return stated_by_matches(found, "", contents, project)
        return _named(project, scripts)
    return None


def stated_around_model(model: PurePosixPath, files: Iterable[File]) -> Stated | None:
    """A whole model holds its layers, but not what the script does to its observations and actions."""
    with suppress(*UNFOLLOWED):
        project = Project(files, model)
        if scripts := _nearest(project, "ense(") or _nearest(project, "load_model"):
            signs = signs_around(project, scripts)
            stated = stated_around(project, scripts, signs)
            if stated and not (signs.changes_actions or signs.squashes):
                return replace(stated, heads=("rescale" if signs.stretches else "linear",))
            return stated if stated and (stated.env or stated.changes_observations) else None
    return None


def _nearest(project: Project, word: str) -> list[Script]:
    scripts = {project.files[one]: one for one in project.mentioning(word)}
    return [scripts[file] for file in nearest(scripts, project.weights)]


def _named(project: Project, scripts: Sequence[Script]) -> Stated | None:
    """Where their layers cannot be matched with the file's, the scripts must all name the same activation."""
    lines = {line.partition("#")[0][:300] for one in scripts for line in (one.text or "").splitlines()}
    squashing = {line for line in lines if "tanh" in line and _OF_ACTIONS.search(line)}
    found = (match for line in lines if line not in squashing for match in _NAMED.findall(line))
    names = {"".join(match).rpartition(".")[2] for match in found} - _OF_OUTPUTS
    heads = ("tanh", "tanh_unscaled") if squashing else ()
    with suppress(BadInput):
        # Keras's leaky ReLUs have several slopes, and its PReLU has weights.
        if len(known := set(map(activation_name, names))) == 1 and known != {"leakyrelu"}:
            file = project.files[scripts[0]].name.name
            return Stated(file, "named", {"activation": known.pop()}, heads=heads)
    return None


@dataclass
class _Dense:
    call: ast.Call
    before: list[str]
    """What happens to a model's input, if this is its first layer."""
    after: list[str] = field(default_factory=list)

    def fits(self, layer: Layer) -> bool:
        units = [*self.call.args[:1], *(one.value for one in self.call.keywords if one.arg == "units")]
        return all(one.value == layer.outputs for one in units if isinstance(one, ast.Constant))

    @property
    def is_hidden(self) -> bool:
        return self.after[:1] not in ([], [CHOICE])


def _matches(script: Script, contents: Contents) -> Iterator[Match]:
    """The runs of `Dense` layers that are as many as the file's, and as wide as far as they say."""
    path = contents.candidates[0].paths[0]
    if any(layer.kind != "linear" for layer in path):
        return
    for run in (run for scope in _scopes(script) for run in _runs(scope)):
        own = run[: len(path)]
        if len(own) < len(path) or not all(map(_Dense.fits, own, path)):
            continue
        *hidden, last = own
        if not all(one.is_hidden for one in hidden) or (run[len(path) :] and last.after[:1] == ["relu"]):
            continue
        trunk: Steps = tuple(
            step for one, layer in zip(hidden, path, strict=False) for step in (f"@{layer.name}", *one.after)
        )
        trunks = {(*own[0].before, *trunk, f"@{path[-1].name}")}
        yield Match(Definition(last.call, script), "", trunks, {"call": {tuple(last.after)}})


def _scopes(script: Script) -> Iterator[list[ast.AST]]:
    """The nodes of each class, function or top level, other than a critic's."""
    waiting: list[ast.AST] = script.nodes[:1]
    for scope in waiting:
        nodes = list(ast.iter_child_nodes(scope))
        is_model = any(getattr(one, "name", "") in ("call", "__call__") for one in nodes)
        for node in nodes:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and not is_model:
                waiting += [] if is_no_policy(node.name) else [node]
            else:
                nodes += ast.iter_child_nodes(node)
        # Such a class may do anything with its layers.
        if not is_model or _only_chains(nodes):
            yield nodes


def _only_chains(nodes: Iterable[ast.AST]) -> bool:
    calls = [one for one in nodes if isinstance(one, ast.FunctionDef) and one.name in ("call", "__call__")]
    parts = [part for call in calls for part in ast.walk(call)]
    return not any(isinstance(one, ast.BinOp | ast.AugAssign) or _step(one) is not None for one in parts)


def _runs(nodes: Sequence[ast.AST]) -> Iterator[list[_Dense]]:
    """In the order in which they are applied, up to each layer that looks like a last one."""
    applied: dict[ast.AST, ast.Call] = {one.func: one for one in nodes if isinstance(one, ast.Call)}
    loops = (ast.For, ast.While, ast.ListComp, ast.If, ast.IfExp)
    repeated = {
        part for one in nodes if isinstance(one, loops) and not _is_main(one) for part in ast.walk(one)
    }

    def end(call: ast.Call) -> tuple[int | None, int | None]:
        if last_name(call.func) == "Sequential":
            return call.lineno, call.col_offset
        outer = applied.get(call, call)
        return outer.end_lineno, outer.end_col_offset

    run: list[_Dense] = []
    before: list[str] = []
    for call in sorted(applied.values(), key=end):
        if last_name(call.func) in _ENDING_A_MODEL:
            yield run
            run, before = [], []
        elif last_name(call.func).lower() == "dense":
            if run and not run[-1].is_hidden:
                yield run
                run, before = [], []
            given = [*call.args[1:2], *(one.value for one in call.keywords if one.arg == "activation")]
            is_plain = call not in repeated and all(one.arg for one in call.keywords)
            steps = [*filter(None, map(_activation, given))] if is_plain else [OPAQUE]
            run.append(_Dense(call, before, steps))
        elif step := _step(call):
            (run[-1].after if run else before).append(step)
    yield run


def _is_main(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and last_name(getattr(node.test, "left", node)) == "__name__"


def _step(node: ast.AST) -> str | None:
    """What a layer or a function without weights does. None for any other node."""
    if not isinstance(node, ast.Call):
        return None
    name = last_name(node.func)
    if name == "Activation":
        return _activation([*node.args, *(one.value for one in node.keywords)][0])
    if name.lower() in _STEPS:
        is_set = name[0].isupper() and (node.args or any(one.arg != "name" for one in node.keywords))
        return OPAQUE if is_set else _STEPS[name.lower()]
    return OPAQUE if _OTHER_LAYER.fullmatch(name) else None


def _activation(node: ast.expr) -> str:
    name = str(node.value) if isinstance(node, ast.Constant) else last_name(node)
    return _STEPS.get(name.lower(), OPAQUE)
