"""A saved model as a batched policy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.formats.sb3.actions import State, action_values, chooser, fit_bounds
from rollscope.formats.sb3.architecture import Architecture, Network
from rollscope.formats.sb3.model import Model
from rollscope.formats.sb3.networks import Runner
from rollscope.formats.sb3.observations import Part
from rollscope.policies.backend import Tensor, backend_for
from rollscope.policies.protocol import Batch, Setup, Streams

VALUE = "value estimate"


class ModelPolicy:
    def __init__(
        self,
        model: Model,
        architecture: Architecture,
        parts: Sequence[Part],
        statistics: Statistics | None,
        bounds: str,
        setup: Setup,
    ) -> None:
        self._model, self._architecture = model, architecture
        self._parts, self._statistics = parts, statistics
        self._backend = backend_for(setup.device)
        self._actor = self._runner(architecture.actor)
        self._choose = chooser(model, architecture, self._backend, setup.stochastic)
        self._rescale = fit_bounds(model, setup.action_space, bounds)
        self._shape = (-1, *(model.action_space.shape or ()))

    def _runner(self, network: Network) -> Runner:
        return Runner(network, self._model, self._parts, self._statistics, self._backend)

    def start(self, streams: Streams) -> State:
        return State(streams, self._actor.start(len(streams)))

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        features, state.memory = self._actor.features(observations, state.step, state.memory)
        latent = self._actor.body(features)
        actions = self._choose(self._backend.get(self._actor.head(latent)), features, latent, state)
        state.step += 1
        return (self._rescale(actions) if self._rescale else actions).reshape(self._shape), state


class ValuedPolicy(ModelPolicy):
    """A policy whose file also says what return it expects."""

    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        if self._model.family == "q-network":
            outputs = self._outputs(self._actor, observations)
            values = action_values(outputs, self._model.action_space).max(axis=1)
        elif self._model.family == "actor-critic":
            values = self._outputs(self._runner(self._architecture.critics[0]), observations)[:, 0]
        else:
            values = self._action_value(observations)
        # A critic that learnt from scaled rewards answers in their units.
        return {VALUE: values * (self._statistics.reward_scale if self._statistics else 1.0)}

    def _features(self, runner: Runner, observations: Batch) -> Iterator[Tensor]:
        """Step by step, since an LSTM and a frame stack depend on the place in the episode."""
        memory = runner.start(1)
        for step in range(len(self._parts[0].of(observations))):
            features, memory = runner.features(_row(observations, step), step, memory)
            yield features

    def _outputs(self, runner: Runner, observations: Batch) -> np.ndarray:
        rows = (runner.head(runner.body(x)) for x in self._features(runner, observations))
        return np.concatenate([self._backend.get(row) for row in rows])

    def _action_value(self, observations: Batch) -> np.ndarray:
        """Q of the deterministic action: the mean of TQC's quantiles, or else the lowest critic's."""
        space, backend = self._model.action_space, self._backend
        assert isinstance(space, spaces.Box)
        choose = chooser(self._model, self._architecture, backend, stochastic=False)
        actions = choose(self._outputs(self._actor, observations), None, None, State(Streams(()), []))
        scaled = 2 * (actions - space.low.ravel()) / (space.high - space.low).ravel() - 1
        critics = [self._runner(network) for network in self._architecture.critics]
        features = backend.xp.concatenate(list(self._features(critics[0], observations)))
        joined = backend.xp.concatenate([features, backend.put(scaled)], 1)
        values = np.concatenate([backend.get(critic.head(joined)) for critic in critics], axis=1)
        return values.mean(axis=1) if self._model.algorithm.startswith("TQC") else values.min(axis=1)


def _row(observations: Batch, step: int) -> Any:
    if isinstance(observations, Mapping):
        return {key: values[step : step + 1] for key, values in observations.items()}
    return observations[step : step + 1]
