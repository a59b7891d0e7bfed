"""A policy behind frozen observation statistics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.policies.protocol import Batch, Diagnosable, Policy, Streams


def behind(statistics: Statistics, policy: Policy, space: Space[Any]) -> Policy:
    kind = _Explained if isinstance(policy, Diagnosable) else _Normalised
    return kind(policy, _normaliser(statistics, space))


def _normaliser(statistics: Statistics, space: Space[Any]) -> Callable[[Batch], Batch]:
    parts: dict[Any, Space[Any]] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    widths = {key: Layout.of(part).width for key, part in parts.items()}
    moments = {key: (mean.ravel(), spread.ravel()) for key, (mean, spread) in statistics.moments.items()}
    if None in moments and None not in parts and statistics.width == sum(widths.values()):
        # They are of the flattened dictionary.
        means, spreads = (np.split(one, np.cumsum(list(widths.values()))[:-1]) for one in moments[None])
        moments = dict(zip(parts, zip(means, spreads, strict=True), strict=True))
    for key, (mean, _) in moments.items():
        if not isinstance(parts.get(key), spaces.Box) or widths[key] != mean.size:
            raise BadInput(
                f"{statistics.name} does not fit the environment's observations, {Layout.of(space)}. Add the "
                "statistics that were saved with this policy or, if it was trained without, set "
                "statistics=none."
            )

    def scaled(key: Any, values: np.ndarray) -> np.ndarray:
        mean, spread = moments[key]
        rows = ((values.reshape(len(values), -1) - mean) / spread).clip(-statistics.clip, statistics.clip)
        return rows.reshape(values.shape)

    if None in parts:
        return lambda batch: scaled(None, batch)
    return lambda batch: {**batch, **{key: scaled(key, batch[key]) for key in moments}}


class _Normalised:
    def __init__(self, policy: Any, normalise: Callable[[Batch], Batch]) -> None:
        self._policy, self._normalise = policy, normalise

    def start(self, streams: Streams) -> Any:
        return self._policy.start(streams)

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Any]:
        return self._policy.act(self._normalise(observations), previous_actions, previous_rewards, state)


class _Explained(_Normalised):
    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        return self._policy.diagnose(self._normalise(observations))
