"""The activation and the head that the Keras scripts around a file of weights give their layers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from rollscope.errors import BadInput
from rollscope.files.bundle import File, Stated, nearest
from rollscope.formats.mlp.scripts.guesses import Budget
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.values import NotUnderstood
from rollscope.policies.activations import activation_name

_NAMED = re.compile(
    r"(?:\bactivation(?:_fn)? ?= ?|\bActivation\()[\"']?([\w.]{1,80})"
    r"|\b(\w{0,5}ReLU|ELU)\(|\btf\.nn\.(\w{0,8}lu|tanh)\("
)
# A layer that is as wide as the actions, or is named as the last one.
_OF_ACTIONS = re.compile(r"(?i)dense\([^,]*action|\b(mu|means?|out(put)?s?|actions?) ?= ?[\w.]*dense\(")
_OF_OUTPUTS = {"softmax", "linear", "None", "sigmoid", "softplus"}


def stated_by_keras_script(weights: PurePosixPath, files: Iterable[File]) -> Stated | None:
    """Their layers cannot be matched with the file's, so the nearest scripts must all name the same."""
    with suppress(NotUnderstood, BadInput):
        project = Project(files, weights, Budget())
        texts = {project.files[one]: one.text or "" for one in project.mentioning("ense(")}
        chosen = nearest(texts, weights)
        lines = {line.partition("#")[0][:300] for file in chosen for line in texts[file].splitlines()}
        squashing = {line for line in lines if "tanh" in line and _OF_ACTIONS.search(line)}
        found = (match for line in lines if line not in squashing for match in _NAMED.findall(line))
        names = {"".join(match).rpartition(".")[2] for match in found} - _OF_OUTPUTS
        heads = ("tanh", "tanh_unscaled") if squashing else ()
        # Keras's leaky ReLUs have several slopes, and its PReLU has weights.
        if len(known := set(map(activation_name, names))) == 1 and known != {"leakyrelu"}:
            return Stated(chosen[0].name.name, "named", {"activation": known.pop()}, heads=heads)
    return None
