"""The Q-networks: DQN's, C51's, Rainbow's and QR-DQN's, which may be dueling, and IQN's and FQF's."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from rollscope.formats.tianshou.networks import Reader, Trunk, outputs_of
from rollscope.policies.activations import NAMES, RELU, Activation
from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.layers import Dense, QValues
from rollscope.policies.stages import Forward, NetworkState, Stage, Stages, build

_EVEN_QUANTILES = 32


def q_network(named: Reader, trunk: Trunk) -> tuple[str, list[Stage], int]:
    """The algorithm's name, the layers up to each action's value, and the number of actions."""
    root = named.saved.root
    support, fractions = (_beside(named, name) for name in ("support", "tau_hat"))
    atoms = next((one.size for one in (support, fractions) if one is not None), 1)
    layers, value = list(trunk.layers), None
    if named.has(f"{root}Q."):
        activation = _dueling_activation(named, trunk)
        layers += [trunk.activation] * trunk.is_open
        advantage = named.head(f"{root}Q", activation)
        value = named.head(f"{root}V", activation) if named.has(f"{root}V.") else None
    else:
        advantage = [layers.pop()]
    actions, rest = divmod(outputs_of(advantage), atoms)
    if rest or not actions or (value and outputs_of(value) != atoms):
        raise named.mismatch("it does not show how many of its outputs describe each action")
    if fractions is not None:
        advantage = _mean_of_quantiles(advantage, atoms)
        value = value and _mean_of_quantiles(value, atoms)
    name = "Rainbow" if named.saved.names(r"\.sigma_W$") else "C51"
    name = name if support is not None else "DQN" if fractions is None else "QR-DQN"
    return name, [*layers, QValues(advantage, value, support)], actions


@dataclass(frozen=True)
class _QuantileFunction:
    """From features to each action's mean return, over the quantiles that IQN and FQF embed."""

    embedding: Dense
    head: Stages
    fractions: Dense
    """The logits of how much of the distribution each quantile stands for."""

    def build(self, on: Backend) -> Forward:
        embed, head = build([self.embedding, RELU], on), build(self.head, on)
        propose, waves = self.fractions.build(on), on.put(np.pi * np.arange(1, self.embedding.inputs + 1))

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            shares = on.softmax(propose(x, state))
            middles = shares.cumsum(1) - shares / 2
            embedded = embed(on.xp.cos(middles.reshape(-1, 1) * waves), state).reshape(*shares.shape, -1)
            returns = head((x[:, None] * embedded).reshape(-1, x.shape[1]), state)
            return (shares[:, :, None] * returns.reshape(*shares.shape, -1)).sum(1)

        return forward


def implicit_network(named: Reader, trunk: Trunk) -> tuple[str, list[Stage], int]:
    """As `q_network`. IQN draws its quantiles at random, and is played at evenly spaced ones."""
    root = named.saved.root
    embedding, head = named.dense(f"{root}embed_model.net.0"), named.head(f"{root}last")
    _beside(named, "tau_hat")
    proposers = [key for key in named.weights if re.search(r"(propose|fraction)_model\.net\.weight$", key)]
    even = Dense(np.zeros((_EVEN_QUANTILES, embedding.outputs)))
    fractions = named.dense(proposers[0].removesuffix(".weight")) if proposers else even
    layers = [
        *trunk.layers,
        # The examples give their Net the last hidden size as its `action_shape`.
        *named.ending(trunk, seems_linear=True),
        _QuantileFunction(embedding, head, fractions),
    ]
    return "FQF" if proposers else "IQN", layers, outputs_of(head)


def _beside(named: Reader, name: str) -> np.ndarray | None:
    keys = [key for key in named.weights if re.fullmatch(rf"(\w+\.)*{name}", key)]
    return named.take(keys[0]) if keys else None


def _mean_of_quantiles(layers: Stages, quantiles: int) -> list[Stage]:
    """A mean is linear, so it goes into the last layer."""
    *rest, last = layers
    assert isinstance(last, Dense) and last.bias is not None
    weight = last.weight.reshape(-1, quantiles, last.inputs).mean(1)
    return [*rest, Dense(weight, last.bias.reshape(-1, quantiles).mean(1))]


def _dueling_activation(named: Reader, trunk: Trunk) -> Activation:
    """`dueling_param` sets its own, so ReLU is the default whatever the `Net` has."""
    has_hidden = len(named.numbers(f"{named.saved.root}Q.model.")) > 1
    if not has_hidden or named.saved.modules:
        return RELU
    help = "The activation inside the two dueling heads. Tianshou's default is relu."
    is_usual = trunk.activation == RELU
    answer = named.questions.ask(
        "dueling_activation",
        help,
        NAMES,
        default="relu" if is_usual else None,
        likely=() if is_usual else ("relu", trunk.activation.name),
        unlikely=["tanh"] * is_usual,
    )
    return Activation(answer or "relu")
