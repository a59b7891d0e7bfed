"""What lies between each layer and the next: an activation, a norm, both or neither."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.names import module_of, place_of
from rollscope.formats.mlp.saved import Operation
from rollscope.formats.mlp.slopes import Slope
from rollscope.formats.mlp.traces import Kind, activation_between, has_positive_inputs
from rollscope.formats.mlp.wiring import Norms, Path
from rollscope.policies.activations import NAMES, Activation, PReLU, activation_name
from rollscope.policies.stages import Stage

RECTIFIERS = ("relu", "leakyrelu", "elu", "gelu", "silu", "selu", "mish")
_WITHOUT_EFFECT = re.compile(r"(Alpha)?Dropout\w*|Identity|Flatten")
_NAMES_AN_ACTIVATION = re.compile(r"activ|nonlin|act_?(fn|fun)", re.IGNORECASE)

Joint = tuple[Layer, Layer]


def ask_joints(
    paths: Sequence[Path],
    norms: Norms,
    slopes: Mapping[Layer, Slope],
    entries: Mapping[str, Any],
    questions: Questions,
) -> dict[Layer, list[Stage]]:
    """The stages after each layer but the last. An open question gives some that are never played."""
    joints = list({first: (first, second) for path in paths for first, second in pairwise(path)}.values())
    stated = {first: name for first, second in joints if (name := _stated(first, second, entries))}
    stated |= {first: _ask_slope(first, slopes[first], questions) for first, _ in joints if first in slopes}
    unstated = [joint for joint in joints if joint[0] not in stated]
    usual = _ask_activation(unstated, norms, entries, questions) if unstated else "identity"
    # A Sequential that numbers its activations shows where it has none.
    spaced = {module_of(first.name) for first, second in joints if (_free_places(first, second, norms) or 0)}
    normed = (
        second
        for first, second in joints
        if first in norms.after and "mean" not in norms.after[first].weights
    )
    is_rectified_last = any(map(has_positive_inputs, normed))
    stages: dict[Layer, list[Stage]] = {}
    for first, second in joints:
        name = stated.get(first) or usual
        if first not in stated and (len(joints) > 1 or first.kind != "linear"):
            is_bare = _free_places(first, second, norms) == 0 and module_of(first.name) in spaced
            name = _ask_after(
                (first, second), usual, is_bare, _shows_its_activation(first, second, norms), questions
            )
        stages[first] = (
            []
            if name == "identity"
            else [PReLU(slopes[first].values) if name == "prelu" else Activation(name)]
        )
        if norm := norms.after.get(first):
            is_first = not stages[first] or _comes_first(norm, (first, second), is_rectified_last, questions)
            stages[first] = [*norm.stages, *stages[first]] if is_first else [*stages[first], *norm.stages]
    return stages


def operations_after(layer: Layer, entries: Mapping[str, Any], until: int = 1 << 30) -> list[Operation]:
    """Those that follow it in a pickled `Sequential`."""
    module, place = module_of(layer.name), place_of(layer.name)
    return [
        value
        for name, value in entries.items()
        if isinstance(value, Operation) and not _WITHOUT_EFFECT.fullmatch(value.name)
        if place is not None and module_of(name) == module and place < (place_of(name) or 0) < until
    ]


def _stated(first: Layer, second: Layer, entries: Mapping[str, Any]) -> str | None:
    is_within = module_of(first.name) == module_of(second.name)
    between = operations_after(first, entries, *([place_of(second.name) or 0] if is_within else []))
    return _known(between[0]) if len(between) == 1 else None


def _known(value: Any) -> str | None:
    """The activation that a pickled module, a function or a setting stands for."""
    if isinstance(value, Operation) and value.settings.get("negative_slope", 0.01) != 0.01:
        return "tf_leaky_relu" if value.settings["negative_slope"] == 0.2 else None
    try:
        return activation_name(value.name if isinstance(value, Operation) else str(value))
    except BadInput:
        return None


def _ask_activation(
    joints: Sequence[Joint], norms: Norms, entries: Mapping[str, Any], questions: Questions
) -> str:
    shown = {activation_between(*joint) for joint in joints if _shows_its_activation(*joint, norms)}
    # Where the weights show neither, they are small or barely trained, and the wrong one may well gain.
    likely, unlikely, close = ["relu", "tanh"], [*RECTIFIERS[1:6], "sigmoid", "identity"], ["relu", "tanh"]
    if "rectifier" in shown or joints[0][0].kind == "convolution":
        likely, unlikely, close = ["relu"], [*RECTIFIERS[1:5], "tanh"], []
    elif "symmetric" in shown:
        likely, unlikely, close = ["tanh"], ["relu", "elu", "selu", "identity"], ["relu"]
    named = [
        name
        for key, value in entries.items()
        if (isinstance(value, Operation) and place_of(key) is None)
        or (isinstance(value, str) and _NAMES_AN_ACTIVATION.search(key))
        if (name := _known(value)) and name in NAMES and name != "identity"
    ]
    # A pickled tanh or sigmoid may as well be the head's.
    named = [name for name in dict.fromkeys(named) if name in RECTIFIERS or name in likely]
    unlikely = [name for name in dict.fromkeys([*likely, *unlikely]) if name not in (named or likely)]
    help = "Weights do not tell which activation lies between the layers."
    answer = questions.ask(
        "activation", help, NAMES, free=True, likely=named or likely, unlikely=unlikely, close=close
    )
    return activation_name(answer or "identity")


def _ask_slope(layer: Layer, slope: Slope, questions: Questions) -> str:
    if slope.is_placed:
        return "prelu"
    help = f"What follows {layer.name}: the PReLU whose slope is {slope.key}, none, or another activation."
    answer = questions.ask(
        f"after.{layer.name}", help, ("prelu", "none"), free=True, likely=["prelu"], unlikely=["relu", "none"]
    )
    return (
        "prelu"
        if answer == "prelu"
        else activation_name(answer if answer and answer != "none" else "identity")
    )


def shown_between(layer: Layer, following: Layer, norms: Norms) -> Kind:
    return (
        activation_between(layer, following) if _shows_its_activation(layer, following, norms) else "unknown"
    )


def _shows_its_activation(layer: Layer, following: Layer, norms: Norms) -> bool:
    """A norm after the activation would centre the next layer's inputs, as tanh does."""
    return layer not in norms.after or (
        activation_between(layer, following) == "rectifier" and "mean" not in norms.after[layer].weights
    )


def _ask_after(joint: Joint, usual: str, is_bare: bool, shows: bool, questions: Questions) -> str:
    first, second = joint
    shown = activation_between(first, second) if shows else "unknown"
    help = (
        f"What lies between {first.name} and {second.name}: the same activation as elsewhere, none, or "
        "another by its name."
    )
    default: str | None = "same"
    likely = ["same"]
    unlikely = [] if shown == "rectifier" else ["none"]
    if is_bare:
        default, likely, unlikely = "none", [], []
    elif first.kind in ("embedding", "recurrent"):
        default, likely, unlikely = None, ["none"], ["same"]
    elif module_of(first.name) != module_of(second.name):
        help += " Where one module ends and the next begins, there may be none."
        default, unlikely = None, ["none"]
    close = []
    if usual in RECTIFIERS and shown == "symmetric" and not is_bare:
        unlikely = close = ["none", "tanh"]
    origin = "the layers' numbers" if is_bare else "default"
    answer = questions.ask(
        f"after.{first.name}",
        help,
        ("same", "none"),
        default=default,
        origin=origin,
        free=True,
        likely=likely,
        unlikely=unlikely,
        close=close,
    )
    return (
        usual if answer == "same" else activation_name(answer) if answer not in (None, "none") else "identity"
    )


def _comes_first(norm: Layer, joint: Joint, is_likely: bool, questions: Questions) -> bool:
    """Whether the norm precedes the activation. `is_likely` if the weights suggest it of the layer norms."""
    start, end = (
        place_of(one.name) if module_of(one.name) == module_of(norm.name) else None for one in joint
    )
    place = place_of(norm.name)
    # With room on both sides, a dropout may stand before it, and the activation after.
    if place is not None and start is not None and (place == start + 1 or place + 1 == end):
        return place == start + 1
    means = norm.weights.get("mean")
    # A batch norm remembers the means of its inputs, and after a ReLU none is negative.
    help, sides = (
        "Whether the normalising layers come before the activation, or after it.",
        ("before", "after"),
    )
    if means is None and is_likely:
        return (
            questions.ask("norm", help, sides, likely=sides[:1], unlikely=sides[1:], close=sides) == "before"
        )
    if means is None:
        return questions.ask("norm", help, sides, likely=sides, close=["before"]) == "before"
    usual, other = sides[::-1] if (means >= 0).all() else sides
    key = f"norm.{norm.name}"
    return questions.ask(key, help, sides, default=usual, origin="its means", unlikely=[other]) == "before"


def _free_places(first: Layer, second: Layer, norms: Norms) -> int | None:
    """How many modules without weights lie between two layers of one `Sequential`."""
    start, end = place_of(first.name), place_of(second.name)
    if module_of(first.name) != module_of(second.name) or start is None or end is None:
        return None
    norm = norms.after.get(first)
    return end - start - 1 - bool(norm and module_of(norm.name) == module_of(first.name))
