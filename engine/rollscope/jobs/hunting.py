"""Chooses a hunt's seeds, round by round, from what the run and the hunt have played so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rollscope.envs.success import SuccessRule
from rollscope.errors import BadInput
from rollscope.rollout.spec import MOST_EPISODES, MOST_SEED, RunSpec
from rollscope.stats.hunting import likeliest_to_fail
from rollscope.store.folder import Store
from rollscope.store.runs import Run

SCREENED_PER_EPISODE = 50
MOST_HUNTED = 2000
_MOST_ROUNDS, _SMALLEST_ROUND = 20, 10
_MOST_LEARNED_FROM = 20_000
_MOST_FACTS = 256

Screen = Callable[[range, Sequence[str]], np.ndarray]
"""Gives the facts [seeds, keys] of the starts."""


def first_fresh_seed(spec: RunSpec) -> int:
    """Beyond every seed that the run could be extended to, or else before its first."""
    after, room = spec.seed + MOST_EPISODES, SCREENED_PER_EPISODE * MOST_HUNTED
    return after if after + room < MOST_SEED else spec.seed - room


class Hunter:
    def __init__(self, store: Store, hunt: Run, screen: Screen) -> None:
        if not store.runs.has(hunt.spec.hunts):
            raise BadInput(f"The run in which {hunt.name} hunts was deleted, so it cannot go on.")
        self._store, self._hunt, self._rule = store, hunt, SuccessRule.parse(hunt.success or "none")
        seeds = store.episodes.outcomes(hunt.spec.hunts).seeds[:_MOST_LEARNED_FROM]
        table = store.episodes.facts.table(hunt.spec.hunts, seeds)
        self._keys = table.varying(table.of_parts("start"))[:_MOST_FACTS]
        self._pool = range(hunt.spec.seed, hunt.spec.seed + SCREENED_PER_EPISODE * hunt.spec.episodes)
        # Where the starts show no differences, one fresh seed is as good as another.
        self._starts = screen(self._pool, self._keys) if self._keys else None
        self._known = self._played(hunt.spec.hunts)

    def with_next_round(self, spec: RunSpec) -> RunSpec:
        """A round ends with a shard, so that it is the same with any number of workers."""
        chosen = spec.chosen or ()
        size = spec.width * -(-max(spec.episodes // _MOST_ROUNDS, _SMALLEST_ROUND) // spec.width)
        count = min(size - len(chosen) % spec.width, spec.episodes - len(chosen))
        free = np.flatnonzero(~np.isin(self._pool, chosen))
        starts, failed, returns = map(
            np.concatenate, zip(self._known, self._played(self._hunt.id), strict=True)
        )
        if self._starts is not None and len(failed):
            free = free[likeliest_to_fail(starts, failed, returns, self._starts[free], count, len(chosen))]
        return replace(spec, chosen=(*chosen, *sorted(self._pool[index] for index in free[:count])))

    def _played(self, run: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts, failures and returns of a run's episodes."""
        outcomes = self._store.episodes.outcomes(run)
        facts = self._store.episodes.facts.table(run, outcomes.seeds[outcomes.ok])
        judged = {self._rule.fact: facts.matrix([self._rule.fact])[:, 0]}
        successes = self._rule.judge(lambda key: outcomes.column(key, lambda: judged))
        failed = np.zeros(len(facts.known), bool) if successes is None else ~successes
        kept = np.flatnonzero(facts.known)[:_MOST_LEARNED_FROM]
        return facts.matrix(self._keys)[kept], failed[kept], outcomes.returns[outcomes.ok][kept]
