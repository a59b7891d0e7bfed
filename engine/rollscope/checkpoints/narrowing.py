"""Gives each snapshot of a training run only the files that it needs, so that a sweep grows linearly.

Files are told apart by the numbers in their names. That is a guess, so it is held to the whole run's card.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rollscope.checkpoints.card import Card, Snapshot
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.curves.finding import is_named_as_log
from rollscope.errors import BadInput
from rollscope.files.bundle import File

_NUMBER = re.compile(r"[0-9]{1,18}")
_FEWEST = 5


def each_snapshot(run: Checkpoint, whole_hash: str) -> Iterator[tuple[Snapshot, Checkpoint]]:
    """In training order. The last stays with each, since a format may ask whether it is that one."""
    snapshots = run.card.snapshots
    owned = _files_by_snapshot(run) if len(snapshots) >= _FEWEST else {}
    numbered = [one for one in snapshots if one in owned]
    # With a single snapshot there would be none to choose.
    ends = numbered[-2:]
    shared = set(run.bundle).difference(*owned.values())
    reads_alike: dict[object, bool] = {}
    for snapshot in snapshots:
        whole = run.answering({"checkpoint": snapshot.value})
        if not owned:
            yield snapshot, whole
            continue
        other = next((one for one in reversed(ends) if one != snapshot), snapshot)
        own = owned.get(snapshot, [])
        narrow = _with_only(whole, shared.union(own, owned[other]), whole_hash)
        shape = snapshot if snapshot in ends or not own else tuple(map(_pattern, own))
        if shape not in reads_alike:
            reads_alike[shape] = _outline(narrow) == _outline(whole)
        yield snapshot, narrow if reads_alike[shape] else whole


def _pattern(file: File) -> str:
    return _NUMBER.sub("#", str(file))


def _files_by_snapshot(run: Checkpoint) -> dict[Snapshot, list[File]]:
    """Of the files of which most snapshots have one, those in whose names a number of the snapshot varies."""
    by_number: dict[int, set[Snapshot]] = defaultdict(set)
    for one in run.card.snapshots:
        for number in (*map(int, _NUMBER.findall(one.value)), *([] if one.step is None else [one.step])):
            by_number[number].add(one)
    alike: dict[str, list[File]] = defaultdict(list)
    for file in run.bundle:
        alike[_pattern(file)] += [] if is_named_as_log(file) else [file]
    owned: dict[Snapshot, list[File]] = defaultdict(list)
    for files in (files for files in alike.values() if 2 * len(files) > len(run.card.snapshots)):
        numbers = [list(enumerate(map(int, _NUMBER.findall(str(file))))) for file in files]
        counts = Counter(entry for entries in numbers for entry in entries)
        for file, entries in zip(files, numbers, strict=True):
            varying = (number for place, number in entries if counts[place, number] < len(files))
            for snapshot in set().union(*(by_number.get(number, ()) for number in varying)):
                owned[snapshot].append(file)
    return dict(owned)


def _with_only(checkpoint: Checkpoint, files: set[File], whole_hash: str) -> Checkpoint:
    names, sorting = set(map(str, files)), checkpoint.bundle.sorting
    extras, contested = (
        tuple(filter(names.__contains__, one)) for one in (sorting.extras, sorting.contested)
    )
    bundle = replace(
        checkpoint.bundle.only(files),
        sorting=replace(sorting, extras=extras, contested=contested, part_of=whole_hash),
    )
    return replace(checkpoint, bundle=bundle)


def _outline(checkpoint: Checkpoint) -> tuple[Card, dict[str, str | None]] | str:
    """Its card, without what lists the other snapshots. A copy is read, to let go of its weights."""
    try:
        card = replace(checkpoint).card
    except BadInput as error:
        return str(error)
    return replace(card, snapshots=(), settings=(), unused=()), {one.key: one.value for one in card.settings}
