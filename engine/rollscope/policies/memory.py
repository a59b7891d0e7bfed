"""The layers that carry state from step to step: the LSTM, the GRU and GTrXL. It starts as zeros."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.layers import Dense, LayerNorm
from rollscope.policies.stages import Forward, NetworkState, Stages, build


@dataclass(frozen=True, eq=False)
class LSTM:
    """Its gates are ordered input, forget, cell, output, as in torch and Keras."""

    from_input: Dense
    from_hidden: Dense

    def build(self, on: Backend) -> Forward:
        from_input, from_hidden = self.from_input.build(on), self.from_hidden.build(on)
        sigmoid, tanh, width = on.sigmoid, on.xp.tanh, self.from_hidden.inputs

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            hidden, cell = state.memory.get(self) or (on.zeros(len(x), width),) * 2
            gates = from_input(x, state) + from_hidden(hidden, state)
            admit, keep, candidate, emit = (gates[:, i * width : (i + 1) * width] for i in range(4))
            cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
            hidden = sigmoid(emit) * tanh(cell)
            state.memory[self] = hidden, cell
            return hidden

        return forward


@dataclass(frozen=True, eq=False)
class GRU:
    """Its gates are ordered reset, update, new, as in torch."""

    from_input: Dense
    from_hidden: Dense

    def build(self, on: Backend) -> Forward:
        from_input, from_hidden = self.from_input.build(on), self.from_hidden.build(on)
        width = self.from_hidden.inputs

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            hidden = state.memory[self] if self in state.memory else on.zeros(len(x), width)
            new, old = from_input(x, state), from_hidden(hidden, state)
            gates = on.sigmoid(new[:, :-width] + old[:, :-width])
            candidate = on.xp.tanh(new[:, -width:] + gates[:, :width] * old[:, -width:])
            state.memory[self] = candidate + gates[:, width:] * (hidden - candidate)
            return state.memory[self]

        return forward


@dataclass(frozen=True)
class ResidualGate:
    """The GRU gate that takes the place of a residual connection. Its matrices multiply from the right."""

    w_r: np.ndarray
    w_z: np.ndarray
    w_h: np.ndarray
    u_r: np.ndarray
    u_z: np.ndarray
    u_h: np.ndarray
    bias_z: np.ndarray

    def combiner(self, on: Backend) -> Callable[[Tensor, Tensor], Tensor]:
        from_new = on.put(np.concatenate([self.w_r, self.w_z, self.w_h], axis=1))
        from_old = on.put(np.concatenate([self.u_r, self.u_z], axis=1))
        from_reset, bias, width = on.put(self.u_h), on.put(self.bias_z), len(self.bias_z)

        def gate(old: Tensor, new: Tensor) -> Tensor:
            a, b = new @ from_new, old @ from_old
            reset = on.sigmoid(a[:, :width] + b[:, :width])
            update = on.sigmoid(a[:, width : 2 * width] + b[:, width:] - bias)
            return (1 - update) * old + update * on.xp.tanh(a[:, 2 * width :] + (reset * old) @ from_reset)

        return gate


@dataclass(frozen=True, eq=False)
class AttentionUnit:
    """Of GTrXL (Parisotto et al., 2019): relative attention, then a network, each behind a gate."""

    content_bias: np.ndarray
    """[heads, width of a head], like `position_bias`."""
    position_bias: np.ndarray
    queries_keys_values: Dense
    output: Dense
    positions: Dense
    norm: LayerNorm
    attention_gate: ResidualGate
    network: Stages
    network_gate: ResidualGate
    memory: int
    """How many earlier steps it attends to."""

    def build(self, on: Backend) -> Forward:
        heads, width = self.content_bias.shape
        project, output = build((self.norm, self.queries_keys_values), on), self.output.build(on)
        network = build(self.network, on)
        first_gate, second_gate = self.attention_gate.combiner(on), self.network_gate.combiner(on)
        content_bias = on.put(self.content_bias[..., None])
        position_bias = on.put(self.position_bias[..., None])
        positions = on.put(self._encoded_distances().reshape(-1, heads, width).transpose(1, 0, 2))

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            # A row's key and value depend on that row alone, so they are remembered in its place.
            # The memory starts as rows of zeros, which are attended to like any other.
            shape, past = (len(x), 3, heads, 1, width), state.memory.get(self)
            if past is None:
                past = project(on.zeros(*x.shape), state).reshape(shape)[:, 1:] + on.zeros(self.memory, 1)
            now = project(x, state).reshape(shape)
            rows = on.xp.concatenate([past, now[:, 1:]], 3)
            state.memory[self] = rows[:, :, :, 1:]
            query = now[:, 0].reshape(len(x), heads, width, 1)
            scores = rows[:, 0] @ (query + content_bias) + positions @ (query + position_bias)
            shares = on.softmax(scores.reshape(len(x), heads, 1, -1) / width**0.5)
            x = first_gate(x, on.relu(output((shares @ rows[:, 1]).reshape(len(x), -1), state)))
            return second_gate(x, network(x, state))

        return forward

    def _encoded_distances(self) -> np.ndarray:
        size = self.positions.inputs
        angles = np.arange(self.memory, -1, -1)[:, None] / 10_000 ** (np.arange(0, size, 2) / size)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=1) @ self.positions.weight.T
