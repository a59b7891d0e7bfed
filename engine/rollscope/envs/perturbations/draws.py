"""The random numbers of perturbations, apart from the policy's and the environment's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

# Spawn keys. The policy has 1, and the global generators have 2. Stored episodes replay only with these.
_KEYS = {"obs-noise": 3, "action-noise": 4, "random-action": 5, "push": 6}
_AT_ONCE = 512
"""Numbers that a stream draws ahead. They do not depend on it."""

Seeds = Sequence[int | None]


def draws(
    name: str, part: int, seeds: Seeds, shape: tuple[int, ...], *, normal: bool = False
) -> Iterator[np.ndarray]:
    """An array [episodes, *shape] for each step, uniform in [0, 1) unless `normal`.

    Each episode has a stream of its own for each perturbation and each `part` of it.
    """
    streams = [
        np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_KEYS[name], part))) for seed in seeds
    ]
    size = (_AT_ONCE // max(math.prod(shape), 1) or 1, *shape)
    while True:
        yield from np.stack([one.standard_normal(size) if normal else one.random(size) for one in streams], 1)
