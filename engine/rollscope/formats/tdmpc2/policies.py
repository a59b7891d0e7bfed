"""The two ways in which TD-MPC2 acts: by planning, or by its policy prior alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rollscope.errors import BadInput
from rollscope.formats.tdmpc2.layouts import AgentWeights
from rollscope.formats.tdmpc2.planner import Draws, Planner
from rollscope.formats.tdmpc2.settings import ActingSettings
from rollscope.formats.tdmpc2.tasks import discount_for, task_index
from rollscope.formats.tdmpc2.world_model import WorldModel
from rollscope.policies.protocol import Batch, Policy, Setup, Streams

_MAX_SHIFT = 3


def shifted(pictures: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Moves the view of each picture by its offset (right, down), repeating the pixels at the edge."""
    side = pictures.shape[-1]
    picks = np.clip(np.arange(side) + offsets[:, :, None], 0, side - 1)
    return np.stack(
        [one[:, rows][:, :, columns] for one, (columns, rows) in zip(pictures, picks, strict=True)]
    )


class _Agent:
    """What both policies share: the way from the environment's values to the model's, and back."""

    def __init__(self, model: AgentWeights, settings: ActingSettings, task: int | None, setup: Setup) -> None:
        space = _fitting_actions(model, task, setup)
        self._used, self._stochastic = space.shape[0], setup.stochastic
        self._pixels, self._width = model.pixels, model.observation_shape[0]
        self._centre, self._radius = _action_scale(space, settings.action_range, setup.env_id)
        self.model = WorldModel(model, settings.coding, setup.device, task, self._used)

    def _inputs(self, observations: np.ndarray, streams: Streams | None) -> np.ndarray:
        if not self._pixels:
            padded = np.zeros((len(observations), self._width), np.float32)
            padded[:, : observations.shape[1]] = observations
            return padded
        if streams is None:
            return observations
        # The random shift is a layer of upstream's encoder, and stays on when it evaluates.
        return shifted(observations, (streams.uniform(2) * (2 * _MAX_SHIFT + 1)).astype(int) - _MAX_SHIFT)

    def _outputs(self, actions: np.ndarray) -> np.ndarray:
        return self._centre + self._radius * np.clip(actions[:, : self._used], -1, 1)

    @torch.inference_mode()
    def diagnose(self, observations: Batch) -> Mapping[str, np.ndarray]:
        model = self.model
        z = model.encode(model.backend.put(self._inputs(observations, None)))
        action = model.prior(z)
        values = torch.stack([model.q(member, z, action) for member in range(model.members)])
        return {"value estimate": model.backend.get(values.mean(0))}


class PriorPolicy(_Agent):
    def start(self, streams: Streams) -> Streams:
        return streams

    @torch.inference_mode()
    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Streams
    ) -> tuple[np.ndarray, Streams]:
        model, backend = self.model, self.model.backend
        z = model.encode(backend.put(self._inputs(observations, state)))
        noise = backend.put(state.normal(model.actions)) if self._stochastic else None
        return self._outputs(backend.get(model.prior(z, noise))), state


@dataclass(frozen=True)
class _Planning:
    streams: Streams
    draws: Draws
    """For the coming step."""
    mean: Tensor | None


class PlanningPolicy(_Agent):
    def __init__(self, model: AgentWeights, settings: ActingSettings, task: int | None, setup: Setup) -> None:
        super().__init__(model, settings, task, setup)
        assert settings.search is not None
        discount = settings.discount
        if discount is None:
            discount = discount_for(setup.env_id, setup.env_horizon)
        self.planner = Planner(self.model, settings.search, discount)

    def start(self, streams: Streams) -> _Planning:
        return _Planning(streams, self.planner.draw(streams), None)

    @torch.inference_mode()
    def act(
        self,
        observations: Batch,
        previous_actions: np.ndarray,
        previous_rewards: np.ndarray,
        state: _Planning,
    ) -> tuple[np.ndarray, _Planning]:
        streams = state.streams
        inputs = self._inputs(observations, streams)
        plan, draws = self.planner.plan_and_draw(inputs, state.mean, state.draws, streams)
        parts = (plan.logits[..., None], plan.first_actions, plan.std[:, :1].expand_as(plan.first_actions))
        elites = self.model.backend.get(torch.cat(parts, dim=-1))
        chosen = elites[np.arange(len(elites)), streams.categorical(elites[..., 0]), 1:]
        actions, std = np.split(chosen, 2, axis=1)
        if self._stochastic:
            actions = actions + std * streams.normal(self.model.actions)
        return self._outputs(actions), _Planning(streams, draws, plan.mean)


def build_policy(model: AgentWeights, settings: ActingSettings, task: str | None, setup: Setup) -> Policy:
    index = task_index(model, task, setup.env_id) if len(model.embeddings) else None
    if settings.search is None:
        return PriorPolicy(model, settings, index, setup)
    return PlanningPolicy(model, settings, index, setup)


def _fitting_actions(model: AgentWeights, task: int | None, setup: Setup) -> spaces.Box:
    """The action space, if the model can act in it. A multi-task model pads smaller ones."""
    seen, space = setup.observation_space, setup.action_space
    if isinstance(seen, spaces.Box) and isinstance(space, spaces.Box) and len(space.shape) == 1:
        if task is None:
            fits = (seen.shape, space.shape[0]) == (model.observation_shape, model.actions)
        else:
            fits = len(seen.shape) == 1 and seen.shape <= model.observation_shape
            fits &= space.shape[0] <= model.actions
            fits &= model.action_masks is None or space.shape[0] == model.action_masks[task].sum()
        if fits:
            return space
    most = "" if task is None else "up to "
    raise BadInput(
        f"This TD-MPC2 model takes {most}{' × '.join(map(str, model.observation_shape))} observations and "
        f"gives {most}{model.actions} continuous actions, and its task does not fit {setup.env_id}, with "
        f"{seen.shape} and {space}. Choose the environment that it was trained on."
    )


def _action_scale(space: spaces.Box, action_range: str, env_id: str) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radius that map [-1, 1] to the environment's actions."""
    unit = bool((space.low == -1).all() and (space.high == 1).all())
    if unit or action_range == "keep" or not space.is_bounded():
        return np.zeros(space.shape, np.float32), np.ones(space.shape, np.float32)
    if action_range == "auto":
        raise BadInput(
            f"TD-MPC2 acts in [-1, 1], but {env_id} takes {space}. Say what training did: "
            "--set action_range=rescale if it mapped one to the other, or action_range=keep if not."
        )
    return (space.high + space.low) / 2, (space.high - space.low) / 2
