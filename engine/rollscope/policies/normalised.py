"""A policy behind frozen observation statistics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollscope.policies.backend import HOST
from rollscope.policies.layers import Normalise
from rollscope.policies.protocol import Batch, Diagnosable, Policy


def behind(normalisers: Mapping[Any, Normalise], policy: Policy) -> Policy:
    """`normalisers` are by the key of a dictionary, or under None for the whole observation."""
    return (_Explained if isinstance(policy, Diagnosable) else _Normalised)(policy, normalisers)


class _Normalised:
    def __init__(self, policy: Any, normalisers: Mapping[Any, Normalise]) -> None:
        self._policy, self.start = policy, policy.start
        self._parts: dict[Any, Any] = {key: stage.build(HOST) for key, stage in normalisers.items()}

    def _normalise(self, batch: Batch) -> Batch:
        if None in self._parts:
            return self._parts[None](batch, None)
        return {**batch, **{key: normalise(batch[key], None) for key, normalise in self._parts.items()}}

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Any]:
        return self._policy.act(self._normalise(observations), previous_actions, previous_rewards, state)


class _Explained(_Normalised):
    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        return self._policy.diagnose(self._normalise(observations))
