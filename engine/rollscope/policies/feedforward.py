"""A policy without memory: flatten the observation, apply a network, turn its outputs into actions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from gymnasium import spaces

from rollscope.errors import BadInput
from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend, Layer
from rollscope.policies.flattening import flattener
from rollscope.policies.layers import chain, linear
from rollscope.policies.protocol import Batch, Setup, Streams

# A linear layer's weight [out, in] and bias.
Dense: TypeAlias = tuple[np.ndarray, np.ndarray | None]
# From a network's outputs to actions. It samples if it is given streams.
Head: TypeAlias = Callable[[np.ndarray, Streams | None], np.ndarray]


def perceptron(backend: Backend, layers: Sequence[Dense], between: str | Sequence[str]) -> Layer:
    """Linear layers with an activation `between` them, or one for each joint, and none after the last."""
    joints = [between] * (len(layers) - 1) if isinstance(between, str) else between
    steps = [linear(backend, *layers[0])]
    for name, layer in zip(joints, layers[1:], strict=True):
        steps += [activation(backend, name), linear(backend, *layer)]
    return chain(*steps)


def bounds(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(setup.action_space, spaces.Box):
        raise BadInput(
            f"The policy gives continuous actions, not {setup.action_space}. Choose another environment."
        )
    return setup.action_space.low.ravel(), setup.action_space.high.ravel()


def gaussian(setup: Setup, log_std: np.ndarray | None) -> Head:
    """The outputs are the mean. Actions are clipped to the environment's bounds."""
    low, high = bounds(setup)
    spread = None if log_std is None else np.exp(log_std.ravel())

    def head(means: np.ndarray, streams: Streams | None) -> np.ndarray:
        if streams is not None and spread is not None:
            means = means + spread * streams.normal(means.shape[1])
        return np.minimum(np.maximum(means, low), high)

    return head


class FeedForward:
    def __init__(self, backend: Backend, network: Layer, head: Head, setup: Setup) -> None:
        self._backend, self._network, self._head = backend, network, head
        self._flatten, self._stochastic = flattener(setup.observation_space), setup.stochastic

    def start(self, streams: Streams) -> Streams | None:
        return streams if self._stochastic else None

    def act(
        self,
        observations: Batch,
        previous_actions: np.ndarray,
        previous_rewards: np.ndarray,
        state: Streams | None,
    ) -> tuple[np.ndarray, Streams | None]:
        outputs = self._network(self._backend.put(self._flatten(observations)))
        return self._head(self._backend.get(outputs), state), state
