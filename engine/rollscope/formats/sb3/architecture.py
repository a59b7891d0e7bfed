"""Sorts a model's weights into networks, without computing anything."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rollscope.checkpoints.weights import Weights, count, list_shapes, under
from rollscope.errors import BadInput
from rollscope.formats.sb3.model import EXPORT, Model
from rollscope.formats.sb3.observations import Part

NATURE_STRIDES = {"cnn.0": 4, "cnn.2": 2, "cnn.4": 1}
_NATURE_KEYS = {f"{layer}.{kind}" for layer in (*NATURE_STRIDES, "linear.0") for kind in ("weight", "bias")}
# Copies that only training uses. Since 1.7 an actor-critic stores a shared extractor under three names.
_UNUSED = re.compile(r"(\w+_target|features_extractor)\.")


@dataclass(frozen=True)
class Dense:
    weight: np.ndarray
    bias: np.ndarray | None
    activated: bool


@dataclass(frozen=True)
class Rescale:
    """CrossQ's batch renormalisation, frozen at its running statistics."""

    scale: np.ndarray
    offset: np.ndarray


Layers = tuple[Dense | Rescale, ...]


@dataclass(frozen=True)
class Network:
    """Features from each part of the observation, then any LSTM layers, the body and the head."""

    convolutions: Mapping[str | None, Weights]
    """The NatureCNN of each part that has one. The other parts are flattened."""
    body: Layers
    head: Layers
    lstm: tuple[Weights, ...] = ()


@dataclass(frozen=True)
class Architecture:
    actor: Network
    critics: tuple[Network, ...] = ()
    log_std: np.ndarray | Layers | None = None
    """One value per action, gSDE's [features, actions or 1], or a layer on the actor's body."""
    noise_body: Layers | None = None
    """Until 1.2, `sde_net_arch` gave gSDE features of its own."""
    parameters: int = 0

    @property
    def uses_sde(self) -> bool:
        return isinstance(self.log_std, np.ndarray) and self.log_std.ndim == 2


class _Sorter:
    """Hands out weights by prefix, and remembers what is left: any of that would be a layer skipped."""

    def __init__(self, model: Model, parts: Sequence[Part]) -> None:
        self._model, self._parts = model, parts
        self.left = dict(model.weights)
        self.taken = 0

    def has(self, prefix: str) -> bool:
        return any(key.startswith(prefix) for key in self._model.weights)

    def take(self, prefix: str) -> Weights:
        weights = under(self._model.weights, prefix)
        self.taken += count(weights)
        for key in weights:
            self.left.pop(prefix + key, None)
        return weights

    def array(self, key: str) -> np.ndarray | None:
        return self.take(key).get("")

    def refuse(self, weights: Weights) -> BadInput:
        return BadInput(
            f"{self._model.name} has layers that a stock {self._model.algorithm} policy lacks "
            f"({list_shapes(weights, 4)}). {EXPORT}"
        )

    def layers(self, prefix: str, *, output: bool = False) -> Layers:
        """A `Sequential` or a bare `Linear`. An activation follows each linear layer but an output."""
        weights = self.take(prefix)
        indices = sorted({int(key.partition(".")[0]) for key in weights if key[0].isdigit()})
        modules = [under(weights, f"{index}.") for index in indices] or ([weights] if weights else [])
        layers: list[Dense | Rescale] = []
        position = 0
        for index, module in zip(indices or [0], modules, strict=False):
            if index != position:
                raise self.refuse({prefix + key: value for key, value in weights.items()})
            if "ra_mean" in module:
                epsilon = self._model.options.get("batch_norm_eps", 0.001)
                scale = module["scale"] / np.sqrt(module["ra_var"].astype(float) + epsilon)
                layers.append(Rescale(scale, module["bias"] - scale * module["ra_mean"]))
                position += 1
            elif module.keys() - {"bias"} == {"weight"} and module["weight"].ndim == 2:
                layers.append(Dense(module["weight"], module.get("bias"), activated=True))
                position += 2
            else:
                raise self.refuse({prefix + key: value for key, value in weights.items()})
        if output:
            if not layers or not isinstance(layers[-1], Dense):
                raise BadInput(f"{self._model.name} has no {prefix[:-1]} among its weights. {EXPORT}")
            layers[-1] = replace(layers[-1], activated=False)
        return tuple(layers)

    def convolutions(self, prefix: str) -> dict[str | None, Weights]:
        found = {}
        for part in self._parts:
            weights = self.take(prefix if part.key is None else f"{prefix}extractors.{part.key}.")
            if weights and weights.keys() != _NATURE_KEYS:
                raise self.refuse(weights)
            if weights:
                found[part.key] = weights
        return found

    def lstm(self, prefix: str) -> tuple[Weights, ...]:
        weights = self.take(prefix)
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        layers = tuple(
            {name: weights[key] for name in names if (key := f"{name}_l{layer}") in weights}
            for layer in range(sum(key.startswith("weight_ih_l") for key in weights))
        )
        if sum(map(len, layers)) != len(weights) or not all(layers):
            raise self.refuse(weights)
        return layers


def architecture_of(model: Model, parts: Sequence[Part]) -> Architecture:
    sorter = _Sorter(model, parts)
    match model.family:
        case "actor-critic":
            architecture = _actor_critic(sorter, model)
        case "soft-actor" | "deterministic-actor":
            architecture = _off_policy(sorter, model)
        case "q-network":
            name = "quantile_net" if model.algorithm.startswith("QR-DQN") else "q_net"
            features = sorter.convolutions(f"{name}.features_extractor.")
            actor = Network(features, (), sorter.layers(f"{name}.{name}.", output=True))
            architecture = Architecture(actor, parameters=sorter.taken)
        case "search":
            actor = Network({}, (), sorter.layers("action_net.", output=True))
            architecture = Architecture(actor, parameters=sorter.taken)
    if left := {key: value for key, value in sorter.left.items() if not _UNUSED.match(key)}:
        raise sorter.refuse(left)
    return architecture


def _actor_critic(sorter: _Sorter, model: Model) -> Architecture:
    def extractor(side: str) -> dict[str | None, Weights]:
        own = f"{side}_features_extractor."
        return sorter.convolutions(own if sorter.has(own) else "features_extractor.")

    # Until 1.8, `net_arch` could start with layers that the actor and the critic share.
    shared = sorter.layers("mlp_extractor.shared_net.")
    actor = Network(
        extractor("pi"),
        shared + sorter.layers("mlp_extractor.policy_net."),
        sorter.layers("action_net.", output=True),
        sorter.lstm("lstm_actor."),
    )
    log_std = sorter.array("log_std")
    noise_body = _noise_body(sorter, "", model.options.get("sde_net_arch"))
    parameters = sorter.taken
    # A recurrent policy's critic has its own LSTM, shares the actor's, or has a linear layer in its place.
    stand_in = sorter.layers("critic.", output=True) if sorter.has("critic.") else ()
    critic = Network(
        extractor("vf"),
        stand_in + shared + sorter.layers("mlp_extractor.value_net."),
        sorter.layers("value_net.", output=True),
        () if stand_in else sorter.lstm("lstm_critic.") or actor.lstm,
    )
    return Architecture(actor, (critic,), log_std, noise_body, parameters)


def _noise_body(sorter: _Sorter, prefix: str, sde_net_arch: object) -> Layers | None:
    layers = sorter.layers(f"{prefix}sde_features_extractor.")
    return layers if layers or sde_net_arch == [] else None


def _off_policy(sorter: _Sorter, model: Model) -> Architecture:
    actor = Network(
        sorter.convolutions("actor.features_extractor."),
        sorter.layers("actor.latent_pi."),
        sorter.layers("actor.mu.", output=True),
    )
    has_layer = sorter.has("actor.log_std.")
    log_std = sorter.layers("actor.log_std.", output=True) if has_layer else sorter.array("actor.log_std")
    noise_body = _noise_body(sorter, "actor.", model.options.get("sde_net_arch"))
    parameters = sorter.taken
    features = sorter.convolutions("critic.features_extractor.")
    # The critics are `qf0`, `qf1`, …; before 0.8 they were `q1_net` and `q2_net`.
    names = sorted({match[0] for key in model.weights if (match := re.match(r"critic\.q\w+\.", key))})
    critics = tuple(Network(features, (), sorter.layers(name, output=True)) for name in names)
    return Architecture(actor, critics, log_std, noise_body, parameters)
