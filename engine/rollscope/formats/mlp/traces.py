"""What training leaves in a layer's weights, and says about the code around them."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

import numpy as np

from rollscope.formats.mlp.layers import Layer

Kind = Literal["rectifier", "symmetric", "unknown"]

_FLIPS, _MOST_ROWS, _MOST_COLUMNS = 1000, 256, 2048
# The share of random choices of signs that may do as well as the real one.
_CHANCE = 0.01
_STANDARD_ERRORS = 3.2
# A layer of fewer units, or one that has moved less, would not show a rectifier.
_FEWEST_UNITS, _LEAST_MOVED = 32, 2.0
# Keras starts with larger weights than torch. While they are uniform, the largest is √3 standard deviations.
_LEAST_PEAK = 2.2


@lru_cache(maxsize=16)
def activation_between(first: Layer, second: Layer) -> Kind:
    """Whether they were trained with ReLU or its kin between them, or with tanh or nothing.

    Negating a unit's weights, in and out, leaves a tanh network as it was, and initial weights are as likely
    with either sign. So there, no choice of signs for the units is special. With a rectifier it is: the
    biases lean one way, and positive inputs move all weights of a row alike, which makes its sum large.
    """
    if first.kind != "linear" or second.kind != "linear":
        return "unknown"
    weight, (real, flipped) = second.dense.weight[:_MOST_ROWS, :_MOST_COLUMNS], _row_sums(second)
    with np.errstate(all="ignore"):
        if has_positive_inputs(second) or _leans(first, second):
            return "rectifier"
        is_telling = min(weight.shape) >= _FEWEST_UNITS and _largest(second) > _LEAST_MOVED
        is_telling &= bool(np.abs(weight).max() > _LEAST_PEAK * weight.std())
        return "symmetric" if is_telling and real < 1.3 * flipped.mean() else "unknown"


def has_positive_inputs(layer: Layer) -> bool:
    """Whether its rows' sums are large, as those make them. A layer norm's outputs do so less often."""
    if layer.kind != "linear":
        return False
    real, flipped = _row_sums(layer)
    return bool((flipped >= real).mean() <= _CHANCE and real > 2 * flipped.mean())


@lru_cache(maxsize=16)
def _row_sums(layer: Layer) -> tuple[float, np.ndarray]:
    """The sum of their squares, and the same under random signs of the inputs."""
    weight = layer.dense.weight[:_MOST_ROWS, :_MOST_COLUMNS].astype(np.float32)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (weight.shape[1], _FLIPS))
    with np.errstate(all="ignore"):
        return np.square(weight.sum(axis=1)).sum(), np.square(weight @ signs).sum(axis=0).astype(float)


def _leans(first: Layer, second: Layer) -> bool:
    """Whether its biases do, all alike or by how much each unit counts."""
    bias = first.dense.bias
    # Some scripts start all biases at one positive value.
    if bias is None or bias.mean() > 1.5 * bias.std():
        return False
    weighted = bias * np.square(second.dense.weight).sum(axis=0)
    return any(abs(one.sum()) > _STANDARD_ERRORS * np.linalg.norm(one) for one in (bias, weighted))


def is_untrained(layer: Layer) -> bool:
    """Whether it is as torch makes a linear layer: uniform within ±1/√inputs, which training soon leaves."""
    return layer.kind == "linear" and layer.dense.weight.size >= 256 and 0.97 < _largest(layer) <= 1 + 1e-5


def _largest(layer: Layer) -> float:
    return max(float(np.abs(one).max()) for one in layer.weights.values()) * layer.inputs**0.5
