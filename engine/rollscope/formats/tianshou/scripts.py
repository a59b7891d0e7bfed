"""Finds the constructions in a project's scripts that may be a file's, and what they agree on."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from rollscope.files.bundle import File, Stated
from rollscope.files.scripts import Script, last_name
from rollscope.formats.mlp.joints import RECTIFIERS
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.scripts.classes import UNFOLLOWED
from rollscope.formats.mlp.scripts.expressions import text_of
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.traces import activation_between
from rollscope.formats.tianshou.actors import kinds_of
from rollscope.formats.tianshou.assignments import function_of, values_of
from rollscope.formats.tianshou.constructions import Construction, constructions_in, imports_of
from rollscope.formats.tianshou.saved import Saved
from rollscope.policies.layers import Dense

_LIBRARY = re.compile(r"/tianshou/(algorithm|data|env|exploration|highlevel|policy|trainer|utils)/")
# What may stand between the environment and the policy, or take the place of the library's steps.
_CHANGING = re.compile(
    r"(?i)wrap|norm\w*_?obs|obs\w*_(rms|norm)|frame_?stack|stack_num|preprocess_fn|rescaleaction"
    r"|(normalize|transform)(observation|action)|ToDiscrete|map_action|\.forward *=|\.step\("
)
_HARMLESS = re.compile(r"(?i)(optim|sched)\w*\.step\(|(wrappers\.)?(Record\w+|Monitor|TimeLimit)|#.*")
_WITH_DEFAULTS = ("net_ending", "action_bound_method", "dueling_activation")


def stated_by_script(saved: Saved, weights: PurePosixPath, files: Iterable[File]) -> Stated | None:
    """None unless all that may have made this kind of policy agree on something."""
    with suppress(*UNFOLLOWED):
        project = Project((file for file in files if not _LIBRARY.search(str(file))), weights)
        kinds = (*kinds_of(saved), None)
        scripts = project.mentioning("tianshou", "Policy")
        made = [one for script in scripts for one in constructions_in(script, project) if one.kind in kinds]
        own = _saving(made, project)
        if not (made := own or made):
            return None
        given = {key: {one.answers.get(key) for one in made} for first in made for key in first.answers}
        answers = {key: value for key, (value, *others) in given.items() if value and not others}
        is_whole = all(key in answers for key in _WITH_DEFAULTS if key in given)
        is_whole = is_whole and bool(own) and not _may_change_steps(own, project)
        name = str(project.files[made[0].script].name.relative_to(project.shared_folder(made[0].script)))
        if (activation := answers.get("activation")) and _contradicts(saved, activation, made[0].script):
            return Stated(name, "named", answers)
        if answers:
            return Stated(name, "fitting" if not own else "settled" if is_whole else "written", answers)
    return None


def _saving(made: Sequence[Construction], project: Project) -> list[Construction]:
    """Those whose scripts name the file, and any as near to it that do not show which file is theirs."""
    naming, silent = [], []
    for one in made:
        patterns, file = _paths(one, project), project.files[one.script].name
        # Whoever brings a file together with its script has left the folders behind.
        is_beside = file.parent == project.weights.parent
        fitting = [
            pattern
            for pattern in patterns
            if fnmatchcase(f"/{project.weights}", f"*/{pattern.rpartition('/')[2] if is_beside else pattern}")
        ]
        if any(PurePosixPath(pattern).stem.strip("*") for pattern in fitting):
            naming.append(one)
        elif fitting or not patterns:
            silent.append(one)

    def depth(one: Construction) -> int:
        return len(project.shared_folder(one.script).parts)

    return [*naming, *(one for one in silent if depth(one) >= max(map(depth, naming)))] if naming else []


def _paths(made: Construction, project: Project) -> list[str]:
    """Those that its function saves to, or else its script, with a star for what is not written out."""
    script = made.script
    project.budget.spend(len(script.nodes) // 100)
    calls = [node for node in script.nodes if isinstance(node, ast.Call)]
    targets = [one.args[1] for one in calls if last_name(one.func) == "save" and one.args[1:]] or [
        one.args[0] for one in calls if last_name(one.func) == "load" and one.args
    ]
    function = function_of(made.call, script)
    inner = set(ast.walk(function)) if function else set()
    patterns = (_pattern(one, script, project) for one in [one for one in targets if one in inner] or targets)
    return [re.sub(r"^(\.*/)+", "", re.sub(r"[\\/]+(\./)*", "/", one)) for one in patterns]


def _pattern(node: ast.expr, script: Script, project: Project) -> str:
    def joined(between: str, parts: Iterable[ast.expr]) -> str:
        return between.join(_pattern(one, script, project) for one in parts)[-500:]

    match values_of(node, script, project.budget):
        case [ast.Constant(str(text))]:
            return text[-500:]
        case [ast.JoinedStr(parts)]:
            return joined("", (one.value if isinstance(one, ast.FormattedValue) else one for one in parts))
        case [ast.BinOp(left, ast.Add() | ast.Div() as operator, right)]:
            return joined("/" if isinstance(operator, ast.Div) else "", (left, right))
        case [ast.Call(function, parts)] if parts and text_of(function).endswith(("path.join", "Path")):
            return joined("/", parts)
    return "*"


def _may_change_steps(made: Sequence[Construction], project: Project) -> bool:
    """Whether they, the scripts that use them or those that make their environments show a sign of it."""
    homes = {one.script for one in made}
    users = (script for home in homes for script in project.mentioning(project.files[home].name.stem))
    related = [*homes, *(one for one in users if not homes.isdisjoint(_imported(one, project)))]
    for script in related:
        related += _imported(script, project).difference(related)
    return any(one.text is None or _CHANGING.search(_HARMLESS.sub("", one.text)) for one in related)


def _imported(script: Script, project: Project) -> set[Script]:
    """The project's own modules, by their whole names. A large project has many a `utils`."""
    dotted = {
        name for names in imports_of(script).values() for name in names if "tianshou" not in name.split(".")
    }
    names = {name for whole in dotted for name in (whole, whole.rpartition(".")[0]) if name}
    found = (project.module(name + end, script) for name in names for end in ("", ".__init__"))
    return set(filter(None, found))


def _contradicts(saved: Saved, activation: str, script: Script) -> bool:
    """Whether the weights were trained with another kind. The script may have been changed since."""
    layers = []
    for number in (0, 2):
        name = f"{saved.root}{'preprocess.' * saved.has('preprocess.')}model.model.{number}"
        weight, bias = saved.weights.get(f"{name}.weight"), saved.weights.get(f"{name}.bias")
        if weight is None or weight.ndim != 2:
            return False
        dense = Dense(weight, bias)
        layers.append(Layer(name, "linear", dense.inputs, dense.outputs, [dense], {"weight": weight}))
    if not activation.startswith(RECTIFIERS):
        return activation_between(*layers) == "rectifier"
    # Orthogonal initial weights look as if they had been trained with tanh.
    return activation_between(*layers) == "symmetric" and "orthogonal_" not in (script.text or "")
