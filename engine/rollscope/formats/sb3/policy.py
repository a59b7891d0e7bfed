"""Completes a model's networks with what each algorithm's `predict` does around them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.envs.preprocessing.action_masks import MASK, OBSERVATION, branches, has_mask
from rollscope.errors import BadInput
from rollscope.formats.sb3.architecture import Architecture, Tower
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.observations import Part
from rollscope.formats.sb3.statistics import moments_for
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import (
    SAC_LOG_STD,
    Bernoulli,
    Categorical,
    EpsilonGreedy,
    Gaussian,
    StateDependentNoise,
    bounds,
    categorical,
    stretch,
)
from rollscope.policies.inputs import BlankBeforeStart, ChannelsFirst, Flatten, Select
from rollscope.policies.layers import Affine, Clip, Divide, MeanOfQuantiles, Normalise, Reshape
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Batch, Policy, Setup, Streams
from rollscope.policies.stages import Stage, Stages

BOUNDS = ("match", "rescale", "keep")
VALUE = "value estimate"


def build_policy(
    model: SavedModel,
    architecture: Architecture,
    parts: Sequence[Part],
    statistics: Statistics | None,
    action_bounds: str,
    setup: Setup,
) -> Policy:
    is_masked = has_mask(setup.observation_space)

    def network(tower: Tower) -> Network:
        inputs = [_input(model, part, statistics, tower) for part in parts if part.read]
        if is_masked:
            inputs = [replace(one, steps=[Select(OBSERVATION), *one.steps]) for one in inputs]
        return Network(inputs, tower.layers, tower.head)

    actor, shape = network(architecture.actor), model.action_space.shape or ()
    # These two give a switch two logits, where the others give it one.
    is_paired = model.is_sbx or model.algorithm == "MaskablePPO"
    if is_masked or (is_paired and isinstance(model.action_space, spaces.MultiBinary)):
        choice = Categorical(branches(model.action_space) if shape else (), MASK if is_masked else None)
        actor = replace(actor, distribution=[choice])
    else:
        actor = _acting(model, architecture, actor)
    fitted = _fit_bounds(model, setup.action_space, action_bounds)
    actor = replace(actor, to_environment=[*fitted, Reshape(shape)] if len(shape) > 1 else fitted)
    if model.family in ("search", "deterministic-actor"):
        setup = replace(setup, stochastic=False)
    if not architecture.critics and model.family != "q-network":
        return NetworkPolicy(actor, setup)
    # A critic that learnt from scaled rewards answers in their units.
    scale = statistics.reward_scale if statistics else 1.0
    return _Valued(actor, setup, model, [network(tower) for tower in architecture.critics], scale)


def _input(model: SavedModel, part: Part, statistics: Statistics | None, tower: Tower) -> Input:
    steps: list[Stage] = [] if part.key is None else [Select(part.key)]
    if isinstance(part.space, spaces.Discrete | spaces.MultiDiscrete) and not model.is_sbx:
        return Input([*steps, Flatten(spaces.MultiDiscrete(list(part.layout.sizes)))])
    if statistics and (moments := moments_for(statistics, part)):
        mean, deviation, frames = moments
        steps.append(Normalise(mean, deviation, statistics.clip))
        steps += [BlankBeforeStart(frames)] if frames > 1 else []
    steps += [ChannelsFirst()] if part.transposed else []
    scale = [Divide(255)] if part.is_image and model.options.get("normalize_images", True) else []
    return Input(steps, [*scale, *tower.convolutions.get(part.key, [Reshape()])])


def _acting(model: SavedModel, architecture: Architecture, actor: Network) -> Network:
    space = model.action_space
    if model.family == "q-network":
        mean = [MeanOfQuantiles(spaces.flatdim(space))] if model.algorithm.startswith("QR-DQN") else []
        greedy = EpsilonGreedy(model.data.get("exploration_rate", 0))
        return replace(actor, head=[*actor.head, *mean], distribution=[greedy])
    if not isinstance(space, spaces.Box):
        is_binary = isinstance(space, spaces.MultiBinary)
        return replace(actor, distribution=[Bernoulli() if is_binary else categorical(space)])

    stages: list[Stage] = []
    log_std, deviation = architecture.log_std, architecture.deviation
    if log_std is not None and architecture.uses_sde:
        limit = model.options.get("clip_mean", 2.0) if model.family == "soft-actor" else 0
        stages += [Clip(-limit, limit)] if limit > 0 else []
        spread, deviation = np.exp(log_std), deviation or ()
        if model.options.get("use_expln"):
            spread = np.where(log_std > 0, np.log1p(log_std.clip(min=0)) + 1, spread)
        stages.append(StateDependentNoise(spread, model.data.get("sde_sample_freq", -1)))
    elif log_std is not None or deviation:
        stages.append(Gaussian("layers" if log_std is None else log_std, SAC_LOG_STD))
    if model.off_policy or model.options.get("squash_output", model.policy_class.endswith(".ARSPolicy")):
        # An on-policy actor applies the tanh only as part of gSDE, whatever `squash_output` says.
        stages += [TANH] if model.family != "actor-critic" or architecture.uses_sde else []
        stages += [Clip(-1, 1)] if model.is_sbx else []
        stages.append(stretch(*bounds(space)))
    else:
        stages.append(Clip(*bounds(space)))
    return replace(actor, distribution=stages, deviation=deviation)


def _fit_bounds(model: SavedModel, offered: Space[Any], answer: str) -> Stages:
    """The map from the model's range of actions to the environment's, where the user asked for one."""
    saved = model.action_space
    if not isinstance(saved, spaces.Box) or not isinstance(offered, spaces.Box) or answer == "keep":
        return []
    if saved.shape != offered.shape:
        raise BadInput(f"{model.name} acts in {saved}, but the environment takes {offered}. Choose another.")
    if np.allclose(saved.low, offered.low) and np.allclose(saved.high, offered.high):
        return []
    bounded = saved.is_bounded() and offered.is_bounded()
    if answer == "match" or not bounded:
        rescale = "If training rescaled the actions, set action_bounds=rescale. " if bounded else ""
        raise BadInput(
            f"{model.name} acts in {saved}, but the environment takes {offered}. "
            f"{rescale}To pass them on unchanged, set action_bounds=keep."
        )
    scale = (offered.high - offered.low) / (saved.high - saved.low)
    return [Affine(scale.ravel(), offered.low.ravel(), origin=saved.low.ravel())]


def _rows(batch: Batch) -> Sequence[Batch]:
    """Each as a batch of one."""
    if not isinstance(batch, Mapping):
        return batch[:, None]
    return [dict(zip(batch, row, strict=True)) for row in zip(*map(_rows, batch.values()), strict=True)]


class _Valued(NetworkPolicy):
    """A policy whose file also says what return it expects."""

    def __init__(
        self, actor: Network, setup: Setup, model: SavedModel, critics: Sequence[Network], scale: float
    ) -> None:
        super().__init__(actor, setup)
        self._actor, self._model, self._critics, self._scale = actor, model, critics, scale
        self._setup = replace(setup, stochastic=False)

    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        if self._model.family == "q-network":
            values = self._trace(replace(self._actor, distribution=()), observations).max(axis=1)
        elif self._model.family == "actor-critic":
            values = self._trace(self._critics[0], observations)[:, 0]
        else:
            values = self._action_value(observations)
        return {VALUE: values * self._scale}

    def _trace(self, network: Network, observations: Batch) -> np.ndarray:
        """Step by step, since an LSTM and a frame stack depend on the place in the episode."""
        policy = NetworkPolicy(network, self._setup)
        state, none = policy.start(Streams(())), np.zeros(1)
        return np.concatenate([policy.act(row, none, none, state)[0] for row in _rows(observations)])

    def _action_value(self, observations: Batch) -> np.ndarray:
        """Q of the deterministic action: the mean of TQC's quantiles, or else the lowest critic's."""
        low, high = bounds(self._model.action_space)
        actions = self._trace(replace(self._actor, to_environment=()), observations)
        features = self._trace(replace(self._critics[0], head=()), observations)
        joined = np.concatenate([features, 2 * (actions - low) / (high - low) - 1], axis=1)
        heads = [NetworkPolicy(Network([Input(())], critic.head), self._setup) for critic in self._critics]
        values = np.hstack([head.outputs(joined, None, None, head.start(Streams(()))) for head in heads])
        return values.mean(axis=1) if self._model.algorithm.startswith("TQC") else values.min(axis=1)
