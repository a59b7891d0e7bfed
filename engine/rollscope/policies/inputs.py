"""From the environment's observations to a network's input: parts, flattening and histories."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.policies.backend import HOST, Backend, Tensor
from rollscope.policies.flattening import flattener
from rollscope.policies.layers import Normalise
from rollscope.policies.stages import Forward, NetworkState


@dataclass(frozen=True)
class Select:
    key: str

    def build(self, on: Backend) -> Forward:
        return lambda x, _: x[self.key]


@dataclass(frozen=True)
class Flatten:
    space: Space[Any]
    sort: bool = False

    def build(self, on: Backend) -> Forward:
        if isinstance(self.space, spaces.Box):
            return lambda x, _: x if x.ndim == 2 else x.reshape(len(x), -1)
        flatten = flattener(self.space, self.sort)
        return lambda x, _: flatten(x)


@dataclass(frozen=True)
class SinglePrecision:
    def build(self, on: Backend) -> Forward:
        return lambda x, _: x.astype(np.float32, copy=False)


@dataclass(frozen=True)
class ChannelsFirst:
    def build(self, on: Backend) -> Forward:
        return lambda x, _: x.transpose(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class RunningNormalise:
    """As Gymnasium's `NormalizeObservation`, but for each episode alone, to keep them independent."""

    clip: float

    def build(self, on: Backend) -> Forward:
        def forward(x: np.ndarray, state: NetworkState) -> np.ndarray:
            mean, variance, before = state.memory.get(self, (0.0, 1.0, 1e-4))
            rows, count = x.astype(np.float64), before + 1
            change = rows - mean
            mean, variance = mean + change / count, (variance + change**2 / count) * before / count
            state.memory[self] = mean, variance, count
            return Normalise(mean, np.sqrt(variance + 1e-8), self.clip).build(on)(rows, state)

        return forward


def _push(on: Backend, window: Tensor, value: Tensor, length: int, repeat_first: bool = True) -> Tensor:
    """The last values along the last axis, oldest first. Before the first come copies of it, or zeros."""
    if window is None:
        window = on.xp.concatenate([value if repeat_first else on.xp.zeros_like(value)] * length, -1)
    return on.xp.concatenate([window[..., value.shape[-1] :], value], -1)


@dataclass(frozen=True, eq=False)
class Stack:
    """The last inputs, ending with the current one."""

    frames: int
    repeat_first: bool
    channels: int | None = None
    """Flattened [height, width, channels] images are stacked along their channels."""

    def build(self, on: Backend) -> Forward:
        def forward(x: Tensor, state: NetworkState) -> Tensor:
            frame = x.reshape(len(x), -1, self.channels) if self.channels else x
            state.memory[self] = _push(on, state.memory.get(self), frame, self.frames, self.repeat_first)
            return state.memory[self].reshape(len(x), -1)

        return forward


@dataclass(frozen=True)
class BlankBeforeStart:
    """For frames that training stacked after normalising: those before the episode's start are zeros."""

    frames: int

    def build(self, on: Backend) -> Forward:
        def forward(x: Tensor, state: NetworkState) -> Tensor:
            if state.step + 1 < self.frames:
                x[..., : x.shape[-1] // self.frames * (self.frames - state.step - 1)] = 0
            return x

        return forward


@dataclass(frozen=True, eq=False)
class Recall:
    """Appends so many previous actions, then so many previous rewards."""

    actions: int
    rewards: int
    blank_start: bool = False
    """Whether the actions before an episode are all zeros. Otherwise they are action 0, one-hot."""
    space: Space[Any] | None = None
    """Of the actions. Continuous ones are in the policy's own units. Without it, they come as numbers."""
    reward_range: tuple[float, bool] | None = None
    """The limit to which rewards are clipped, and whether only their sign is kept."""

    def build(self, on: Backend) -> Forward:
        width = spaces.flatdim(self.space) if isinstance(self.space, spaces.Box) else 0
        encode = flattener(spaces.Box(0, 1) if self.space is None else self.space)

        def forward(x: Tensor, state: NetworkState) -> Tensor:
            if width:
                action = np.zeros((len(x), width), np.float32) if state.chosen is None else state.chosen
            else:
                action = encode(state.previous_actions).astype(np.float32, copy=False)
            action = np.zeros_like(action) if self.blank_start and not state.step else action
            reward = state.previous_rewards
            if self.reward_range:
                limit, by_sign = self.reward_range
                reward = np.sign(reward) if by_sign else reward.clip(-limit, limit)
            news = (action, self.actions), (reward.astype(np.float32)[:, None], self.rewards)
            state.memory[self] = windows = [
                _push(HOST, window, value, length) if length > 1 else value[:, : length * value.shape[1]]
                for window, (value, length) in zip(state.memory.get(self, (None, None)), news, strict=True)
            ]
            return on.xp.concatenate([x, on.put(np.concatenate(windows, 1))], 1)

        return forward
