"""Drives a checkpoint in the test's own process, without the store or the workers."""

import numpy as np
from gymnasium import spaces

from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.policies.protocol import Setup, Streams
from rollscope.rollout.loop import play


def space_of(layout):
    if layout.kind == "box":
        return spaces.Box(-1, 1, layout.sizes)
    return spaces.Discrete(*layout.sizes) if layout.kind == "discrete" else spaces.MultiDiscrete(layout.sizes)


def env_spec(checkpoint, env=None, **args):
    hint = checkpoint.card.env
    if env is None:
        env, args = hint.id, {**hint.args, **args}
    return EnvSpec(env, args, checkpoint.card.preprocessing)


def build(checkpoint, spec, cache, **options):
    """The policy, built for the environment `spec`."""
    env, task = catalogue.make(spec), catalogue.match(spec.id).task
    setup = Setup(
        env.observation_space, env.action_space, cache, env_id=task.id, env_horizon=task.horizon, **options
    )
    return checkpoint.build(setup)


def first_actions(policy, observations, count):
    """What the policy does at the first step of `count` episodes."""
    state = policy.start(Streams(range(count)))
    return policy.act(observations, np.zeros(count), np.zeros(count), state)[0]


def episodes(checkpoint, spec, cache, count, *, seed=0, horizon=None, **options):
    policy = build(checkpoint, spec, cache, **options)
    envs = [catalogue.make(spec) for _ in range(count)]
    return play(envs, policy, seed, horizon=horizon or catalogue.match(spec.id).task.horizon)
