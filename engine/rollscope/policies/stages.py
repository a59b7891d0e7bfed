"""A stage is one step of a network, as plain data from which a backend builds a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.protocol import Batch, Streams


@dataclass(slots=True)
class NetworkState:
    """What the stages know of a batch of episodes, beside their input."""

    episodes: int
    streams: Streams | None
    """None unless actions are sampled."""
    step: int = -1
    observations: Batch = None
    previous_actions: Any = None
    previous_rewards: Any = None
    chosen: Any = None
    """The last actions in the policy's own units, or None at the first step."""
    deviation: Any = None
    """What the network's `deviation` layers gave at this step."""
    memory: dict[Stage, Any] = field(default_factory=dict)
    """What each stage keeps from step to step. One that does is declared with `eq=False`, to be a key."""


Forward: TypeAlias = Callable[[Tensor, NetworkState], Tensor]


class Stage(Protocol):
    def build(self, on: Backend) -> Forward: ...


Stages: TypeAlias = Sequence[Stage]


def chain(*functions: Forward) -> Forward:
    def forward(x: Tensor, state: NetworkState) -> Tensor:
        for function in functions:
            x = function(x, state)
        return x

    return functions[0] if len(functions) == 1 else forward


def build(stages: Stages, on: Backend) -> Forward:
    return chain(*(stage.build(on) for stage in stages))


def walk(description: object) -> Iterator[Any]:
    """Every stage in a description, however deeply it is nested."""
    if isinstance(description, list | tuple):
        for part in description:
            yield from walk(part)
    elif hasattr(description, "build"):
        yield description
        yield from walk(list(vars(description).values()))
