"""A policy that is a Python object, as in a training loop."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rollscope.errors import BadInput
from rollscope.policies.protocol import Batch, Streams

# (observation, first step of the episode, memory) -> (action, memory)
_Actor = Callable[[Any, bool, Any], tuple[Any, Any]]


def require_agent(agent: Any) -> None:
    if not (callable(agent) or hasattr(agent, "predict") or hasattr(agent, "act")):
        raise BadInput(
            f"A {type(agent).__name__} is not a policy. Give a checkpoint from rollscope.load, a "
            "function from an observation to an action, or an object with `predict` or `act`."
        )


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _actor(agent: Any, stochastic: bool) -> _Actor:
    method = getattr(agent, "predict", None) or getattr(agent, "act", None) or agent
    # Not the first, which is the observation even where it is called `state`.
    takes = _parameters(method)[1:]
    returns_memory = hasattr(agent, "predict") or "state" in takes
    # Stable-Baselines3's `predict` expects observations that its VecNormalize has already scaled.
    normaliser = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
    wants_tensors: bool | None = None

    def call(observation: Any, options: dict[str, Any]) -> Any:
        """Nothing in a signature says whether an agent takes arrays or tensors, so its first call does."""
        nonlocal wants_tensors
        if wants_tensors is not None or "torch" not in sys.modules:
            return method(_as_tensors(observation) if wants_tensors else observation, **options)
        try:
            result, wants_tensors = method(observation, **options), False
        except (TypeError, AttributeError) as error:
            try:
                result, wants_tensors = method(_as_tensors(observation), **options), True
            except Exception:
                raise error from None
        return result

    def act(observation: Any, first: bool, memory: Any) -> tuple[Any, Any]:
        offered = {
            "state": memory,
            "episode_start": np.array([first]),
            "deterministic": not stochastic,
            "t0": first,
            "eval_mode": not stochastic,
        }
        if normaliser is not None:
            observation = normaliser.normalize_obs(observation)
        result = call(observation, {name: offered[name] for name in offered if name in takes})
        return result if returns_memory and isinstance(result, tuple) and len(result) == 2 else (result, None)

    return act


def _as_tensors(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _as_tensors(part) for key, part in observation.items()}
    tensor = sys.modules["torch"].as_tensor(observation)
    return tensor.float() if tensor.is_floating_point() else tensor


def _first_row(batch: Batch) -> Any:
    if isinstance(batch, dict):
        return {key: _first_row(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_first_row(part) for part in batch)
    return copy.copy(batch[0])


class LivePolicy:
    """It gets one observation at a time and plays one episode at a time: it may keep state of its own."""

    def __init__(self, agent: Any, stochastic: bool) -> None:
        require_agent(agent)
        self._agent, self._actor = agent, _actor(agent, stochastic)

    def start(self, streams: Streams) -> tuple[bool, Any]:
        if callable(reset := getattr(self._agent, "reset", None)) and not _parameters(reset):
            reset()
        return True, None

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Any]:
        action, memory = self._actor(_first_row(observations), *state)
        if hasattr(action, "detach"):
            action = action.detach().cpu().numpy()
        return np.asarray(action)[None], (False, memory)
