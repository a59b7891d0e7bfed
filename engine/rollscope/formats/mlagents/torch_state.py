"""The `.pt` files of ML-Agents 0.21 and later: the actor is rebuilt from its weights."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from rollscope.checkpoints.weights import Weights, as_weights, list_shapes, require_finite, under
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import read_pickle
from rollscope.formats.mlagents.network import Forward, Inputs, Network, Outputs, Signature
from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend, Layer, Tensor, backend_for
from rollscope.policies.layers import LSTMCell, chain, linear
from rollscope.policies.protocol import Streams

# Each release's names for the actor's parts, and the one name used here.
_RENAMED = {
    r"network_body\.(?:_body_endoder|linear_encoder)\.seq_layers\.": "body.",
    r"network_body\.(?:observation_encoder\.)?(?:vector_)?processors\.(\d+)\.normalizer\.": r"normaliser.\1.",
    r"network_body\.lstm\.lstm\.(\w+)_l0$": r"lstm.\1",
    r"(?:action_model\._discrete_)?distribution\.branches\.": "branch.",
    r"(?:action_model\._continuous_)?distribution\.(mu|log_sigma)": r"\1",
}
_CRITIC = ("critic.", "value_heads.")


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


def read_network(file: File) -> Network:
    state = read_state(file)
    weights = _actor(state.weights, file)
    require_finite(weights, file)
    with reading(file.name):
        signature = Signature(
            vector=weights["body.0.weight"].shape[1],
            others=(),
            continuous=len(weights.get("mu.bias", ())),
            branches=tuple(len(part["bias"]) for part in _numbered(weights, "branch")),
            memory=2 * weights["lstm.weight_hh"].shape[1] if "lstm.weight_hh" in weights else 0,
            squashed="log_sigma.weight" in weights,
            raw_mean=any("_body_endoder" in key for key in state.weights),
            normalised=bool(_numbered(weights, "normaliser")),
        )
    return Network(signature, weights, partial(_build, weights, signature, state.clipped))


def _actor(saved: Weights, file: File) -> Weights:
    weights, unknown = {}, {}
    for key, value in saved.items():
        # Names without a dot are constants for the export.
        if "." in key and not key.startswith(_CRITIC):
            pattern = next((pattern for pattern in _RENAMED if re.match(pattern, key)), None)
            if pattern is None:
                unknown[key] = value
            else:
                weights[re.sub(pattern, _RENAMED[pattern], key, count=1)] = value
    if unknown or "body.0.weight" not in weights:
        raise BadInput(
            f"{file} has layers that are not rebuilt from a .pt file, such as those for cameras, attention "
            f"or goal signals ({list_shapes(unknown or saved, 3)}). Add the .onnx file of the same run."
        )
    return weights


def _numbered(weights: Weights, part: str) -> list[Weights]:
    numbers = sorted({int(key.split(".")[0]) for key in under(weights, f"{part}.")})
    return [under(weights, f"{part}.{number}.") for number in numbers]


def _normaliser(on: Backend, sensors: list[Weights]) -> Layer:
    mean = on.put(np.concatenate([one["running_mean"] for one in sensors]))
    # What is stored as the variance is the sum of squares.
    variances = [one["running_variance"] / np.float32(one["normalization_steps"]) for one in sensors]
    deviation = on.put(np.sqrt(np.concatenate(variances)))
    return lambda x: on.xp.clip((x - mean) / deviation, -5, 5)


def _joined(on: Backend, layers: list[Weights]) -> Layer:
    return linear(on, *(np.concatenate([layer[key] for layer in layers]) for key in ("weight", "bias")))


def _deviation(on: Backend, weights: Weights) -> Layer:
    if "log_sigma" in weights:
        constant = on.put(np.exp(weights["log_sigma"]))
        return lambda x: constant
    log_sigma = _joined(on, [under(weights, "log_sigma.")])
    return lambda x: on.xp.exp(on.xp.clip(log_sigma(x), -20, 2))


def _build(weights: Weights, signature: Signature, clipped: bool, device: str, raw_mean: bool) -> Forward:
    on = backend_for(device)
    layers = [_normaliser(on, _numbered(weights, "normaliser"))] if signature.normalised else []
    for layer in _numbered(weights, "body"):
        layers += [linear(on, layer["weight"], layer["bias"]), activation(on, "silu")]
    body = chain(*layers)
    if signature.memory:
        lstm = under(weights, "lstm.")
        cell = LSTMCell(on, lstm["weight_ih"], lstm["weight_hh"], lstm["bias_ih"] + lstm["bias_hh"])
    if signature.continuous:
        mean, deviation = _joined(on, [under(weights, "mu.")]), _deviation(on, weights)
    if signature.branches:
        branches = _joined(on, _numbered(weights, "branch"))

    def continuous(hidden: Tensor, streams: Streams | None) -> np.ndarray:
        action = mean(hidden)
        if streams is not None:
            action = action + deviation(hidden) * on.put(streams.normal(signature.continuous))
        if signature.squashed:
            return on.get(action if raw_mean else on.xp.tanh(action))
        return on.get(on.xp.clip(action, -3, 3) / 3 if clipped else action)

    def forward(inputs: Inputs, streams: Streams | None) -> Outputs:
        hidden, memory = body(on.put(inputs.vector)), inputs.memory
        if signature.memory:
            before = on.put(memory) if isinstance(memory, np.ndarray) else memory
            hidden, kept = cell(hidden, (before[:, : cell.width], before[:, cell.width :]))
            memory = on.xp.concatenate([hidden, kept], 1)
        return Outputs(
            continuous(hidden, streams) if signature.continuous else None,
            np.where(inputs.masks > 0, on.get(branches(hidden)), -1e8) if signature.branches else None,
            memory,
        )

    return forward
