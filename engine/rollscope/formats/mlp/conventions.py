"""Gives torch's names and layouts to the weights of TensorFlow, Flax and plain NumPy."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rollscope.formats.mlp.names import numbers_in, tags_of

_MATRIX = re.compile(r"\.(_?kernel|weights|[wW]\d*)$")
_PARTS = {"biases": "bias", "b": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
# TensorFlow's batch norm adds 1e-3 to the variance, and torch's 1e-5.
_MORE_EPSILON = 1e-3 - 1e-5
_NAMED_AS_MATRIX = re.compile(r"(^|[._])(w|weights?|theta|layer|fc)[._]?\d*$", re.IGNORECASE)
_NAMED_AS_BIAS = re.compile(r"(^|[._])(b|bias(es)?)[._]?\d*$", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d|Variable)$")
_NAMED_AS_POLICY = re.compile(
    r"weight|policy|theta|param|model|best|agent|(?<![a-z])w(?![a-z])", re.IGNORECASE
)
NAMED_AS_DATA = re.compile(
    r"reward|return|score|loss|hist|mean|std|var|result|eval|length|obs", re.IGNORECASE
)
_MOST_INPUTS, _MOST_OUTPUTS = 400, 21


def has_layers_from_the_right(entries: Mapping[str, Any]) -> bool:
    """Whether each matrix is in a layer of its own, and multiplies from the right."""
    layers = [
        key.rpartition(".")[0] for key, value in entries.items() if _MATRIX.search(key) and _is_matrix(value)
    ]
    return bool(layers) and len(set(layers)) == len(layers)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def from_the_right(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Their convolutions are made unreadable, since TensorFlow pads and flattens in its own way."""
    named = {re.sub(r"\.([bwW])\d+$", r".\1", key): value for key, value in entries.items()}
    # A square matrix lies as the others do. Chainer's, unlike its names, are torch's.
    is_turned = not any(_has_a_bias_for_each_row(key, named) for key in named if _MATRIX.search(key))
    converted = {}
    for key, value in named.items():
        layer, _, part = key.rpartition(".")
        if not isinstance(value, np.ndarray):
            converted[key] = value
        elif _MATRIX.search(key):
            converted[f"{layer}.weight"] = value[None] if value.ndim != 2 else value.T if is_turned else value
        elif part in _PARTS:
            converted[f"{layer}.{_PARTS[part]}"] = value.ravel() + _MORE_EPSILON * (part == "moving_variance")
        else:
            converted[f"{layer}.weight" if part == "scale" and f"{layer}.bias" in named else key] = value
    return converted


def _has_a_bias_for_each_row(key: str, named: Mapping[str, Any]) -> bool:
    matrix, layer = named[key], key.rpartition(".")[0]
    biases = (named.get(f"{layer}.{part}") for part in ("b", "bias", "biases"))
    sizes = [one.size for one in biases if isinstance(one, np.ndarray)]
    return _is_matrix(matrix) and sizes == [len(matrix)] != [matrix.shape[1]]


def from_matrices(entries: Mapping[str, Any], file_name: str) -> dict[str, Any]:
    """Arrays such as W1, b1 and W2, or a list of them, if they fit together one way round."""
    arrays = {
        key: value
        for key, value in entries.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim
    }
    if own := {key: one for key, one in arrays.items() if "copy" not in tags_of(key)}:
        entries, arrays = {key: one for key, one in entries.items() if key in own or key not in arrays}, own
    if linear := _linear_policy(arrays, len(entries), file_name):
        return linear
    named = [key for key in arrays if _NAMED_AS_MATRIX.search(key) or _NAMED_AS_BIAS.search(key)]
    keys = sorted(named or filter(_NUMBERED.search, arrays), key=numbers_in)
    # One output needs no matrix, as in Karpathy's Pong.
    rows = [key for key in keys[1:] if _NAMED_AS_MATRIX.search(key)][-1:]
    arrays |= {key: np.atleast_2d(arrays[key]) for key in rows if any(arrays[one].ndim == 2 for one in keys)}
    matrices = [arrays[key] for key in keys if arrays[key].ndim == 2 and not _NAMED_AS_BIAS.search(key)]
    biases = [arrays[key].ravel() for key in keys if arrays[key].ndim != 2 or _NAMED_AS_BIAS.search(key)]
    if len(keys) < 2 or not matrices or len(biases) not in (0, len(matrices)):
        return {}
    ways = [
        weights
        for weights in ([one.T for one in matrices], matrices)
        if all(len(first) == second.shape[1] for first, second in pairwise(weights))
        if all(len(weight) == len(bias) for weight, bias in zip(weights, biases, strict=False))
    ]
    if not ways and _are_branches(matrices, biases):
        ways = [[one.T for one in matrices]]
    if len(ways) != 1:
        return {}
    layers = {f"layer{number}.weight": weight for number, weight in enumerate(ways[0], 1)}
    layers |= {f"layer{number}.bias": bias for number, bias in enumerate(biases, 1)}
    return {key: value for key, value in entries.items() if key not in keys} | layers


def _are_branches(matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> bool:
    """Whether they are Keras's, of a network with several outputs, such as a dueling one."""
    widths = [one.shape[1] for one in matrices]
    follow = all(len(one) in widths[:at] for at, one in enumerate(matrices) if at)
    # Two that keep the width may lie in a row or side by side.
    is_clear = sum(len(one) == one.shape[1] for one in matrices[1:]) < 2
    return follow and is_clear and widths == list(map(len, biases))


def with_statistics_of_goals(entries: dict[str, Any]) -> dict[str, Any]:
    """A widely copied HER saves the mean and deviation of the observation, those of the goal, and its actor.

    It shows the actor the observation and then the goal, clipped to five deviations.
    """
    vectors = [one for key in "0123" if isinstance(one := entries.get(key), np.ndarray) and one.ndim == 1]
    first = next((one for key, one in entries.items() if key.startswith("4.") and _is_matrix(one)), None)
    if len(vectors) < 4 or first is None:
        return entries
    mean, deviation = np.concatenate(vectors[::2]), np.concatenate(vectors[1::2])
    if not (
        first.shape[1] == len(mean) == len(deviation)
        and len(vectors[0]) == len(vectors[1])
        and (deviation > 0).all()
    ):
        return entries
    rest = {key: one for key, one in entries.items() if key not in tuple("0123")}
    return rest | {"obs_mean": mean, "obs_std": deviation, "obs_clip": 5.0}


def _linear_policy(arrays: Mapping[str, np.ndarray], entries: int, file_name: str) -> dict[str, Any]:
    """One small matrix or vector may be anything, so it counts only in a file that is named like a policy.

    Augmented Random Search saves its matrix with the mean and the deviation of the observations.
    """
    is_named = _NAMED_AS_POLICY.search(file_name) and not NAMED_AS_DATA.search(file_name)
    # A script that saves its layers in a file each numbers them.
    if not is_named or re.match(r"(?i)w\d", file_name) or len(arrays) != entries or entries not in (1, 3):
        return {}
    weight, *moments = arrays.values()
    weight = np.atleast_2d(weight)
    # Policies have fewer outputs than inputs, except on MountainCar.
    weight = weight if (len(weight) <= weight.shape[1]) != (sorted(weight.shape) == [2, 3]) else weight.T
    is_small = weight.ndim == 2 and len(weight) <= _MOST_OUTPUTS and 1 < weight.shape[1] <= _MOST_INPUTS
    if not is_small or any(one.shape != weight.shape[1:] for one in moments):
        return {}
    return {"linear.weight": weight, **dict(zip(("obs_mean", "obs_std"), moments, strict=False))}
