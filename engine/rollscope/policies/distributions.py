"""From logits to discrete actions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rollscope.policies.protocol import Streams


def pick(logits: np.ndarray, streams: Streams | None) -> np.ndarray:
    """The likeliest index of each row or, given streams, a sampled one.

    A row with NaN gives NaN, so that the loop reports the episode; `argmax` would hide it as action 0.
    """
    indices = logits.argmax(axis=1) if streams is None else streams.categorical(logits)
    broken = np.isnan(logits).any(axis=1)
    return np.where(broken, np.nan, indices) if broken.any() else indices


def epsilon_greedy(values: np.ndarray, streams: Streams | None, epsilon: float) -> np.ndarray:
    """The best index of each row or, given streams, with probability `epsilon` any."""
    greedy = pick(values, None)
    if streams is None or not epsilon:
        return greedy
    explore, which = streams.uniform(2).T
    return np.where(explore < epsilon, (which * values.shape[1]).astype(int), greedy)


def pick_branches(logits: np.ndarray, sizes: Sequence[int], streams: Streams | None) -> np.ndarray:
    """[episodes, branches], from the branches' logits laid side by side."""
    branches = np.split(logits, np.cumsum(sizes)[:-1], axis=1)
    return np.stack([pick(branch, streams) for branch in branches], axis=1)
