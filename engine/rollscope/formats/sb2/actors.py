"""Finds the acting layers among a model's arrays, which older versions saved without names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from rollscope.checkpoints.weights import Mismatch
from rollscope.formats.sb2.saved import Saved
from rollscope.policies.layers import Dense, LayerNorm

Family = Literal["actor-critic", "DQN", "SAC", "TD3", "DDPG"]
# A setting that only that algorithm saves.
_MARKS: dict[str, Family] = {
    "prioritized_replay": "DQN",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
    "observation_range": "DDPG",
}
_TF_EPSILON = 1e-12


@dataclass(frozen=True)
class Actor:
    hidden: list[tuple[Dense, LayerNorm | None]]
    last: Dense
    log_std: np.ndarray | Dense | None = None


@dataclass(frozen=True)
class _Block:
    """A matrix, and the vectors that follow it."""

    matrix: np.ndarray
    vectors: list[np.ndarray]

    @property
    def dense(self) -> Dense:
        if any(one.size != self.matrix.shape[1] for one in self.vectors) or not self.vectors:
            raise Mismatch
        return Dense(self.matrix.T, self.vectors[0])

    @property
    def hidden(self) -> tuple[Dense, LayerNorm | None]:
        if len(self.vectors) not in (1, 3):
            raise Mismatch
        norm = LayerNorm(self.vectors[2], self.vectors[1], _TF_EPSILON) if self.vectors[1:] else None
        return self.dense, norm


def family_of(saved: Saved) -> Family:
    return next((family for key, family in _MARKS.items() if key in saved.settings), "actor-critic")


def read_actor(saved: Saved, inputs: int, outputs: int) -> Actor:
    """Raises `Mismatch` for anything but a stack of linear layers."""
    if any(one.ndim > 2 for one in saved.arrays) or any("lstm" in name for name in saved.names):
        raise Mismatch
    family = family_of(saved)
    actor = (
        _actor_critic(saved) if family == "actor-critic" else _first_stack(saved, outputs, family == "SAC")
    )
    layers = [*(dense for dense, _ in actor.hidden), actor.last]
    is_chain = all(first.outputs == second.inputs for first, second in pairwise(layers))
    if not is_chain or (layers[0].inputs, actor.last.outputs) != (inputs, outputs):
        raise Mismatch
    return actor


def _blocks(arrays: list[np.ndarray]) -> list[_Block]:
    blocks: list[_Block] = []
    for array in arrays:
        if array.ndim == 2:
            blocks.append(_Block(array, []))
        elif array.ndim == 1 and blocks:
            blocks[-1].vectors.append(array)
    return blocks


def _first_stack(saved: Saved, outputs: int, has_deviation: bool) -> Actor:
    """The actor, or the stream of a Q-network that tells the actions apart, is made before all else."""
    blocks = _blocks(saved.arrays)
    end = next((index for index, one in enumerate(blocks) if one.matrix.shape[1] == outputs), None)
    # A hidden layer as wide as the actions could be taken for the last.
    if end is None or outputs in ((saved.settings.get("policy_kwargs") or {}).get("layers") or ()):
        raise Mismatch
    return Actor(
        [one.hidden for one in blocks[:end]],
        blocks[end].dense,
        blocks[end + 1].dense if has_deviation else None,
    )


def _actor_critic(saved: Saved) -> Actor:
    blocks = _blocks(saved.arrays)
    if saved.names:
        pairs = zip(saved.names, saved.arrays, strict=True)
        named = dict(zip((name for name, array in pairs if array.ndim == 2), blocks, strict=True))
        if "model/pi/w:0" not in named:
            raise Mismatch
        hidden = [one for name, one in named.items() if re.fullmatch(r"model/(shared|pi)_fc\d+/w:0", name)]
        last, spread = named["model/pi/w:0"], named.get("model/pi/logstd:0")
    else:
        # The policy's and the value's layers alternate. The value's last layer and then the policy's follow.
        end = next((index for index, one in enumerate(blocks) if one.matrix.shape[1] == 1), 1)
        hidden, values = blocks[:end:2], blocks[1:end:2]
        is_paired = [one.matrix.shape for one in hidden] == [one.matrix.shape for one in values]
        if not is_paired or (saved.settings.get("policy_kwargs") or {}).get("net_arch"):
            raise Mismatch
        last, spread = (
            blocks[end + 1],
            next((one for one in blocks[end + 2 : end + 3] if not one.vectors), None),
        )
    return Actor([one.hidden for one in hidden], last.dense, spread.matrix.ravel() if spread else None)
