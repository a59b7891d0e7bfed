"""Untrained networks of common sizes, made of the engine's own layers. They cost what trained ones do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

from rollscope.policies.backend import Backend, Layer, backend_for
from rollscope.policies.layers import chain, convolution, linear

Act = Callable[[np.ndarray], np.ndarray]
"""From a batch in the host's memory to a batch in the host's memory, so a GPU is always waited for."""
OBSERVATIONS, ACTIONS = 17, 6


def _weights(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(shape)
    return random.normal(0, np.prod(shape[1:]) ** -0.5, shape), random.normal(0, 0.1, shape[0])


def _dense(backend: Backend, sizes: Sequence[int]) -> list[Layer]:
    layers = [linear(backend, *_weights(after, before)) for before, after in pairwise(sizes)]
    return [step for layer in layers for step in (layer, backend.relu)][:-1]


def _acting(backend: Backend, layers: Sequence[Layer]) -> Act:
    return chain(backend.put, *layers, backend.get)


def mlp(device: str, width: int) -> Act:
    backend = backend_for(device)
    return _acting(backend, _dense(backend, (OBSERVATIONS, width, width, ACTIONS)))


def nature_cnn(device: str) -> Act:
    """On [batch, 4, 84, 84] bytes."""
    backend = backend_for(device, convolutions=True)
    layers: list[Layer] = [lambda x: x / 255]
    for before, after, side, stride in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [convolution(backend, *_weights(after, before, side, side), stride), backend.relu]
    return _acting(backend, [*layers, lambda x: x.flatten(1), *_dense(backend, (3136, 512, ACTIONS))])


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
