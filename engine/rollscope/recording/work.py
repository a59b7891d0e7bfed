"""The work that an executor does for a recording."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.policies.protocol import Diagnosable
from rollscope.recording.frames import camera, observation_picture
from rollscope.recording.replay import replay
from rollscope.recording.video import write_video
from rollscope.rollout.episode import Episode
from rollscope.rollout.observations import empty_batch, leaves_of
from rollscope.workers.executor import WorkerContext
from rollscope.workers.gl import NO_GL, can_draw
from rollscope.workers.playing import Job, play_shard, policy_for

View = Literal["world", "fine", "policy"]
"""The environment, the same at full quality whatever that costs, or what the policy sees."""

_DEFAULT_FPS = 30
_MOST_FPS = 60
_MOST_FPS_WITH_GL = 34  # those frames are costly
_MOST_DIAGNOSED_NUMBERS = 2**29


def film(context: WorkerContext, spec: EnvSpec, episode: Episode, view: View, target: Path) -> float:
    """Writes the video at the environment's real speed, and returns the steps per second."""
    needs_gl = view != "policy" and catalogue.match(spec.id).task.needs_gl
    if needs_gl and not can_draw():
        raise BadInput(NO_GL)
    fine = view == "fine"
    with closing(catalogue.make(spec, render=view != "policy")) as env:
        rate = float(env.metadata.get("render_fps") or _DEFAULT_FPS)
        # Where steps are slow, an environment can keep what it drew in the course of one.
        is_smooth = view != "policy" and env.has_wrapper_attr("frames_between")
        per_step = env.get_wrapper_attr("frames_per_step") if is_smooth else 1
        stride = math.ceil(rate / (_MOST_FPS_WITH_GL if needs_gl and not fine else _MOST_FPS))
        draw = camera(env, fine=fine)

        def frames() -> Iterator[np.ndarray]:
            for step, observation in enumerate(replay(env, episode)):
                # Counted from the end, so that the outcome is always shown.
                if (episode.length - step) % stride == 0:
                    if is_smooth:
                        yield from env.get_wrapper_attr("frames_between")
                    yield observation_picture(observation[0]) if view == "policy" else draw()
                    context.progress(step / max(episode.length, 1))

        write_video(frames(), rate * per_step / stride, target, fine=fine)
    return rate


def play_again(context: WorkerContext, job: Job, seed: int) -> Episode:
    return play_shard(context, replace(job, spec=replace(job.spec, width=1)), range(seed, seed + 1))[0]


def diagnose(context: WorkerContext, job: Job, episode: Episode) -> dict[str, list[float]]:
    policy = policy_for(context, job)
    if not isinstance(policy, Diagnosable):
        raise BadInput("This kind of policy has no uncertainty or value estimate.")
    context.report("Replaying the episode")
    with closing(catalogue.make(job.spec.env)) as env:
        space = env.observation_space
        if Layout.of(space).width * episode.length > _MOST_DIAGNOSED_NUMBERS:
            raise BadInput("This episode is too long for its traces to fit in memory. Choose a shorter one.")
        observations = empty_batch(space, episode.length)
        for step, batch in enumerate(replay(env, episode)):
            for (_, column), (_, row) in zip(leaves_of(observations), leaves_of(batch), strict=True):
                # The last observation, on which the policy did not act, falls outside.
                column[step : step + 1] = row
    context.report(f"Asking the policy about {episode.length:,} steps")
    return {
        label: np.asarray(trace, float).tolist() for label, trace in policy.diagnose(observations).items()
    }
