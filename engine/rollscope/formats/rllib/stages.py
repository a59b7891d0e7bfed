"""The feed-forward parts of RLlib's networks, as plain data from which a backend builds layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from rollscope.policies import layers
from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend, Layer, Tensor

# Both pad so that a stride of 1 keeps the size. They differ where the stride exceeds the kernel.
Padding = Literal["valid", "same", "same or cropped"]


class Stage(Protocol):
    def build(self, on: Backend) -> Layer: ...


def build(stages: Sequence[Stage], on: Backend) -> Layer:
    return layers.chain(*(stage.build(on) for stage in stages))


@dataclass(frozen=True)
class Dense:
    weight: np.ndarray
    """[out, in]"""
    bias: np.ndarray | None = None

    def build(self, on: Backend) -> Layer:
        return layers.linear(on, self.weight, self.bias)

    def with_log_std(self, log_std: np.ndarray) -> Dense:
        """`free_log_std`: further outputs that do not depend on the input."""
        bias = np.zeros(len(self.weight)) if self.bias is None else self.bias
        return Dense(np.concatenate([self.weight, np.zeros_like(self.weight)]), np.append(bias, log_std))


@dataclass(frozen=True)
class Activation:
    name: str
    """One of `networks.activations.NAMES`, or TensorFlow's leaky ReLU, whose slope is not torch's."""

    def build(self, on: Backend) -> Layer:
        if self.name == "tf_leaky_relu":
            return lambda x: on.xp.where(x > 0, x, 0.2 * x)
        return activation(on, self.name)


@dataclass(frozen=True)
class Swish:
    """RLlib's own, from before torch had SiLU. Its slope is learnt."""

    slope: float

    def build(self, on: Backend) -> Layer:
        return lambda x: x * on.sigmoid(self.slope * x)


@dataclass(frozen=True)
class Norm:
    weight: np.ndarray
    bias: np.ndarray
    epsilon: float

    def build(self, on: Backend) -> Layer:
        return layers.layer_norm(on, self.weight, self.bias, self.epsilon)


@dataclass(frozen=True)
class Conv:
    weight: np.ndarray
    """[out, in, height, width]"""
    bias: np.ndarray | None
    stride: tuple[int, int]
    padding: Padding

    def build(self, on: Backend) -> Layer:
        convolve = layers.convolution(on, self.weight, self.bias, self.stride)
        if self.padding == "valid":
            return convolve
        pad = on.xp.nn.functional.pad
        return lambda x: convolve(pad(x, (*self._margins(x, axis=3), *self._margins(x, axis=2))))

    def _margins(self, x: Tensor, axis: int) -> tuple[int, int]:
        size, stride = x.shape[axis], self.stride[axis - 2]
        total = (size - 1) // stride * stride + self.weight.shape[axis] - size
        total = max(total, 0) if self.padding == "same" else total
        return total // 2, total - total // 2


@dataclass(frozen=True)
class Vision:
    """Convolutions from flattened [height, width, channels] images to flat features."""

    size: tuple[int, int] | None
    """None while the observation space is unknown. Such a stage is described, but never built."""
    stages: tuple[Stage, ...]
    channels_last: bool
    """The order in which the last feature map is flattened."""

    @property
    def channels(self) -> int:
        return next(stage.weight.shape[1] for stage in self.stages if isinstance(stage, Conv))

    def build(self, on: Backend) -> Layer:
        if self.size is None:
            raise ValueError("its network takes images")
        convolve, shape = build(self.stages, on), (*self.size, self.channels)

        def forward(x: Tensor) -> Tensor:
            maps = convolve(x.reshape(len(x), *shape).permute(0, 3, 1, 2))
            return (maps.permute(0, 2, 3, 1) if self.channels_last else maps).flatten(1)

        return forward


@dataclass(frozen=True)
class Branches:
    """`ComplexInputNetwork`: each part of the observation has a network, and their features are joined."""

    widths: tuple[int, ...]
    networks: tuple[tuple[Stage, ...], ...]

    def build(self, on: Backend) -> Layer:
        ends = np.cumsum(self.widths).tolist()
        parts = [
            (slice(end - width, end), build(network, on))
            for width, end, network in zip(self.widths, ends, self.networks, strict=True)
        ]
        return lambda x: on.xp.concatenate([network(x[:, columns]) for columns, network in parts], 1)


@dataclass(frozen=True)
class QValues:
    """DQN's head."""

    advantage: tuple[Stage, ...]
    value: tuple[Stage, ...] | None
    """None unless dueling."""
    support: np.ndarray | None
    """The returns that the atoms stand for, if distributional."""

    def build(self, on: Backend) -> Layer:
        advantage = build(self.advantage, on)
        value = None if self.value is None else build(self.value, on)
        support = None if self.support is None else on.put(self.support)
        atoms = 1 if support is None else len(support)

        def forward(x: Tensor) -> Tensor:
            scores = advantage(x).reshape(len(x), -1, atoms)
            if value is not None:
                scores = value(x).reshape(len(x), 1, -1) + (scores - scores.mean(1)[:, None])
            return scores[:, :, 0] if support is None else on.softmax(scores) @ support

        return forward
