"""TD-MPC2's MPPI planner, for many episodes at once. Every random draw is an input."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rollscope.formats.tdmpc2.settings import Search
from rollscope.formats.tdmpc2.world_model import WorldModel
from rollscope.policies.protocol import Streams


@dataclass(frozen=True)
class Draws:
    """The randomness of one step of planning. The first axis is the episode."""

    prior: np.ndarray
    """[episodes, horizon, prior samples, actions]"""
    samples: np.ndarray
    """[episodes, iterations, horizon, other samples, actions]"""
    terminal: np.ndarray
    """[episodes, iterations, samples, actions]: for the prior's action at the end of each sequence."""
    members: np.ndarray
    """[episodes, iterations, 2]: the distinct Q members to average."""


@dataclass(frozen=True)
class Elites:
    mean: Tensor
    """[episodes, horizon, actions]: the next step's warm start."""
    std: Tensor
    first_actions: Tensor
    """[episodes, elites, actions], best first."""
    logits: Tensor
    """[episodes, elites]: the action to take is drawn from their softmax."""
    values: tuple[Tensor, ...]
    """[episodes, samples] for each iteration."""


class Planner:
    def __init__(self, model: WorldModel, search: Search, discount: float) -> None:
        self._model, self._search, self._discount = model, search, discount

    def draw(self, streams: Streams) -> Draws:
        search, actions = self._search, self._model.actions
        return Draws(
            streams.normal(search.horizon, search.prior_samples, actions),
            streams.normal(search.iterations, search.horizon, search.samples - search.prior_samples, actions),
            streams.normal(search.iterations, search.samples, actions),
            streams.uniform(search.iterations, self._model.members).argsort(axis=-1)[..., :2],
        )

    def plan_and_draw(
        self, observations: np.ndarray, previous_mean: Tensor | None, draws: Draws, streams: Streams
    ) -> tuple[Elites, Draws]:
        """This step's plan and the next one's draws, which take as long as a GPU's plan and so overlap it."""
        if self._model.backend.device.type == "cpu":
            return self.plan(observations, previous_mean, draws), self.draw(streams)
        with ThreadPoolExecutor(1) as thread:
            following = thread.submit(self.draw, streams)
            return self.plan(observations, previous_mean, draws), following.result()

    def plan(self, observations: np.ndarray, previous_mean: Tensor | None, draws: Draws) -> Elites:
        """Sends its inputs to the device in one piece, and never waits for the device."""
        model, search, episodes = self._model, self._search, len(observations)
        # Per iteration, the episodes that drew member 0, then those that drew member 1, and so on.
        drawn = draws.members.transpose(1, 0, 2).reshape(search.iterations, -1)
        by_member = drawn.argsort(axis=1, kind="stable")
        seen, prior_noise, sample_noise, terminal_noise, slots = self._send(
            observations, draws.prior, draws.samples, draws.terminal, by_member
        )
        slots = slots.long()

        z = model.encode(seen)[:, None]
        from_prior = self._roll_prior(z, prior_noise)
        mean = z.new_zeros(episodes, search.horizon, model.actions)
        if previous_mean is not None:
            mean[:, :-1] = previous_mean[:, 1:]
        std = torch.full_like(mean, search.max_std)
        values = []
        for iteration in range(search.iterations):
            sampled = torch.addcmul(mean[:, :, None], std[:, :, None], sample_noise[:, iteration])
            candidates = torch.cat([from_prior, sampled.clamp_(-1, 1) * model.mask], dim=2)
            rewards, last, weight = self._imagine(z, candidates)
            action = model.prior(last, terminal_noise[:, iteration])
            future = self._drawn_q(last, action, slots[iteration], drawn[iteration])
            values.append((rewards + weight * future).nan_to_num(0))

            best, indices = values[-1].topk(search.elites)
            elites = candidates.gather(
                2, indices[:, None, :, None].expand(-1, search.horizon, -1, model.actions)
            )
            logits = search.temperature * (best - best[:, :1])
            shares = logits.softmax(-1)[:, None, :, None]
            mean = (shares * elites).sum(2)
            variance = (shares * (elites - mean[:, :, None]).square()).sum(2)
            std = variance.sqrt().clamp(search.min_std, search.max_std) * model.mask
        return Elites(mean, std, elites[:, 0], logits, tuple(values))

    def _send(self, *arrays: np.ndarray) -> list[Tensor]:
        packed = torch.from_numpy(np.concatenate(arrays, axis=None, dtype=np.float32))
        pieces = packed.to(self._model.backend.device).split([array.size for array in arrays])
        return [piece.view(array.shape) for piece, array in zip(pieces, arrays, strict=True)]

    def _roll_prior(self, z: Tensor, noise: Tensor) -> Tensor:
        actions = [self._model.prior(z, noise[:, 0])]
        for step in range(1, self._search.horizon):
            z = self._model.next(z, actions[-1])
            actions.append(self._model.prior(z, noise[:, step]))
        return torch.stack(actions, dim=1)

    def _imagine(self, z: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each sequence's discounted rewards, its last state, and the weight of what follows."""
        rewards, weight = z.new_zeros(()), z.new_ones(())
        for action in candidates.unbind(1):
            rewards = rewards + weight * self._model.reward(z, action)
            z = self._model.next(z, action)
            weight = weight * self._discount
            if (continues := self._model.continues(z)) is not None:
                weight = weight * continues
        return rewards, z, weight

    def _drawn_q(self, z: Tensor, action: Tensor, slots: Tensor, drawn: np.ndarray) -> Tensor:
        """The mean Q of each episode's members. Each member runs once, on the episodes that drew it."""
        per_episode = len(drawn) // len(z)
        counts = np.bincount(drawn).tolist()
        values = [
            self._model.q(member, z[rows], action[rows])
            for member, rows in enumerate((slots // per_episode).split(counts))
            if counts[member]
        ]
        in_slots = z.new_empty(len(drawn), z.shape[1]).index_copy_(0, slots, torch.cat(values))
        return in_slots.unflatten(0, (len(z), per_episode)).mean(1)
