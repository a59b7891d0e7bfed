"""The words for one task. A name such as "pole angle" gives the facts `start.pole_angle` and so on."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from rollscope.envs.facts import MODULES

Reader: TypeAlias = Callable[[Any], Mapping[str, Any]]
"""Reads numbers off the unwrapped environment, by name. It changes nothing, and draws nothing at random."""
Columns: TypeAlias = Mapping[str, np.ndarray]
"""One entry per episode: its facts, and `return`, `length`, `terminated` and `flagged_steps`."""
NONE = ("",)
"""For observations whose entries mean nothing alone, such as the cells of a view."""


@dataclass(frozen=True)
class Names:
    """For one environment as it was built, beneath any preprocessing.

    Its observation is taken flat: the parts in the space's order, a discrete one as its number, and without
    pictures and texts.
    """

    observations: Sequence[str] = ()
    """From the first entry on. Those with an empty name, or past the last, are not followed.

    With no names at all, every entry is followed as `obs[i]`.
    """
    derived: Mapping[str, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)
    """More to follow at every step, from flat observations [N, width] to [N]."""
    at_start: Reader | None = None
    at_end: Reader | None = None
    """For a vectorised task it may read only what its array version keeps up to date."""
    actions: Sequence[str] = ()
    """The entries of a flat action or, for a discrete one, its choices."""
    ignored: frozenset[str] = frozenset()
    """Keys of `info` that say nothing about the episode."""


@dataclass(frozen=True)
class Kind:
    text: str
    """What the policy did, as in "opened the door and let it fall back"."""
    fits: Callable[[Columns], np.ndarray]
    """Where a fact that it reads is missing, the kind is passed over."""


@dataclass(frozen=True)
class Vocabulary:
    names: Callable[[Any], Names] = lambda env: Names()
    """Takes the unwrapped environment, whose arguments may have changed its observations."""
    kinds: Sequence[Kind] = ()
    """A failed episode is of the first that fits it."""
    leading: Sequence[str] = ()
    """The few facts that say most about an episode, such as `end.door_angle`."""
    ending_is_failure: bool = False
    """An episode terminates only when something has gone wrong, as when a walker falls."""


@cache
def vocabulary_of(task_id: str) -> Vocabulary:
    for module in MODULES:
        for pattern, found in import_module(f"rollscope.envs.facts.{module}").VOCABULARIES.items():
            if re.fullmatch(pattern, task_id):
                return found
    return Vocabulary()
