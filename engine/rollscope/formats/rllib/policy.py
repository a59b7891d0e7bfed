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
from rollscope.formats.rllib.filters import MeanStdFilter
from rollscope.formats.rllib.network import Family, StockModel
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.formats.rllib.serialised import as_dict
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import EpsilonGreedy, Gaussian, bounds, categorical, stretch
from rollscope.policies.flattening import leaves
from rollscope.policies.inputs import Flatten, Recall, SinglePrecision
from rollscope.policies.layers import Clip, Divide, Normalise
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Setup, Streams
from rollscope.policies.stages import Stage, Stages

_MISFIT = (ValueError, RuntimeError, IndexError)
# RLlib's MIN_LOG_NN_OUTPUT and MAX_LOG_NN_OUTPUT.
_SQUASHED_LOG_STD = Clip(-5.0, 2.0)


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
        _distribution(setup.action_space, saved, model.family, setup.stochastic),
        _to_environment(setup.action_space, saved, model.family),
    )


def _tried_out(saved: SavedPolicy, network: Network, setup: Setup) -> NetworkPolicy:
    """One step on zeros shows whether the shapes agree."""
    policy, wanted = NetworkPolicy(network, setup), outputs_for(setup.action_space, saved)
    observations = create_empty_array(setup.observation_space, 1, np.zeros)
    actions = np.zeros((1, *(setup.action_space.shape or ())))
    width = policy.outputs(observations, actions, np.zeros(1), policy.start(Streams([0]))).shape[1]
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


def outputs_for(space: Space[Any], saved: SavedPolicy) -> int:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return spaces.flatdim(space)
    if saved.config.get("_use_beta_distribution"):
        kind = "a Beta distribution"
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return 2 * spaces.flatdim(space)
    else:
        kind = str(space)
    raise BadInput(
        f"{saved.file} acts in {kind}, which is not supported: actions must be Discrete, MultiDiscrete or "
        "a Gaussian over a Box. Register your own format with rollscope.register_format in a --plugin."
    )


def _distribution(space: Space[Any], saved: SavedPolicy, family: Family, stochastic: bool) -> Stages:
    if family == "dqn":
        temperature = _temperature(saved)
        return [Divide(temperature), categorical(space)] if temperature else [EpsilonGreedy(_epsilon(saved))]
    if not isinstance(space, spaces.Box):
        return [categorical(space)]
    if family == "sac" and (saved.module_class or _normalises(saved, family)):
        gaussian = Gaussian("outputs", [_SQUASHED_LOG_STD])
        # An RLModule's squashed Gaussian leaves its mean unsquashed (`to_deterministic`).
        return [gaussian] if saved.module_class and not stochastic else [gaussian, TANH]
    limit = saved.model.get("log_std_clip_param", 20.0) if saved.module_class else np.inf
    return [Gaussian("outputs", [Clip(-limit, limit)])]


def _to_environment(space: Space[Any], saved: SavedPolicy, family: Family) -> Stages:
    """RLlib's `normalize_actions` and `clip_actions`."""
    if not isinstance(space, spaces.Box):
        return []
    normalises, clips = _normalises(saved, family), saved.config.get("clip_actions", saved.before_1_5)
    clip = Clip(*bounds(space))
    # The sampler used to clip first, to bounds that the wrapper then stretched.
    first = [clip] if clips and (saved.before_1_5 or not normalises) else []
    return [*first, stretch(*bounds(space)), clip] if normalises and space.is_bounded() else first


def describe_exploration(saved: SavedPolicy) -> str:
    """What a Q-network does when it is asked to sample."""
    if temperature := _temperature(saved):
        return f"softmax of the Q-values at temperature {temperature:g}"
    return f"ε-greedy with ε = {_epsilon(saved):.3g}"


def _normalises(saved: SavedPolicy, family: Family) -> bool:
    return bool(saved.config.get("normalize_actions", family == "sac" or not saved.before_1_5))


def _temperature(saved: SavedPolicy) -> float | None:
    settings = as_dict(saved.config.get("exploration_config"))
    return settings.get("temperature", 1.0) if settings.get("type") == "SoftQ" else None


def _epsilon(saved: SavedPolicy) -> float:
    """The rate at the checkpoint if it was saved, and otherwise the end of its schedule."""
    if saved.module_class:
        schedule = saved.model.get("epsilon", 0.05)
        return float(schedule[-1][1] if isinstance(schedule, list | tuple) else schedule)
    final = as_dict(saved.config.get("exploration_config")).get("final_epsilon", 0.02)
    return float(final if saved.epsilon is None else saved.epsilon)
