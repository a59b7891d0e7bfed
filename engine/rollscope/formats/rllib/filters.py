"""RLlib's observation filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.policies.backend import Backend
from rollscope.policies.layers import Normalise
from rollscope.policies.stages import Forward, NetworkState


@dataclass(frozen=True)
class MeanStdFilter:
    """Frozen, and applied to each part of the flattened observation."""

    moments: tuple[tuple[np.ndarray, np.ndarray] | None, ...]
    """The mean and standard deviation of the whole input, or of each part. Discrete parts have none."""
    centre: bool
    scale: bool
    clip: float | None
    epsilon: float
    keeps_type: bool
    widths: Sequence[int] = ()
    """Those of the observation's parts, once its space is known."""

    def build(self, on: Backend) -> Forward:
        parts, end = [], 0
        for index, moments in enumerate(self.moments):
            start, end = end, end + (self.widths[index] if moments is None else len(moments[0]))
            if moments:
                mean = moments[0] if self.centre else 0.0
                deviation = moments[1] + self.epsilon if self.scale else 1.0
                parts.append((slice(start, end), Normalise(mean, deviation, self.clip or np.inf).build(on)))

        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            if x.shape[1] != end:
                raise ValueError(f"its observation filter takes {end} numbers, not {x.shape[1]}")
            result = x.astype(x.dtype if self.keeps_type else np.float32)
            for columns, normalise in parts:
                result[:, columns] = normalise(x[:, columns], state)
            return result

        return forward
