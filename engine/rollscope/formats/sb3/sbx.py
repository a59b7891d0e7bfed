"""SBX, the JAX version. Its zip has no `policy.pth`: `data` holds the policy with its Flax parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollscope.checkpoints.weights import WeightReader, Weights, as_weights, named_values, require_finite
from rollscope.errors import USE_OWN_CODE
from rollscope.files.records import Global, Record
from rollscope.files.text import read_json
from rollscope.formats.sb3.architecture import Architecture, Tower
from rollscope.formats.sb3.model import Family, SavedModel, _decode, custom_code, model_from
from rollscope.formats.sb3.runs import Zip
from rollscope.policies.activations import NAMES, Activation
from rollscope.policies.backend import Backend
from rollscope.policies.convolutions import NatureConvolutions
from rollscope.policies.layers import Dense, LayerNorm, batch_norm
from rollscope.policies.residual import Residual
from rollscope.policies.stages import Forward, Stage

_POLICIES: dict[str, tuple[Family, str]] = {
    "sbx.ppo.policies": ("actor-critic", "PPO"),
    "sbx.sac.policies": ("soft-actor", "SAC"),
    "sbx.tqc.policies": ("soft-actor", "TQC"),
    "sbx.crossq.policies": ("soft-actor", "CrossQ"),
    "sbx.td3.policies": ("deterministic-actor", "TD3"),
    "sbx.dqn.policies": ("q-network", "DQN"),
}
_EPSILONS = {"LayerNorm": 1e-6, "BatchNorm": 1e-5, "BatchRenorm": 1e-3}


def read_sbx_model(saved: Zip) -> SavedModel:
    name, data = saved.title, read_json(saved.data)
    policy = _decode(data["policy"], name)
    if policy.name.rpartition(".")[0] not in _POLICIES:
        raise custom_code(name, "policy", policy.name, "SBX")
    family, algorithm = _POLICIES[policy.name.rpartition(".")[0]]
    role = "qf" if family == "q-network" else "actor"
    network, state = policy.attributes[role], policy.attributes[f"{role}_state"].attributes
    for part in filter(None, (network, network.attributes.get("features_extractor"))):
        if not part.name.startswith("sbx."):
            raise custom_code(name, "network", part.name, "SBX")
    weights = {**_parameters(state["params"]), **_parameters(state.get("batch_stats", {}))}
    require_finite(weights, name)
    options = {
        # Until 0.18 at least, PPO's `predict` took its actions for squashed ones.
        "squash_output": policy.attributes["_squash_output"],
        "normalize_images": any("Conv_0." in key for key in weights),
        "batch_norm": network.attributes.get("use_batch_norm", True),
    }
    activation = _activation(network.attributes.get("activation_fn"), name)
    data = {**data, "policy_kwargs": options}
    return model_from(data, name, family, algorithm, policy.name, activation, weights)


def _parameters(tree: Any) -> Weights:
    # Flax used to freeze its dictionaries.
    tree = tree.args[0] if isinstance(tree, Record) and tree.args else tree
    return {key.removeprefix("params."): value for key, value in as_weights(named_values(tree)).items()}


def _activation(function: Global | Record | None, name: str) -> str:
    """JAX's functions are pickled by name, or as the objects that compile or differentiate them."""
    if function is None:
        return "relu"
    state: Mapping[str, Any] = function.attributes if isinstance(function, Record) else {}
    own = state.get("__name__") or state.get("function_name") or function.short_name
    if not re.match(r"jax|flax", function.name) or own.replace("_", "") not in NAMES:
        raise custom_code(name, "activation", own, "SBX")
    return own.replace("_", "")


@dataclass(frozen=True)
class _TanhGelu:
    """JAX's GELU is this approximation by default."""

    def build(self, on: Backend) -> Forward:
        return lambda x, _: 0.5 * x * (1 + on.xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


class _Reader(WeightReader):
    """Flax numbers the layers of each kind in the order in which they are called."""

    def __init__(self, model: SavedModel) -> None:
        super().__init__(model.weights, f"{model.name} is not a stock SBX policy", USE_OWN_CODE)
        self.activation: Stage = _TanhGelu() if model.activation == "gelu" else Activation(model.activation)

    def linear(self, name: str) -> Dense:
        kernel = self.take(f"{name}.kernel")
        return Dense(
            kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T, self.take(f"{name}.bias")
        )

    def normalisers(self, prefix: str = "") -> list[Stage]:
        stages: list[Stage] = []
        for kind, epsilon in _EPSILONS.items():
            for name in (f"{prefix}{kind}_{number}" for number in self.numbers(f"{prefix}{kind}_")):
                scale, bias = self.take(f"{name}.scale"), self.take(f"{name}.bias")
                if kind == "LayerNorm":
                    stages.append(LayerNorm(scale, bias, epsilon))
                else:
                    moments = self.take(f"{name}.mean"), self.take(f"{name}.var")
                    stages.append(batch_norm(scale, bias, *moments, epsilon))
        return stages

    def block(self, prefix: str) -> Residual:
        first, second = (self.linear(f"{prefix}Dense_{number}") for number in (0, 1))
        return Residual([*self.normalisers(prefix), first, self.activation, second])

    def convolutions(self, prefix: str, activation: str) -> list[Stage]:
        kernels, dense = [self.linear(f"{prefix}Conv_{n}") for n in range(3)], self.linear(f"{prefix}Dense_0")
        if activation == "gelu":
            raise self.mismatch("its convolutions have JAX's GELU")
        # Flax flattens the maps with their channels last.
        weight = dense.weight.reshape(dense.outputs, -1, kernels[-1].outputs).swapaxes(1, 2)
        reordered = Dense(weight.reshape(dense.outputs, -1), dense.bias)
        return [NatureConvolutions(kernels, activation), reordered, self.activation]


def sbx_architecture(model: SavedModel) -> Architecture:
    named = _Reader(model)
    # Before it had a module of its own, the Q-network's NatureCNN took the first numbers.
    prefix = "NatureCNN_0." if named.has("NatureCNN_0.") else ""
    seeing = named.convolutions(prefix, model.activation) if named.has(f"{prefix}Conv_0.") else []
    linear = [named.linear(f"Dense_{number}") for number in named.numbers("Dense_")]
    linear = linear[1:] if seeing and not prefix else linear
    deviation = [linear.pop()] if model.family == "soft-actor" else None
    *hidden, head = linear
    normalisers = named.normalisers()
    blocks = [named.block(f"SimbaResidualBlock_{number}.") for number in named.numbers("SimbaResidualBlock_")]
    if blocks:
        layers = [*normalisers[:-1], *hidden, *blocks, *normalisers[-1:]]
    else:
        # Without batch normalisation, CrossQ still holds one such layer, whose output it drops.
        normalisers = normalisers if model.options["batch_norm"] else []
        if len(normalisers) not in (0, len(hidden) + 1):
            raise named.mismatch("its layers and their normalisers do not alternate")
        layers = normalisers[:1]
        for depth, dense in enumerate(hidden, 1):
            layers += [dense, named.activation, *normalisers[depth : depth + 1]]
    log_std = named.optional("log_std")
    actor = Tower({None: seeing} if seeing else {}, layers, [head])
    return Architecture(actor, named.finish(r"\.(r_max|d_max|steps)$"), (), log_std, deviation)
