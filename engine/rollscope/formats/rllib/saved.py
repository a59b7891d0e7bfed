"""One policy as a checkpoint holds it, whichever Ray wrote it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space

from rollscope.checkpoints.card import Need
from rollscope.checkpoints.weights import Weights
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import File
from rollscope.policies.stages import Stages

Config = Mapping[str, Any]


class Spoilt(BadInput):
    """A fault of one checkpoint, which the trial's others need not share."""


@dataclass(frozen=True)
class SavedPolicy:
    file: File
    weights: Weights | list[np.ndarray]
    """Eager TensorFlow saves a list, without names."""
    config: Config
    """The algorithm's."""
    model: Config
    algorithm: str | None
    """The name of the algorithm's, the policy's or the module's class."""
    observation_space: Space[Any] | None = None
    """The environment's. Ray 1.x saves no spaces for a single agent."""
    action_space: Space[Any] | None = None
    inputs: Stages = ()
    """What happens to a flattened observation before the network sees it."""
    reward_range: tuple[float, bool] | None = None
    """The limit to which previous rewards are clipped, and whether only their sign is kept."""
    module_class: str | None = None
    """Set for an RLModule that was saved by itself, and not inside a Policy."""
    has_config: bool = True
    """Ray 1.x keeps it in the trial's params alone."""
    has_defaults: bool = True
    """Whether `config` is whole. Ray 1.x keeps only the settings that the user gave."""
    before_1_3: bool | None = False
    """None where the files do not tell."""
    before_1_5: bool = False
    """Ray 1.5 began to normalise actions by default, and in the sampler instead of a wrapper."""
    epsilon: float | None = None
    """The exploration rate that training had reached."""
    needs: tuple[Need, ...] = ()
    warnings: tuple[Notice, ...] = ()

    @property
    def named_weights(self) -> Weights:
        if isinstance(self.weights, dict):
            return self.weights
        return {f"#{number}": value for number, value in enumerate(self.weights)}


@dataclass(frozen=True)
class Contents:
    """A checkpoint's policies by id. Only the chosen one is read to the end."""

    policies: Mapping[str, Callable[[], SavedPolicy]]
    config: Config = field(default_factory=dict)
    steps: int | None = None
