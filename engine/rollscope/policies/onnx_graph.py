"""An ONNX graph as the one stage between observations and a distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rollscope.policies.backend import Backend
from rollscope.policies.onnx_inputs import PortRole, reader, readers
from rollscope.policies.onnx_runner import OnnxRunner
from rollscope.policies.protocol import Batch, Setup
from rollscope.policies.stages import Forward, NetworkState

if TYPE_CHECKING:
    from onnx import ModelProto


class OnnxGraph:
    """`rows` is the graph's fixed batch size, and images are divided by `pixel_scale`."""

    def __init__(
        self,
        model: ModelProto,
        name: str,
        roles: Sequence[PortRole],
        output: str,
        rows: int | None,
        pixel_scale: float,
        setup: Setup,
    ) -> None:
        observed = [role for role in roles if role.kind == "observation"]
        self._observations = readers(observed, rows, setup.observation_space, pixel_scale)
        self._actions = {
            role.port.name: reader(role.port, rows, setup.action_space)
            for role in roles
            if role.kind == "previous_action"
        }
        self._rewards = [role.port.name for role in roles if role.kind == "previous_reward"]
        self._starts = [role.port.name for role in roles if role.kind == "episode_start"]
        carried = {role.port.name: role.source for role in roles if role.kind == "state"}
        fixed = {role.port.name: role.kind == "ones" for role in roles if role.kind in ("zeros", "ones")}
        self.runner = OnnxRunner(model, name, setup.device, [output], rows=rows, carried=carried, fixed=fixed)

    def build(self, on: Backend) -> Forward:
        return self._forward

    def _forward(self, observations: Batch, state: NetworkState) -> np.ndarray:
        feed = {name: read(observations) for name, read in self._observations.items()}
        for name, read in self._actions.items():
            feed[name] = read(state.previous_actions)
        for name in self._rewards:
            feed[name] = state.previous_rewards
        for name in self._starts:
            feed[name] = np.full(state.episodes, not state.step)
        carried = state.memory.get(self, [])
        (values,), state.memory[self] = self.runner.run(feed, state.episodes, state.streams, carried)
        return values
