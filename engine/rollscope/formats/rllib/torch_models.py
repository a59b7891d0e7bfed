"""The stock torch models of the Policy API, recognised by the names of their weights."""

from __future__ import annotations

from typing import Any

from gymnasium import Space, spaces

from rollscope.checkpoints.weights import Mismatch, WeightReader, Weights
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
from rollscope.policies.activations import RELU, Swish
from rollscope.policies.convolutions import Conv, Vision
from rollscope.policies.flattening import leaves
from rollscope.policies.layers import Dense, Parallel, QValues
from rollscope.policies.memory import AttentionUnit, ResidualGate
from rollscope.policies.stages import Stage, Stages

_NOT_ACTING = (
    r"(^|\.)_value_branch|^value_layer\.|^(twin_)?q_net\.|^log_alpha$|^target_entropy$|\.inverse_freq$"
    # ComplexInputNetwork registers each branch a second time under these.
    r"|^(cnns|one_hot|flatten)\.\d"
    r"|\.sigma_[wb]$"
)


def read_torch(saved: SavedPolicy, weights: Weights) -> StockModel:
    named, model = WeightReader(weights), model_of(saved)
    family: Family = "actor-critic"
    encoder = _trunk(named, "", model, saved.observation_space)
    memory: Stages = _attention(named, model) if named.has("gtrxl.") else named.recurrent("lstm")
    head: list[Stage] = []
    if memory:
        head.append(_slim(named, "_logits_branch"))
    if named.has("advantage_module."):
        family = "dqn"
        value = _q_branch(named, "value_module", "V") if named.has("value_module.") else None
        if value and saved.before_1_5 and support_of(saved.config) is not None:
            raise Mismatch("up to Ray 1.4, dueling distributional Q-values on torch depend on the batch")
        head.append(QValues(_q_branch(named, "advantage_module", "A"), value, support_of(saved.config)))
    elif named.has("action_model."):
        family = "sac"
        encoder += _actor(named, actor_model_of(saved), saved.observation_space)
    if saved.has_defaults and any(isinstance(one, Parallel) and not all(one.branches) for one in encoder):
        raise Mismatch("this version of Ray did not save the layers for the parts of its observation")
    if not encoder and not head:
        raise Mismatch("none of its layers has a stock name")
    noisy = any(key.endswith(".sigma_w") for key in weights)
    recall = recall_for(memory, model)
    return StockModel(family, encoder, head, named.finish(_NOT_ACTING), memory, recall, noisy=noisy)


def read_torch_frame_stack(saved: SavedPolicy, weights: Weights) -> StockModel:
    named = WeightReader(weights)
    encoder = (_slim(named, "layer1"), RELU, _slim(named, "layer2"), RELU)
    head = (_slim(named, "out"),)
    parameters = named.finish(r"^values\._model\.0\.")
    return StockModel("actor-critic", encoder, head, parameters, inputs=frame_stack_inputs(saved.model))


def _slim(named: WeightReader, layer: str) -> Dense:
    """A `SlimFC`, or the mean weights of a `NoisyLayer`."""
    if named.dimensions(f"{layer}.w"):
        return Dense(named.take(f"{layer}.w").T, named.take(f"{layer}.b"))
    return named.dense(f"{layer}._model.0")


def _activation(named: WeightReader, block: str, model: Config, key: str) -> list[Stage]:
    slopes = (f"{block}._model.{place}._beta" for place in (1, 2))
    slope = next(filter(named.has, slopes), None)
    return [Swish(named.take(slope).item())] if slope else activation_in(model, key)


def _hidden(named: WeightReader, block: str, model: Config) -> list[Stage]:
    return [_slim(named, block), *_activation(named, block, model, "fcnet_activation")]


def _trunk(named: WeightReader, prefix: str, model: Config, space: Space[Any] | None) -> list[Stage]:
    if named.has(f"{prefix}_convs."):
        return _vision(named, prefix, model, space)
    if any(named.has(prefix + kind) for kind in ("cnn_", "one_hot_", "flatten_", "post_fc_", "logits_layer")):
        return _complex(named, prefix, model, space)
    stages: list[Stage] = []
    for number in named.numbers(f"{prefix}_hidden_layers."):
        stages += _hidden(named, f"{prefix}_hidden_layers.{number}", model)
    if named.has(f"{prefix}_logits."):
        logits, log_std = _slim(named, f"{prefix}_logits"), f"{prefix}_append_free_log_std.log_std"
        stages.append(logits.with_constants(named.take(log_std)) if named.has(log_std) else logits)
    return stages


def _vision(named: WeightReader, prefix: str, model: Config, space: Space[Any] | None) -> list[Stage]:
    layers = [f"{prefix}_convs.{number}._model" for number in named.numbers(f"{prefix}_convs.")]
    dense = [layer for layer in layers if named.dimensions(f"{layer}.0.weight") == 2]
    convolutions, size = layers[: len(layers) - len(dense)], image_size(space)
    inner: list[Stage] = []
    for layer, stride in zip(convolutions, strides(model, size, len(convolutions)), strict=True):
        # A padded convolution comes second in its block, after the padding.
        padded = named.has(f"{layer}.1.")
        kernel = named.dense(f"{layer}.{int(padded)}", 4)
        inner.append(Conv(kernel, stride, "same or cropped" if padded else "valid"))
        inner += _activation(named, layer.removesuffix("._model"), model, "conv_activation")
    stages: list[Stage] = [Vision(size, inner, channels_last=False)]
    has_logits = named.has(f"{prefix}_logits.")
    for layer in dense:
        # RLlib's torch network, unlike its TensorFlow one, leaves the last hidden layer linear.
        is_linear = has_logits and layer == dense[-1]
        stages.append(named.dense(f"{layer}.0"))
        stages += [] if is_linear else activation_in(model, "post_fcnet_activation")
    if has_logits:
        name = f"{prefix}_logits._model.{named.numbers(f'{prefix}_logits._model.')[0]}"
        logits = named.dense(name, named.dimensions(f"{name}.weight"))
        stages.append(Dense(logits.weight.reshape(logits.outputs, -1), logits.bias))
    return stages


def _complex(named: WeightReader, prefix: str, model: Config, space: Space[Any] | None) -> list[Stage]:
    if space is None:
        raise Mismatch("its network has a branch for each part of the observation, whose space was not saved")
    widths, networks = [], []
    for number, leaf in enumerate(leaves(space)):
        kinds = (f"{prefix}{kind}_{number}." for kind in ("cnn", "one_hot", "flatten"))
        branch = next(filter(named.has, kinds), None)
        widths.append(spaces.flatdim(leaf))
        networks.append(_trunk(named, branch, model, leaf) if branch else [])
    after = {**model, "fcnet_hiddens": []}
    stages = [Parallel(networks, widths), *_trunk(named, f"{prefix}post_fc_stack.", after, None)]
    return [*stages, _slim(named, f"{prefix}logits_layer")] if named.has(f"{prefix}logits_layer.") else stages


def _attention(named: WeightReader, model: Config) -> Stages:
    def gate(block: str) -> ResidualGate:
        parts = ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")
        return ResidualGate(*(named.take(f"{block}._fan_in_layer._{part}") for part in parts))

    def unit(number: int) -> AttentionUnit:
        first, second = f"gtrxl.attention_layers.{number}", f"gtrxl.attention_layers.{number + 1}"
        gates = gate(first), gate(second)
        layers = (_slim(named, f"{second}._layer.1"), RELU, _slim(named, f"{second}._layer.2"), RELU)
        return AttentionUnit(
            named.take(f"{first}._layer._uvar"),
            named.take(f"{first}._layer._vvar"),
            _slim(named, f"{first}._layer._qkv_layer"),
            _slim(named, f"{first}._layer._linear_layer"),
            _slim(named, f"{first}._layer._pos_proj"),
            named.layer_norm(f"{first}._layer._input_layernorm"),
            gates[0],
            (named.layer_norm(f"{second}._layer.0"), *layers),
            gates[1],
            history_length(model["attention_memory_inference"]),
        )

    units = map(unit, named.numbers("gtrxl.attention_layers.")[::2] or [0])
    return [_slim(named, "gtrxl.linear_layer"), *units]


def _q_branch(named: WeightReader, module: str, letter: str) -> tuple[Stage, ...]:
    stages: list[Stage] = []
    for number in named.numbers(f"{module}.dueling_{letter}_"):
        stages += [_slim(named, f"{module}.dueling_{letter}_{number}"), RELU]
        if named.has(norm := f"{module}.LayerNorm_{letter}_{number}"):
            stages.append(named.layer_norm(norm))
    return (*stages, _slim(named, f"{module}.{letter}"))


def _actor(named: WeightReader, model: Config, space: Space[Any] | None) -> list[Stage]:
    if not named.has("action_model.action_out."):
        return _trunk(named, "action_model.", model, space)
    # Up to Ray 1.2, SAC's actor is a plain stack and not a model of its own.
    stages: list[Stage] = []
    for number in named.numbers("action_model.action_"):
        stages += _hidden(named, f"action_model.action_{number}", model)
    return [*stages, _slim(named, "action_model.action_out")]
