"""Everything that decides a run's episodes, given its checkpoint and the libraries' versions."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.envs.spec import EnvSpec

MOST_EPISODES = 1_000_000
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

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)

    def shards(self) -> list[range]:
        """Fixed blocks of seeds, so that neither the number of workers nor a resume changes a bit."""
        return [self.seeds[start : start + self.width] for start in range(0, self.episodes, self.width)]
