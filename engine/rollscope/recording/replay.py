"""Plays an episode's stored actions again, and checks that the same episode comes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.envs.actions import step_arguments
from rollscope.envs.facts.vocabulary import Names
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.vectorised.protocol import Vectorise
from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Batch
from rollscope.rollout.episode import Episode
from rollscope.rollout.observations import Observations
from rollscope.rollout.steppers import Together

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


def replay_together(
    envs: Sequence[gym.Env[Any, Any]], episodes: Sequence[Episode], vectorise: Vectorise
) -> list[np.ndarray] | None:
    """Each episode's T + 1 observations, or None unless the array version gives those very episodes."""
    lengths = [one.length for one in episodes]
    actions = np.zeros(
        (max(lengths), len(episodes), *episodes[0].actions.shape[1:]), episodes[0].actions.dtype
    )
    for row, one in enumerate(episodes):
        actions[: one.length, row] = one.actions
    stepper = Together(envs, [one.seed for one in episodes], len(episodes), Names(), vectorise)
    batch, rows, ends = stepper.observations.batch, list(range(len(episodes))), set(lengths)
    seen = np.empty((len(actions) + 1, *batch.shape), batch.dtype)
    seen[0] = batch
    for step, taken in enumerate(actions):
        rows = [row for row in rows if lengths[row] > step] if step in ends else rows
        stepper.step(taken, rows, step)
        seen[step + 1] = batch
    for one, again in zip(episodes, stepper.episodes(actions, len(actions)), strict=True):
        if again.digest != one.digest or not np.array_equal(again.rewards, one.rewards):
            return None
    return [seen[: length + 1, row] for row, length in enumerate(lengths)]
