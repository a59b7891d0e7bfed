"""Brings a stored run up to date with an imported copy of it, and loses nothing that either has."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rollscope.analysis.numbers import counted
from rollscope.errors import BadInput
from rollscope.exports.archive_format import EDITABLE
from rollscope.exports.archive_reading import Arrival
from rollscope.rollout.episode import Episode
from rollscope.store.folder import Store
from rollscope.store.runs import Batch, Gate, Run, notes_version

_LABELS = {"success": "success rule"}


def identity(run: Run) -> str:
    """The same for a run under any id or name, and after more episodes were added to it."""
    source, spec = run.source, run.spec
    answers = sorted(source.answers.items())
    return repr((run.created, source.hash, answers, spec.env.id, spec.seed, run.step))


def _is_same(a: Episode, b: Episode) -> bool:
    alike = (a.digest, a.terminated, a.truncated) == (b.digest, b.terminated, b.truncated)
    pairs = ((a.rewards, b.rewards), (a.actions, b.actions), (a.flags, b.flags))
    return alike and all(np.array_equal(np.asarray(one), np.asarray(other)) for one, other in pairs)


def agrees(store: Store, twin: Run, arrival: Arrival) -> bool:
    """Whether the two can be one run: no seed was played in two ways."""
    ours, theirs = twin.spec, arrival.run.spec
    if (ours.horizon, ours.stochastic) != (theirs.horizon, theirs.stochastic):
        return False
    shorter, longer = sorted((ours.chosen or (), theirs.chosen or ()), key=len)
    if (ours.chosen is None) != (theirs.chosen is None) or longer[: len(shorter)] != shorter:
        return False
    outcomes = store.episodes.outcomes(twin.id)
    played = set(outcomes.seeds[outcomes.ok].tolist())
    shared = (one for one in arrival.episodes() if one.seed in played and not one.error)
    return all(_is_same(one, store.episodes.get(twin.id, one.seed)) for one in shared)


def merge(store: Store, twin: Run, arrival: Arrival) -> list[str]:
    """Returns what changed, in phrases."""
    theirs, changes = arrival.run, []
    if gained := _add_episodes(store, twin, arrival):
        changes.append(f"{counted(gained, 'episode')} added")
    if theirs.audit.accepted and not twin.audit.accepted:
        store.runs.update(twin.id, audit=replace(store.runs.get(twin.id).audit, accepted=True))
        changes.append("its result is no longer withheld")
    is_behind = arrival.is_undated and theirs.progress < twin.progress
    return changes if is_behind else changes + take_edits(store, twin, theirs, EDITABLE)


def take_edits(store: Store, ours: Run | Batch, theirs: Run | Batch, keys: Sequence[str] = ()) -> list[str]:
    """The notes and, of each of the other fields in `keys`, the value that was set last."""
    values, edited = {}, dict(ours.edited)
    for key in keys:
        value, when = getattr(theirs, key), theirs.edited.get(key, 0)
        if key != "notes" and value != getattr(ours, key) and when >= edited.get(key, 0):
            values[key], edited[key] = value, when
    if (notes := _notes(ours, theirs)) != ours.notes:
        now, values["notes"] = time.time(), notes
        # Whatever either side's notes have replaced is now replaced here too.
        replaced = [notes_version(ours), *(key for key in theirs.edited if key.startswith("notes of"))]
        if notes == theirs.notes:
            edited |= {**dict.fromkeys(replaced, now), "notes": theirs.edited.get("notes", 0)}
        else:
            edited |= dict.fromkeys([*replaced, notes_version(theirs), "notes"], now)
    if values:
        store.runs.edit(ours.id, **values, edited=edited)
    whose = "its" if isinstance(ours, Run) else "its batch's"
    return [f"{whose} {_described(key, getattr(ours, key), value)}" for key, value in values.items()]


def _notes(ours: Run | Batch, theirs: Run | Batch) -> str:
    """Theirs if they were written over ours, ours if the other way round, and otherwise both."""
    if "notes" in ours.edited and notes_version(theirs) == notes_version(ours):
        return theirs.notes  # The zip was corrected by hand.
    if notes_version(theirs) in ours.edited:
        return ours.notes
    if ("notes" in ours.edited and notes_version(ours) in theirs.edited) or ours.notes in theirs.notes:
        return theirs.notes
    return ours.notes if theirs.notes in ours.notes else f"{ours.notes}\n\n{theirs.notes}"


def _add_episodes(store: Store, twin: Run, arrival: Arrival) -> int:
    """Those that the twin lacks, or that failed to run for it."""
    outcomes, theirs, gained = store.episodes.outcomes(twin.id), arrival.run, 0
    stored, played = set(outcomes.seeds.tolist()), set(outcomes.seeds[outcomes.ok].tolist())
    lacking = set(store.episodes.facts.lacking(twin.id))
    for episode in arrival.episodes():
        if episode.seed not in (stored if episode.error else played):
            if episode.seed in stored:
                store.forget_episodes(twin.id, [episode.seed])
            store.episodes.add(twin.id, [episode])
            stored.add(episode.seed)
            gained += 1
        elif episode.seed in lacking:
            store.episodes.facts.add(twin.id, [episode])
    if not gained:
        return 0
    if twin.active:
        raise BadInput(
            f"{twin.name} is still running here, so nothing was imported. Wait for it, or cancel it."
        )
    chosen = max(twin.spec, theirs.spec, key=lambda one: len(one.seeds)).chosen
    spec = replace(twin.spec, episodes=max(twin.spec.episodes, theirs.spec.episodes), chosen=chosen)
    is_whole = len(stored) == spec.episodes
    store.runs.update(
        twin.id,
        spec=spec,
        progress=len(stored),
        status="done" if is_whole else "cancelled",
        error=None,
        warnings=tuple(dict.fromkeys([*twin.warnings, *theirs.warnings])),
        versions=twin.versions or theirs.versions,
        rollout_s=max(twin.rollout_s, theirs.rollout_s),
        # Its controls were played for the longer run.
        audit=replace(theirs.audit, accepted=twin.audit.accepted) if theirs.audit.doubts else twin.audit,
    )
    return gained


def _shown(value: Any) -> str:
    if isinstance(value, Gate):
        parts = (
            f"{key}={part}" for key, part in vars(value).items() if part is not None and part is not False
        )
        return " ".join(parts)
    return str(value or "unset")


def _described(key: str, old: Any, new: Any) -> str:
    change = "" if key == "notes" else f" from {_shown(old)} to {_shown(new)}"
    return f"{_LABELS.get(key, key)} changed{change}"
