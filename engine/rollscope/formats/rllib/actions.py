"""From a network's outputs to actions, as RLlib's distributions and its sampler make them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import BadInput
from rollscope.formats.rllib.network import Family
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.formats.rllib.serialised import as_dict
from rollscope.policies.distributions import epsilon_greedy, pick, pick_branches
from rollscope.policies.protocol import Streams

# (outputs, streams if sampling) -> actions in the policy's own units
Chooser: TypeAlias = Callable[[np.ndarray, Streams | None], np.ndarray]

# RLlib's MIN_LOG_NN_OUTPUT and MAX_LOG_NN_OUTPUT.
_SQUASHED_LOG_STD = (-5.0, 2.0)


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


def chooser(space: Space[Any], saved: SavedPolicy, family: Family) -> Chooser:
    if family == "dqn":
        return _q_chooser(saved)
    if isinstance(space, spaces.Discrete):
        return pick
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel().tolist()
        return lambda logits, streams: pick_branches(logits, sizes, streams)
    squashes = family == "sac" and bool(saved.module_class or _normalises(saved, family))
    limit = saved.model.get("log_std_clip_param", 20.0) if saved.module_class else np.inf
    low, high = _SQUASHED_LOG_STD if squashes else (-limit, limit)

    def choose(outputs: np.ndarray, streams: Streams | None) -> np.ndarray:
        width = outputs.shape[1] // 2
        actions = outputs[:, :width]
        if streams is not None:
            actions = actions + np.exp(outputs[:, width:].clip(low, high)) * streams.normal(width)
        # An RLModule's squashed Gaussian leaves its mean unsquashed (`to_deterministic`).
        return np.tanh(actions) if squashes and (streams is not None or not saved.module_class) else actions

    return choose


def to_environment(
    space: Space[Any], saved: SavedPolicy, family: Family
) -> Callable[[np.ndarray], np.ndarray]:
    """RLlib's `normalize_actions` and `clip_actions`."""
    if not isinstance(space, spaces.Box):
        return lambda actions: actions
    low, high = space.low.ravel(), space.high.ravel()
    normalises, clips = _normalises(saved, family), saved.config.get("clip_actions", saved.before_1_5)
    # The sampler used to clip first, to bounds that the wrapper then stretched.
    clips = clips and (saved.before_1_5 or not normalises)
    normalises = normalises and space.is_bounded()

    def convert(actions: np.ndarray) -> np.ndarray:
        if clips:
            actions = actions.clip(low, high)
        return (low + (actions + 1.0) * (high - low) / 2.0).clip(low, high) if normalises else actions

    return convert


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


def _q_chooser(saved: SavedPolicy) -> Chooser:
    if temperature := _temperature(saved):
        return lambda values, streams: pick(values / temperature, streams)
    return partial(epsilon_greedy, epsilon=_epsilon(saved))
