"""Sorts a file's tensors into layers, and the few tensors that lie beside them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rollscope.checkpoints.statistics.moments import words_of
from rollscope.checkpoints.weights import Mismatch, WeightReader, Weights, as_weights
from rollscope.formats.mlp.names import module_of, tags_of
from rollscope.policies.layers import Affine, Dense, LayerNorm, batch_norm
from rollscope.policies.stages import Stages

Kind = Literal["linear", "embedding", "convolution", "recurrent", "norm"]

# A noisy layer acts by its means alone once training is over.
_MEAN = {"mu", "mean", "u"}
_NOISE = {"sigma", "std", "s", "rho", "eps", "epsilon", "noise", "noisy"}
_PARTS = {"weight": {"weight", "w", "gamma"}, "bias": {"bias", "b", "beta"}}
_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kind: Kind
    inputs: int
    outputs: int
    stages: Stages
    weights: Weights = field(repr=False)

    @property
    def tags(self) -> frozenset[str]:
        return tags_of(self.name)

    @property
    def dense(self) -> Dense:
        assert isinstance(self.stages[0], Dense)
        return self.stages[0]


def sort_tensors(entries: Mapping[str, Any]) -> tuple[list[Layer], Weights]:
    """The layers in the order of the entries, and the tensors that belong to none."""
    groups: dict[str, Weights] = {}
    for key, value in as_weights(entries).items():
        groups.setdefault(module_of(key), {})[key] = value
    layers: list[Layer] = []
    loose: Weights = {}
    for name, group in groups.items():
        parts = {key.rpartition(".")[2]: value for key, value in group.items()}
        try:
            layer, used = _layer(name, parts)
        except Mismatch:
            layer, used = None, set()
        layers += [layer] if layer else []
        loose |= {key: value for key, value in group.items() if key.rpartition(".")[2] not in used}
    return layers, loose


def _layer(name: str, parts: Weights) -> tuple[Layer | None, set[str]]:
    """With the names of the parts that it accounts for. A norm that training never ran is no layer."""
    if any(part.startswith("weight_ih") for part in parts):
        return _recurrent(name, parts)
    found: Weights = {}
    used = {part for part in parts if part in _NORM_BUFFERS}
    for part, value in parts.items():
        words = set(words_of(part))
        role = next((role for role, names in _PARTS.items() if words - _MEAN <= names), None)
        if role and role not in found and words - _MEAN and value.dtype.kind == "f":
            found[role] = value
            used.add(part)
    weight, bias = found.get("weight"), found.get("bias")
    if {"running_mean", "running_var"} <= used:
        mean, variance = parts["running_mean"], parts["running_var"]
        if (
            any(one.shape != (mean.size,) for one in (mean, variance, *found.values()))
            or (variance < 0).any()
        ):
            raise Mismatch
        stage = batch_norm(found.get("weight", 1), found.get("bias", 0), mean, variance, 1e-5)
        is_idle = not mean.any() and (variance == 1).all() and _is_as_made(weight, bias)
        return None if is_idle else _norm(name, stage, {**found, "mean": mean, "variance": variance}), used
    if weight is None or not weight.size or (bias is not None and bias.shape != weight.shape[:1]):
        raise Mismatch
    if weight.ndim == 1 and bias is not None:
        return None if _is_as_made(weight, bias) else _norm(name, LayerNorm(weight, bias), found), used
    if weight.ndim not in (2, 4):
        raise Mismatch
    used |= {part for part in parts if _is_noise(part)}
    if weight.ndim == 2 and bias is None and "emb" in name.lower():
        return Layer(name, "embedding", len(weight), weight.shape[1], [Dense(weight.T)], found), used
    kind: Kind = "linear" if weight.ndim == 2 else "convolution"
    return Layer(name, kind, weight.shape[1], len(weight), [Dense(weight, bias)], found), used


def _is_noise(part: str) -> bool:
    words = set(words_of(part))
    is_of_a_part = any(words & names for names in _PARTS.values()) or words & {"eps", "epsilon", "noise"}
    return bool(words & _NOISE and is_of_a_part)


def _is_as_made(weight: np.ndarray | None, bias: np.ndarray | None) -> bool:
    return (weight is None or bool((weight == 1).all())) and (bias is None or not bias.any())


def _norm(name: str, stage: Affine | LayerNorm, weights: Weights) -> Layer:
    width = next(iter(weights.values())).size
    return Layer(name, "norm", width, width, [stage], weights)


def _recurrent(name: str, parts: Weights) -> tuple[Layer, set[str]]:
    # A cell's tensors have no layer's number.
    names = {part: "rnn." + re.sub(r"_(ih|hh)$", r"_\1_l0", part) for part in parts}
    reader = WeightReader({names[part]: value for part, value in parts.items()})
    stack = reader.recurrent("rnn")
    reader.finish()
    if not stack:
        raise Mismatch
    inputs, outputs = stack[0].from_input.inputs, stack[-1].from_hidden.inputs
    return Layer(name, "recurrent", inputs, outputs, stack, reader.taken), set(parts)
