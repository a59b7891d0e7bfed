"""Perturbations for environments that step together. Their physics is already scaled by their resets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rollscope.envs.facts.naming import Unprocessed
from rollscope.envs.perturbations import channels
from rollscope.envs.perturbations.wrappers import Disturbed
from rollscope.envs.vectorised.protocol import Transitions, Vectorise, Vectorised


def perturbed(start: Vectorise, envs: Sequence[Any]) -> Vectorised:
    bare = start([env.unwrapped for env in envs])
    return _Disturbed(bare, envs) if isinstance(envs[0], Disturbed) else bare


class _Disturbed:
    def __init__(self, bare: Vectorised, envs: Sequence[Disturbed]) -> None:
        first, seeds = envs[0], [env.episode_seed for env in envs]
        self._bare, self._shoves = bare, [env.shoves for env in envs if env.shoves]
        self._act = channels.for_actions(first.levels, first.action_space, seeds)
        self._observe = None
        if beneath := [one.latest for env in envs if (one := Unprocessed.within(env))]:
            self._observe = channels.for_observations(first.levels, first.observation_space, seeds)
            self._observe(np.array(beneath))  # as each did at its reset

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> Transitions:
        if self._shoves:
            for row in rows:
                next(self._shoves[row])
        new = self._bare.step(self._act(actions), rows)
        return replace(new, seen=self._observe(new.observations)) if self._observe else new
