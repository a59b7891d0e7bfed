"""Layers for inference. Weights are given in torch's layout, [out, in]."""

from __future__ import annotations

import numpy as np

from rollscope.policies.backend import Backend, Layer, Tensor

# A larger matrix outgrows a core's cache. BLAS then applies it to one row faster in torch's layout.
_CACHED_WEIGHTS = 2**20


def chain(*layers: Layer) -> Layer:
    def forward(x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(x)
        return x

    return forward


def linear(backend: Backend, weight: np.ndarray, bias: np.ndarray | None = None) -> Layer:
    matrix = backend.put(weight).T if weight.size > _CACHED_WEIGHTS else backend.put(weight.T)
    if bias is None:
        return lambda x: x @ matrix
    offset = backend.put(bias)
    return lambda x: x @ matrix + offset


def layer_norm(backend: Backend, weight: np.ndarray, bias: np.ndarray, epsilon: float = 1e-5) -> Layer:
    scale, offset = backend.put(weight), backend.put(bias)

    def forward(x: Tensor) -> Tensor:
        centred = x - x.mean(-1)[..., None]
        return centred / backend.xp.sqrt((centred * centred).mean(-1)[..., None] + epsilon) * scale + offset

    return forward


def convolution(
    backend: Backend,
    weight: np.ndarray,
    bias: np.ndarray | None,
    stride: int | tuple[int, int],
    padding: tuple[int, int, int, int] = (0, 0, 0, 0),
) -> Layer:
    """On [batch, channels, height, width], zero-padded by (left, right, top, bottom). Needs torch."""
    functional = backend.xp.nn.functional
    kernel, offset = backend.put(weight), None if bias is None else backend.put(bias)
    if any(padding):
        return lambda x: functional.conv2d(functional.pad(x, padding), kernel, offset, stride)
    return lambda x: functional.conv2d(x, kernel, offset, stride)


class LSTMCell:
    """One step of an LSTM whose gates are ordered input, forget, cell, output, as in torch and Keras."""

    def __init__(
        self, backend: Backend, input_weight: np.ndarray, hidden_weight: np.ndarray, bias: np.ndarray | None
    ) -> None:
        self._backend = backend
        self._from_input = linear(backend, input_weight, bias)
        self._from_hidden = linear(backend, hidden_weight)
        self.width = hidden_weight.shape[1]

    def start(self, episodes: int) -> tuple[Tensor, Tensor]:
        return self._backend.zeros(episodes, self.width), self._backend.zeros(episodes, self.width)

    def __call__(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """The new (hidden, cell) state. The hidden state is the output."""
        hidden, cell = state
        sigmoid, tanh, width = self._backend.sigmoid, self._backend.xp.tanh, self.width
        gates = self._from_input(x) + self._from_hidden(hidden)
        admit, keep, candidate, emit = (gates[:, i * width : (i + 1) * width] for i in range(4))
        cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
        return sigmoid(emit) * tanh(cell), cell
