"""Sorts a model's weights into networks, without computing anything."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.checkpoints.weights import WeightReader, count
from rollscope.errors import USE_OWN_CODE
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.observations import Part
from rollscope.policies.activations import RELU, Activation
from rollscope.policies.convolutions import NatureConvolutions
from rollscope.policies.layers import Dense, batch_norm
from rollscope.policies.stages import Stage, Stages


@dataclass(frozen=True)
class Tower:
    """The actor or a critic: features from each part of the observation, then the layers and the head."""

    convolutions: Mapping[str | None, Stages]
    """The NatureCNN of each part that has one. The other parts are flattened."""
    layers: Stages
    head: Stages


@dataclass(frozen=True)
class Architecture:
    actor: Tower
    parameters: int
    critics: Sequence[Tower] = ()
    log_std: np.ndarray | None = None
    """One value per action, or gSDE's [features, actions or 1]."""
    deviation: Stages | None = None
    """The layer that gives the log standard deviation, or those that give gSDE features of its own."""

    @property
    def uses_sde(self) -> bool:
        return self.log_std is not None and self.log_std.ndim == 2


class _Reader(WeightReader):
    def __init__(self, model: SavedModel, parts: Sequence[Part]) -> None:
        super().__init__(model.weights, f"{model.name} is not a stock {model.algorithm} policy", USE_OWN_CODE)
        self._model, self._parts = model, parts

    def layer(self, name: str, epsilon: float = 1e-5) -> Stage:
        """Beside linear layers, a stock policy has only CrossQ's and imitation's normalisers."""
        if not self.has(f"{name}.ra_mean"):
            return super().layer(name) if name.endswith(".normalize") else self.dense(name)
        self.optional(f"{name}.steps")
        scale, bias, mean, variance = (
            self.take(f"{name}.{p}") for p in ("scale", "bias", "ra_mean", "ra_var")
        )
        return batch_norm(scale, bias, mean, variance, self._model.options.get("batch_norm_eps", 0.001))

    def output(self, name: str) -> list[Stage]:
        return self.sequential(name, [Activation(self._model.activation)])

    def hidden(self, name: str) -> list[Stage]:
        """Layers that end in an activation, and may be absent."""
        stages = self.output(name) if self.has(f"{name}.") else []
        is_open = stages and isinstance(stages[-1], Dense)
        return [*stages, Activation(self._model.activation)] if is_open else stages

    def convolutions(self, prefix: str) -> dict[str | None, Stages]:
        found: dict[str | None, Stages] = {}
        for part in self._parts:
            own = prefix if part.key is None else f"{prefix}extractors.{part.key}."
            if self.has(f"{own}cnn."):
                kernels = [self.dense(f"{own}cnn.{number}", 4) for number in (0, 2, 4)]
                if [kernel.weight.shape[2:] for kernel in kernels] != [(8, 8), (4, 4), (3, 3)]:
                    raise self.mismatch("its convolutions are not NatureCNN's")
                found[part.key] = [NatureConvolutions(kernels), self.dense(f"{own}linear.0"), RELU]
        return found

    def normaliser(self, prefix: str) -> list[Stage]:
        """The layer in imitation's `NormalizeFeaturesExtractor`, if that is the extractor."""
        for counter in ("count", "num_batches", "inv_learning_rate"):
            self.optional(f"{prefix}normalize.{counter}")
        return [self.layer(f"{prefix}normalize")] if self.has(f"{prefix}normalize.") else []

    def tower(self, extractor: str, layers: Stages, head: str) -> Tower:
        return Tower(self.convolutions(extractor), [*self.normaliser(extractor), *layers], self.output(head))

    def noise_features(self, prefix: str, actor: Tower) -> tuple[Tower, Stages | None]:
        """Until 1.2, `sde_net_arch` gave gSDE layers of its own, beside all of the actor's."""
        own = self.hidden(f"{prefix}sde_features_extractor")
        if not own and self._model.options.get("sde_net_arch") != []:
            return actor, None
        return Tower(actor.convolutions, (), [*actor.layers, *actor.head]), own


def architecture_of(model: SavedModel, parts: Sequence[Part]) -> Architecture:
    named = _Reader(model, parts)
    match model.family:
        case "actor-critic":
            architecture = _actor_critic(named)
        case "soft-actor" | "deterministic-actor":
            architecture = _off_policy(named)
        case "q-network":
            name = "quantile_net" if model.algorithm.startswith("QR-DQN") else "q_net"
            actor = named.tower(f"{name}.features_extractor.", (), f"{name}.{name}")
            architecture = Architecture(actor, count(named.taken))
        case "search":
            architecture = Architecture(Tower({}, (), named.output("action_net")), count(named.taken))
    # Copies that only training uses. Since 1.7 an actor-critic stores a shared extractor under three names.
    extractor_acts = model.family == "actor-critic" and not named.has("pi_features_extractor.")
    named.finish(r"^\w+_target\." if extractor_acts else r"^(\w+_target|features_extractor)\.")
    return architecture


def _actor_critic(named: _Reader) -> Architecture:
    def extractor(side: str) -> str:
        own = f"{side}_features_extractor."
        return own if named.has(own) else "features_extractor."

    # Until 1.8, `net_arch` could start with layers that the actor and the critic share.
    shared, memory = named.hidden("mlp_extractor.shared_net"), named.recurrent("lstm_actor")
    layers = [*memory, *shared, *named.hidden("mlp_extractor.policy_net")]
    actor, deviation = named.noise_features("", named.tower(extractor("pi"), layers, "action_net"))
    log_std, parameters = named.optional("log_std"), count(named.taken)
    # A recurrent policy's critic has its own LSTM, shares the actor's, or has a linear layer in its place.
    first = named.output("critic") if named.has("critic.") else named.recurrent("lstm_critic") or memory
    layers = [*first, *shared, *named.hidden("mlp_extractor.value_net")]
    critic = named.tower(extractor("vf"), layers, "value_net")
    return Architecture(actor, parameters, [critic], log_std, deviation)


def _off_policy(named: _Reader) -> Architecture:
    actor = named.tower("actor.features_extractor.", named.hidden("actor.latent_pi"), "actor.mu")
    actor, deviation = named.noise_features("actor.", actor)
    deviation = named.output("actor.log_std") if named.has("actor.log_std.") else deviation
    log_std, parameters = named.optional("actor.log_std"), count(named.taken)
    # The critics are `qf0`, `qf1`, …; before 0.8 they were `q1_net` and `q2_net`.
    names = sorted({match[1] for key in named.weights if (match := re.match(r"(critic\.q\w+)\.", key))})
    critics = [named.tower("critic.features_extractor.", (), name) for name in names]
    return Architecture(actor, parameters, critics, log_std, deviation)
