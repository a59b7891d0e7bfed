"""Everything that decides a run's episodes, given its checkpoint and the libraries' versions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.envs.spec import EnvSpec

MOST_EPISODES = 1_000_000
MOST_CHOSEN = 10_000
MOST_SEED = 2**31 - 1  # several simulators take no more
FALLBACK_HORIZON = 10_000
"""For an environment that states no time limit, and may never end."""


@dataclass(frozen=True)
class RunSpec:
    env: EnvSpec
    episodes: int
    seed: int
    horizon: int
    stochastic: bool
    device: str
    width: int
    """Episodes per shard, and rows in every batch that the policy sees."""
    needs_flag: bool = True
    """Whether a success flag that is neither true nor false fails its episode. It is never a success."""
    chosen: tuple[int, ...] | None = None
    """Seeds that were picked, and so are no sample of the task. A hunt picks more until it has `episodes`."""
    hunts: str = ""
    """The id of the run whose failures this one hunts for, among the seeds from `seed` on."""

    @property
    def seeds(self) -> Sequence[int]:
        return range(self.seed, self.seed + self.episodes) if self.chosen is None else self.chosen

    def shards(self) -> list[Sequence[int]]:
        """Fixed blocks of seeds, so that neither the number of workers nor a resume changes a bit."""
        seeds = self.seeds
        return [seeds[start : start + self.width] for start in range(0, len(seeds), self.width)]
