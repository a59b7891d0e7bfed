"""Readings that play the same seeds, and which of them their returns can rule out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rollscope.jobs.readings import Reading
from rollscope.stats.differences import paired_return_difference
from rollscope.workers.trying import Tried

_CONFIDENCE = 0.99
# These are shares of the better reading's lead over the random policy. A half-trained policy can gain much
# from a wrong reading, so an unlikely one wins only where the likely ones fail, and else raises a question.
_FAILING, WORTH_ASKING = 0.85, 0.3
# A close reading is in question from the first of these gaps on. It is behind one that solves the task from
# the second, and behind any from the third. The first few episodes rule out only what is behind.
NEGLIGIBLE, _BEHIND, _FAR = 0.03, 0.2, 0.5


class Player(Protocol):
    def play(self, readings: Sequence[Reading | None], seeds: range) -> list[Tried | None]:
        """None stands for the random policy, and for a reading whose episodes failed."""

    def disagreement(self, reading: Reading, other: Reading) -> float: ...


@dataclass(eq=False)
class Entrant:
    reading: Reading | None
    rarity: int = 0
    """How many of its answers are unlikely ones."""
    returns: list[float] = field(default_factory=list)
    steps: int = 0
    digest: str = ""

    def mean(self, episodes: int | None = None) -> float:
        return float(np.mean(self.returns[:episodes]))

    def beats(self, other: Entrant) -> bool:
        """Beyond chance, on the seeds that both played."""
        count = min(len(self.returns), len(other.returns))
        gap = paired_return_difference(self.returns[:count], other.returns[:count], _CONFIDENCE)
        return gap.decided and gap.estimate > 0

    def is_close_to(self, other: Entrant) -> bool:
        """Whether all that it answers otherwise is what a trial is slow to rule out."""
        assert self.reading and other.reading
        changed = {key for key, _ in self.reading.answers.items() - other.reading.answers.items()}
        return changed <= self.reading.close


class Race:
    def __init__(self, player: Player, first_seed: int, episodes: int, solved: float | None) -> None:
        self._player, self._first_seed, self.episodes = player, first_seed, episodes
        self._first_episodes, self._solved = episodes, solved
        self.random, self.entrants = Entrant(None), list[Entrant]()
        """The likeliest first."""
        self.play([self.random])

    def play(self, entrants: Sequence[Entrant]) -> None:
        """Up to `episodes` in all. They have all played equally many so far."""
        seeds = range(self._first_seed + len(entrants[0].returns), self._first_seed + self.episodes)
        outcomes = self._player.play([one.reading for one in entrants], seeds)
        for entrant, tried in zip(entrants, outcomes, strict=True):
            if tried is None:
                self.entrants = [one for one in self.entrants if one is not entrant]
            else:
                entrant.returns += tried.returns
                entrant.steps, entrant.digest = entrant.steps + tried.steps, entrant.digest or tried.digest

    def enter(self, readings: Sequence[Reading], rarity: int) -> None:
        known = {frozenset(one.reading.answers.items()) for one in self.entrants if one.reading}
        unknown = {key: one for one in readings if (key := frozenset(one.answers.items())) not in known}
        if new := [Entrant(one, rarity) for one in unknown.values()]:
            self.entrants += new
            self.play(new)

    def distinct(self) -> list[Entrant]:
        """Of readings that began with the very same episodes, the likeliest stands for all."""
        first: dict[str, Entrant] = {}
        return [one for one in self.entrants if first.setdefault(one.digest, one) is one]

    def lacks(self, one: Entrant, better: Entrant) -> float:
        """The share of the better one's lead over the random policy, on the seeds that both played."""
        count = min(len(one.returns), len(better.returns))
        lead = better.mean(count) - self.random.mean(count)
        return (better.mean(count) - one.mean(count)) / lead if lead > 0 else 0.0

    def standings(self, allows_upsets: bool = True) -> tuple[Entrant, list[Entrant]]:
        """The leader, and those that cannot be ruled out beside it. In an upset, a rarer reading leads."""
        playing = [one for one in self.distinct() if len(one.returns) == self.episodes] or self.distinct()
        tiers = [[one for one in playing if one.rarity == rarity] for rarity in range(3)]
        best, *rarer = (max(tier, key=Entrant.mean) for tier in tiers if tier)
        for top in rarer if allows_upsets else ():
            best = top if top.beats(best) and self.lacks(best, top) > _FAILING else best
        # Where several wrong readings happen to play well, the best of them is no likelier than the rest.
        is_lenient = self.episodes == self._first_episodes or best.rarity > 0
        peers = [
            one
            for one in tiers[best.rarity]
            if not best.beats(one) or (is_lenient and self.lacks(one, best) < _BEHIND)
        ]
        leader = next(one for one in peers if self.lacks(one, best) <= _FAILING)
        return leader, [
            one for one in playing if one is not leader and (one in peers or self._stays(one, best))
        ]

    def _stays(self, one: Entrant, best: Entrant) -> bool:
        if one.rarity <= best.rarity:
            solves = self._solved is not None and best.mean() >= self._solved
            # Where returns end near zero, a small share of the lead is a large one of the result.
            lacks, own = self.lacks(one, best), best.mean(len(one.returns))
            is_other = lacks > NEGLIGIBLE or own - one.mean() > NEGLIGIBLE * abs(own)
            is_near = is_other and lacks < (_BEHIND if solves else _FAR)
            return one.rarity == best.rarity and one.is_close_to(best) and is_near
        return self.lacks(best, one) > (NEGLIGIBLE if one.is_close_to(best) else WORTH_ASKING)
