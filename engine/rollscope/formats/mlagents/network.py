"""What the three kinds of saved policy (ONNX, torch, TensorFlow) have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rollscope.checkpoints.weights import Weights
from rollscope.policies.network import Network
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

    def first_inputs(self, episodes: int) -> Weights:
        """A graph's, beside its sensors. TensorFlow-era policies with memory observe their last choices."""
        return {
            "action_masks": np.ones((episodes, sum(self.branches)), np.float32),
            "recurrent_in": np.zeros((episodes, self.memory), np.float32),
            "prev_action": np.zeros((episodes, len(self.branches)), np.float32),
        }


# Takes the vector sensors, the others, and the inputs `action_masks`, `recurrent_in` and `prev_action`. Gives
# the continuous actions, sampled if there are streams, then each branch's logits; and any new memory.
Graph: TypeAlias = Callable[[np.ndarray, list[np.ndarray], Weights, Streams | None], tuple[np.ndarray, Any]]


@dataclass(frozen=True)
class Actor:
    signature: Signature
    weights: Weights
    network: Network | Callable[[str, bool], Graph]
    """Layers, or what builds a graph from the device and whether it is to give the raw mean."""


def branches_from_slices(bounds: Iterable[tuple[int, int]], total: int) -> tuple[int, ...]:
    """The branch sizes, from the slices that a graph takes of its action masks: older ones list no others."""
    ordered = sorted({(start, min(stop, total)) for start, stop in bounds}) or [(0, total)]
    if [0, *(stop for _, stop in ordered)] != [*(start for start, _ in ordered), total]:
        raise ValueError("its action masks do not divide into branches")
    return tuple(stop - start for start, stop in ordered)
