"""Holds a vectorised task to Gymnasium's own step, on episodes that the policy has really played.

Any release, argument or wrapper may change a task, and random actions would never reach a goal to show that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.facts.vocabulary import Names
from rollscope.policies.protocol import Batch, Streams
from rollscope.rollout.episode import Episode
from rollscope.rollout.loop import play


@dataclass
class Voucher:
    """What is known of one task's array version."""

    is_refuted: bool = False
    _longest: dict[tuple[bool, bool], int] = field(default_factory=dict)
    """The steps that were checked, by how an episode ended and whether it ever succeeded."""

    def accepts(self, episodes: Sequence[Episode], env: gym.Env[Any, Any], names: Names) -> bool:
        """Replays the best episode of each kind that is new, or twice as long as any that was checked."""
        for episode in sorted((one for one in episodes if not one.error), key=lambda one: -one.rewards.sum()):
            kind = episode.terminated, episode.flags is not None and bool(episode.flags.any())
            if episode.length > 2 * self._longest.get(kind, 0):
                (again,) = play([env], _Script(episode), episode.seed, horizon=episode.length, names=names)
                if _outcome(again) != _outcome(episode):
                    self.is_refuted = True
                    return False
                self._longest[kind] = episode.length
        return True


class _Script:
    def __init__(self, episode: Episode) -> None:
        self._actions = episode.actions[:, None]

    def start(self, streams: Streams) -> int:
        return 0

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, int]:
        return self._actions[state], state + 1


def _outcome(episode: Episode) -> tuple[object, ...]:
    flags = None if episode.flags is None else episode.flags.tolist()
    facts = episode.facts and episode.facts.as_dict()
    return episode.rewards.tolist(), flags, episode.terminated, episode.digest, episode.error, facts
