"""An ML-Agents network between a Gymnasium environment's observations and its actions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.mlagents.network import Actor, Graph, Signature
from rollscope.policies.activations import TANH
from rollscope.policies.backend import Backend
from rollscope.policies.distributions import Categorical, from_first_action
from rollscope.policies.flattening import flattener
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Parallel
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Batch, Policy, Setup
from rollscope.policies.stages import Forward, NetworkState, Stages

MASK_KEY = "action_mask"


def observation_layout(signature: Signature, masked: bool) -> Layout:
    """As ML-Agents' own Gym wrapper has it: the other sensors in order, then all vectors as one."""
    if not signature.others:
        return Layout.flat(signature.vector + masked * sum(signature.branches))
    shapes = [*signature.others, *([(signature.vector,)] if signature.vector else [])]
    parts = tuple((str(index), Layout.box(*shape)) for index, shape in enumerate(shapes))
    return Layout("tuple", parts=parts) if len(parts) > 1 else parts[0][1]


def action_layout(signature: Signature) -> Layout:
    """Hybrid actions are one Box: the continuous ones, then the index chosen in each branch."""
    if signature.continuous:
        return Layout.box(signature.continuous + len(signature.branches))
    if len(signature.branches) == 1:
        return Layout.discrete(signature.branches[0])
    return Layout.multi_discrete(*signature.branches)


def build_policy(actor: Actor, setup: Setup, *, masked: bool, raw_mean: bool) -> Policy:
    signature, raw_mean = actor.signature, raw_mean and not setup.stochastic
    space = _without_masks(setup.observation_space, signature) if masked else setup.observation_space
    mask = MASK_KEY if masked else None
    if isinstance(actor.network, Network):
        network = replace(actor.network, inputs=[Input([Flatten(space)])])
        continuous = [*network.distribution, *([TANH] if signature.squashed and not raw_mean else [])]
    else:
        # A graph samples its continuous actions, applies its masks and uses the device by itself.
        network = Network(layers=[_Feeding(actor.network(setup.device, raw_mean), signature, space, masked)])
        continuous, mask, setup = [], None, replace(setup, device="cpu")
    branches = signature.branches
    distribution: Stages = continuous
    if signature.continuous and branches:
        parts: list[Stages] = [continuous, [Categorical(branches, mask)]]
        distribution = [Parallel(parts, (signature.continuous, sum(branches)))]
    elif branches:
        distribution = [Categorical(branches if len(branches) > 1 else (), mask)]
    start = from_first_action(setup.action_space)
    return NetworkPolicy(replace(network, distribution=distribution, to_environment=start), setup)


def _without_masks(space: Space[Any], signature: Signature) -> Space[Any]:
    choices = sum(signature.branches)
    if not isinstance(space, spaces.Dict) or getattr(space.get(MASK_KEY), "shape", None) != (choices,):
        raise BadInput(
            f"masks=observation needs a Dict observation whose {MASK_KEY} has {choices} entries, but the "
            f"environment gives {Layout.of(space)}. Set masks=none."
        )
    return spaces.Dict([(key, part) for key, part in space.items() if key != MASK_KEY])


@dataclass(frozen=True, eq=False)
class _Feeding:
    """The stage that runs a graph."""

    graph: Graph
    signature: Signature
    space: Space[Any]
    masked: bool

    def build(self, on: Backend) -> Forward:
        signature, flatten = self.signature, flattener(self.space)

        def forward(batch: Batch, state: NetworkState) -> np.ndarray:
            if signature.others:
                vector, others = _split_sensors(batch if isinstance(batch, tuple) else (batch,), signature)
            else:
                vector, others = flatten(batch).astype(np.float32, copy=False), []
            named = state.memory[self] = state.memory.get(self) or signature.first_inputs(len(vector))
            if signature.branches and state.chosen is not None:
                chosen = state.chosen.reshape(len(vector), -1)
                named["prev_action"] = np.nan_to_num(chosen[:, signature.continuous :])
            if self.masked:
                named["action_masks"] = batch[MASK_KEY].astype(np.float32)
            outputs, memory = self.graph(vector, others, named, state.streams)
            if memory is not None:
                named["recurrent_in"] = memory
            return outputs

        return forward


def _split_sensors(
    parts: tuple[np.ndarray, ...], signature: Signature
) -> tuple[np.ndarray, list[np.ndarray]]:
    # Unity's cameras give values from 0 to 1.
    others = [
        part / np.float32(255) if part.dtype == np.uint8 and part.ndim == 4 else part.astype(np.float32)
        for part in parts[: len(signature.others)]
    ]
    return (parts[-1] if signature.vector else np.zeros((len(parts[0]), 0))).astype(np.float32), others
