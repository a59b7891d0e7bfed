"""TD-MPC2's planner laid out as upstream's is: one episode, torch's own layers, and every Q member.

It reads a single-task checkpoint of the current layout, and plans with the default settings.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_HORIZON, _SAMPLES, _FROM_PRIOR, _ELITES, _ITERATIONS = 3, 512, 24, 64, 6
_TEMPERATURE, _MIN_STD, _MAX_STD, _DISCOUNT, _GROUP = 0.5, 0.05, 2.0, 0.99, 8


def _network(weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
    for depth in range(3):
        if f"{depth}.weight" not in weights:
            break
        bias = weights[f"{depth}.bias"]
        x = functional.linear(functional.mish(x) if depth else x, weights[f"{depth}.weight"], bias)
        if f"{depth}.ln.weight" in weights:
            x = functional.layer_norm(
                x, bias.shape, weights[f"{depth}.ln.weight"], weights[f"{depth}.ln.bias"]
            )
    return x


def _simnorm(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, _GROUP)).softmax(-1).flatten(-2)


class Baseline:
    def __init__(self, state: Mapping[str, Tensor]) -> None:
        self._encoder, self._dynamics, self._reward, self._pi, self._qs = (
            {
                key.removeprefix(at): value
                for key, value in state.items()
                if key.startswith(at) and "__" not in key
            }
            for at in ("_encoder.state.", "_dynamics.", "_reward.", "_pi.", "_Qs.params.")
        )
        self._bins = torch.linspace(-10, 10, len(self._reward["2.bias"])).to(self._pi["2.bias"].device)
        self._actions = len(self._pi["2.bias"]) // 2
        self.reset()

    def reset(self) -> None:
        self._mean = self._bins.new_zeros(_HORIZON, self._actions)

    @torch.inference_mode()
    def act(self, observation: np.ndarray) -> np.ndarray:
        start = _simnorm(_network(self._encoder, torch.from_numpy(observation).to(self._bins)[None]))
        z = start.repeat(_FROM_PRIOR, 1)
        candidates = z.new_empty(_HORIZON, _SAMPLES, self._actions)
        for step in range(_HORIZON):
            candidates[step, :_FROM_PRIOR] = action = self._prior(z)
            if step < _HORIZON - 1:
                z = _simnorm(_network(self._dynamics, torch.cat([z, action], -1)))
        mean = torch.cat([self._mean[1:], z.new_zeros(1, self._actions)])
        std, z = torch.full_like(mean, _MAX_STD), start.repeat(_SAMPLES, 1)
        for _ in range(_ITERATIONS):
            noise = torch.randn(_HORIZON, _SAMPLES - _FROM_PRIOR, self._actions, device=z.device)
            candidates[:, _FROM_PRIOR:] = (mean[:, None] + std[:, None] * noise).clamp(-1, 1)
            best, indices = self._value(z, candidates).nan_to_num(0).topk(_ELITES)
            elites, shares = candidates[:, indices], (_TEMPERATURE * best).softmax(0)[:, None]
            mean = (shares * elites).sum(1)
            std = (shares * (elites - mean[:, None]) ** 2).sum(1).sqrt().clamp(_MIN_STD, _MAX_STD)
        self._mean = mean
        return elites[0, shares[:, 0].multinomial(1)[0]].cpu().numpy()

    def _value(self, z: Tensor, candidates: Tensor) -> Tensor:
        value = z.new_zeros(len(z))
        for step, action in enumerate(candidates):
            joined = torch.cat([z, action], -1)
            value += _DISCOUNT**step * self._decode(_network(self._reward, joined))
            z = _simnorm(_network(self._dynamics, joined))
        members = torch.vmap(_network, (0, None))(self._qs, torch.cat([z, self._prior(z)], -1))
        drawn = torch.randperm(len(members), device=z.device)[:2]
        return value + _DISCOUNT**_HORIZON * self._decode(members[drawn]).mean(0)

    def _prior(self, z: Tensor) -> Tensor:
        mean, raw_std = _network(self._pi, z).chunk(2, -1)
        return (mean + torch.randn_like(mean) * (-10 + 6 * (raw_std.tanh() + 1)).exp()).tanh()

    def _decode(self, logits: Tensor) -> Tensor:
        squashed = logits.softmax(-1) @ self._bins
        return squashed.sign() * squashed.abs().expm1()
