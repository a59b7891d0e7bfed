"""Finds chains of linear layers among named weights. Whatever it cannot account for rules a file out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import Mismatch, WeightReader, Weights, as_weights
from rollscope.policies.layers import Dense

_MOST_LAYERS = 64
# Differently named groups of layers, of which every order is tried.
_MOST_FAMILIES = 6
CRITIC = re.compile(r"(^|[._-])(critics?|target|targ|[qv]f)\d*($|[._-])", re.IGNORECASE)
# These may also name the last layer of a Q-network.
_VALUE = re.compile(r"(^|[._])(values?|v|q\d)($|[._])", re.IGNORECASE)
_LOG_STD = re.compile(r"log_?(std|sigma)s?$", re.IGNORECASE)
_NORMALISER = re.compile(r"rms|scaler|normali[sz]|(obs|state)\w*[._](mean|norm|stat)", re.IGNORECASE)
# Stable-Baselines3, ML-Agents and RLlib keep in other files what their weights alone do not tell.
_FRAMEWORKS = re.compile(
    r"mlp_extractor\.|q_net\.q_net\.|actor\.(mu\.\d|latent_pi)|network_body\.|\._model\.\d|encoder\.net\.mlp\."
)


@dataclass(frozen=True)
class Chain:
    names: tuple[str, ...]
    layers: tuple[Dense, ...]
    log_std: np.ndarray | None
    weights: Weights

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs


def find_chains(entries: Mapping[str, Any], *, ordered: bool) -> dict[str, Chain]:
    """The networks that could be the policy, by name. `ordered` says that the entries are as saved."""
    for key, value in entries.items():
        setting = value is None or isinstance(value, bool | int | float | str)
        if _FRAMEWORKS.search(key) or (_NORMALISER.search(key) and not setting):
            return {}
    weights = {
        key: value
        for key, value in as_weights(entries).items()
        # A lone number outside the networks is a step count or a temperature.
        if not CRITIC.search(key) and ("." in key or value.size > 1 or not _is_bookkeeping(key))
    }
    whole = _chain(weights, ordered)
    if whole is not None and whole.outputs > 1:
        return {"": whole}
    weights = {key: value for key, value in weights.items() if not _VALUE.search(key)} or weights
    if whole := _chain(weights, ordered):
        return {"": whole}
    return _alternatives(weights, ordered)


def _is_bookkeeping(key: str) -> bool:
    return bool(re.search(r"step|epoch|iter|episode|alpha|loss|reward|return|score", key, re.IGNORECASE))


def _alternatives(weights: Weights, ordered: bool) -> dict[str, Chain]:
    """Whole networks side by side, such as a policy and an older copy of it."""
    for depth in (1, 2):
        groups: dict[str, Weights] = {}
        for key, value in weights.items():
            groups.setdefault(".".join(key.split(".")[:depth]), {})[key] = value
        chains = {name: chain for name, group in groups.items() if (chain := _chain(group, ordered))}
        deep = all(len(chain.layers) > 1 for chain in chains.values())
        if deep and len(chains) == len(groups) and len({chain.inputs for chain in chains.values()}) == 1:
            return chains
    return {}


def _chain(weights: Weights, ordered: bool) -> Chain | None:
    named = WeightReader(weights)
    linear = [
        key.removesuffix("weight").removesuffix(".")
        for key, value in weights.items()
        if key.rpartition(".")[2] == "weight" and value.ndim == 2 and value.dtype.kind == "f"
    ]
    log_std = named.optional(next(filter(_LOG_STD.search, weights), "log_std"))
    try:
        layers = {name: named.dense(name) for name in linear}
        named.finish()
    except Mismatch:
        return None
    has_embedding = any("emb" in name.lower() and layer.bias is None for name, layer in layers.items())
    if not 0 < len(layers) <= _MOST_LAYERS or has_embedding:
        return None
    names = _order({name: layer.weight.shape for name, layer in layers.items()}, ordered)
    if names is None or (log_std is not None and log_std.size not in (1, layers[names[-1]].outputs)):
        return None
    return Chain(tuple(names), tuple(layers[name] for name in names), log_std, weights)


def _order(shapes: Mapping[str, tuple[int, ...]], ordered: bool) -> list[str] | None:
    """The order of saving if the layers fit so, or else the only order in which they do."""
    numbered = sorted(shapes, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    families: dict[str, list[str]] = {}
    for name in numbered:
        families.setdefault(re.sub(r"\d+", "#", name), []).append(name)
    # Layers whose names differ only in a number follow that number, whatever order they were saved in.
    if ordered:
        queues = {family: iter(names) for family, names in families.items()}
        names = [next(queues[re.sub(r"\d+", "#", name)]) for name in shapes]
        if _fit(names, shapes):
            return names
    if len(families) > _MOST_FAMILIES:
        return None
    orders = [[name for family in order for name in family] for order in permutations(families.values())]
    fitting = [names for names in orders if _fit(names, shapes)]
    return fitting[0] if len(fitting) == 1 else None


def _fit(names: list[str], shapes: Mapping[str, tuple[int, ...]]) -> bool:
    return all(shapes[after][1] == shapes[before][0] for before, after in pairwise(names))
