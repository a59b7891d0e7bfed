"""Evaluates every checkpoint of a training run on the same seeds. A point is the order for one of them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.checkpoint import Checkpoint, Findings, find, gather_with_companions
from rollscope.checkpoints.naming import (
    distinguishing_names,
    fitted,
    short_name,
    step_in,
    without_step,
)
from rollscope.checkpoints.narrowing import each_snapshot
from rollscope.checkpoints.permission import NO_CODE, Code
from rollscope.errors import BadInput
from rollscope.files.archives import storable
from rollscope.jobs.planning import Request, paths_on_disk
from rollscope.store.runs import SWEEP_OF, Batch, Run, Skipped
from rollscope.workspace.orders import Order, on_remembered
from rollscope.workspace.own_code import first_formats, require_local, swept_by_function
from rollscope.workspace.paths import local_path
from rollscope.workspace.refusals import offering_code
from rollscope.workspace.workspace import Workspace


def points_of(
    workspace: Workspace,
    checkpoints: Sequence[Checkpoint],
    request: Request,
    entries: Mapping[str, str] | None = None,
    called: str = "",
) -> tuple[list[Order], list[Skipped]]:
    """Every policy that the checkpoints hold, in training order, and those that cannot be read.

    `entries` maps a checkpoint's path to an entry of the library that it replaces. `called` is the name that
    the user knows a lone checkpoint by.
    """
    points, skipped = [], []
    names = distinguishing_names([checkpoint.hint for checkpoint in checkpoints])
    for checkpoint, name in zip(checkpoints, names, strict=True):
        try:
            known = (entries or {}).get(checkpoint.path)
            library = workspace.library
            entry = library.revise(known, checkpoint) if known else library.keep(checkpoint, name)[0]
        except BadInput as error:
            skipped.append(Skipped(name, "", str(error)))
            continue
        # From the store, since training may delete or overwrite the originals.
        with workspace.store.blobs.lock:
            stored = workspace.store.blobs.checkpoint(source := workspace.store.blobs.store(checkpoint))
        trials = _trials(stored, called or fitted(name, entry.card))
        for label, trial in trials.items():
            try:
                series = label if len(checkpoints) * len(trials) > 1 else ""
                points += _snapshots(Order(trial, request, label, entry.id), trial, series, source.hash)
            except BadInput as error:
                skipped.append(Skipped(label, "", str(error)))
    points.sort(key=lambda point: (point.method, point.step is None, point.step or 0))
    return points, skipped


def _trials(checkpoint: Checkpoint, name: str) -> dict[str, Checkpoint]:
    """The training runs of an experiment by name, unless the user chose one."""
    choices = next((one.choices for one in checkpoint.card.settings if one.key == "trial"), ())
    if len(choices) < 2 or "trial" in checkpoint.answers:
        return {name: checkpoint}
    return {f"{name}/{trial}": checkpoint.answering({"trial": trial}) for trial in choices}


def _snapshots(whole: Order, checkpoint: Checkpoint, series: str, whole_hash: str) -> list[Order]:
    card = checkpoint.card
    if not card.snapshots:
        path = PurePosixPath(checkpoint.path)
        step = card.step if card.step is not None else step_in(path.name)
        # A folder with a smaller number is more often a seed's.
        if step is None and re.fullmatch(r"\d{3,15}", path.parent.name):
            step = int(path.parent.name)
        return [replace(whole, step=step)]
    return [
        replace(
            whole,
            subject=subject,
            name=f"{whole.name} @ {one.value}",
            step=one.step if one.step is not None else step_in(one.value),
            method=series,
        )
        for one, subject in each_snapshot(checkpoint, whole_hash)
    ]


def found_on_disk(checkpoints: Sequence[Checkpoint], answers: Mapping[str, str]) -> list[Checkpoint]:
    """Each with the paths that give it alone, for the command that repeats its runs."""
    return [replace(one, given=paths_on_disk(one)).answering(answers) for one in checkpoints]


def thinned(points: Sequence[Order], every: int | None, taken: Sequence[Run] = ()) -> list[Order]:
    """The first point in each stretch of `every` steps that has none yet."""
    if not every:
        return list(points)
    kept, filled = [], {(run.method, run.step // every) for run in taken if run.step is not None}
    for point in points:
        if point.step is not None and (point.method, point.step // every) not in filled:
            filled.add((point.method, point.step // every))
            kept.append(point)
    return kept


def start_sweep(
    workspace: Workspace,
    checkpoints: Sequence[Checkpoint],
    request: Request,
    every: int | None = None,
    name: str | None = None,
    baselines: Sequence[str] = (),
    called: str = "",
) -> str:
    """Queues the runs, and returns their batch."""
    points, unreadable = points_of(workspace, checkpoints, request, called=called)
    if not (points := thinned(points, every)):
        raise BadInput(
            unreadable[0].reason if unreadable else "There is no checkpoint with a step number to sweep."
        )
    own = short_name(checkpoints[0].hint)
    name = storable(name) if name else own
    if len(checkpoints) > 1:
        name = without_step(name) or without_step(own) or "the checkpoints"
    name = fitted(name, workspace.library.get(points[0].entry or "").card)
    return workspace.submit(
        points, Batch(SWEEP_OF + name, "sweep", skipped=tuple(unreadable)), baselines
    ).batch


def sweep_entries(
    workspace: Workspace,
    ids: Sequence[str],
    request: Request,
    every: int | None = None,
    baselines: Sequence[str] = (),
) -> str:
    """On the environment that was chosen for the first, unless the request names another."""
    first, checkpoints = workspace.library.get(ids[0]), list(map(workspace.library.checkpoint, ids))
    return start_sweep(
        workspace,
        checkpoints,
        on_remembered(request, first.env),
        every,
        first.name,
        baselines,
        first.name if len(ids) == 1 else "",
    )


def sweep_folder(
    workspace: Workspace,
    folder: str,
    request: Request,
    answers: Mapping[str, str],
    every: int | None,
    code: Code = NO_CODE,
) -> tuple[str, Findings]:
    require_local([folder], code)

    def start(findings: Findings) -> tuple[str, Findings]:
        checkpoints = found_on_disk(findings.checkpoints, answers)
        return start_sweep(workspace, checkpoints, request, every, Path(folder).resolve().name), findings

    if code.function:
        return start(swept_by_function(code.function, folder, workspace.folder))
    path = local_path(folder, workspace.folder)
    bundle = gather_with_companions([Path(path)])
    with offering_code(lambda: bundle, "command" if path == folder else "hub", code):
        return start(find(bundle, first_formats(code)))
