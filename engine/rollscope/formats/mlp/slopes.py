"""Finds the PReLUs among a file's tensors, and the layers that they follow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.checkpoints.weights import Weights
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.names import module_of, numbers_in, place_of
from rollscope.formats.mlp.wiring import Path

# A PReLU starts at 0.25, and the scale of a norm without a bias at 1.
_STEEPEST = 0.6


@dataclass(frozen=True)
class Slope:
    key: str
    values: np.ndarray
    is_placed: bool
    """A Sequential's numbers show where it acts."""


def slopes_among(loose: Weights) -> Weights:
    return {
        key: value
        for key, value in loose.items()
        if key.endswith(".weight") and value.ndim == 1 and value.size and value.dtype.kind == "f"
        if not re.search(r"(?i)norm|\b[lb]n|rms", key)
        if "relu" in key.lower() or value.size == 1 or np.abs(value).mean() < _STEEPEST
    }


def place_slopes(slopes: Weights, paths: Sequence[Path]) -> dict[Layer, Slope]:
    """By the layer that each follows. One that is a module's only one follows all its hidden layers."""
    hidden = list(dict.fromkeys(layer for path in paths for layer in path[:-1] if layer.kind == "linear"))
    placed = {}
    for layer in hidden:
        module, place = module_of(layer.name), place_of(layer.name)
        own = sorted((key for key in slopes if module_of(module_of(key)) == module), key=numbers_in)
        siblings = [one for one in hidden if module_of(one.name) == module]
        if place is not None:
            own = [key for key in own if place_of(module_of(key)) == place + 1]
        elif len(own) == len(siblings):
            own = [own[siblings.index(layer)]]
        if len(own) == 1 and slopes[own[0]].size in (1, layer.outputs):
            placed[layer] = Slope(own[0], slopes[own[0]], place is not None)
    return placed
