"""The searchable lists of checkpoints, and of batches and runs, that the tabs share."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rollscope.analysis.result import Result
from rollscope.workspace import Batch, Entry, Run, Workspace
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
        # Without a search, only the runs that are shown are read.
        matching = _matching(workspace, words) if words else {}
        batches = (batch for batch in workspace.results.batches() if not words or batch.id in matching)
        found += [(workspace, batch, matching.get(batch.id, [])) for batch in batches]
    shown = []
    for workspace, batch, some in found[:_MOST_BATCHES]:
        ids = workspace.results.ids(batch.id)
        if not words and batch.kind == "stress":
            # Its page lists its many runs.
            some = [id for id in ids if id in chosen]
        elif not words and (len(ids) <= max(unfold, 1) or not {batch.id, *ids}.isdisjoint(chosen)):
            some = ids
        shown.append(ListedBatch(batch, ids, list(map(workspace.results.get, some[:_MOST_RUNS]))))
    return shown, len(found) - len(shown)


def _matching(workspace: Workspace, words: list[str]) -> dict[str, list[str]]:
    """The ids of the runs that match, by their batches."""
    entries, batches = workspace.library.entries(), {one.id: one for one in workspace.results.batches()}
    labels: dict[str | None, str] = {entry.id: " ".join([entry.name, *entry.tags]) for entry in entries}
    found: dict[str, list[str]] = {}
    for run in workspace.results.all():
        if run.batch in batches and _matches(words, batches[run.batch], run, labels.get(run.checkpoint, "")):
            found.setdefault(run.batch, []).append(run.id)
    return found


def listed_entries(entries: Sequence[Entry], search: str = "") -> list[Entry]:
    """The checkpoints that match, by name, with `model_9` before `model_10`."""

    def matches(entry: Entry) -> bool:
        env = entry.env or entry.card.env
        known = [entry.name, *entry.tags, entry.card.framework, entry.card.algorithm, env.id if env else ""]
        return all(word in " ".join(known).lower() for word in search.lower().split())

    def by_name(entry: Entry) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name.lower())

    return sorted(filter(matches, entries), key=by_name)
