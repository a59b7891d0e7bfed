"""The parts of RLlib's networks that carry state from step to step: the LSTM and GTrXL."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rollscope.formats.rllib.stages import Dense, Norm, Stage, build
from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.layers import LSTMCell

# (input, state) -> (output, state). The state is None at the start of an episode.
Recurrence: TypeAlias = Callable[[Tensor, Any], tuple[Tensor, Any]]


@dataclass(frozen=True)
class Lstm:
    input_weight: np.ndarray
    hidden_weight: np.ndarray
    bias: np.ndarray

    @property
    def inputs(self) -> int:
        return self.input_weight.shape[1]

    def __str__(self) -> str:
        return f"LSTM of {self.hidden_weight.shape[1]} units"

    def build(self, on: Backend) -> Recurrence:
        cell = LSTMCell(on, self.input_weight, self.hidden_weight, self.bias)

        def step(x: Tensor, state: Any) -> tuple[Tensor, Any]:
            state = cell(x, state or cell.start(len(x)))
            return state[0], state

        return step


@dataclass(frozen=True)
class Gate:
    """The GRU gate that takes the place of a residual connection. Its matrices multiply from the right."""

    w_r: np.ndarray
    w_z: np.ndarray
    w_h: np.ndarray
    u_r: np.ndarray
    u_z: np.ndarray
    u_h: np.ndarray
    bias_z: np.ndarray

    def build(self, on: Backend) -> Callable[[Tensor, Tensor], Tensor]:
        from_new = on.put(np.concatenate([self.w_r, self.w_z, self.w_h], axis=1))
        from_old = on.put(np.concatenate([self.u_r, self.u_z], axis=1))
        from_reset, bias, width = on.put(self.u_h), on.put(self.bias_z), len(self.bias_z)

        def gate(old: Tensor, new: Tensor) -> Tensor:
            a, b = new @ from_new, old @ from_old
            reset = on.sigmoid(a[:, :width] + b[:, :width])
            update = on.sigmoid(a[:, width : 2 * width] + b[:, width:] - bias)
            return (1 - update) * old + update * on.xp.tanh(a[:, 2 * width :] + (reset * old) @ from_reset)

        return gate


@dataclass(frozen=True)
class Unit:
    """Relative multi-head attention, then a position-wise network, each behind a gate."""

    content_bias: np.ndarray
    """[heads, width of a head], like `position_bias`."""
    position_bias: np.ndarray
    queries_keys_values: Dense
    output: Dense
    positions: Dense
    norm: Norm
    attention_gate: Gate
    network: tuple[Stage, ...]
    network_gate: Gate

    def build(self, on: Backend, memory: int) -> Recurrence:
        heads, width = self.content_bias.shape
        norm, project, output = (one.build(on) for one in (self.norm, self.queries_keys_values, self.output))
        network, first_gate, second_gate = (
            build(self.network, on),
            self.attention_gate.build(on),
            self.network_gate.build(on),
        )
        content_bias, position_bias = (
            on.put(self.content_bias[..., None]),
            on.put(self.position_bias[..., None]),
        )
        positions = on.put(self._encoded_distances(memory).reshape(-1, heads, width).transpose(1, 0, 2))

        def projected(x: Tensor) -> Tensor:
            return project(norm(x)).reshape(len(x), 3, heads, 1, width)

        def step(x: Tensor, past: Any) -> tuple[Tensor, Any]:
            # A row's key and value depend on that row alone, so they are remembered in its place.
            # The memory starts as rows of zeros, which are attended to like any other.
            if past is None:
                past = projected(on.zeros(*x.shape))[:, 1:] + on.zeros(memory, 1)
            now = projected(x)
            rows = on.xp.concatenate([past, now[:, 1:]], 3)
            query = now[:, 0].reshape(len(x), heads, width, 1)
            scores = rows[:, 0] @ (query + content_bias) + positions @ (query + position_bias)
            shares = on.softmax(scores.reshape(len(x), heads, 1, -1) / width**0.5)
            x = first_gate(x, on.relu(output((shares @ rows[:, 1]).reshape(len(x), -1))))
            return second_gate(x, network(x)), rows[:, :, :, 1:]

        return step

    def _encoded_distances(self, memory: int) -> np.ndarray:
        size = self.positions.weight.shape[1]
        angles = np.arange(memory, -1, -1)[:, None] / 10_000 ** (np.arange(0, size, 2) / size)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=1) @ self.positions.weight.T


@dataclass(frozen=True)
class Attention:
    """GTrXL (Parisotto et al., 2019), one step at a time."""

    embedding: Dense
    units: tuple[Unit, ...]
    memory: int

    @property
    def inputs(self) -> int:
        return self.embedding.weight.shape[1]

    def __str__(self) -> str:
        units = f"{len(self.units)} unit{'s' * (len(self.units) > 1)}"
        return f"GTrXL attention of {units} over {self.memory} steps"

    def build(self, on: Backend) -> Recurrence:
        embed, units = self.embedding.build(on), [unit.build(on, self.memory) for unit in self.units]

        def step(x: Tensor, state: Any) -> tuple[Tensor, Any]:
            x, state = embed(x), list(state or [None] * len(units))
            for index, unit in enumerate(units):
                x, state[index] = unit(x, state[index])
            return x, state

        return step
