"""The plain recurrent layer."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.layers import Dense
from rollscope.policies.stages import Forward, NetworkState


@dataclass(frozen=True, eq=False)
class Elman:
    """A layer of torch's `nn.RNN`, with its default tanh."""

    from_input: Dense
    from_hidden: Dense

    def build(self, on: Backend) -> Forward:
        from_input, from_hidden = self.from_input.build(on), self.from_hidden.build(on)

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            hidden = state.memory[self] if self in state.memory else on.zeros(len(x), self.from_hidden.inputs)
            state.memory[self] = on.xp.tanh(from_input(x, state) + from_hidden(hidden, state))
            return state.memory[self]

        return forward
