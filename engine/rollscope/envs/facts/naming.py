"""The names that hold for a built environment: the catalogue's, and what a plugin adds to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym

from rollscope.envs.facts.vocabulary import Names, Reader, Vocabulary, vocabulary_of
from rollscope.envs.families import user_envs
from rollscope.envs.task import Task
from rollscope.errors import BadInput


@dataclass(frozen=True)
class OwnFacts:
    """What was given to `register_facts`."""

    read: Reader | None
    observations: Sequence[str]
    actions: Sequence[str]


REGISTERED: dict[str, OwnFacts] = {}


def vocabulary_for(task: Task) -> Vocabulary:
    """A user's environment may have taken a catalogued id."""
    return Vocabulary() if task.family == user_envs.NAME else vocabulary_of(task.id)


def names_for(task: Task, env: gym.Env[Any, Any]) -> Names:
    names = Names()
    # An argument such as another model file may leave the catalogue's names without meaning.
    with suppress(LookupError, AttributeError, ValueError):
        names = vocabulary_for(task).names(env.unwrapped)
    if (own := REGISTERED.get(task.id)) is None:
        return names
    names = replace(
        names, observations=own.observations or names.observations, actions=own.actions or names.actions
    )
    if own.read is None:
        return names
    return replace(
        names,
        at_start=partial(_read_both, task.id, names.at_start, own.read),
        at_end=partial(_read_both, task.id, names.at_end, own.read),
    )


def _read_both(env_id: str, usual: Reader | None, own: Reader, env: Any) -> Mapping[str, Any]:
    try:
        found = dict(own(env))
    except Exception as error:
        raise BadInput(
            f"The facts of {env_id} could not be read. {type(error).__name__}: {error!s:.300}. The function "
            "given to register_facts takes the unwrapped environment, and returns a dictionary of numbers."
        ) from error
    return {**(usual(env) if usual else {}), **found}


class Unprocessed(gym.Wrapper[Any, Any, Any, Any]):
    """Lies beneath the preprocessing, and holds the latest observation as its names describe it."""

    latest: Any = None

    def reset(self, **settings: Any) -> tuple[Any, dict[str, Any]]:
        self.latest, info = self.env.reset(**settings)
        return self.latest, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self.latest = result[0]
        return result

    @staticmethod
    def within(env: Any) -> Unprocessed | None:
        while isinstance(env, gym.Wrapper) and not isinstance(env, Unprocessed):
            env = env.env
        return env if isinstance(env, Unprocessed) else None
