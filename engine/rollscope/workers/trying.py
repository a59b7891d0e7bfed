"""The work that an executor does for a trial of readings."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs import catalogue
from rollscope.policies.protocol import Batch, Policy, Streams
from rollscope.rollout.loop import play
from rollscope.workers.executor import WorkerContext
from rollscope.workers.playing import Job, play_shard, policy_for

_COMPARED_EPISODES, _COMPARED_STEPS = 3, 500


@dataclass(frozen=True)
class Tried:
    returns: list[float]
    steps: int
    digest: str
    """Equal for two policies that went through the very same episodes."""


def try_seeds(context: WorkerContext, job: Job) -> Tried | None:
    """None if an episode failed."""
    episodes = [one for shard in job.spec.shards() for one in play_shard(context, job, shard)]
    if any(one.error for one in episodes):
        return None
    digest = hashlib.sha256(b"".join(one.digest.encode() + one.rewards.tobytes() for one in episodes))
    return Tried(
        [one.total_reward or 0.0 for one in episodes], sum(one.length for one in episodes), digest.hexdigest()
    )


def disagreement(context: WorkerContext, job: Job, other: Job) -> float:
    """On the first policy's episodes: the share of other choices, or the gap as a share of half the range."""
    pair = _Compared(policy_for(context, job), policy_for(context, other))
    for seed in job.spec.seeds[:_COMPARED_EPISODES]:
        with catalogue.make(job.spec.env) as env:
            play([env], pair, seed, horizon=min(job.spec.horizon, _COMPARED_STEPS), progress=context.progress)
            space = env.action_space
    gaps = np.abs(np.array(pair.gaps, float)).reshape(len(pair.gaps), -1)
    if not isinstance(space, spaces.Box):
        return float(gaps.any(axis=1).mean())
    radius = (space.high.astype(float) - space.low).ravel() / 2
    return float((gaps / np.where((radius > 0) & np.isfinite(radius), radius, 1)).mean())


@dataclass
class _Compared:
    """Acts as the first policy, and notes what the second would have done."""

    first: Policy
    second: Policy
    gaps: list[np.ndarray] = field(default_factory=list)

    def start(self, streams: Streams) -> tuple[Any, Any]:
        return self.first.start(streams), self.second.start(streams)

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Any]:
        actions, own = self.first.act(observations, previous_actions, previous_rewards, state[0])
        others, theirs = self.second.act(observations, previous_actions, previous_rewards, state[1])
        self.gaps.append(np.ravel(actions).astype(float) - np.ravel(others))
        return actions, (own, theirs)
