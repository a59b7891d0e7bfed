"""Untrained networks of common sizes, made of the engine's own layers. They cost what trained ones do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

from rollscope.policies.activations import RELU
from rollscope.policies.backend import Backend, backend_for
from rollscope.policies.convolutions import Conv
from rollscope.policies.layers import Dense, Divide, Reshape, perceptron
from rollscope.policies.stages import NetworkState, Stage, Stages, build

Act = Callable[[np.ndarray], np.ndarray]
"""From a batch in the host's memory to a batch in the host's memory, so a GPU is always waited for."""
OBSERVATIONS, ACTIONS = 17, 6


def _weights(*shape: int) -> Dense:
    random = np.random.default_rng(shape)
    return Dense(random.normal(0, np.prod(shape[1:]) ** -0.5, shape), random.normal(0, 0.1, shape[0]))


def _dense(sizes: Sequence[int]) -> Stages:
    return perceptron([_weights(after, before) for before, after in pairwise(sizes)], [RELU])


def _acting(backend: Backend, layers: Stages) -> Act:
    forward, state = build(layers, backend), NetworkState(0, None)
    return lambda batch: backend.get(forward(backend.put(batch), state))


def mlp(device: str, width: int) -> Act:
    return _acting(backend_for(device), _dense((OBSERVATIONS, width, width, ACTIONS)))


def nature_cnn(device: str) -> Act:
    """On [batch, 4, 84, 84] bytes."""
    layers: list[Stage] = [Divide(255)]
    for before, after, side, stride in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [Conv(_weights(after, before, side, side), (stride, stride)), RELU]
    layers += [Reshape(), *_dense((3136, 512, ACTIONS))]
    return _acting(backend_for(device, convolutions=True), layers)


def tdmpc2_state(width: int) -> dict[str, torch.Tensor]:
    """A single-task model under upstream's names. Its default size has the width 512."""
    joined, bins, members = width + ACTIONS, 101, 5
    networks = {
        "_encoder.state": (OBSERVATIONS, width // 2, width),
        "_dynamics": (joined, width, width, width),
        "_reward": (joined, width, width, bins),
        "_pi": (width, width, width, 2 * ACTIONS),
        "_Qs.params": (joined, width, width, bins),
    }
    state: dict[str, torch.Tensor] = {}
    random = torch.Generator().manual_seed(0)
    for name, sizes in networks.items():
        stack = (members,) if name == "_Qs.params" else ()
        for depth, (before, after) in enumerate(pairwise(sizes)):
            layer = {"weight": torch.randn(*stack, after, before, generator=random) * before**-0.5}
            layer["bias"] = torch.zeros(*stack, after)
            if depth < len(sizes) - 2 or name in ("_encoder.state", "_dynamics"):
                layer |= {"ln.weight": torch.ones(*stack, after), "ln.bias": torch.zeros(*stack, after)}
            state |= {f"{name}.{depth}.{key}": value for key, value in layer.items()}
    return state
