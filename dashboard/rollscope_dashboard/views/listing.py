"""The searchable lists of checkpoints, and of batches and runs, that the tabs share."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rollscope.analysis.result import Result
from rollscope.workspace import Batch, Entry, Run
from rollscope_dashboard.access.visit import Visit

_MOST_BATCHES = 60
_MOST_RUNS = 40


@dataclass(frozen=True)
class ListedBatch:
    batch: Batch
    ids: list[str]
    """Of all its runs."""
    results: list[Result]
    """Those that are shown under it."""

    @property
    def size(self) -> int:
        return len(self.ids)


def _matches(words: list[str], batch: Batch, run: Run, label: str) -> bool:
    known = (batch.name, batch.notes, run.name, run.notes, run.method, run.spec.env.label, run.id, run.status)
    text = " ".join([*known, label, run.card.framework, run.card.algorithm]).lower()
    return all(word in text for word in words)


def listed_batches(
    visit: Visit, search: str, chosen: Collection[str], unfold: int = 0
) -> tuple[list[ListedBatch], int]:
    """The newest batches that match, and how many more do. Those of up to `unfold` runs show their runs."""
    words, found = search.lower().split(), []
    for workspace in visit.site.listed(visit.workspace):
        entries = workspace.library.entries() if words else ()
        labels: dict[str | None, str] = {entry.id: " ".join([entry.name, *entry.tags]) for entry in entries}
        runs: dict[str, list[Run]] = {}
        for run in workspace.results.all():
            runs.setdefault(run.batch, []).append(run)
        for batch in workspace.results.batches():
            members = runs.get(batch.id, [])
            ids, matching = (
                [run.id for run in members],
                [run for run in members if _matches(words, batch, run, labels.get(run.checkpoint, ""))],
            )
            is_open = words or len(members) <= max(unfold, 1) or not {batch.id, *ids}.isdisjoint(chosen)
            if batch.kind == "stress" and not words:
                # Its page lists its many runs.
                matching = [run for run in matching if run.id in chosen]
            if matching or not words:
                found.append((workspace, batch, ids, matching[:_MOST_RUNS] if is_open else []))
    shown = [
        ListedBatch(batch, ids, list(map(workspace.results.get, some)))
        for workspace, batch, ids, some in found[:_MOST_BATCHES]
    ]
    return shown, len(found) - len(shown)


def listed_entries(entries: Sequence[Entry], search: str = "") -> list[Entry]:
    """The checkpoints that match, by name, with `model_9` before `model_10`."""

    def matches(entry: Entry) -> bool:
        env = entry.env or entry.card.env
        known = [entry.name, *entry.tags, entry.card.framework, entry.card.algorithm, env.id if env else ""]
        return all(word in " ".join(known).lower() for word in search.lower().split())

    def by_name(entry: Entry) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name.lower())

    return sorted(filter(matches, entries), key=by_name)
