"""Success over the steps of an episode."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Timeline:
    """Counts of episodes, (steps,), where entry t is for step t + 1."""

    at: np.ndarray
    """Flagged at that step. An episode that has ended keeps its last flag."""
    by: np.ndarray
    """Flagged at that step or any before."""
    episodes: int


def timeline(flags: Iterable[np.ndarray], steps: int) -> Timeline:
    """`steps` is the longest episode's length."""
    at, first, episodes = np.zeros(steps, int), np.zeros(steps, int), 0
    for episode in flags:
        episode = episode[:steps]
        episodes += 1
        if episode.any():
            at[: len(episode)] += episode
            at[len(episode) :] += episode[-1]
            first[episode.argmax()] += 1
    return Timeline(at, first.cumsum(), episodes)
