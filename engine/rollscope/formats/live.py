"""A Python object in the place of a checkpoint's files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rollscope.checkpoints.card import Card, Recorded
from rollscope.checkpoints.checkpoint import LIVE, Checkpoint
from rollscope.checkpoints.format import Reading
from rollscope.checkpoints.records import RECENT_EPISODES
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.policies.live import LivePolicy, require_agent
from rollscope.stats.agreement import Sample


@dataclass(frozen=True, eq=False)
class _Live(Checkpoint):
    agent: Any = None
    # Two objects of one name are two policies, so neither may be taken from a worker's cache for the other.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def _reading(self) -> Reading:
        card = Card("Python", self.path, None, None, 0, workload="python", records=_records(self.agent))
        return Reading(card, lambda setup: LivePolicy(self.agent, setup))


def live_checkpoint(agent: Any) -> Checkpoint:
    require_agent(agent)
    name = getattr(agent, "__name__", type(agent).__name__)
    if lacks_its_normaliser(agent):
        raise BadInput(
            f"This {name} was trained behind VecNormalize, and has none now. Load it with "
            "env=VecNormalize.load(path, vec_env). If it is to get the observations as they "
            "are, pass a function: lambda observation: model.predict(observation, deterministic=True)[0]."
        )
    return _Live(LIVE, name, Bundle(()), agent=agent)


def _records(agent: Any) -> tuple[Recorded, ...]:
    """A Stable-Baselines3 model keeps its last episodes of training."""
    episodes = getattr(agent, "ep_info_buffer", None) if hasattr(agent, "get_vec_normalize_env") else None
    sample = Sample.of([episode["r"] for episode in episodes or ()][-RECENT_EPISODES:])
    return (Recorded(sample, "the model's last training episodes", "training"),) if sample else ()


def lacks_its_normaliser(agent: Any) -> bool:
    """For a Stable-Baselines3 model, which keeps the same traces of training as its zip."""
    if not hasattr(agent, "get_vec_normalize_env") or agent.get_vec_normalize_env() is not None:
        return False
    from rollscope.formats.sb3.last_observations import object_was_normalised

    return object_was_normalised(agent)
