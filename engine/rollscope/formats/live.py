"""A policy that is a Python object in the caller's process, as in a training loop."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.errors import BadInput
from rollscope.formats.card import Card
from rollscope.policy import Batch, Policy, Setup, Streams

FORMAT_NAME = "live"

# (observation, first step of the episode, memory) -> (action, memory)
_Actor = Callable[[Any, bool, Any], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class LivePolicy:
    """It gets one observation at a time and plays one episode at a time: it may keep state of its own."""

    agent: Any

    def __post_init__(self) -> None:
        if not (callable(self.agent) or hasattr(self.agent, "predict") or hasattr(self.agent, "act")):
            raise BadInput(
                f"A {type(self.agent).__name__} is not a policy. Give a checkpoint from rollscope.load, a "
                "function from an observation to an action, or an object with `predict` or `act`."
            )

    @property
    def path(self) -> str:
        return getattr(self.agent, "__name__", type(self.agent).__name__)

    @property
    def card(self) -> Card:
        return Card("Python", self.path, None, None, parameters=0, workload="python")

    def require_ready(self) -> None:
        pass

    def build(self, setup: Setup) -> Policy:
        return _OneAtATime(self.agent, _actor(self.agent, setup.stochastic))


def _parameters(function: Any) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()


def _actor(agent: Any, stochastic: bool) -> _Actor:
    method = getattr(agent, "predict", None) or getattr(agent, "act", None) or agent
    takes = _parameters(method)

    def act(observation: Any, first: bool, memory: Any) -> tuple[Any, Any]:
        offered = {
            "state": memory,
            "episode_start": np.array([first]),
            "deterministic": not stochastic,
            "t0": first,
            "eval_mode": not stochastic,
        }
        # `state` is many a function's name for the observation itself.
        names = takes - {"state"} if "episode_start" not in takes else takes
        result = method(observation, **{name: offered[name] for name in offered if name in names})
        returns_memory = hasattr(agent, "predict") and isinstance(result, tuple) and len(result) == 2
        return result if returns_memory else (result, None)

    return act


def _first_row(batch: Batch) -> Any:
    if isinstance(batch, dict):
        return {key: _first_row(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_first_row(part) for part in batch)
    return copy.copy(batch[0])


class _OneAtATime:
    def __init__(self, agent: Any, actor: _Actor) -> None:
        self._agent, self._actor = agent, actor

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
