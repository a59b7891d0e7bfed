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

from rollscope.formats.rllib.inputs import leaves
from rollscope.formats.rllib.memory import Attention, Gate, Lstm, Unit
from rollscope.formats.rllib.network import (
    Family,
    Mismatch,
    Network,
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
from rollscope.formats.rllib.stages import Activation, Branches, Conv, Dense, Norm, QValues, Stage, Vision

_RELU = Activation("relu")
_NORM_EPSILON = 1e-3

# Layers from input to output, as (name, outputs if the settings tell). None is a layer without weights.
Chain = Sequence[tuple[str, int | None] | None]


class _Sequence:
    """Hands out weights in order."""

    def __init__(self, saved: SavedPolicy) -> None:
        weights = saved.weights
        self.left = list(weights.items()) if isinstance(weights, dict) else [("", one) for one in weights]
        self.shapes = [value.shape for _, value in self.left]
        self.taken = 0

    def take(self, dimensions: int, layer: str = "", *, acting: bool = True) -> np.ndarray:
        if not self.left:
            raise Mismatch("it has too few weights")
        name, value = self.left.pop(0)
        # TensorFlow numbers a name that it has used before.
        if value.ndim != dimensions or (name and not re.search(rf"(^|/){layer or '.*'}(_\d+)?(/|$)", name)):
            raise Mismatch(f"{name or list(value.shape)} is not where its settings would put it")
        self.taken += value.size * acting
        return value

    def layer(self, name: str = "", outputs: int | None = None, *, acting: bool = True) -> Dense:
        """A convolution's kernel comes as [out, in, height, width]."""
        kernel = self.take(4 if name.startswith("conv") else 2, name, acting=acting)
        bias = self.take(1, name, acting=acting)
        if len(bias) != kernel.shape[-1] or outputs not in (None, len(bias)):
            raise Mismatch(f"a layer has {kernel.shape[-1]} outputs where its settings give {outputs}")
        return Dense(kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T, bias)

    def norm(self) -> Norm:
        return Norm(self.take(1), self.take(1), _NORM_EPSILON)

    def model(self, policy: Chain, value: Chain, shared: bool) -> list[Dense]:
        """The policy's layers. Keras lists a model's layers by their distance from its outputs."""
        places = [(place - len(policy), False, layer) for place, layer in enumerate(policy)]
        places += [(place - len(value) * (not shared), True, layer) for place, layer in enumerate(value)]
        layers = [
            (self.layer(*layer, acting=not is_value), is_value)
            for _, is_value, layer in sorted(places, key=lambda one: one[:2])
            if layer
        ]
        return [layer for layer, is_value in layers if not is_value]

    def require_used(self) -> None:
        """Early versions of DQN save the target network after the acting one."""
        used = len(self.shapes) - len(self.left)
        if self.left and self.shapes[used:] != self.shapes[:used]:
            raise Mismatch(f"it has {len(self.left)} more weights than its settings imply")


def read_keras(saved: SavedPolicy, families: Sequence[Family]) -> Network:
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


def read_keras_frame_stack(saved: SavedPolicy) -> Network:
    weights = _Sequence(saved)
    first, second, logits = (weights.layer("dense") for _ in range(3))
    weights.layer("dense", 1, acting=False)
    weights.require_used()
    inputs = frame_stack_inputs(saved.model)
    return Network("actor-critic", (first, _RELU, second, _RELU), (logits,), weights.taken, inputs=inputs)


def _read(saved: SavedPolicy, family: Family, shared: bool) -> Network:
    weights, space = _Sequence(saved), saved.observation_space
    if family == "sac":
        actor = _actor(weights, {**actor_model_of(saved), "vf_share_layers": shared}, space)
        if () not in weights.shapes:
            raise Mismatch("it lacks SAC's temperature")
        return Network(family, tuple(actor), (), weights.taken)

    model = {**model_of(saved), "vf_share_layers": shared}
    hiddens = saved.config.get("hiddens", [256]) if family == "dqn" else []
    model["no_final_linear"] = bool(hiddens) or model.get("no_final_linear")
    is_wrapped = bool(model.get("use_lstm") or model.get("use_attention"))
    encoder = _trunk(weights, model, space, logits=not is_wrapped)
    memory: Lstm | Attention | None = None
    head: list[Stage] = []
    if model.get("use_lstm"):
        memory = Lstm(weights.take(2, "lstm").T, weights.take(2, "lstm").T, weights.take(1, "lstm"))
    elif is_wrapped:
        memory = _attention(weights, model)
    if memory:
        head.append(weights.layer())
        weights.layer("", 1, acting=False)
    noisy = family == "dqn" and bool(saved.config.get("noisy"))
    if hiddens or noisy:
        advantage = _q_branch(weights, hiddens, saved.config)
        value = _q_branch(weights, hiddens, saved.config) if saved.config.get("dueling", True) else None
        head.append(QValues(advantage, value, support_of(saved.config)))
    elif family == "dqn" and len(weights.left) == 2:
        # A state value without hidden layers moves every action's score alike.
        weights.layer("", 1, acting=False)
    weights.require_used()
    recall = recall_for(memory, model)
    return Network(family, tuple(encoder), tuple(head), weights.taken, memory, recall, noisy=noisy)


def _trunk(weights: _Sequence, model: Config, space: Space[Any] | None, logits: bool) -> list[Stage]:
    parts = [leaf for _, leaf in leaves(space, sort=False)] if space else []
    is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
    if is_nested and any(len(leaf.shape or ()) > 1 for leaf in parts):
        return _complex(weights, model, parts, logits)
    if weights.left and weights.left[0][1].ndim == 4:
        return _vision(weights, model, space, logits)
    if space and len(space.shape or ()) == 2 and logits:
        # Which network takes a matrix depends on the version. The plain one has fewer layers.
        layers = 2 * len(model["fcnet_hiddens"]) + 2 * len(model["post_fcnet_hiddens"]) + 4
        if len(weights.left) == 2 * layers:
            return _complex(weights, model, parts, logits)
    return _fully_connected(weights, model, logits)


def _fully_connected(weights: _Sequence, model: Config, logits: bool) -> list[Stage]:
    hiddens = [*model["fcnet_hiddens"], *model["post_fcnet_hiddens"]]
    log_std = weights.take(1, "log_std") if model.get("free_log_std") else None
    ends_active = not logits or model.get("no_final_linear")
    policy: list[Any] = [(f"fc_{number}", size) for number, size in enumerate(hiddens, 1)]
    if logits:
        policy = [*(policy[:-1] if ends_active else policy), ("fc_out", None)]
    shared = model["vf_share_layers"]
    value = [] if shared else [(f"fc_value_{number}", size) for number, size in enumerate(hiddens, 1)]
    layers = weights.model(policy + [None] * (log_std is not None), [*value, ("value_out", 1)], shared)
    if log_std is not None:
        layers[-1] = layers[-1].with_log_std(log_std)
    return _activated(layers, activation_in(model, "fcnet_activation", keras=True), ends_active)


def _vision(weights: _Sequence, model: Config, space: Space[Any] | None, logits: bool) -> list[Stage]:
    size, post = image_size(space), list(model["post_fcnet_hiddens"])
    count = len(model.get("conv_filters") or ()) or {(10, 10): 2, (64, 64): 4}.get(size or (0, 0), 3)
    ends_active = not logits or model.get("no_final_linear")
    policy: list[Any] = [(f"conv{number}", None) for number in range(1, count + 1)]
    if not logits:
        policy.append(None)
    else:
        policy = [*(policy[:-1] if ends_active else policy), ("conv_out", None)]
    policy += [("post_fcnet", None)] * len(post)
    shared = model["vf_share_layers"]
    value: list[Any] = [("conv_value", None)] * count + [("conv_value_out", 1), None]
    layers = weights.model(policy, [("value_out", 1)] if shared else value, shared)

    inner: list[Stage] = []
    for number, (layer, stride) in enumerate(zip(layers, strides(model, size, count), strict=False), 1):
        inner.append(Conv(layer.weight, layer.bias, stride, "valid" if number == count else "same"))
        inner += activation_in(model, "conv_activation", keras=True)
    dense = [Dense(layer.weight.reshape(len(layer.weight), -1), layer.bias) for layer in layers[count:]]
    after = _activated(dense, activation_in(model, "post_fcnet_activation", keras=True), ends_active)
    return [Vision(size, tuple(inner), channels_last=True), *after]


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
        Branches(widths, tuple(tuple(networks[number]) for number in sorted(networks))),
        *_fully_connected(weights, after, False),
        *(weights.model([("logits", None)], [("value_out", 1)], shared=True) if logits else ()),
    ]


def _activated(layers: Sequence[Dense], activation: list[Stage], ends_active: object) -> list[Stage]:
    stages = [stage for layer in layers for stage in (layer, *activation)]
    return stages if ends_active else stages[: len(stages) - len(activation)]


def _attention(weights: _Sequence, model: Config) -> Attention:
    def gate() -> Gate:
        return Gate(*(weights.take(dimensions) for dimensions in (2, 2, 2, 2, 2, 2, 1)))

    def unit() -> Unit:
        biases = weights.take(2), weights.take(2)
        project, output, positions = (Dense(weights.take(2).T) for _ in range(3))
        norm, first_gate = weights.norm(), gate()
        network = (weights.norm(), weights.layer(), _RELU, weights.layer(), _RELU)
        return Unit(*biases, project, output, positions, norm, first_gate, network, gate())

    embedding = weights.layer()
    units = tuple(unit() for _ in range(model["attention_num_transformer_units"]))
    return Attention(embedding, units, history_length(model["attention_memory_inference"]))


def _q_branch(weights: _Sequence, hiddens: Sequence[int], config: Config) -> tuple[Stage, ...]:
    def layer(outputs: int | None) -> Dense:
        if config.get("noisy"):
            weights.layer("", outputs, acting=False)
        return weights.layer("", outputs)

    has_norms = as_dict(config.get("exploration_config")).get("type") == "ParameterNoise"
    stages: list[Stage] = []
    for size in hiddens:
        stages += [layer(size), _RELU, *([weights.norm()] if has_norms and not config.get("noisy") else [])]
    return (*stages, layer(None))


def _actor(weights: _Sequence, model: Config, space: Space[Any] | None) -> list[Stage]:
    # Up to Ray 1.2, an unused value layer comes first, and the actor is a plain stack.
    if weights.shapes[1:2] != [(1,)]:
        return _trunk(weights, model, space, logits=True)
    weights.layer("value_out", 1, acting=False)
    layers = [
        *(weights.layer("action", size) for size in model["fcnet_hiddens"]),
        weights.layer("action_out"),
    ]
    return _activated(layers, activation_in(model, "fcnet_activation", keras=True), ends_active=False)
