"""What the three kinds of saved policy (ONNX, torch, TensorFlow) have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rollscope.checkpoints.weights import Weights
from rollscope.policies.protocol import Streams


@dataclass(frozen=True)
class Signature:
    vector: int
    """The width of all vector sensors together."""
    others: tuple[tuple[int, ...], ...]
    """The shapes of the other sensors. A camera's is height, width, channels."""
    continuous: int
    branches: tuple[int, ...]
    memory: int
    squashed: bool
    """Whether sampled actions pass through tanh, as SAC's do."""
    raw_mean: bool
    """Whether the release that saved it has a deterministic action, which for SAC leaves out the tanh."""
    normalised: bool


@dataclass(frozen=True)
class Inputs:
    """Float32, one row per episode."""

    vector: np.ndarray
    others: list[np.ndarray]
    masks: np.ndarray
    """1 for each discrete action that is allowed."""
    memory: Any
    previous: np.ndarray
    """The last discrete actions, which TensorFlow-era policies with memory observe."""


@dataclass(frozen=True)
class Outputs:
    continuous: np.ndarray | None
    logits: np.ndarray | None
    """The branches side by side."""
    memory: Any


# Given streams, it samples the continuous actions.
Forward: TypeAlias = Callable[[Inputs, Streams | None], Outputs]


@dataclass(frozen=True)
class Network:
    signature: Signature
    weights: Weights
    build: Callable[[str, bool], Forward]
    """Takes the device, and whether continuous actions are to be the raw mean (see `Signature`)."""


def branches_from_slices(bounds: Iterable[tuple[int, int]], total: int) -> tuple[int, ...]:
    """The branch sizes, from the slices that a graph takes of its action masks: older ones list no others."""
    ordered = sorted({(start, min(stop, total)) for start, stop in bounds}) or [(0, total)]
    if [0, *(stop for _, stop in ordered)] != [*(start for start, _ in ordered), total]:
        raise ValueError("its action masks do not divide into branches")
    return tuple(stop - start for start, stop in ordered)
