"""An ML-Agents network between a Gymnasium environment's observations and its actions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.mlagents.network import Inputs, Network, Signature
from rollscope.policies.distributions import pick_branches
from rollscope.policies.flattening import flattener
from rollscope.policies.protocol import Batch, Setup, Streams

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


@dataclass(frozen=True)
class State:
    streams: Streams | None
    memory: Any
    previous: np.ndarray
    all_allowed: np.ndarray


class MLAgentsPolicy:
    def __init__(self, network: Network, setup: Setup, *, masked: bool, raw_mean: bool) -> None:
        self._signature, self._stochastic, self._masked = network.signature, setup.stochastic, masked
        self._sensors = _sensor_reader(setup.observation_space, network.signature, masked)
        self._first_action = getattr(setup.action_space, "start", 0)
        self._forward = network.build(setup.device, raw_mean and not setup.stochastic)

    def start(self, streams: Streams) -> State:
        count, signature = len(streams), self._signature
        return State(
            streams if self._stochastic else None,
            np.zeros((count, signature.memory), np.float32),
            np.zeros((count, len(signature.branches)), np.float32),
            np.ones((count, sum(signature.branches)), np.float32),
        )

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        vector, others = self._sensors(observations)
        masks = observations[MASK_KEY].astype(np.float32) if self._masked else state.all_allowed
        out = self._forward(Inputs(vector, others, masks, state.memory, state.previous), state.streams)
        if out.logits is None:
            assert out.continuous is not None
            return out.continuous, State(state.streams, out.memory, state.previous, state.all_allowed)
        chosen = pick_branches(out.logits, self._signature.branches, state.streams)
        after = State(state.streams, out.memory, np.nan_to_num(chosen), state.all_allowed)
        if out.continuous is not None:
            return np.concatenate([out.continuous, chosen], axis=1), after
        return (chosen[:, 0] if chosen.shape[1] == 1 else chosen) + self._first_action, after


def _sensor_reader(
    space: Space[Any], signature: Signature, masked: bool
) -> Callable[[Batch], tuple[np.ndarray, list[np.ndarray]]]:
    if signature.others:
        return lambda batch: _split_sensors(batch if isinstance(batch, tuple) else (batch,), signature)
    if masked:
        choices = sum(signature.branches)
        if not isinstance(space, spaces.Dict) or getattr(space.spaces.get(MASK_KEY), "shape", None) != (
            choices,
        ):
            raise BadInput(
                f"masks=observation needs a Dict observation whose {MASK_KEY} has {choices} entries, but the "
                f"environment gives {Layout.of(space)}. Set masks=none."
            )
        space = spaces.Dict([(key, part) for key, part in space.items() if key != MASK_KEY])
    flatten = flattener(space)
    return lambda batch: (flatten(batch).astype(np.float32, copy=False), [])


def _split_sensors(
    parts: tuple[np.ndarray, ...], signature: Signature
) -> tuple[np.ndarray, list[np.ndarray]]:
    # Unity's cameras give values from 0 to 1.
    others = [
        part / np.float32(255) if part.dtype == np.uint8 and part.ndim == 4 else part.astype(np.float32)
        for part in parts[: len(signature.others)]
    ]
    return (parts[-1] if signature.vector else np.zeros((len(parts[0]), 0))).astype(np.float32), others
