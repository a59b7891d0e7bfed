"""The work that an executor does to see how episodes would start, without playing them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from rollscope.envs import catalogue
from rollscope.envs.facts.naming import names_for
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.spec import EnvSpec
from rollscope.rollout.steppers import OneByOne
from rollscope.workers.executor import WorkerContext

_AT_ONCE = 10


def screen(context: WorkerContext, spec: EnvSpec, seeds: range, keys: Sequence[str]) -> np.ndarray:
    """The facts [seeds, keys] of each start.

    Environments are reused even where a run would not, since these facts only choose what is played.
    """
    task, found = catalogue.match(spec.id).task, np.full((len(seeds), len(keys)), np.nan, np.float32)
    with contextlib.ExitStack() as stack, seeded_globals(seeds[0]), np.errstate(over="ignore"):
        envs = [stack.enter_context(catalogue.make(spec)) for _ in range(1 if task.single else _AT_ONCE)]
        names = names_for(task, envs[0])
        for done in range(0, len(seeds), len(envs)):
            some = seeds[done : done + len(envs)]
            starts = OneByOne(envs[: len(some)], some, len(some), names, False).collector.starts()
            for column, key in enumerate(keys):
                found[done : done + len(some), column] = starts.get(key, np.nan)
            context.progress(done / len(seeds))
    return np.where(np.isfinite(found), found, np.nan)
