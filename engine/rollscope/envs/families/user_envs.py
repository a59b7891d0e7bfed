"""The user's own environments: those given to `register_env`, and any other in Gymnasium's registry."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope.envs.families.packages import is_foreign
from rollscope.envs.families.registered import maker_of
from rollscope.envs.old_gym import modernise
from rollscope.envs.success import SuccessRule
from rollscope.envs.task import Family, Match, Task

NAME = "Your own"
LIVE_SUFFIX = " (Python)"
REGISTERED: dict[str, Task] = {}
LIVE: dict[tuple[str, str], Task] = {}
"""By id and fingerprint, so that a run's video replays its own object and not the latest of that id."""


def register_env(
    env_id: str, make: Callable[..., Any], *, horizon: int | None = None, success: str | None = None
) -> None:
    """Adds an environment. `make` gets the environment's arguments, and `render_mode` if it takes one.

    `success` is its default rule. Without one, a success flag is read at the last step if there is one.
    """
    rule = None if success is None else str(SuccessRule.parse(success))
    REGISTERED[env_id] = Task(env_id, NAME, partial(_build, make), horizon, success=rule, maker=lambda: make)


def register_live_env(
    env_id: str, env: Any, is_instance: bool, horizon: int | None, fingerprint: str
) -> None:
    """An object that was passed to `evaluate`. An instance stays the caller's, so it is never closed."""
    make = (lambda: _Borrowed(modernise(env, render=True))) if is_instance else env
    REGISTERED[env_id] = LIVE[env_id, fingerprint] = Task(
        env_id,
        NAME,
        partial(_build, make),
        horizon,
        success=None,
        single=is_instance,
        maker=lambda: make,
        fingerprint=fingerprint,
    )


class _Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        pass


def _build(make: Callable[..., Any], args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    parameters = inspect.signature(make).parameters.values()
    takes_mode = any(one.name == "render_mode" or one.kind is one.VAR_KEYWORD for one in parameters)
    if render and takes_mode:
        # A function may hand its **kwargs on to an environment from before `render_mode`.
        with contextlib.suppress(TypeError):
            return modernise(make(**{**args, "render_mode": "rgb_array"}), render)
    return modernise(make(**args), render)


def _from_gymnasium(spec: Any) -> Task:
    make = partial(gym.make, spec.id, disable_env_checker=True, max_episode_steps=-1)
    return Task(
        spec.id,
        NAME,
        partial(_build, make),
        spec.max_episode_steps,
        success=None,
        reward_threshold=spec.reward_threshold,
        maker=partial(maker_of, spec.id),
    )


def _from_old_gym(env_id: str) -> Task | None:
    """Only if a plugin has imported `gym`: it is never a dependency."""
    old = sys.modules.get("gym")
    if old is None or ":" in env_id:
        return None
    try:
        spec = old.spec(env_id)
    except old.error.Error:
        return None
    make = partial(_build, lambda **args: old.make(env_id, **args))
    return Task(env_id, NAME, make, spec.max_episode_steps, success=None)


def registered_variant(name: str) -> Task | None:
    """For an id that nothing else knows: the user may have registered a catalogued class under it."""
    return _from_gymnasium(gym.registry[name]) if name in gym.registry else None


class _Plugged(Family):
    def tasks(self) -> Sequence[Task]:
        foreign = [
            _from_gymnasium(spec)
            for spec in list(gym.registry.values())
            if is_foreign(spec) and spec.id not in REGISTERED
        ]
        return [*REGISTERED.values(), *foreign]

    def match(self, name: str) -> Match | None:
        # An id such as `module:Env-v0` is never in the registry, so no name can cause an import.
        if name in gym.registry and is_foreign(gym.registry[name]):
            return Match(_from_gymnasium(gym.registry[name]))
        task = _from_old_gym(name)
        return None if task is None else Match(task)


FAMILY = _Plugged()
