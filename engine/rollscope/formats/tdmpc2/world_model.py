"""TD-MPC2's networks, rearranged for acting on one task.

Inputs may have any leading axes, and a latent state broadcasts against actions. The task embedding is
constant, so it is folded into the biases. Latent values are stored in `order`, which puts the members of
each SimNorm group a fixed stride apart: torch's CPU softmax is many times slower over a short last axis.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rollscope.formats.tdmpc2.layouts import AgentWeights, Blocks
from rollscope.formats.tdmpc2.settings import Coding
from rollscope.policies.backend import TorchBackend

_STRIDES = (2, 2, 2, 1)


def _mish(x: Tensor) -> Tensor:
    if x.device.type != "cpu":
        return functional.mish(x)
    # x·tanh(softplus(x)) = x − 2x / ((1 + eˣ)² + 1): one exponential, and half the time of torch's own.
    return torch.addcdiv(x, x, x.exp().add_(1).square_().add_(1), value=-2)


class _Mlp:
    def __init__(
        self, backend: TorchBackend, blocks: Blocks, action_weight: np.ndarray | None = None
    ) -> None:
        put = backend.put
        self._layers = [(put(block.weight), put(block.bias)) for block in blocks]
        self._norms = [None if block.norm is None else tuple(map(put, block.norm)) for block in blocks]
        self._action_weight = None if action_weight is None else put(action_weight)

    def __call__(self, x: Tensor, action: Tensor | None = None) -> Tensor:
        for depth, ((weight, bias), norm) in enumerate(zip(self._layers, self._norms, strict=True)):
            x = functional.linear(_mish(x) if depth else x, weight, bias)
            if not depth and action is not None and self._action_weight is not None:
                x = functional.linear(action, self._action_weight).add_(x)
            if norm is not None:
                x = functional.layer_norm(x, bias.shape, *norm)
        return x


class WorldModel:
    def __init__(
        self, model: AgentWeights, coding: Coding, device: str, task: int | None, used_actions: int
    ) -> None:
        """`used_actions` is the task's number of actions; the model's further ones are held at zero."""
        self.backend = backend = TorchBackend(device)
        self.actions = model.actions
        self.order = np.arange(model.latent).reshape(-1, coding.group).T.ravel()
        self.mask = backend.put(np.arange(model.actions) < used_actions)
        self._group, self._log_std_min, self._log_std_range = (
            coding.group,
            model.log_std_min,
            model.log_std_range,
        )
        self._bins = backend.put(
            np.linspace(coding.lowest_bin, coding.highest_bin, len(model.reward[-1].bias))
        )
        self._embedding = np.zeros(0, np.float32) if task is None else _at_most_unit(model.embeddings[task])

        self._convolutions = [
            (backend.put(b.weight), backend.put(b.bias)) for b in model.encoder if model.pixels
        ]
        self._encoder = None
        if not model.pixels:
            columns = np.arange(model.observation_shape[0])
            self._encoder = self._prepare(self._giving_latent(model.encoder), columns)
        self._dynamics = self._prepare(self._giving_latent(model.dynamics), self.order)
        self._reward = self._prepare(model.reward, self.order)
        self._prior = self._prepare(model.prior, self.order)
        self._q = [self._prepare(member, self.order) for member in model.q_members]
        self._termination = self._prepare(model.termination, self.order) if model.termination else None

    @property
    def members(self) -> int:
        return len(self._q)

    def encode(self, observations: Tensor) -> Tensor:
        """From [episodes, width], or from pictures [episodes, channels, 64, 64] in 0..255."""
        if self._encoder is not None:
            return self._simnorm(self._encoder(observations))
        x = observations / 255 - 0.5
        for depth, ((weight, bias), stride) in enumerate(zip(self._convolutions, _STRIDES, strict=True)):
            x = functional.conv2d(x.relu() if depth else x, weight, bias, stride)
        return self._simnorm(x.reshape(len(x), -1, self._group).transpose(1, 2).flatten(1))

    def next(self, z: Tensor, action: Tensor) -> Tensor:
        return self._simnorm(self._dynamics(z, action))

    def reward(self, z: Tensor, action: Tensor) -> Tensor:
        return self._decode(self._reward(z, action))

    def q(self, member: int, z: Tensor, action: Tensor) -> Tensor:
        return self._decode(self._q[member](z, action))

    def continues(self, z: Tensor) -> Tensor | None:
        """False where the model expects the episode to end; None if it has no such head."""
        return None if self._termination is None else self._termination(z)[..., 0] <= 0

    def prior(self, z: Tensor, noise: Tensor | None = None) -> Tensor:
        """The prior's action for standard normal `noise`; without it, the deterministic one."""
        mean, raw_std = self._prior(z).chunk(2, dim=-1)
        if noise is not None:
            log_std = self._log_std_min + 0.5 * self._log_std_range * (raw_std.tanh() + 1)
            mean = mean + noise * log_std.exp()
        return mean.tanh() * self.mask

    def _simnorm(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self._group, -1)).softmax(-2).flatten(-2)

    def _decode(self, logits: Tensor) -> Tensor:
        squashed = logits[..., 0] if len(self._bins) == 1 else logits.softmax(-1) @ self._bins
        return squashed.sign() * squashed.abs().expm1()

    def _giving_latent(self, blocks: Blocks) -> Blocks:
        last, order = blocks[-1], self.order
        assert last.norm is not None
        norm = (last.norm[0][order], last.norm[1][order])
        return (*blocks[:-1], replace(last, weight=last.weight[order], bias=last.bias[order], norm=norm))

    def _prepare(self, blocks: Blocks, columns: np.ndarray) -> _Mlp:
        """Splits the first layer, whose inputs are a state, the task embedding and perhaps an action."""
        first = blocks[0]
        state, task, action = np.split(first.weight, np.cumsum([len(columns), len(self._embedding)]), axis=1)
        first = replace(first, weight=state[:, columns], bias=first.bias + task @ self._embedding)
        return _Mlp(self.backend, (first, *blocks[1:]), action if action.size else None)


def _at_most_unit(embedding: np.ndarray) -> np.ndarray:
    """As `torch.nn.Embedding(max_norm=1)` looks it up."""
    length = np.linalg.norm(embedding)
    return embedding / (length + 1e-7) if length > 1 else embedding
