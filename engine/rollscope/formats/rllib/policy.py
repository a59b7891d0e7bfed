"""Completes a recognised model with what RLlib's sampler does around it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import create_empty_array

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.rllib.actions import distribution, outputs_for, to_environment
from rollscope.formats.rllib.filters import MeanStdFilter
from rollscope.formats.rllib.network import StockModel
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.policies.flattening import leaves
from rollscope.policies.inputs import Flatten, Recall, SinglePrecision
from rollscope.policies.layers import Normalise
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Setup, Streams
from rollscope.policies.stages import Stage, Stages

_MISFIT = (ValueError, RuntimeError, IndexError)


def build_policy(saved: SavedPolicy, model: StockModel, setup: Setup) -> NetworkPolicy:
    """`setup` has the spaces that the policy was trained with."""
    observations, actions = setup.observation_space, setup.action_space
    if model.recall and model.recall.actions and not isinstance(actions, spaces.Box):
        # Ray 1.0 feeds a discrete action back as a number, and later versions one-hot.
        with suppress(*_MISFIT):
            return _tried_out(saved, _network(saved, model, setup, None), setup)
    try:
        return _tried_out(saved, _network(saved, model, setup, actions), setup)
    except _MISFIT as error:
        raise BadInput(
            f"The network in {saved.file} does not fit {Layout.of(observations)} observations and "
            f"{Layout.of(actions)} actions ({error!s:.160}). Choose the environment that it was "
            "trained on with --env, and check that its params belong to it."
        ) from error


def _network(saved: SavedPolicy, model: StockModel, setup: Setup, recalled: Space[Any] | None) -> Network:
    space = setup.observation_space

    def completed(stage: Stage) -> Stage:
        if isinstance(stage, MeanStdFilter):
            return replace(stage, widths=[spaces.flatdim(leaf) for leaf in leaves(space, sort=True)])
        if isinstance(stage, Recall):
            return replace(stage, space=recalled, reward_range=saved.reward_range)
        return stage

    # An RLModule's connectors sort a dictionary's keys. A Policy's preprocessor keeps the space's order.
    flatten = Flatten(space, sort=bool(saved.module_class))
    steps = [flatten, *_preprocessor(saved, space), *map(completed, (*saved.inputs, *model.inputs))]
    return Network(
        [Input(steps)],
        [*model.encoder, *([completed(model.recall)] if model.recall else []), *model.memory],
        model.head,
        distribution(setup.action_space, saved, model.family, setup.stochastic),
        to_environment(setup.action_space, saved, model.family),
    )


def _tried_out(saved: SavedPolicy, network: Network, setup: Setup) -> NetworkPolicy:
    """One step on zeros shows whether the shapes agree."""
    policy, wanted = NetworkPolicy(network, setup), outputs_for(setup.action_space, saved)
    blank = (create_empty_array(one, 1, np.zeros) for one in (setup.observation_space, setup.action_space))
    observations, actions = blank
    width = policy.outputs(observations, np.asarray(actions), np.zeros(1), policy.start(Streams([0]))).shape[
        1
    ]
    if width != wanted:
        raise ValueError(f"it has {width} outputs, and these actions take {wanted}")
    return policy


def _preprocessor(saved: SavedPolicy, observation_space: Space[Any]) -> Stages:
    if isinstance(observation_space, spaces.Dict | spaces.Tuple):
        return [SinglePrecision()]
    config = saved.config
    is_off = config.get("_disable_preprocessor_api") or config.get("preprocessor_pref", "deepmind") is None
    if observation_space.shape != (128,) or is_off or saved.module_class:
        return ()
    if saved.before_1_3 is None and observation_space.dtype == np.uint8:
        raise BadInput(
            f"How {saved.file} scales an Atari's memory depends on the version of Ray. "
            "Add the .tune_metadata file that lay beside it."
        )
    # RLlib takes any 128 numbers for an Atari's memory. Up to Ray 1.2 it subtracts in bytes, which wrap.
    scale = Normalise(128, np.float32(128))
    return [scale] if saved.before_1_3 else [SinglePrecision(), scale]
