"""Evaluates every checkpoint of a training run on the same seeds, then confirms the best on others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rollscope.analysis.sweep import Sweep
from rollscope.checkpoints.checkpoint import Checkpoint, baseline
from rollscope.checkpoints.naming import (
    distinguishing_names,
    short_name,
    step_in,
    with_algorithm,
    without_step,
)
from rollscope.errors import BadInput
from rollscope.files.archives import storable
from rollscope.jobs.planning import Plan, Request, baseline_request, hint_path, paths_on_disk
from rollscope.store.runs import SWEEP_OF, Run, Skipped
from rollscope.workspace.workspace import Workspace


@dataclass(frozen=True)
class Point:
    """One saved policy."""

    checkpoint: Checkpoint
    name: str
    step: int | None
    series: str
    """Its training run, where a folder holds several."""
    entry: str


def points_of(
    workspace: Workspace, checkpoints: Sequence[Checkpoint], entries: Mapping[str, str] | None = None
) -> tuple[list[Point], list[Skipped]]:
    """Every policy that the checkpoints hold, in training order, and those that cannot be read.

    `entries` maps a checkpoint's path to an entry of the library that it replaces.
    """
    points, skipped = [], []
    names = distinguishing_names([hint_path(checkpoint) for checkpoint in checkpoints])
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
            stored = workspace.store.blobs.checkpoint(workspace.store.blobs.store(checkpoint))
        trials = _trials(stored, name)
        for label, trial in trials.items():
            try:
                points += _snapshots(
                    trial, label, label if len(checkpoints) * len(trials) > 1 else "", entry.id
                )
            except BadInput as error:
                skipped.append(Skipped(label, "", str(error)))
    points.sort(key=lambda point: (point.series, point.step is None, point.step or 0))
    return points, skipped


def _trials(checkpoint: Checkpoint, name: str) -> dict[str, Checkpoint]:
    """The training runs of an experiment by name, unless the user chose one."""
    choices = next((one.choices for one in checkpoint.card.settings if one.key == "trial"), ())
    if len(choices) < 2 or "trial" in checkpoint.answers:
        return {name: checkpoint}
    return {f"{name}/{trial}": checkpoint.answering({"trial": trial}) for trial in choices}


def _snapshots(checkpoint: Checkpoint, name: str, series: str, entry: str) -> list[Point]:
    card = checkpoint.card
    if not card.snapshots:
        step = card.step if card.step is not None else step_in(PurePosixPath(checkpoint.path).name)
        return [Point(checkpoint, name, step, "", entry)]
    return [
        Point(
            checkpoint.answering({"checkpoint": one.value}),
            f"{name} @ {one.value}",
            one.step if one.step is not None else step_in(one.value),
            series,
            entry,
        )
        for one in card.snapshots
    ]


def found_on_disk(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Each with the paths that give it alone, for the command that repeats its runs."""
    return [replace(one, given=paths_on_disk(one)) for one in checkpoints]


def thinned(points: Sequence[Point], every: int | None, taken: Sequence[Run] = ()) -> list[Point]:
    """The first point in each stretch of `every` steps that has none yet."""
    if not every:
        return list(points)
    kept, filled = [], {(run.method, run.step // every) for run in taken if run.step is not None}
    for point in points:
        if point.step is not None and (point.series, point.step // every) not in filled:
            filled.add((point.series, point.step // every))
            kept.append(point)
    return kept


def plan_points(
    workspace: Workspace, points: Sequence[Point], request: Request
) -> tuple[list[tuple[Point, Plan]], list[Skipped]]:
    planned, skipped = [], []
    for point in points:
        try:
            planned.append((point, workspace.jobs.plan(point.checkpoint, request)))
        except BadInput as error:
            skipped.append(Skipped(point.name, request.env or "", str(error)))
    return planned, skipped


def submit_point(workspace: Workspace, batch: str, point: Point, plan: Plan) -> Run:
    return workspace.jobs.submit(plan, point.name, batch, point.entry, step=point.step, method=point.series)


def start_sweep(
    workspace: Workspace,
    checkpoints: Sequence[Checkpoint],
    request: Request,
    answers: Mapping[str, str] | None = None,
    every: int | None = None,
    name: str | None = None,
    baselines: Sequence[str] = (),
) -> str:
    """Queues the runs, and returns their batch."""
    points, unreadable = points_of(workspace, [one.answering(answers or {}) for one in checkpoints])
    planned, skipped = plan_points(workspace, thinned(points, every), request)
    skipped = unreadable + skipped
    if not planned:
        raise BadInput(
            skipped[0].reason if skipped else "There is no checkpoint with a step number to sweep."
        )
    envs = sorted({plan.spec.env.id for _, plan in planned})
    if len(envs) > 1:
        raise BadInput(
            f"These checkpoints are for several environments ({', '.join(envs)}), so they are not one "
            "training run. Sweep one run's folder, or choose the environment."
        )
    own = with_algorithm(short_name(hint_path(checkpoints[0])), planned[0][1].checkpoint.card.algorithm)
    name = storable(name) if name else own
    if len(checkpoints) > 1:
        name = without_step(name) or without_step(own) or "the checkpoints"
    alike = baseline_request(request, planned[0][1].spec)
    references = [(id, workspace.jobs.plan(baseline(id), alike)) for id in baselines]
    workspace.jobs.admission.check_room(len(planned) + len(references))
    batch = workspace.store.runs.add_batch(SWEEP_OF + name, "sweep", skipped)
    for id, plan in references:
        workspace.jobs.submit(plan, id, batch)
    for point, plan in planned:
        submit_point(workspace, batch, point, plan)
    workspace.wake()
    return batch


def sweep_of(workspace: Workspace, batch: str) -> Sweep:
    return Sweep.of([workspace.result(run) for run in workspace.store.runs.of_batch(batch)])


def confirm_best(workspace: Workspace, batch: str) -> Run | None:
    """Queues the best checkpoint on the seeds after the sweep's, unless that is done or too early."""
    sweep = sweep_of(workspace, batch)
    if sweep.best is None or sweep.confirmation or any(point.run.active for point in sweep.points):
        return None
    best = sweep.best.run
    # Past every seed that took part in the choice, even if some run was extended.
    spec = replace(best.spec, seed=max(point.run.spec.seeds.stop for point in sweep.points))
    plan = Plan(
        workspace.store.blobs.checkpoint(best.source),
        spec,
        best.success,
        best.gate,
        best.warnings,
        best.audit,
    )
    name = f"{best.name} (fresh seeds)"
    run = workspace.jobs.submit(plan, name, batch, best.checkpoint, step=best.step, confirms=best.id)
    workspace.wake()
    return run


def confirm_when_done(workspace: Workspace, run: Run) -> None:
    """For the queue: the last run of a sweep brings on the confirmation."""
    batch = workspace.store.runs.batch(run.batch)
    if not batch or batch.kind != "sweep" or batch.watch_key or run.confirms:
        return
    if all(one.status != "cancelled" for one in workspace.store.runs.of_batch(batch.id)):
        confirm_best(workspace, batch.id)
