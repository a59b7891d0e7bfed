"""Finds the class that has exactly a file's layers, and what its methods do with an observation."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rollscope.checkpoints.critics import is_no_policy
from rollscope.files.scripts import Script, last_name, remembered
from rollscope.formats.mlp.scripts.acting import is_call
from rollscope.formats.mlp.scripts.expressions import Scope
from rollscope.formats.mlp.scripts.following import Follower
from rollscope.formats.mlp.scripts.guesses import Budget, Guesses, every_way
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.values import (
    OPAQUE,
    Definition,
    Fails,
    Flow,
    Imported,
    Instance,
    NotUnderstood,
    Unknown,
    Weighted,
    flows_in,
)

Sizes = Mapping[str, tuple[int, int] | None]
"""A file's modules with weights, and the inputs and outputs of the linear ones."""
Steps = tuple[str | float, ...]
"""Those of a `Flow`, with `@` and its name for a layer."""

_ACTING = re.compile(
    r"forward|(^|_)(act|actions?|actor|sample|pi|policy|predict|step|dist\w*|mean|call)(_|$)"
)
_OWN_LAYER = re.compile(r"Noisy|Linear|Norm")
# The text is anyone's, so following it may go wrong in any of the ways in which running it could.
UNFOLLOWED = (
    NotUnderstood,
    RecursionError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
)


@dataclass
class Match:
    """A class, made in one of the ways that give it the file's layers."""

    kind: Definition
    name: str
    trunks: set[Steps] = field(default_factory=set)
    """What leads up to the last layer."""
    endings: dict[str, set[Steps]] = field(default_factory=dict)
    """What each method does to that layer's outputs."""
    followed: set[ast.AST] = field(default_factory=set)


def matches(project: Project, sizes: Sizes, last: str) -> list[Match]:
    """Among the classes nearest to the weights. Raises if one that may have the layers is not understood."""
    names = {name.partition(".")[0] for name in sizes}
    if all(map(str.isdigit, names)):
        return _sequentials(project, sizes, last)
    kinds = [
        (len(project.shared_folder(script).parts), Definition(node, script))
        for script in project.mentioning(*names, "class ")
        for node in _classes(script)
        if node is None or (_may_have(node, names, project.budget) and not is_no_policy(node.name))
    ]
    closest = max((depth for depth, _ in kinds), default=0)
    found: list[Match] = []
    fallbacks: list[_Making] = []
    nearest = [kind for depth, kind in kinds if depth == closest]
    for kind in nearest:
        if not isinstance(kind.node, ast.ClassDef) or project.patches(kind.node.name):
            raise NotUnderstood
        heirs = [Definition(*one) for one in project.heirs(kind.node.name)]
        nearest += [one for one in heirs if one not in nearest]
        sites = {}
        for script, call in project.calls(kind.node.name, kind.script):
            project.budget.spend()
            sites[ast.dump(call) if call else ""] = script, call
        if is_no_policy(kind.node.name) or (heirs and not sites):
            continue
        unseen, before = (kind.script, None), len(found)
        for site in sites.values():
            found += _Making(project, kind, site, sizes, project.budget).matches(last)
        # The widths that a script passes are edited more often than its class.
        fallbacks += [_Making(project, kind, unseen, sizes, project.budget)] * (len(found) == before)
        if not sites:
            found += fallbacks.pop().matches(last)
    return found or [match for making in fallbacks for match in making.matches(last)]


def _sequentials(project: Project, sizes: Sizes, last: str) -> list[Match]:
    """Those that were saved by themselves. What a class does with one is searched for signs."""
    found: list[tuple[int, Match]] = []
    for script in project.mentioning("Sequential("):
        within = {
            call: kind
            for kind in filter(None, _classes(script))
            for call in ast.walk(kind)
            if is_call(call, "Sequential")
        }
        names = {
            node.value: last_name(node.targets[0]) for node in script.nodes if isinstance(node, ast.Assign)
        }
        for call in (
            node for node in script.nodes if isinstance(node, ast.Call) and is_call(node, "Sequential")
        ):
            # A module's own state_dict would have the attribute's name in its keys.
            if is_no_policy(names.get(call, "")) or any(
                last_name(base) == "Module" for base in getattr(within.get(call), "bases", ())
            ):
                continue
            making = _Making(project, Definition(call, script), (script, call), sizes, project.budget)
            found += [(len(project.shared_folder(script).parts), one) for one in making.matches(last)]
    closest = max((depth for depth, _ in found), default=0)
    return [match for depth, match in found if depth == closest]


def _may_have(kind: ast.ClassDef, names: set[str], budget: Budget) -> bool:
    budget.spend()
    return names <= _attributes(kind)


def _classes(script: Script) -> list[Any]:
    """None stands for those of a script that cannot be parsed."""
    return [node for node in script.nodes if isinstance(node, ast.ClassDef)] if script.tree else [None]


@remembered
def _attributes(kind: ast.ClassDef) -> set[str]:
    return {
        one.attr
        for one in ast.walk(kind)
        if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store)
    }


@remembered
def _local_names(script: Script) -> dict[str, Any]:
    """Those of any function or class, since they may hide a name of the top level."""
    outer = (
        [one for one in script.tree.body if isinstance(one, ast.FunctionDef | ast.ClassDef)]
        if script.tree
        else []
    )
    nodes = [node for one in outer for node in ast.walk(one)]
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {name: Unknown(name) for name in names}


@dataclass(frozen=True)
class _Making:
    project: Project
    kind: Definition
    site: tuple[Script, ast.Call | None]
    sizes: Sizes
    budget: Budget

    def matches(self, last: str) -> Iterator[Match]:
        node = self.kind.node
        body, name = (node.body, node.name) if isinstance(node, ast.ClassDef) else ([], "Sequential")
        methods = [one.name for one in body if isinstance(one, ast.FunctionDef)]
        for guesses in every_way():
            try:
                follower, _, layers = self._make(guesses)
            except Fails:
                continue
            if layers:
                match = Match(self.kind, name, followed=follower.followed)
                for method in dict.fromkeys(["forward", *filter(_ACTING.search, methods)]):
                    # What is not followed is searched for signs, like the rest of the script.
                    with suppress(*(() if method == "forward" else UNFOLLOWED)):
                        self._follow(method, guesses, f"@{last}", match)
                yield match

    def _make(self, guesses: Guesses) -> tuple[Follower, Instance, dict[Weighted | Instance, str]]:
        """No layers, unless they are the file's."""
        follower, (script, call) = Follower(self.project, guesses, self.budget), self.site
        args: list[Any] = []
        if call and not any(one.arg is None for one in call.keywords):
            args, named = follower.arguments(call, Scope(script, dict(_local_names(script))))
        else:
            named = {
                name: Unknown(name)
                for name in _parameters(follower.member(self.kind, "__init__", Instance(self.kind)))
            }
        is_class = isinstance(self.kind.node, ast.ClassDef)
        instance = follower.call(self.kind if is_class else Imported("Sequential"), args, named, "")
        layers = dict(self._layers(instance, ""))
        fits = layers.keys() == self.sizes.keys() and all(
            _fits(layers[name], self.sizes[name]) for name in layers
        )
        follower.own_layers = {one for one in layers.values() if isinstance(one, Instance)}
        # A module under two names is called by its first.
        return follower, instance, {one: name for name, one in reversed(layers.items())} if fits else {}

    def _layers(self, module: Instance, above: str) -> Iterator[tuple[str, Weighted | Instance]]:
        for name, part in module.parts.items():
            self.budget.spend()
            kind = getattr(getattr(getattr(part, "kind", None), "node", None), "name", "")
            if isinstance(part, Weighted) or (above + name in self.sizes and _OWN_LAYER.search(kind)):
                yield above + name, part
            elif isinstance(part, Instance):
                yield from self._layers(part, f"{above}{name}.")

    def _follow(self, method: str, made: Guesses, last: str, match: Match) -> None:
        trunks, endings, followed = set(), set(), set()
        for guesses in every_way(made):
            follower, instance, layers = self._make(guesses)
            function = instance if instance.kind == "Sequential" else follower.attribute(instance, method)
            if function is not instance and not isinstance(function, Definition):
                return
            # A flag such as `deterministic` may be set either way.
            flags = {name: Unknown(name) for name in _parameters(function, only_flags=True)}
            try:
                results = flows_in(follower.call(function, [Flow()], flags, method))
            except Fails:
                continue

            def named(flow: Flow, layers: Mapping[Weighted | Instance, str] = layers) -> Steps:
                return tuple(
                    one if isinstance(one, str | float) else f"@{layers[one]}" if one in layers else OPAQUE
                    for one in flow.steps
                )

            trunks |= {steps for steps in map(named, follower.reached) if steps[-1] == last}
            ends = [steps[steps.index(last) + 1 :] for steps in map(named, results) if last in steps]
            ends += [
                (OPAQUE,) for flow in results if any(f"@{layers.get(one)}" == last for one in flow.mixed)
            ]
            endings |= {end for end in ends if not any(_goes_on(other, end) for other in ends)}
            followed |= follower.followed
        match.trunks |= trunks
        match.endings |= {method: endings} if endings else {}
        match.followed |= followed


def _goes_on(steps: Steps, start: Steps) -> bool:
    return len(steps) > len(start) and steps[: len(start)] == start


def endings_of(match: Match) -> set[Steps]:
    """Without those that another method always takes further, as `sample` does the mean of `forward`."""
    return {
        end
        for own in match.endings.values()
        for end in own
        if not any(all(_goes_on(one, end) for one in other) for other in match.endings.values())
    }


def _parameters(function: object, only_flags: bool = False) -> list[str]:
    if not isinstance(function, Definition) or not isinstance(function.node, ast.FunctionDef | ast.Lambda):
        return []
    signature = function.node.args
    if not only_flags:
        return [one.arg for one in (*signature.args[1:], *signature.kwonlyargs)]
    pairs = zip(reversed(signature.args[2:]), reversed(signature.defaults), strict=False)
    return [one.arg for one, default in pairs if isinstance(getattr(default, "value", None), bool)]


def _fits(layer: Weighted | Instance, sizes: tuple[int, int] | None) -> bool:
    written = (layer.inputs, layer.outputs) if isinstance(layer, Weighted) else ()
    return all(
        one == size or not isinstance(one, int) for one, size in zip(written, sizes or (), strict=False)
    )
