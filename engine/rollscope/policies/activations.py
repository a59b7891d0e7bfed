"""Activation functions by name, with torch's default parameters."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.policies.backend import Backend, Layer, Tensor
from rollscope.policies.stages import Forward

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(on: Backend, x: Tensor, alpha: float = 1.0) -> Tensor:
    return on.relu(x) + alpha * on.xp.expm1(-on.relu(-x))


_FUNCTIONS: dict[str, Callable[[Backend, Tensor], Tensor]] = {
    "identity": lambda on, x: x,
    "relu": lambda on, x: on.relu(x),
    "tanh": lambda on, x: on.xp.tanh(x),
    "sigmoid": lambda on, x: on.sigmoid(x),
    "silu": lambda on, x: x * on.sigmoid(x),
    "elu": _elu,
    "celu": _elu,
    "selu": lambda on, x: _SELU_SCALE * _elu(on, x, _SELU_ALPHA),
    "gelu": lambda on, x: 0.5 * x * (1 + on.erf(x * 0.5**0.5)),
    "leakyrelu": lambda on, x: on.xp.where(x > 0, x, 0.01 * x),
    "mish": lambda on, x: x * on.xp.tanh(on.softplus(x)),
    "softplus": lambda on, x: on.softplus(x),
    "softsign": lambda on, x: x / (1 + abs(x)),
    "relu6": lambda on, x: on.xp.clip(x, 0, 6),
    "hardtanh": lambda on, x: on.xp.clip(x, -1, 1),
    "hardswish": lambda on, x: x * on.xp.clip(x + 3, 0, 6) / 6,
}
_ALIASES = {"swish": "silu", "linear": "identity"}
_SLOPED = re.compile(r"leakyrelu(0\.\d{1,20})")
NAMES = tuple(_FUNCTIONS)


def activation_name(name: str) -> str:
    """One of `NAMES`, for any spelling such as `LeakyReLU` or `leaky_relu`, or one like `leakyrelu0.2`."""
    key = name.lower().replace("_", "")
    key = _ALIASES.get(key, key)
    if key not in _FUNCTIONS and not _SLOPED.fullmatch(key):
        raise BadInput(f"The activation {name} is not supported (known: {', '.join(NAMES)}). {USE_OWN_CODE}")
    return key


def leaky_relu(slope: float) -> str:
    """Its name."""
    return "leakyrelu" if slope == 0.01 else activation_name(f"leakyrelu{slope}")


def activation(backend: Backend, name: str) -> Layer:
    # In a small network each further call shows, so the two usual ones are called directly.
    key = activation_name(name)
    if sloped := _SLOPED.fullmatch(key):
        slope = float(sloped[1])
        return lambda x: backend.xp.where(x > 0, x, slope * x)
    return {"relu": backend.relu, "tanh": backend.xp.tanh}.get(key) or partial(_FUNCTIONS[key], backend)


@dataclass(frozen=True)
class Activation:
    name: str
    """One of `NAMES`, or TensorFlow's leaky ReLU, whose slope is not torch's."""

    def build(self, on: Backend) -> Forward:
        if self.name == "tf_leaky_relu":
            return lambda x, _: on.xp.where(x > 0, x, 0.2 * x)
        function = activation(on, self.name)
        return lambda x, _: function(x)


RELU, TANH = Activation("relu"), Activation("tanh")


@dataclass(frozen=True)
class PReLU:
    slopes: np.ndarray
    """One for all units, or one for each."""

    def build(self, on: Backend) -> Forward:
        slopes = on.put(self.slopes)
        return lambda x, _: on.xp.where(x > 0, x, slopes * x)


@dataclass(frozen=True)
class Swish:
    """SiLU with a learnt slope."""

    slope: float

    def build(self, on: Backend) -> Forward:
        return lambda x, _: x * on.sigmoid(self.slope * x)
