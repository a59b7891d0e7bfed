"""The parts of an observation, as the environment gives them and as the network takes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.preprocessing.zoo import is_channels_first, is_image
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.sb3.model import SavedModel


@dataclass(frozen=True)
class Part:
    key: str | None
    """None where the observation is not a dictionary."""
    space: Space[Any]
    """As saved with the model."""
    read: bool = True

    @property
    def transposed(self) -> bool:
        """Stable-Baselines3 moves an image's channels to the front before the policy sees its space."""
        return is_channels_first(self.space)

    @property
    def is_image(self) -> bool:
        return is_image(self.space)

    @property
    def layout(self) -> Layout:
        """As the environment gives it."""
        layout = Layout.of(self.space)
        return Layout.box(*layout.sizes[1:], layout.sizes[0]) if self.transposed else layout

    def of(self, observations: Any) -> Any:
        return observations if self.key is None else observations[self.key]


def parts_of(model: SavedModel) -> tuple[Part, ...]:
    """In the order in which the network joins them."""
    space = model.observation_space
    if model.joins_goal:
        return _goal_parts(model)
    named: dict[Any, Space[Any]] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    if any(isinstance(part, spaces.Dict | spaces.Tuple) for part in named.values()):
        raise BadInput(f"{model.name} has nested observations, which no stock policy reads. {USE_OWN_CODE}")
    return tuple(Part(key, part) for key, part in named.items())


def _goal_parts(model: SavedModel) -> tuple[Part, ...]:
    last = model.last_observation
    if not isinstance(last, dict):
        raise BadInput(f"{model.name} is a HER model that does not show the size of its goal. {USE_OWN_CODE}")
    return tuple(
        Part(key, spaces.Box(-np.inf, np.inf, last[key].shape[1:]), read=key != "achieved_goal")
        for key in ("observation", "desired_goal", "achieved_goal")
    )


def layout_of(parts: tuple[Part, ...]) -> Layout:
    if parts[0].key is None:
        return parts[0].layout
    return Layout.named(**{str(part.key): part.layout for part in parts})
