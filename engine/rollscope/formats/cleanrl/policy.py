"""Acts as each script does. Sampled actions follow `cleanrl_utils/evals`."""

from __future__ import annotations

import numpy as np

from rollscope.formats.cleanrl.agents import Agent
from rollscope.policies.activations import TANH, Activation
from rollscope.policies.convolutions import NatureConvolutions
from rollscope.policies.distributions import Categorical, EpsilonGreedy, Gaussian, bounds
from rollscope.policies.inputs import Flatten, RunningNormalise, Stack
from rollscope.policies.layers import Affine, Clip, Dense, Divide, Normalise, QValues, Reshape, perceptron
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import Stages

_GREEDY = EpsilonGreedy(0.05)
_EXPLORATION_NOISE = 0.1
# SAC squashes its log standard deviation into [-5, 2].
_LOG_STD = (TANH, Affine(3.5, -5.0, origin=-1))


def build_policy(agent: Agent, between: str, normalisation: str, setup: Setup) -> Policy:
    layers, extras = list(agent.layers), agent.extras
    if agent.output == "squashed" and setup.stochastic:
        layers[-1] = layers[-1].beside(Dense(extras["fc_logstd.weight"], extras["fc_logstd.bias"]))
    inputs, stages = _input(agent, between, normalisation, setup), perceptron(layers, [Activation(between)])
    return NetworkPolicy(Network([inputs], stages, distribution=_distribution(agent, setup)), setup)


def _input(agent: Agent, between: str, normalisation: str, setup: Setup) -> Input:
    if agent.convolutions:
        # As Gymnasium's `FrameStack`: oldest first, starting with copies of the first.
        depth, convolutions = agent.convolutions[0].inputs, NatureConvolutions(agent.convolutions, between)
        stack: Stages = [Divide(255), Stack(depth, repeat_first=True), Reshape((depth, 84, 84))]
        return Input([Reshape()], [*stack, convolutions])
    flatten = Flatten(setup.observation_space)
    if normalisation == "saved":
        mean, variance = agent.extras["obs_mean"].ravel(), agent.extras["obs_var"].ravel()
        return Input([flatten], [Normalise(mean, np.sqrt(variance + 1e-8), 10)])
    return Input([flatten, RunningNormalise(10)] if normalisation == "running" else [flatten])


def _distribution(agent: Agent, setup: Setup) -> Stages:
    extras = agent.extras
    match agent.output:
        case "logits":
            return [Categorical()]
        case "gaussian":
            return [Gaussian(extras["actor_logstd"]), Clip(*bounds(setup.action_space))]
        case "values":
            return [_GREEDY]
        case "distributions":
            return [QValues(support=extras["atoms"]), _GREEDY]
    scale = extras["action_scale"].ravel()
    squash: Stages = [TANH, Affine(scale, extras["action_bias"].ravel())]
    if agent.output == "squashed":
        return [Gaussian("outputs", _LOG_STD), *squash] if setup.stochastic else squash
    with np.errstate(divide="ignore"):
        return [*squash, Gaussian(np.log(_EXPLORATION_NOISE * scale)), Clip(*bounds(setup.action_space))]
