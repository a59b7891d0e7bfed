"""Turns what a script's class does into answers to the questions about its weights."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from rollscope.checkpoints.statistics.moments import words_of
from rollscope.checkpoints.weights import as_weights
from rollscope.files.bundle import File, Stated
from rollscope.files.scripts import Script, remembered
from rollscope.formats.mlp.contents import Contents
from rollscope.formats.mlp.joints import RECTIFIERS, shown_between
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.names import module_of
from rollscope.formats.mlp.scripts.classes import UNFOLLOWED, Match, Sizes, Steps, endings_of, matches
from rollscope.formats.mlp.scripts.environments import made_by
from rollscope.formats.mlp.scripts.operations import BETA, BOUND, CHOICE, CLIP, FIRST_HALF, PLUS_ONE
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.signs import Signs, signs_around
from rollscope.formats.mlp.scripts.values import OPAQUE, Fails, NotUnderstood

_VARIATION = re.compile(r"lu$|tanh|sigmoid|leaky|swish|mish|norm(?!al$)|scale|stack|clip|old|linear")


def stated_by_script(contents: Contents, weights: PurePosixPath, files: Iterable[File]) -> Stated | None:
    """None unless the nearest classes that have the file's layers are understood, and all agree."""
    network = contents.candidates[0]
    path = network.paths[0]
    if any(layer.kind != "linear" for layer in network.layers):
        return None
    try:
        project = Project(files, weights)
    except NotUnderstood:
        return None
    for prefix in _prefixes(network.layers):
        try:
            found = matches(project, _sizes(contents, prefix), path[-1].name.removeprefix(prefix))
            if found:
                return stated_by_matches(found, prefix, contents, project)
        except (*UNFOLLOWED, Fails):
            continue
    return None


def _prefixes(layers: Sequence[Layer]) -> Iterator[str]:
    """A state_dict may lie under a key, and a network within an agent."""
    parts = layers[0].name.split(".")
    for count in range(len(parts)):
        prefix = "".join(f"{part}." for part in parts[:count])
        if all(layer.name.startswith(prefix) for layer in layers):
            yield prefix


def _sizes(contents: Contents, prefix: str) -> Sizes:
    linear = {
        one.name: (one.inputs, one.outputs) for network in contents.candidates for one in network.layers
    }
    keys = [
        key
        for key in as_weights(contents.saved.entries)
        if re.search(r"\.(\w*weight\w*|gamma|w_mu|mu_w)$", key)
    ]
    return {
        module_of(key).removeprefix(prefix): linear.get(module_of(key))
        for key in keys
        if module_of(key).startswith(prefix)
    }


def stated_by_matches(found: Sequence[Match], prefix: str, contents: Contents, project: Project) -> Stated:
    # Several experiments may have the same layers, and only one of them the file's name.
    naming = set(project.mentioning(project.weights.name))
    scripts = {match.kind.script for match in found} if naming else set()
    own = {one for one in scripts if not naming.isdisjoint(project.working_with([one], project.files))}
    found = [match for match in found if match.kind.script in own] or found
    trunks = {trunk for match in found for trunk in match.trunks}
    first = found[0]
    folder = project.shared_folder(first.kind.script)
    # Weights that have scripts of their own beside them are not those of a neighbour's.
    branch = folder / project.weights.relative_to(folder).parts[0]
    if (
        len(trunks) != 1
        or not all(match.trunks for match in found)
        or any("Linear(" in (one.text or "") for one in project.under(branch))
    ):
        raise NotUnderstood
    answers, is_plausible = _answers(trunks.pop(), prefix, contents)
    followed = {node for match in found for node in match.followed}
    homes = [match.kind.script for match in found]
    signs = signs_around(project, homes, first.name, followed)
    answers |= {"clip": str(signs.observation_clip)} if signs.observation_clip else {}
    endings = {end for match in found for end in endings_of(match) or [(OPAQUE,)]}
    heads, factor = _heads(endings, signs, signs.actors <= {match.name for match in found})
    # As in `action.item() - 1`.
    changes_choice = any(CHOICE in end and OPAQUE in end[end.index(CHOICE) :] for end in endings)
    # Unless the head is known, a tanh or a factor around the class may be another network's.
    is_loose = not heads and (signs.squashes or signs.stretches) and not any(CHOICE in end for end in endings)
    is_whole = not (signs.changes_observations or signs.changes_actions or changes_choice or is_loose)
    around = stated_around(project, homes, signs) if is_plausible else None
    file = str(project.files[first.kind.script].name.relative_to(folder))
    unowned = Stated(file, "fitting" if is_plausible else "named", {})
    return replace(
        (around if is_whole else replace(around, certainty="written")) if around else unowned,
        answers=answers,
        network=contents.candidates[0].name,
        heads=heads,
        factor=factor,
        class_name=first.name,
        is_unsquashed=endings == {()} and not signs.squashes,
    )


def stated_around(project: Project, homes: Sequence[Script], signs: Signs) -> Stated | None:
    """What the scripts that work with `homes` do around a policy. None unless they name its file."""
    folder = project.shared_folder(homes[0])
    if not names_the_weights(project, project.under(folder)):
        return None
    env, env_args = made_by(project, project.working_with(homes, project.under(folder)))
    return Stated(
        str(project.files[homes[0]].name.relative_to(folder)),
        "settled",
        {},
        env=env,
        env_args=env_args,
        changes_observations=signs.is_evident,
    )


def names_the_weights(project: Project, scripts: Iterable[Script]) -> bool:
    """Whether the scripts' strings have the words of the file's name. Any script may have an `fc1`.

    People add words to keep a file, so one is enough, unless the others speak of a variation of the script.
    """
    words = {word for word in words_of(project.weights.stem) if not word.isdigit()}
    ending = {word for word in words_of(project.weights.suffix) if not word.isdigit()}
    missing = words | ending
    for script in scripts:
        project.budget.spend()
        # A line that saved it may have been made a comment since.
        if re.search(rf"[\"'/]{re.escape(project.weights.name)}[\"']\)", script.text or ""):
            return True
        missing -= _words_in_strings(script)
    # Some libraries add the ending themselves.
    is_named = missing.isdisjoint(words or ending)
    return is_named or (missing < words and not any(map(_VARIATION.search, missing)))


@remembered
def _words_in_strings(script: Script) -> set[str]:
    remarks = {node.value for node in script.nodes if isinstance(node, ast.Expr)}
    texts = (node.value for node in script.nodes if isinstance(node, ast.Constant) and node not in remarks)
    return {word for text in texts if isinstance(text, str) for word in words_of(text)}


def _answers(trunk: Steps, prefix: str, contents: Contents) -> tuple[dict[str, str], bool]:
    """With whether the weights look as if they had been trained so."""
    path, norms = contents.candidates[0].paths[0], contents.norms
    steps = [
        f"@{prefix}{step[1:]}" if isinstance(step, str) and step.startswith("@") else step for step in trunk
    ]
    called = [layer for layer in path if f"@{layer.name}" in steps]
    skipped = [layer for layer in path if layer not in called]
    places = [steps.index(f"@{layer.name}") for layer in called]
    start = [f"@{norms.before[path[0]].name}"] if path[0] in norms.before else []
    if (
        steps[: places[0]] != start
        or places != sorted(places)
        or any(one.inputs != one.outputs for one in skipped)
        or path[0] in skipped
    ):
        raise NotUnderstood
    answers, after, is_plausible = {"skip": ",".join(one.name for one in skipped) or "none"}, {}, True
    for (layer, begin), (following, end) in pairwise(zip(called, places, strict=True)):
        between = steps[begin + 1 : end]
        if norm := norms.after.get(layer):
            side = "after" if between.index(f"@{norm.name}") else "before"
            between.remove(f"@{norm.name}")
            key = f"norm.{norm.name}" if "mean" in norm.weights else "norm"
            if between and answers.setdefault(key, side) != side:
                raise NotUnderstood
        name = between[0] if between else "none"
        if (
            len(between) > 1
            or not isinstance(name, str)
            or name in (OPAQUE, CHOICE, BOUND, CLIP, BETA)
            or name[0] == "@"
        ):
            raise NotUnderstood
        # The script may have been changed since it saved these weights.
        shown, rectifies = shown_between(layer, following, norms), name.startswith(RECTIFIERS)
        is_plausible &= shown != ("symmetric" if rectifies else "rectifier")
        after[f"after.{layer.name}"] = name
    usual = next((name for name in after.values() if name != "none"), "identity")
    answers |= {key: "same" if name == usual else name for key, name in after.items()}
    return {"activation": usual, "norms_by": "order", **answers}, is_plausible


def _heads(endings: set[Steps], signs: Signs, is_alone: bool) -> tuple[tuple[str, ...], float | None]:
    """Those of continuous actions, with the factor that follows a tanh if it is a number.

    `is_alone` tells that the signs can be about no other network.
    """
    heads: set[str] = set()
    factors: set[float | None] = set()
    for ending in (one for one in endings if one[:1] != (CHOICE,)):
        is_clipped = ending[-1:] == (CLIP,)
        ending = ending[:-1] if is_clipped else ending
        if signs.squashes and not ending and not signs.changes_actions and is_alone:
            ending = ("tanh",)
        match ending:
            case () if not (signs.changes_actions or signs.squashes or signs.stretches):
                heads.add("linear" if is_clipped or signs.clips_actions else "unclipped")
            case ("tanh",):
                is_open = signs.changes_actions or (signs.stretches and not is_alone)
                heads |= (
                    {"tanh", "tanh_unscaled"} if is_open else {"tanh" if signs.stretches else "tanh_unscaled"}
                )
                factors.add(None)
            case (half, "tanh", *rest) if half == FIRST_HALF and rest == [BOUND] * len(rest):
                heads.add("tanh_gaussian")
            case ("tanh", factor) if factor == BOUND or isinstance(factor, float):
                heads.add("tanh")
                factors.add(factor if isinstance(factor, float) else None)
            case ("softplus", *later) if BETA in later[:1] or later[:2] == [PLUS_ONE, BETA]:
                heads.add("beta" if later[0] == PLUS_ONE else "beta_plain")
            case _:
                return (), None
    return (tuple(sorted(heads)), next(iter(factors), None)) if len(factors) < 2 else ((), None)
