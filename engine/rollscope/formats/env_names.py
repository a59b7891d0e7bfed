"""Guesses the environment from a path, for formats whose files do not record it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from rollscope.envs import catalogue
from rollscope.errors import BadInput
from rollscope.formats.card import EnvHint
from rollscope.spaces import Layout

_VERSIONED = re.compile(r"[A-Za-z0-9-]+?-v\d+")


def guess_env(
    paths: Iterable[PurePosixPath],
    observations: Layout | None,
    actions: Layout | None,
    words: Mapping[str, str] | None = None,
) -> EnvHint | None:
    """The first environment with these spaces that a path names, looking from the file outwards.

    `words` maps a framework's own short names, in lower case, to ids. They are tried before whole ids.
    """
    for part in (part for path in paths for part in reversed(path.parts)):
        short = [
            env_id
            for word, env_id in (words or {}).items()
            if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", part.lower())
        ]
        for env_id in (*short, *_ids(part)):
            if _has_spaces(env_id, observations, actions):
                return EnvHint(env_id, f"the name {part}", guessed=True)
    return None


def guess_env_by_sizes(
    env_ids: Iterable[str], observations: Layout | None, actions: Layout
) -> EnvHint | None:
    """Among a framework's usual environments, the only one with these spaces."""
    fitting = [env_id for env_id in env_ids if _has_spaces(env_id, observations, actions)]
    origin = "the sizes of its observations and actions"
    return EnvHint(fitting[0], origin, guessed=True) if len(fitting) == 1 else None


def _has_spaces(env_id: str, observations: Layout | None, actions: Layout | None) -> bool:
    try:
        task = catalogue.match(env_id).task
    except BadInput:
        return False
    return any(catalogue.fits(variant, observations, actions) for variant in task.variants)


def _ids(name: str) -> list[str]:
    """`ppo-Hopper-v4.pt` may mean ppo-Hopper-v4 or Hopper-v4."""
    pieces = [found.split("-") for found in _VERSIONED.findall(name)]
    return ["-".join(words[start:]) for words in pieces for start in range(len(words) - 1)]
