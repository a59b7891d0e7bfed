"""A policy saved without its algorithm: by `policy.save`, by `torch.save(policy)`, or as a state_dict."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rollscope.checkpoints.state_dicts import read_entries, split_statistics
from rollscope.checkpoints.statistics.files import Offer
from rollscope.checkpoints.weights import Weights, as_weights, under
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickled_modules import modules_in, state_dict_of
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Record
from rollscope.files.safetensor_files import is_safetensors

# A replay buffer, which can take gigabytes to read, has none of these.
_HINTS = (
    *("stable_baselines3.common.torch_layers", "net_arch"),
    *("action_net.", "latent_pi.", "actor.mu.", "q_net.q_net.", "quantile_net."),
)
# Each is the names that together are nobody else's.
_SIGNATURES = (
    ("mlp_extractor.", "action_net.weight"),
    ("value_net.weight", "action_net.weight"),
    ("actor.latent_pi.0.", "actor.mu."),
    ("latent_pi.0.", "mu."),
    ("actor.mu.0.weight", "critic.qf0.0."),
    ("q_net.q_net.0.weight",),
    ("quantile_net.quantile_net.0.weight",),
)
# An actor or a Q-network can be saved by itself. These are its layers, and its name in the policy.
_PARTS = {"mu.": "actor.", "q_net.0.": "q_net.", "quantile_net.0.": "quantile_net."}


@dataclass(frozen=True)
class PolicyFile:
    weights: Weights
    """Named as in a whole policy."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of its constructor, or its attributes. A state_dict has none."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """Of a pickled policy and all the modules in it, by their paths."""
    statistics: Offer | None = None
    """Those that a script saved with a state_dict."""


def is_policy_file(file: File) -> bool:
    try:
        with reading(file.name):
            is_data = is_torch_file(file) or is_pickle(file) or is_safetensors(file)
            return is_data and mentions(file, *_HINTS, within=1 << 20) and read_policy_file(file) is not None
    except BadInput:
        return False


def read_policy_file(file: File) -> PolicyFile | None:
    saved = None if is_safetensors(file) or not mentions(file, "observation_space") else read_pickle(file)
    if isinstance(saved, Record) and {"_modules", "action_space", "normalize_images"} <= {*saved.attributes}:
        return _pickled(saved)
    if isinstance(saved, dict) and saved.keys() == {"state_dict", "data"} and "net_arch" in saved["data"]:
        return PolicyFile(_as_policy(as_weights(saved["state_dict"])), saved["data"])
    entries, inputs = split_statistics(file, read_entries(file))
    weights = as_weights(entries)
    # A script may have put the state_dict under a key. Layers outside it would be the script's own.
    layers = [key for key in weights if key.endswith(".weight")]
    for prefix in dict.fromkeys(["", *(re.sub(r"(?<=\.).*", "", key) for key in layers[:1])]):
        own = under(weights, prefix)
        is_ours = any(all(_has(own, name) for name in names) for names in _SIGNATURES)
        if is_ours and all(key.startswith(prefix) for key in layers):
            return PolicyFile(_as_policy(own), statistics=inputs.within)
    return None


def _has(weights: Weights, start: str) -> bool:
    return any(key.startswith(start) for key in weights)


def _as_policy(weights: Weights) -> Weights:
    prefix = next((prefix for start, prefix in _PARTS.items() if _has(weights, start)), "")
    return {prefix + key: value for key, value in weights.items()}


def _pickled(policy: Record) -> PolicyFile:
    modules, state = dict(modules_in(policy)), policy.attributes
    # An off-policy algorithm's options are attributes of its actor.
    actor = modules["actor."].attributes if "actor." in modules else {}
    settings = {
        **actor,
        **(state.get("dist_kwargs") or {}),
        **state,
        "squash_output": state["_squash_output"],
    }
    epsilons = [one.attributes["eps"] for one in modules.values() if one.short_name == "BatchRenorm1d"]
    settings |= {"batch_norm_eps": epsilons[0]} if epsilons else {}
    return PolicyFile(
        _as_policy(as_weights(state_dict_of(modules))),
        settings,
        {path: one.name for path, one in modules.items()},
    )
