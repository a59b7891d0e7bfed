"""Acts with a GP's predictive mean, or with a draw from its predictive distribution."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from rollscope.formats.gp.model import LatentGP
from rollscope.formats.gp.posterior import Posterior
from rollscope.policies.backend import Backend, Layer
from rollscope.policies.distributions import bounds
from rollscope.policies.flattening import flattener
from rollscope.policies.protocol import Batch, Setup, Streams

# Bounds the [rows, steps] covariances for an episode of any length.
_MOST_ROWS = 256


class GaussianProcessPolicy:
    def __init__(self, backend: Backend, model: LatentGP, posterior: Posterior, setup: Setup) -> None:
        self._backend, self._model, self._posterior = backend, model, posterior
        self._flatten = flattener(setup.observation_space)
        self._low, self._high = bounds(setup.action_space)
        self._noise = np.zeros((model.actions, model.actions)) if model.noise is None else model.noise
        self._stochastic = setup.stochastic
        if setup.stochastic:
            values, vectors = np.linalg.eigh(self._noise)
            self._noise_root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
            _ = self._variances  # Slow the first time, so it belongs to loading and not to the first step.

    def start(self, streams: Streams) -> Streams:
        return streams

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Streams
    ) -> tuple[np.ndarray, Streams]:
        if self._stochastic:
            # The actions are correlated, as in GPyTorch's `likelihood(model(x)).sample()`.
            means, variances = np.hsplit(self._latents(observations, with_variance=True), 2)
            latent, noise = np.hsplit(state.normal(means.shape[1] + self._model.actions), [means.shape[1]])
            actions = self._mix(means + np.sqrt(np.maximum(variances, 0)) * latent) + noise @ self._noise_root
        else:
            actions = self.mean(observations)
        return np.clip(actions, self._low, self._high), state

    def mean(self, observations: Batch) -> np.ndarray:
        """The predictive mean [rows, actions], before clipping to the action space."""
        return self._mix(self._latents(observations, with_variance=False))

    def variance(self, observations: Batch) -> np.ndarray:
        """The predictive variance [rows, actions], with the likelihood's noise."""
        variances = np.hsplit(self._latents(observations, with_variance=True), 2)[1]
        return np.maximum(variances, 0) @ self._model.mixing**2 + np.diag(self._noise)

    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        return {
            "Uncertainty (mean standard deviation of the actions)": np.sqrt(self.variance(observations)).mean(
                1
            )
        }

    @cached_property
    def _variances(self) -> list[Layer]:
        return self._posterior.variances()

    def _mix(self, latents: np.ndarray) -> np.ndarray:
        return latents @ self._model.mixing + self._model.offset

    def _latents(self, observations: Batch, *, with_variance: bool) -> np.ndarray:
        """The latents' means, followed by their variances if asked for."""
        return np.concatenate(list(self._pieces(self._flatten(observations), with_variance)))

    def _pieces(self, rows: np.ndarray, with_variance: bool) -> Iterator[np.ndarray]:
        backend, posterior = self._backend, self._posterior
        for start in range(0, len(rows), _MOST_ROWS):
            inputs = backend.put(rows[start : start + _MOST_ROWS])
            means, variances = [], []
            for group, kernel in enumerate(posterior.kernels):
                covariances = kernel(inputs)
                means.append(covariances @ posterior.weights[group])
                if with_variance:
                    variances.append(self._variances[group](covariances))
            yield backend.get(backend.xp.concatenate(means + variances, 1))
