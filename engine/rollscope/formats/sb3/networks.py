"""Runs the networks of an `Architecture` on a backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.checkpoints.weights import Weights
from rollscope.formats.sb3.architecture import NATURE_STRIDES, Dense, Layers, Network, Rescale
from rollscope.formats.sb3.model import Model
from rollscope.formats.sb3.observations import Part
from rollscope.formats.sb3.statistics import moments_for
from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend, Layer, Tensor
from rollscope.policies.convolutions import convolutions
from rollscope.policies.layers import LSTMCell, chain, linear
from rollscope.policies.protocol import Batch

# Takes a batch of observations and how many steps their episodes have run.
Encoder = Callable[[Batch, int], Tensor]


class Runner:
    def __init__(
        self,
        network: Network,
        model: Model,
        parts: Sequence[Part],
        statistics: Statistics | None,
        backend: Backend,
    ) -> None:
        self._backend = backend
        scale_images = model.options.get("normalize_images", True)
        self._encoders = [
            _encoder(part, statistics, network.convolutions.get(part.key), scale_images, backend)
            for part in parts
            if part.read
        ]
        self._cells = [_cell(layer, backend) for layer in network.lstm]
        self.body = perceptron(network.body, model.activation, backend)
        self.head = perceptron(network.head, model.activation, backend)

    def start(self, episodes: int) -> list[Any]:
        return [cell.start(episodes) for cell in self._cells]

    def features(self, observations: Batch, step: int, memory: list[Any]) -> tuple[Tensor, list[Any]]:
        """What the body takes, and the LSTM's new state."""
        encoded = [encode(observations, step) for encode in self._encoders]
        x = encoded[0] if len(encoded) == 1 else self._backend.xp.concatenate(encoded, 1)
        remembered = []
        for cell, state in zip(self._cells, memory, strict=True):
            remembered.append(cell(x, state))
            x = remembered[-1][0]
        return x, remembered


def perceptron(layers: Layers, activation_name: str, backend: Backend) -> Layer:
    built: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Dense):
            built.append(linear(backend, layer.weight, layer.bias))
            built += [activation(backend, activation_name)] if layer.activated else []
        else:
            built.append(_rescale(layer, backend))
    return chain(*built)


def _rescale(layer: Rescale, backend: Backend) -> Layer:
    scale, offset = backend.put(layer.scale), backend.put(layer.offset)
    return lambda x: x * scale + offset


def _cell(layer: Weights, backend: Backend) -> LSTMCell:
    bias = layer["bias_ih"] + layer["bias_hh"] if "bias_ih" in layer else None
    return LSTMCell(backend, layer["weight_ih"], layer["weight_hh"], bias)


def _flatten(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1)


def _nature_cnn(weights: Weights, backend: Backend) -> Layer:
    layers = [(weights[f"{n}.weight"], weights[f"{n}.bias"], stride) for n, stride in NATURE_STRIDES.items()]
    dense = linear(backend, weights["linear.0.weight"], weights["linear.0.bias"])
    return chain(convolutions(backend, layers), _flatten, dense, backend.relu)


def _encoder(
    part: Part, statistics: Statistics | None, cnn: Weights | None, scale_images: bool, backend: Backend
) -> Encoder:
    if isinstance(part.space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(part, backend)
    layers: list[Layer] = [lambda x: x.transpose(0, 3, 1, 2)] if part.transposed else []
    layers.append(backend.put)
    layers += [lambda x: x / 255] if part.is_image and scale_images else []
    layers.append(_nature_cnn(cnn, backend) if cnn else _flatten)
    forward = chain(*layers)
    moments = moments_for(statistics, part) if statistics else None
    if statistics is None or moments is None:
        return lambda observations, step: forward(part.of(observations))
    (mean, deviation, frames), clip = moments, statistics.clip

    def encode(observations: Batch, step: int) -> Tensor:
        x = ((part.of(observations) - mean) / deviation).clip(-clip, clip)
        if step + 1 < frames:
            # The frames were stacked after normalising, so those before the episode's start are plain zeros.
            x[..., : x.shape[-1] // frames * (frames - step - 1)] = 0
        return forward(x)

    return encode


def _one_hot(part: Part, backend: Backend) -> Encoder:
    sizes = np.array(part.layout.sizes)
    offsets, width = np.cumsum(sizes) - sizes, sizes.sum()

    def encode(observations: Batch, step: int) -> Tensor:
        values = _flatten(part.of(observations))
        x = np.zeros((len(values), width), np.float32)
        np.put_along_axis(x, values + offsets, 1, axis=1)
        return backend.put(x)

    return encode
