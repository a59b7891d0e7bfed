"""A policy that is a Python object, as in a training loop."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rollscope.envs.preprocessing.action_masks import MASK, OBSERVATION, has_mask
from rollscope.errors import BadInput
from rollscope.policies.live_actions import action_from
from rollscope.policies.protocol import Batch, Setup, Streams

# (observation, first step of the episode, memory) -> (action, memory)
_Actor = Callable[[Any, bool, Any], tuple[Any, Any]]
_Form = Callable[[Any], Any]


def is_agent(agent: Any) -> bool:
    return callable(agent) or hasattr(agent, "predict") or hasattr(agent, "act")


def require_agent(agent: Any) -> None:
    if not is_agent(agent):
        raise BadInput(
            f"A {type(agent).__name__} is not a policy. Give a checkpoint from rollscope.load, a "
            "function from an observation to an action, or an object with `predict` or `act`."
        )


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _method(agent: Any) -> Any:
    return getattr(agent, "predict", None) or getattr(agent, "act", None) or agent


def takes_mask(agent: Any) -> bool:
    return "action_masks" in _parameters(_method(agent))


def _actor(agent: Any, setup: Setup) -> _Actor:
    method, stochastic = _method(agent), setup.stochastic
    is_masked = takes_mask(agent) and has_mask(setup.observation_space)
    # Not the first, which is the observation even where it is called `state`.
    takes = _parameters(method)[1:]
    returns_memory = hasattr(agent, "predict") or "state" in takes
    # Stable-Baselines3's `predict` expects observations that its VecNormalize has already scaled.
    normaliser = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
    form: _Form | None = None

    def call(observation: Any, options: dict[str, Any]) -> Any:
        """No signature says whether an agent takes arrays or tensors, or a batch, so its first call does."""
        nonlocal form
        if form is not None:
            return method(form(observation), **options)
        errors = []
        for one in _forms(method):
            try:
                result, form = method(one(copy.deepcopy(observation)), **options), one
                return result
            except Exception as error:
                errors.append(error)
        # That a tensor was wanted is not what went wrong, if the tensor failed too.
        first = str(errors[0]).replace("numpy.ndarray", "Tensor")
        wanted_tensor = len(errors) > 2 and "ndarray" in str(errors[0]) and first != str(errors[1])
        raise errors[wanted_tensor]

    def act(observation: Any, first: bool, memory: Any) -> tuple[Any, Any]:
        offered = {
            "state": memory,
            "episode_start": np.array([first]),
            "deterministic": not stochastic,
            "t0": first,
            "eval_mode": not stochastic,
        }
        if is_masked:
            observation, offered["action_masks"] = observation[OBSERVATION], observation[MASK].astype(bool)
        if normaliser is not None:
            observation = normaliser.normalize_obs(observation)
        result = call(observation, {name: offered[name] for name in offered if name in takes})
        return result if returns_memory and isinstance(result, tuple) and len(result) == 2 else (result, None)

    return act


def _forms(method: Any) -> list[_Form]:
    """The ways to hand over an observation, the likeliest first."""
    plain: list[_Form] = [lambda observation: observation, _as_batch]
    if "torch" not in sys.modules:
        return plain
    owner = getattr(method, "__self__", method)
    weights = owner.parameters() if isinstance(owner, sys.modules["torch"].nn.Module) else ()
    tensors = partial(as_tensors, like=next(iter(weights), None))
    return [plain[0], tensors, lambda observation: tensors(_as_batch(observation)), plain[1]]


def _as_batch(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _as_batch(part) for key, part in observation.items()}
    return np.asarray(observation)[None]


def as_tensors(observation: Any, like: Any = None) -> Any:
    """`like` is a weight of the network, whose device and precision the tensors get."""
    if isinstance(observation, dict):
        return {key: as_tensors(part, like) for key, part in observation.items()}
    if isinstance(observation, str):
        return observation
    tensor = sys.modules["torch"].as_tensor(observation, device=getattr(like, "device", None))
    if not tensor.is_floating_point():
        return tensor
    return tensor.to(like.dtype) if like is not None and like.is_floating_point() else tensor.float()


def _first_row(batch: Batch) -> Any:
    if isinstance(batch, dict):
        return {key: _first_row(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_first_row(part) for part in batch)
    return copy.copy(batch[0])


class LivePolicy:
    """It gets one observation at a time and plays one episode at a time: it may keep state of its own."""

    def __init__(self, agent: Any, setup: Setup) -> None:
        require_agent(agent)
        self._agent, self._actor, self._space = agent, _actor(agent, setup), setup.action_space

    def start(self, streams: Streams) -> tuple[bool, Any]:
        if callable(reset := getattr(self._agent, "reset", None)) and not _parameters(reset):
            reset()
        return True, None

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Any]:
        action, memory = self._actor(_first_row(observations), *state)
        return action_from(action, self._space)[None], (False, memory)
