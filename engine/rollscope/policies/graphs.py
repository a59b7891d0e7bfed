"""Stages that are wired as a graph, and the small stages that such graphs are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.stages import Forward, NetworkState, Stages


@dataclass(frozen=True)
class Graph:
    """Value 0 is the input, and each stage adds the next. One with several sources takes them as a list."""

    stages: Stages
    sources: Sequence[tuple[int, ...]]
    output: int

    def build(self, on: Backend) -> Forward:
        steps = [(stage.build(on), sources) for stage, sources in zip(self.stages, self.sources, strict=True)]

        # A branch that `where` drops may well divide by zero.
        @np.errstate(all="ignore")
        def forward(x: Tensor, state: NetworkState) -> Tensor:
            values = [x]
            for step, sources in steps:
                values.append(
                    step(values[sources[0]] if len(sources) == 1 else [values[at] for at in sources], state)
                )
            return values[self.output]

        return forward


@dataclass(frozen=True)
class Constant:
    value: np.ndarray
    is_repeated: bool
    """Otherwise it has one row, for all the episodes."""

    def build(self, on: Backend) -> Forward:
        row = on.put(self.value[None])
        if not self.is_repeated:
            return lambda x, _: row
        return lambda x, _: row + on.zeros(len(x), *(1,) * self.value.ndim)


@dataclass(frozen=True, eq=False)
class Memory:
    """What its `Keep` was given at the step before."""

    start: np.ndarray

    def build(self, on: Backend) -> Forward:
        start = Constant(self.start, is_repeated=True).build(on)
        return lambda x, state: state.memory[self] if self in state.memory else start(x, state)


@dataclass(frozen=True)
class Keep:
    memory: Memory

    def build(self, on: Backend) -> Forward:
        def forward(x: Tensor, state: NetworkState) -> Tensor:
            state.memory[self.memory] = x * 1  # a copy, since the loop reuses its observations' array
            return x

        return forward


@dataclass(frozen=True)
class Take:
    """Some columns of a flat input."""

    places: np.ndarray

    def build(self, on: Backend) -> Forward:
        if (np.diff(self.places) == 1).all():
            start, end = int(self.places[0]), int(self.places[-1]) + 1
            return lambda x, _: x[:, start:end]
        places = self.places if on.xp is np else on.xp.tensor(self.places, device=on.zeros(1).device)
        return lambda x, _: x[:, places]


class Join:
    def build(self, on: Backend) -> Forward:
        return lambda parts, _: on.xp.concatenate(parts, 1)


def _log_sum_exp(on: Backend, x: Tensor) -> Tensor:
    most = on.xp.amax(x, -1)
    return most + on.xp.log(on.xp.exp(x - most[..., None]).sum(-1))


def _number(on: Backend, x: Tensor) -> Tensor:
    return x.astype(np.float32) if on.xp is np else x.float()


def _shared(name: str) -> Callable[..., Tensor]:
    return lambda on, *operands: getattr(on.xp, name)(*operands)


def _comparison(name: str) -> Callable[..., Tensor]:
    return lambda on, a, b: _number(on, getattr(on.xp, name)(a, b))


_SHARED = (
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "exp", "log", "sqrt", "abs", "sign",
    "floor", "trunc", "round", "sin", "cos", "log1p", "expm1",
)  # fmt: skip
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: _shared(name) for name in _SHARED},
    **{name: _comparison(name) for name in _COMPARISONS},
    "power": lambda on, a, b: a**b,
    "where": lambda on, condition, a, b: on.xp.where(condition != 0, a, b),
    # These work along the last axis.
    "softmax": lambda on, x: on.softmax(x),
    "sum": lambda on, x: x.sum(-1),
    "mean": lambda on, x: x.mean(-1),
    "max": lambda on, x: on.xp.amax(x, -1),
    "min": lambda on, x: on.xp.amin(x, -1),
    "argmax": lambda on, x: _number(on, x.argmax(-1)),
    "logsumexp": _log_sum_exp,
}


@dataclass(frozen=True)
class Function:
    name: str

    def build(self, on: Backend) -> Forward:
        function = _FUNCTIONS[self.name]
        return lambda x, _: function(on, *x) if isinstance(x, list) else function(on, x)


@dataclass(frozen=True)
class Pad:
    margins: tuple[int, int, int, int]
    """Left, right, top and bottom."""
    value: float
    needs_torch = True

    def build(self, on: Backend) -> Forward:
        return lambda x, _: on.xp.nn.functional.pad(x, self.margins, value=self.value)


@dataclass(frozen=True)
class Pool:
    kind: Literal["max", "avg"]
    size: tuple[int, int]
    stride: tuple[int, int]
    needs_torch = True

    def build(self, on: Backend) -> Forward:
        pool = getattr(on.xp.nn.functional, f"{self.kind}_pool2d")
        return lambda x, _: pool(x, self.size, self.stride)
