"""From the actor's output to actions, as each algorithm's `predict` does it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import BadInput
from rollscope.formats.sb3.architecture import Architecture
from rollscope.formats.sb3.model import Model
from rollscope.formats.sb3.networks import perceptron
from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.distributions import epsilon_greedy, pick, pick_branches
from rollscope.policies.protocol import Streams

BOUNDS = ("match", "rescale", "keep")
_SAC_LOG_STD = (-20, 2)


@dataclass
class State:
    streams: Streams
    memory: list[Any]
    step: int = 0
    exploration: np.ndarray | None = None
    """gSDE's current noise matrices, [episodes, features, actions]."""


# Both take the actor's features and its body's output; a `Chooser` first takes its head's output.
Noise = Callable[[Tensor, Tensor, State], np.ndarray]
Chooser = Callable[[np.ndarray, Tensor, Tensor, State], np.ndarray]


def chooser(model: Model, architecture: Architecture, backend: Backend, stochastic: bool) -> Chooser:
    space = model.action_space
    if isinstance(space, spaces.Box):
        noise = _noise(model, architecture, backend) if stochastic else None
        return _continuous(model, architecture, space, noise)
    if model.family == "q-network":
        epsilon = model.data.get("exploration_rate", 0) if stochastic else 0
        return lambda output, _, __, state: epsilon_greedy(
            action_values(output, space), state.streams, epsilon
        )
    sample = stochastic and model.family != "search"
    if isinstance(space, spaces.Discrete):
        return lambda logits, _, __, state: pick(logits, state.streams if sample else None)
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel().tolist()
        return lambda logits, _, __, state: pick_branches(logits, sizes, state.streams if sample else None)

    def switch(logits: np.ndarray, features: Tensor, latent: Tensor, state: State) -> np.ndarray:
        chance = Backend().sigmoid(logits)
        on = chance > state.streams.uniform(logits.shape[1]) if sample else logits > 0
        return np.where(np.isnan(logits), np.nan, on)

    return switch


def action_values(output: np.ndarray, space: Space[Any]) -> np.ndarray:
    """[batch, actions]. QR-DQN's output is [quantiles, actions], flattened."""
    assert isinstance(space, spaces.Discrete)
    return output if output.shape[1] == space.n else output.reshape(len(output), -1, space.n).mean(axis=1)


def _continuous(model: Model, architecture: Architecture, space: spaces.Box, noise: Noise | None) -> Chooser:
    low, high = space.low.ravel(), space.high.ravel()
    squashes = model.policy_class == "ARSPolicy"
    unscale = model.off_policy or model.options.get("squash_output", squashes)
    # An on-policy actor applies the tanh only as part of gSDE, whatever `squash_output` says.
    tanh = unscale and (model.family != "actor-critic" or architecture.uses_sde)
    limit = (
        model.options.get("clip_mean", 2.0) if model.family == "soft-actor" and architecture.uses_sde else 0
    )

    def choose(mean: np.ndarray, features: Tensor, latent: Tensor, state: State) -> np.ndarray:
        actions = mean.clip(-limit, limit) if limit > 0 else mean
        if noise is not None:
            actions = actions + noise(features, latent, state)
        if tanh:
            actions = np.tanh(actions)
        return low + 0.5 * (actions + 1) * (high - low) if unscale else actions.clip(low, high)

    return choose


def _noise(model: Model, architecture: Architecture, backend: Backend) -> Noise | None:
    log_std = architecture.log_std
    if log_std is None or model.family == "deterministic-actor":
        return None
    if isinstance(log_std, np.ndarray):
        if architecture.uses_sde:
            return _state_dependent(model, architecture, log_std, backend)
        deviation = np.exp(log_std)
        return lambda features, latent, state: deviation * state.streams.normal(len(deviation))
    layer = perceptron(log_std, model.activation, backend)

    def noise(features: Tensor, latent: Tensor, state: State) -> np.ndarray:
        deviations = np.exp(backend.get(layer(latent)).clip(*_SAC_LOG_STD))
        return deviations * state.streams.normal(deviations.shape[1])

    return noise


def _state_dependent(
    model: Model, architecture: Architecture, log_std: np.ndarray, backend: Backend
) -> Noise:
    """gSDE: a random linear map of the features, redrawn as often as in training or once an episode."""
    deviation = np.exp(log_std)
    if model.options.get("use_expln"):
        deviation = np.where(log_std > 0, np.log1p(log_std.clip(min=0)) + 1, deviation)
    shape = (len(log_std), int(np.prod(model.action_space.shape or ())))
    period = model.data.get("sde_sample_freq", -1)
    own = architecture.noise_body
    body = None if own is None else perceptron(own, model.activation, backend)

    def noise(features: Tensor, latent: Tensor, state: State) -> np.ndarray:
        if state.exploration is None or (period > 0 and state.step % period == 0):
            state.exploration = deviation * state.streams.normal(*shape)
        source = backend.get(latent if body is None else body(features))
        return (source[:, None] @ state.exploration)[:, 0]

    return noise


def fit_bounds(model: Model, offered: Space[Any], bounds: str) -> Callable[[np.ndarray], np.ndarray] | None:
    """The map from the model's range of actions to the environment's, where the user asked for one."""
    saved = model.action_space
    if not isinstance(saved, spaces.Box) or not isinstance(offered, spaces.Box) or bounds == "keep":
        return None
    if saved.shape != offered.shape:
        raise BadInput(f"{model.name} acts in {saved}, but the environment takes {offered}. Choose another.")
    if np.allclose(saved.low, offered.low) and np.allclose(saved.high, offered.high):
        return None
    bounded = saved.is_bounded() and offered.is_bounded()
    if bounds == "match" or not bounded:
        rescale = "If training rescaled the actions, set action_bounds=rescale. " if bounded else ""
        raise BadInput(
            f"{model.name} acts in {saved}, but the environment takes {offered}. "
            f"{rescale}To pass them on unchanged, set action_bounds=keep."
        )
    scale = ((offered.high - offered.low) / (saved.high - saved.low)).ravel()
    low, offered_low = saved.low.ravel(), offered.low.ravel()
    return lambda actions: offered_low + (actions - low) * scale
