"""`eval` and `sweep`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.options import RunOptions, as_json, everywhere, run_options

if TYPE_CHECKING:
    from rollscope.analysis.result import Result
    from rollscope.workspace import Workspace
    from rollscope_dashboard.cli.progress import Videos

_LOOK_EVERY_S = 1.0


def opened(data_dir: str | None, options: RunOptions) -> Workspace:
    from rollscope.workspace import Workspace
    from rollscope_dashboard.cli import output

    workspace = Workspace(data_dir, options.workers, ray=options.ray)
    workspace.trials.report = output.remark
    workspace.warm(1 if options.ray else 2)
    return workspace


def _status(results: Sequence[Result], gated: Result | None) -> int:
    from rollscope.analysis.gates import checks

    if not all(result.complete for result in results):
        return status.FAILED
    if any(result.withheld for result in results):
        return status.BAD_INPUT
    if gated is None:
        return status.FAILED
    return status.DONE if all(check.passed for check in checks(gated)) else status.GATE_MISSED


def with_failures(document: dict[str, Any], videos: Videos) -> dict[str, Any]:
    """They are this command's and not the run's, so they are not stored with it."""
    return {**document, "warnings": [*document.get("warnings", ()), *map(asdict, videos.failures)]}


@click.command("eval")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--seeds", metavar="FILE", help="Play exactly these seeds: saved failures, or a list like 3,8.")
@everywhere
@as_json
@run_options
def evaluate(
    paths: tuple[str, ...], seeds: str | None, options: RunOptions, as_json: bool, data_dir: str | None
) -> int:
    """Evaluate one checkpoint.

    PATH is a file, a folder, an archive, a file with its companions, baseline:random or baseline:zero.
    With --until decided and no gate, two paths are two checkpoints, which play until one is better.
    """
    from rollscope.analysis.json_output import run_document
    from rollscope.errors import BadInput
    from rollscope.workspace import Order, load, parse_pairs, read_seeds
    from rollscope_dashboard.cli import deciding, output, progress, reports

    request = replace(options.request(), seeds=None if seeds is None else read_seeds(seeds))
    with opened(data_dir, options) as workspace:
        if request.until and not request.gate:
            both = deciding.two_checkpoints(paths, parse_pairs(options.answers), data_dir, options.code)
            runs = deciding.start_pair(workspace, both, request)
            ended = deciding.play_and_show(workspace, [run.id for run in runs], runs, as_json)
            videos = progress.Videos()
            for run in runs:
                videos.record(workspace, run, options.videos)
            for video in videos.paths:
                output.remark(f"Video: {video}")
            return ended
        checkpoint = load(paths, parse_pairs(options.answers), data_dir, options.code)
        (run,) = workspace.submit([Order(checkpoint, request)]).runs
        try:
            progress.play(workspace, run)
        except BadInput:
            if not len(workspace.results.get(run).outcomes.seeds):
                workspace.results.delete(run.id)
            raise
        result, videos = workspace.results.get(run.id), progress.Videos()
        videos.record(workspace, result.run, options.videos)
    if result.withheld:
        output.remark(f"Error: {result.withheld.message}")
    if as_json:
        output.print_json(with_failures(run_document(result, videos.paths), videos))
    else:
        reports.show_result(result)
        for video in videos.paths:
            output.say(f"Video: {video}")
    return _status([result], result)


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--watch", is_flag=True, help="Keep evaluating new checkpoints until Ctrl-C.")
@click.option("--every", type=click.IntRange(1), metavar="N", help="One checkpoint per N training steps.")
@everywhere
@as_json
@run_options
def sweep(
    folder: str, watch: bool, every: int | None, options: RunOptions, as_json: bool, data_dir: str | None
) -> int:
    """Evaluate every checkpoint of a training run.

    All play the same seeds. The best is then confirmed on fresh ones, and gates judge that confirmation.
    With --until decided, a checkpoint stops playing once another is better for certain.
    """
    from rollscope.analysis.json_output import sweep_document
    from rollscope_dashboard.cli import output, reports

    with opened(data_dir, options) as workspace:
        batch, videos = (_watch if watch else _sweep_once)(workspace, folder, every, options)
        swept = workspace.results.sweep(batch)
    has_gate = options.request().gate is not None
    # The best of many flatters itself, so no gate is passed without its confirmation.
    judged = swept.confirmation or (None if has_gate else swept.best)
    if as_json:
        output.print_json(with_failures(sweep_document(swept, batch, videos.paths), videos))
    else:
        reports.show_sweep(swept)
        if judged:
            reports.show_gates(judged)
    if watch and has_gate and judged is None:
        output.remark("The gate is not judged, since there is no best checkpoint.")
    elif watch and not swept.points:
        return status.DONE
    # Ctrl-C is how a watch ends, so the run that it cut short is no failure.
    runs = [one for one in swept.points if not (watch and one.run.status == "cancelled")]
    return _status([*runs, *filter(None, [swept.confirmation])], judged)


def _sweep_once(
    workspace: Workspace, folder: str, every: int | None, options: RunOptions
) -> tuple[str, Videos]:
    from rollscope.workspace import parse_pairs, sweep_folder
    from rollscope_dashboard.cli import output, progress

    answers = parse_pairs(options.answers)
    batch, findings = sweep_folder(workspace, folder, options.request(), answers, every, options.code)
    stored = workspace.results.batch(batch)
    for problem in (
        [*findings.problems, *(f"{one.name}: {one.reason}" for one in stored.skipped)] if stored else []
    ):
        output.remark(f"Skipped. {problem}")
    if findings.unused:
        output.remark(f"Not used: {', '.join(findings.unused)}")
    videos, runs = progress.Videos(), workspace.results.runs(batch)
    try:
        for run in runs:
            progress.play(workspace, run, stored.name if stored and options.until else "")
            videos.record(workspace, run, options.videos)
    except BaseException:
        workspace.cancel([run.id for run in runs])
        raise
    if confirmation := workspace.confirm_best(batch):
        progress.play(workspace, confirmation)
    return batch, videos


def _watch(workspace: Workspace, folder: str, every: int | None, options: RunOptions) -> tuple[str, Videos]:
    import signal

    from rollscope.errors import BadInput
    from rollscope.workspace import Watcher, parse_pairs
    from rollscope_dashboard.cli import output, progress, reports

    answers = parse_pairs(options.answers)
    watcher = Watcher(workspace, Path(folder), options.request(), answers, every, options.code)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output.remark(f"Watching {folder}. The curve grows in the dashboard's Results tab; Ctrl-C ends it.")
    videos = progress.Videos()
    told: set[str] = set()
    waiting = watcher.unfinished()
    try:
        while True:
            for run in waiting:
                try:
                    progress.play(workspace, run)
                except BadInput as error:
                    # One checkpoint that cannot be built must not end a watch that lasts for days.
                    output.remark(f"{run.name} failed. {error}")
                videos.record(workspace, run, max(options.videos, 1))
                output.remark("  ".join(reports.sweep_row(workspace.results.get(run.id))))
            for problem in set(watcher.problems) - told:
                output.remark(f"Waiting: {problem}")
            told = set(watcher.problems)
            waiting = watcher.look()
            if not waiting:
                time.sleep(_LOOK_EVERY_S)
    except KeyboardInterrupt:
        workspace.cancel([run.id for run in waiting])
    if options.request().gate and (confirmation := workspace.confirm_best(watcher.batch)):
        output.remark("Playing the best checkpoint on fresh seeds, for the gate. Ctrl-C again gives that up.")
        progress.play(workspace, confirmation)
    return watcher.batch, videos


COMMANDS = (evaluate, sweep)
