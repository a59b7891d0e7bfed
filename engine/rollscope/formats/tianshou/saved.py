"""Finds the network that acts among all that a policy or an algorithm saved."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rollscope.checkpoints.format import Inputs
from rollscope.checkpoints.state_dicts import split_statistics
from rollscope.checkpoints.statistics.files import Offer
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.checkpoints.weights import Weights, as_weights, named_values, require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickled_modules import modules_in, state_dict_of
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Record

_HINTS = (
    "preprocess.",
    "model.model.",
    "model_old.",
    "model.net.",
    "tianshou.policy",
    "tianshou.algorithm",
    "tianshou.utils.net",
)
# The first layer of a `Net`, of the Atari network or of `Recurrent`, behind the path of what holds it.
_FIRST = re.compile(
    r"(?P<root>.*?)(?P<actor>preprocess\.)?(module\.)?(model\.model\.0|net\.0(\.0)?|fc1)\.weight"
)
_TRAINING_ONLY = re.compile(r"critic|_old\.|disc_net|feature_net")
# The names beside a Q-network or a bare `Net` that are nobody else's.
_OWN_NAMES = re.compile(
    r"model_old\.(module\.)?(model\.model|net|nn)\.|(^|\.)(support|tau_hat)$|\.[QV]\.model\.|actor\.model\.model\."
)
_CLIP = 10.0
_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Saved:
    weights: Weights
    root: str
    """The prefix of the network that acts."""
    inputs: Inputs
    modules: Mapping[str, Record] = field(default_factory=dict)
    """By their prefixes, if the policy was pickled whole."""

    def names(self, pattern: str) -> bool:
        return any(re.search(pattern, key) for key in self.weights)

    def has(self, part: str) -> bool:
        """Whether the network that acts has it."""
        return any(key.startswith(self.root + part) for key in self.weights)

    @property
    def policy(self) -> Record | None:
        return self.modules.get(re.sub(r"\w+\.$", "", self.root)) if self.root else None


def is_tianshou(file: File) -> bool:
    try:
        with reading(file.name):
            is_likely = (is_torch_file(file) or is_pickle(file)) and mentions(file, *_HINTS, within=1 << 16)
            return is_likely and read_saved(file) is not None
    except BadInput:
        return False


def read_saved(file: File) -> Saved | None:
    content = read_pickle(file)
    is_whole = isinstance(content, Record) and content.name.startswith("tianshou.")
    modules = dict(modules_in(content)) if is_whole and "_modules" in content.attributes else {}
    modules = {_plain(path): module for path, module in modules.items()}
    entries = state_dict_of(modules) if modules else named_values(content, 4, in_objects=False)
    rest, inputs = split_statistics(file, entries)
    weights = {_plain(key): value for key, value in as_weights(rest).items()}
    firsts = [match for key in weights if (match := _FIRST.fullmatch(key)) and _is_stock(key, weights)]
    if not firsts:
        return None
    first = next((match for match in firsts if match["root"].endswith("actor.")), firsts[0])
    inputs = replace(inputs, clip=_CLIP, within=_running_statistics(file, entries) or inputs.within)
    saved = Saved(weights, first["root"], inputs, modules)
    heads = (f"{saved.root}{head}.model.0.weight" for head in ("last", "mu"))
    is_ours = any(head in weights for head in heads) if first["actor"] else saved.names(_OWN_NAMES.pattern)
    return saved if is_ours or modules else None


def _plain(key: str) -> str:
    """Without `DataParallelNet`, and with a noisy layer as the linear one that it is outside training."""
    key = re.sub(r"(?<![^.])net\.module\.", "", key)
    return key.replace(".mu_W", ".weight").replace(".mu_bias", ".bias")


def _is_stock(first: str, weights: Weights) -> bool:
    """A script's own network may have the same names. It is left to the formats of bare weights."""
    if _TRAINING_ONLY.search(first):
        return False
    if first.endswith("fc1.weight"):
        return first.replace("fc1.weight", "nn.weight_ih_l0") in weights
    kernels = [weights.get(f"{first.removesuffix('0.weight')}{number}.weight") for number in (0, 2, 4)]
    is_atari = [np.shape(kernel)[2:] for kernel in kernels if kernel is not None] == [(8, 8), (4, 4), (3, 3)]
    return weights[first].ndim == 2 if first.endswith("model.0.weight") else is_atari


def _running_statistics(file: File, entries: Mapping[str, Any]) -> Offer | None:
    """The `obs_rms` of `VectorEnvNormObs`, with its own clipping and epsilon."""
    for key, value in entries.items():
        if isinstance(value, Record) and value.name.startswith("tianshou.") and "obs" in key:
            state = value.attributes
            if value.short_name == "RunningMeanStd" and np.ndim(state["mean"]):
                moments = state["mean"], np.sqrt(state["var"] + state.get("eps", _EPSILON))
                require_finite({key: np.stack(moments)}, file)
                clip = float(state.get("clip_max", _CLIP) or np.inf)
                return Offer((file,), Statistics(file.name.name, {None: moments}, clip))
    return None
