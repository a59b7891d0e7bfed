"""The process-wide random generators, which users' own policies and environments often draw from."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


@contextmanager
def seeded_globals(episode_seed: int) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's, and restores them so that a training loop's draws are its own."""
    seed = int(np.random.SeedSequence(episode_seed, spawn_key=(2,)).generate_state(1)[0])
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            for generator in (torch.default_generator, *on_gpus):
                restore.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        yield
