"""The baselines behind an action mask: a uniform choice among the allowed actions, or the first of them."""

from __future__ import annotations

from dataclasses import replace

from rollscope.envs.preprocessing.action_masks import MASK, branches
from rollscope.policies.distributions import Categorical, from_first_action
from rollscope.policies.inputs import Select
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup


def masked_baseline(setup: Setup, random: bool) -> Policy:
    space = setup.action_space
    # The mask serves as its own logits, which are equal wherever it allows an action.
    choice = Categorical(branches(space) if space.shape else (), MASK)
    network = Network([Input([Select(MASK)])], distribution=[choice, *from_first_action(space)])
    return NetworkPolicy(network, replace(setup, stochastic=random))
