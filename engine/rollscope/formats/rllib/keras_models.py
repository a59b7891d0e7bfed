"""The stock TensorFlow models of the Policy API.

Eager mode saves weights without names, in the order in which graph mode saves them with names. So both are
read by position, from the order that the settings imply, and every shape and every name there is must agree.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.weights import Mismatch, WeightReader, count
from rollscope.formats.rllib.network import (
    Family,
    StockModel,
    activation_in,
    actor_model_of,
    frame_stack_inputs,
    history_length,
    image_size,
    model_of,
    recall_for,
    strides,
    support_of,
)
from rollscope.formats.rllib.saved import Config, SavedPolicy
from rollscope.formats.rllib.serialised import as_dict
from rollscope.policies.activations import RELU
from rollscope.policies.convolutions import Conv, Vision
from rollscope.policies.flattening import leaves
from rollscope.policies.layers import Dense, LayerNorm, Parallel, QValues, perceptron
from rollscope.policies.memory import LSTM, AttentionUnit, ResidualGate
from rollscope.policies.stages import Stage, Stages

_NORM_EPSILON = 1e-3

# Layers from input to output, as (name, outputs if the settings tell). None is a layer without weights.
Chain = Sequence[tuple[str, int | None] | None]


class _Sequence(WeightReader):
    """Hands out weights in order."""

    def __init__(self, saved: SavedPolicy) -> None:
        super().__init__(saved.named_weights)
        self.left = list(self.weights)
        self.shapes = [value.shape for value in self.weights.values()]

    def next(self, dimensions: int, layer: str = "", *, acting: bool = True) -> np.ndarray:
        if not self.left:
            raise Mismatch("it has too few weights")
        key = self.left.pop(0)
        name, value = "" if key.startswith("#") else key, self.weights[key]
        # TensorFlow numbers a name that it has used before.
        if value.ndim != dimensions or (name and not re.search(rf"(^|/){layer or '.*'}(_\d+)?(/|$)", name)):
            raise Mismatch(f"{name or list(value.shape)} is not where its settings would put it")
        return self.take(key) if acting else self.weights[key]

    def next_layer(self, name: str = "", outputs: int | None = None, *, acting: bool = True) -> Dense:
        """A convolution's kernel comes as [out, in, height, width]."""
        kernel = self.next(4 if name.startswith("conv") else 2, name, acting=acting)
        bias = self.next(1, name, acting=acting)
        if len(bias) != kernel.shape[-1] or outputs not in (None, len(bias)):
            raise Mismatch(f"a layer has {kernel.shape[-1]} outputs where its settings give {outputs}")
        return Dense(kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T, bias)

    def norm(self) -> LayerNorm:
        return LayerNorm(self.next(1), self.next(1), _NORM_EPSILON)

    def model(self, policy: Chain, value: Chain, shared: bool) -> list[Dense]:
        """The policy's layers. Keras lists a model's layers by their distance from its outputs."""
        places = [(place - len(policy), False, layer) for place, layer in enumerate(policy)]
        places += [(place - len(value) * (not shared), True, layer) for place, layer in enumerate(value)]
        layers = [
            (self.next_layer(*layer, acting=not is_value), is_value)
            for _, is_value, layer in sorted(places, key=lambda one: one[:2])
            if layer
        ]
        return [layer for layer, is_value in layers if not is_value]

    def finish(self, not_acting: str | None = None) -> int:
        """Early versions of DQN save the target network after the acting one."""
        used = len(self.shapes) - len(self.left)
        if self.left and self.shapes[used:] != self.shapes[:used]:
            raise Mismatch(f"it has {len(self.left)} more weights than its settings imply")
        return count(self.taken)


def read_keras(saved: SavedPolicy, families: Sequence[Family]) -> StockModel:
    """As the first of the families that fits."""
    if saved.model.get("use_attention") and isinstance(saved.weights, list):
        # Eager mode gives these variables one name, and RLlib keeps one variable for each name.
        raise Mismatch('under framework="tf2", RLlib does not save the gates of its attention network')
    problems = []
    for family in families:
        # Whether the critic shares layers has a default for each algorithm, and Ray 1.x saves no defaults.
        for shared in (True, False):
            try:
                return _read(saved, family, shared)
            except Mismatch as problem:
                problems.append(problem)
    raise problems[0]


def read_keras_frame_stack(saved: SavedPolicy) -> StockModel:
    weights = _Sequence(saved)
    first, second, logits = (weights.next_layer("dense") for _ in range(3))
    weights.next_layer("dense", 1, acting=False)
    inputs = frame_stack_inputs(saved.model)
    return StockModel("actor-critic", (first, RELU, second, RELU), (logits,), weights.finish(), inputs=inputs)


def _read(saved: SavedPolicy, family: Family, shared: bool) -> StockModel:
    weights, space = _Sequence(saved), saved.observation_space
    if family == "sac":
        actor = _actor(weights, {**actor_model_of(saved), "vf_share_layers": shared}, space)
        if () not in weights.shapes:
            raise Mismatch("it lacks SAC's temperature")
        weights.left.clear()  # The critics and the temperature, which follow the actor.
        return StockModel(family, actor, (), weights.finish())

    model = {**model_of(saved), "vf_share_layers": shared}
    hiddens = saved.config.get("hiddens", [256]) if family == "dqn" else []
    model["no_final_linear"] = bool(hiddens) or model.get("no_final_linear")
    is_wrapped = bool(model.get("use_lstm") or model.get("use_attention"))
    encoder = _trunk(weights, model, space, logits=not is_wrapped)
    memory: Stages = ()
    head: list[Stage] = []
    if model.get("use_lstm"):
        kernel, recurrent, bias = (weights.next(dimensions, "lstm") for dimensions in (2, 2, 1))
        memory = [LSTM(Dense(kernel.T, bias), Dense(recurrent.T))]
    elif is_wrapped:
        memory = _attention(weights, model)
    if memory:
        head.append(weights.next_layer())
        weights.next_layer("", 1, acting=False)
    noisy = family == "dqn" and bool(saved.config.get("noisy"))
    if hiddens or noisy:
        advantage = _q_branch(weights, hiddens, saved.config)
        value = _q_branch(weights, hiddens, saved.config) if saved.config.get("dueling", True) else None
        head.append(QValues(advantage, value, support_of(saved.config)))
    elif family == "dqn" and len(weights.left) == 2:
        # A state value without hidden layers moves every action's score alike.
        weights.next_layer("", 1, acting=False)
    recall = recall_for(memory, model)
    return StockModel(family, encoder, head, weights.finish(), memory, recall, noisy=noisy)


def _trunk(weights: _Sequence, model: Config, space: Space[Any] | None, logits: bool) -> list[Stage]:
    parts = leaves(space) if space else []
    is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
    if is_nested and any(len(leaf.shape or ()) > 1 for leaf in parts):
        return _complex(weights, model, parts, logits)
    if weights.left and weights.dimensions(weights.left[0]) == 4:
        return _vision(weights, model, space, logits)
    if space and len(space.shape or ()) == 2 and logits:
        # Which network takes a matrix depends on the version. The plain one has fewer layers.
        layers = 2 * len(model["fcnet_hiddens"]) + 2 * len(model["post_fcnet_hiddens"]) + 4
        if len(weights.left) == 2 * layers:
            return _complex(weights, model, parts, logits)
    return _fully_connected(weights, model, logits)


def _fully_connected(weights: _Sequence, model: Config, logits: bool) -> list[Stage]:
    hiddens = [*model["fcnet_hiddens"], *model["post_fcnet_hiddens"]]
    log_std = weights.next(1, "log_std") if model.get("free_log_std") else None
    ends_active = not logits or model.get("no_final_linear")
    policy: list[Any] = [(f"fc_{number}", size) for number, size in enumerate(hiddens, 1)]
    if logits:
        policy = [*(policy[:-1] if ends_active else policy), ("fc_out", None)]
    shared = model["vf_share_layers"]
    value = [] if shared else [(f"fc_value_{number}", size) for number, size in enumerate(hiddens, 1)]
    layers = weights.model(policy + [None] * (log_std is not None), [*value, ("value_out", 1)], shared)
    if log_std is not None:
        layers[-1] = layers[-1].with_constants(log_std)
    return _activated(layers, activation_in(model, "fcnet_activation", keras=True), ends_active)


def _vision(weights: _Sequence, model: Config, space: Space[Any] | None, logits: bool) -> list[Stage]:
    size, post = image_size(space), list(model["post_fcnet_hiddens"])
    depth = len(model.get("conv_filters") or ()) or {(10, 10): 2, (64, 64): 4}.get(size or (0, 0), 3)
    ends_active = not logits or model.get("no_final_linear")
    policy: list[Any] = [(f"conv{number}", None) for number in range(1, depth + 1)]
    if not logits:
        policy.append(None)
    else:
        policy = [*(policy[:-1] if ends_active else policy), ("conv_out", None)]
    policy += [("post_fcnet", None)] * len(post)
    shared = model["vf_share_layers"]
    value: list[Any] = [("conv_value", None)] * depth + [("conv_value_out", 1), None]
    layers = weights.model(policy, [("value_out", 1)] if shared else value, shared)

    inner: list[Stage] = []
    for number, (layer, stride) in enumerate(zip(layers, strides(model, size, depth), strict=False), 1):
        inner.append(Conv(layer, stride, "valid" if number == depth else "same"))
        inner += activation_in(model, "conv_activation", keras=True)
    dense = [Dense(layer.weight.reshape(len(layer.weight), -1), layer.bias) for layer in layers[depth:]]
    after = _activated(dense, activation_in(model, "post_fcnet_activation", keras=True), ends_active)
    return [Vision(size, inner, channels_last=True), *after]


def _complex(weights: _Sequence, model: Config, parts: Sequence[Space[Any]], logits: bool) -> list[Stage]:
    def kind(number: int) -> int:
        is_discrete = isinstance(parts[number], spaces.Discrete | spaces.MultiDiscrete)
        return 0 if len(parts[number].shape or ()) == 3 else 1 if is_discrete else 2

    branch = {**model, "post_fcnet_hiddens": [], "vf_share_layers": False, "free_log_std": False}
    networks = {
        number: _fully_connected(weights, branch, False)
        if kind(number)
        else _vision(weights, branch, parts[number], False)
        for number in sorted(range(len(parts)), key=kind)
    }
    widths = tuple(map(spaces.flatdim, parts))
    after = {**branch, "fcnet_hiddens": [], "post_fcnet_hiddens": model["post_fcnet_hiddens"]}
    return [
        Parallel([networks[number] for number in sorted(networks)], widths),
        *_fully_connected(weights, after, False),
        *(weights.model([("logits", None)], [("value_out", 1)], shared=True) if logits else ()),
    ]


def _activated(layers: Sequence[Dense], activation: list[Stage], ends_active: object) -> list[Stage]:
    return perceptron(layers, activation) + (activation if layers and ends_active else [])


def _attention(weights: _Sequence, model: Config) -> Stages:
    def gate() -> ResidualGate:
        return ResidualGate(*(weights.next(dimensions) for dimensions in (2, 2, 2, 2, 2, 2, 1)))

    def unit() -> AttentionUnit:
        biases = weights.next(2), weights.next(2)
        project, output, positions = (Dense(weights.next(2).T) for _ in range(3))
        norm, first_gate = weights.norm(), gate()
        network = (weights.norm(), weights.next_layer(), RELU, weights.next_layer(), RELU)
        memory = history_length(model["attention_memory_inference"])
        return AttentionUnit(*biases, project, output, positions, norm, first_gate, network, gate(), memory)

    return [weights.next_layer(), *(unit() for _ in range(model["attention_num_transformer_units"]))]


def _q_branch(weights: _Sequence, hiddens: Sequence[int], config: Config) -> tuple[Stage, ...]:
    def layer(outputs: int | None) -> Dense:
        if config.get("noisy"):
            weights.next_layer("", outputs, acting=False)
        return weights.next_layer("", outputs)

    has_norms = as_dict(config.get("exploration_config")).get("type") == "ParameterNoise"
    stages: list[Stage] = []
    for size in hiddens:
        stages += [layer(size), RELU, *([weights.norm()] if has_norms and not config.get("noisy") else [])]
    return (*stages, layer(None))


def _actor(weights: _Sequence, model: Config, space: Space[Any] | None) -> list[Stage]:
    # Up to Ray 1.2, an unused value layer comes first, and the actor is a plain stack.
    if weights.shapes[1:2] != [(1,)]:
        return _trunk(weights, model, space, logits=True)
    weights.next_layer("value_out", 1, acting=False)
    layers = [
        *(weights.next_layer("action", size) for size in model["fcnet_hiddens"]),
        weights.next_layer("action_out"),
    ]
    return perceptron(layers, activation_in(model, "fcnet_activation", keras=True))
