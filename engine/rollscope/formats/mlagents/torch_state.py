"""The `.pt` files of ML-Agents 0.21 and later: the actor is rebuilt from its weights."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from rollscope.checkpoints.weights import (
    WeightReader,
    Weights,
    as_weights,
    require_finite,
)
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import read_pickle
from rollscope.formats.mlagents.network import Actor, Signature
from rollscope.policies.activations import Activation
from rollscope.policies.distributions import SAC_LOG_STD, Gaussian
from rollscope.policies.layers import Clip, Dense, Divide, Normalise, Parallel
from rollscope.policies.network import Network
from rollscope.policies.stages import Stage

# Each release's names for the actor's parts, and the one name used here.
_RENAMED = {
    r"network_body\.(?:_body_endoder|linear_encoder)\.seq_layers\.": "body.",
    r"network_body\.(?:observation_encoder\.)?(?:vector_)?processors\.(\d+)\.normalizer\.": r"normaliser.\1.",
    r"network_body\.lstm\.lstm\.": "lstm.",
    r"(?:action_model\._discrete_)?distribution\.branches\.": "branch.",
    r"(?:action_model\._continuous_)?distribution\.(mu|log_sigma)": r"\1",
}
# Names without a dot are constants for the export.
_NOT_ACTING = r"^(critic|value_heads)\.|^(?!log_sigma$)[^.]*$"


@dataclass(frozen=True)
class TorchState:
    weights: Weights
    step: int | None
    clipped: bool
    """0.21 handed PPO's samples on as they were; later releases clip them to ±3 and divide by 3."""


def read_state(file: File) -> TorchState:
    saved = read_pickle(file)
    with reading(file.name):
        weights = as_weights(saved["Policy"])
        counter = next(iter(saved.get("global_step", {}).values()), None)
        oldest = "is_continuous_int" in weights and counter is not None and counter.dtype.kind == "f"
        step = int(counter.item()) if counter is not None and np.isfinite(counter).all() else None
        return TorchState(weights, step, clipped=not oldest)


def read_network(file: File) -> Actor:
    state = read_state(file)
    named = WeightReader(
        {_renamed(key): value for key, value in state.weights.items()},
        f"{file} has layers that are not rebuilt from a .pt file, such as those for cameras, attention or "
        "goal signals",
        "Add the .onnx file of the same run.",
    )
    with reading(file.name):
        layers = _normaliser(named)
        normalised, body = bool(layers), [named.dense(f"body.{n}") for n in named.numbers("body.") or [0]]
        layers += [stage for layer in body for stage in (layer, Activation("silu"))]
        memory = named.recurrent("lstm")
        branches = [named.dense(f"branch.{number}") for number in named.numbers("branch.")]
        means = [named.dense("mu")] if named.has("mu.") or not branches else []
        deviation = [named.dense("log_sigma")] if named.has("log_sigma.") else None
        distribution: list[Stage] = []
        if means:
            distribution.append(Gaussian("layers" if deviation else named.take("log_sigma"), SAC_LOG_STD))
            distribution += [Clip(-3, 3), Divide(3)] if state.clipped and not deviation else []
        named.finish(_NOT_ACTING)
        heads: list[Dense] = [*means, *([Dense.beside(*branches)] if branches else [])]
    require_finite(named.taken, file)
    signature = Signature(
        vector=body[0].inputs,
        others=(),
        continuous=sum(layer.outputs for layer in means),
        branches=tuple(layer.outputs for layer in branches),
        memory=sum(2 * cell.from_hidden.inputs for cell in memory),
        squashed=deviation is not None,
        raw_mean=any("_body_endoder" in key for key in state.weights),
        normalised=normalised,
    )
    head = heads if len(heads) == 1 else [Parallel([[layer] for layer in heads])]
    network = Network((), [*layers, *memory], head, distribution, deviation=deviation)
    return Actor(signature, named.taken, network)


def _renamed(key: str) -> str:
    pattern = next((pattern for pattern in _RENAMED if re.match(pattern, key)), None)
    return re.sub(pattern, _RENAMED[pattern], key, count=1) if pattern else key


def _normaliser(named: WeightReader) -> list[Stage]:
    sensors = [f"normaliser.{number}." for number in named.numbers("normaliser.")]
    means = [named.take(f"{one}running_mean") for one in sensors]
    # What is stored as the variance is the sum of squares.
    steps = [np.float32(named.take(f"{one}normalization_steps")) for one in sensors]
    variances = [named.take(f"{one}running_variance") / n for one, n in zip(sensors, steps, strict=True)]
    return [Normalise(np.concatenate(means), np.sqrt(np.concatenate(variances)), 5)] if sensors else []
