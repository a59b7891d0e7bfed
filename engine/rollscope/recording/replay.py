"""Plays an episode's stored actions again, and checks that the same episode comes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rollscope.envs.actions import step_arguments
from rollscope.envs.global_random import seeded_globals
from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Batch
from rollscope.rollout.episode import Episode
from rollscope.rollout.observations import Observations

if TYPE_CHECKING:
    import gymnasium as gym


class ReplayMismatch(RollscopeError):
    """The same seed and actions gave another episode."""


def replay(
    env: gym.Env[Any, Any],
    episode: Episode,
    observations: Observations | None = None,
    on_info: Callable[[Any], None] = lambda info: None,
) -> Iterator[Batch]:
    """Yields the T + 1 observations, each as a batch of one that the next overwrites."""
    observations = observations or Observations(env.observation_space, 1)
    write = observations.writers[0]
    with seeded_globals(episode.seed):
        write(env.reset(seed=episode.seed)[0])
        yield observations.batch
        for step, action in enumerate(step_arguments(episode.actions, env.action_space)):
            observation, reward, *_, info = env.step(action)
            on_info(info)
            if float(reward) != episode.rewards[step]:
                raise ReplayMismatch(f"The replay's reward differs from the stored one at step {step + 1}.")
            write(observation)
            yield observations.batch
    if observations.digest(0) != episode.digest:
        raise ReplayMismatch("The replay's observations differ from the stored episode's.")
