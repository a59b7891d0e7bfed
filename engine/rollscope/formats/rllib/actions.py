"""From a network's outputs to actions, as RLlib's distributions and its sampler make them."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import BadInput
from rollscope.formats.rllib.network import Family
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.formats.rllib.serialised import as_dict
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import (
    Categorical,
    EpsilonGreedy,
    Gaussian,
    bounds,
    categorical,
    stretch,
)
from rollscope.policies.layers import Clip, Divide
from rollscope.policies.stages import Stages

# RLlib's MIN_LOG_NN_OUTPUT and MAX_LOG_NN_OUTPUT.
_SQUASHED_LOG_STD = Clip(-5.0, 2.0)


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


def distribution(space: Space[Any], saved: SavedPolicy, family: Family, stochastic: bool) -> Stages:
    if family == "dqn":
        temperature = _temperature(saved)
        return [Divide(temperature), Categorical()] if temperature else [EpsilonGreedy(_epsilon(saved))]
    if not isinstance(space, spaces.Box):
        return [categorical(space)]
    if family == "sac" and (saved.module_class or _normalises(saved, family)):
        gaussian = Gaussian("outputs", [_SQUASHED_LOG_STD])
        # An RLModule's squashed Gaussian leaves its mean unsquashed (`to_deterministic`).
        return [gaussian] if saved.module_class and not stochastic else [gaussian, TANH]
    limit = saved.model.get("log_std_clip_param", 20.0) if saved.module_class else np.inf
    return [Gaussian("outputs", [Clip(-limit, limit)])]


def to_environment(space: Space[Any], saved: SavedPolicy, family: Family) -> Stages:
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
