"""Feeds an ONNX graph from the episode loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rollscope.errors import BadInput
from rollscope.formats.onnx_policy.head import Head, decider
from rollscope.formats.onnx_policy.observations import reader, readers
from rollscope.formats.onnx_policy.roles import Role
from rollscope.policies.onnx_runner import Carried, OnnxRunner
from rollscope.policies.protocol import Batch, Setup, Streams

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Plan:
    """How a graph is to be run, once every question is answered."""

    name: str
    roles: Sequence[Role]
    head: Head
    rows: int | None
    pixel_scale: float

    def having(self, kind: str) -> list[Role]:
        return [role for role in self.roles if role.kind == kind]


@dataclass(frozen=True)
class State:
    streams: Streams
    carried: Carried


class OnnxPolicy:
    def __init__(self, model: ModelProto, plan: Plan, setup: Setup) -> None:
        self._observations = readers(
            plan.having("observation"), plan.rows, setup.observation_space, plan.pixel_scale
        )
        self._previous_actions = {
            role.port.name: reader(role.port, plan.rows, setup.action_space)
            for role in plan.having("previous_action")
        }
        self._rewards = [role.port.name for role in plan.having("previous_reward")]
        self._starts = [role.port.name for role in plan.having("episode_start")]
        self._runner = OnnxRunner(
            model,
            plan.name,
            setup.device,
            [plan.head.port.name],
            rows=plan.rows,
            carried={role.port.name: role.source for role in plan.having("state")},
            fixed={
                role.port.name: role.kind == "ones" for role in plan.having("zeros") + plan.having("ones")
            },
        )
        self._decide, samples = decider(plan.head, self._runner.widths[0], setup.action_space)
        if setup.stochastic and not samples and not self._runner.is_random:
            raise BadInput(
                f"{plan.name} gives nothing to sample from. Run it without --stochastic or, if its output "
                "is a distribution, say which with head=logits, probabilities or gaussian."
            )
        self._stochastic, self._samples = setup.stochastic, setup.stochastic and samples
        self._shape = setup.action_space.shape or ()

    def start(self, streams: Streams) -> State:
        return State(streams, [])

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        streams, count = state.streams, len(state.streams)
        feed = {name: read(observations) for name, read in self._observations.items()}
        for name, read in self._previous_actions.items():
            feed[name] = read(previous_actions)
        for name in self._rewards:
            feed[name] = previous_rewards
        for name in self._starts:
            feed[name] = np.full(count, not state.carried)
        (values,), carried = self._runner.run(
            feed, count, streams if self._stochastic else None, state.carried
        )
        actions = self._decide(values, streams if self._samples else None)
        return actions.reshape(count, *self._shape), State(streams, carried)
