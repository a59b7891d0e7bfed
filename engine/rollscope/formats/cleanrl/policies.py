"""Acts as each script does. Sampled actions follow `cleanrl_utils/evals`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from rollscope.formats.cleanrl.agents import Agent
from rollscope.policies.backend import Backend, Layer, Tensor, backend_for
from rollscope.policies.convolutions import convolutions
from rollscope.policies.distributions import epsilon_greedy, pick
from rollscope.policies.feedforward import FeedForward, Head, gaussian, perceptron
from rollscope.policies.flattening import flattener
from rollscope.policies.layers import chain
from rollscope.policies.protocol import Batch, Policy, Setup, Streams

_EPSILON = 0.05
_EXPLORATION_NOISE = 0.1
_LOG_STD_MIN, _LOG_STD_MAX = -5.0, 2.0
_STRIDES = (4, 2, 1)


def build(agent: Agent, between: str, normalisation: str, setup: Setup) -> Policy:
    backend = backend_for(setup.device, convolutions=bool(agent.convolutions) and between != "relu")
    layers = list(agent.layers)
    if agent.output == "squashed" and setup.stochastic:
        weight, bias = layers.pop()
        assert bias is not None
        extras = agent.extras
        layers.append(
            (np.vstack([weight, extras["fc_logstd.weight"]]), np.hstack([bias, extras["fc_logstd.bias"]]))
        )
    network, head = perceptron(backend, layers, between), _head(agent, setup)
    if agent.convolutions:
        stack = [(*layer, stride) for layer, stride in zip(agent.convolutions, _STRIDES, strict=True)]
        network = chain(convolutions(backend, stack, between), lambda x: x.reshape(len(x), -1), network)
        return _Atari(backend, network, head, agent.convolutions[0][0].shape[1], setup.stochastic)
    if normalisation == "running":
        return _Renormalising(backend, network, head, setup)
    if normalisation == "saved":
        mean = backend.put(agent.extras["obs_mean"].ravel())
        spread = backend.put(np.sqrt(agent.extras["obs_var"].ravel() + 1e-8))
        network = chain(lambda x: backend.xp.clip((x - mean) / spread, -10, 10), network)
    return FeedForward(backend, network, head, setup)


def _head(agent: Agent, setup: Setup) -> Head:
    extras, actions = agent.extras, agent.actions
    match agent.output:
        case "logits":
            return pick
        case "gaussian":
            return gaussian(setup, extras["actor_logstd"])
        case "values":
            return partial(epsilon_greedy, epsilon=_EPSILON)
        case "distributions":
            softmax = Backend().softmax
            return lambda logits, streams: epsilon_greedy(
                softmax(logits.reshape(len(logits), actions, -1)) @ extras["atoms"], streams, _EPSILON
            )
    scale, bias = extras["action_scale"].ravel(), extras["action_bias"].ravel()
    if agent.output == "deterministic":
        with np.errstate(divide="ignore"):
            noisy = gaussian(setup, np.log(_EXPLORATION_NOISE * scale))
        return lambda outputs, streams: noisy(np.tanh(outputs) * scale + bias, streams)

    def squashed(outputs: np.ndarray, streams: Streams | None) -> np.ndarray:
        if streams is not None:
            log_std = _LOG_STD_MIN + 0.5 * (_LOG_STD_MAX - _LOG_STD_MIN) * (np.tanh(outputs[:, actions:]) + 1)
            outputs = outputs[:, :actions] + np.exp(log_std) * streams.normal(actions)
        return np.tanh(outputs) * scale + bias

    return squashed


class _Atari:
    """Stacks frames as Gymnasium's `FrameStack` does: oldest first, starting with copies of the first."""

    def __init__(self, backend: Backend, network: Layer, head: Head, depth: int, stochastic: bool) -> None:
        self._backend, self._network, self._head = backend, network, head
        self._depth, self._stochastic = depth, stochastic

    def start(self, streams: Streams) -> tuple[Streams | None, Tensor]:
        return streams if self._stochastic else None, None

    def act(
        self,
        observations: Batch,
        previous_actions: np.ndarray,
        previous_rewards: np.ndarray,
        state: tuple[Streams | None, Tensor],
    ) -> tuple[np.ndarray, tuple[Streams | None, Tensor]]:
        streams, frames = state
        frame = self._backend.put(observations[:, None, :, :, 0]) / 255.0
        frames = self._backend.xp.concatenate(
            [frame] * self._depth if frames is None else [frames[:, 1:], frame], 1
        )
        return self._head(self._backend.get(self._network(frames)), streams), (streams, frames)


@dataclass(frozen=True)
class _Moments:
    """Per episode, starting as Gymnasium's `RunningMeanStd` does."""

    streams: Streams | None
    mean: np.ndarray | float = 0.0
    variance: np.ndarray | float = 1.0
    count: float = 1e-4


class _Renormalising:
    """Estimates the lost statistics from one episode alone, so that episodes stay independent."""

    def __init__(self, backend: Backend, network: Layer, head: Head, setup: Setup) -> None:
        self._backend, self._network, self._head = backend, network, head
        self._flatten, self._stochastic = flattener(setup.observation_space), setup.stochastic

    def start(self, streams: Streams) -> _Moments:
        return _Moments(streams if self._stochastic else None)

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: _Moments
    ) -> tuple[np.ndarray, _Moments]:
        rows, count = self._flatten(observations).astype(np.float64), state.count + 1
        change = rows - state.mean
        mean = state.mean + change / count
        variance = (state.variance + change**2 / count) * state.count / count
        inputs = np.clip((rows - mean) / np.sqrt(variance + 1e-8), -10, 10)
        outputs = self._backend.get(self._network(self._backend.put(inputs)))
        return self._head(outputs, state.streams), _Moments(state.streams, mean, variance, count)
