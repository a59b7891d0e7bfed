"""The commands that move results: `export` and `import`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rollscope.errors import BadInput
from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.options import everywhere

if TYPE_CHECKING:
    from rollscope.analysis.result import Result
    from rollscope.store.runs import Run
    from rollscope.workspace.workspace import Workspace

_VIDEOS = (".mp4", ".gif")
_OF_ONE_RUN = (*_VIDEOS, ".md")
_SUFFIXES = (".html", ".csv", ".json", ".npz", ".zip", *_OF_ONE_RUN)


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--output", "-o", "target", required=True, type=Path, metavar="FILE", help="Its suffix names the format."
)
@click.option("--episode", type=int, metavar="SEED", help="For .mp4 and .gif. [default: the median episode]")
@click.option(
    "--videos",
    type=click.Choice(["recorded", "showcase", "none"]),
    help="For .html; showcase is the best, median and worst episode. [default: recorded]",
)
@click.option("--no-checkpoint", is_flag=True, help="For .zip: leave out the checkpoint's files and paths.")
@everywhere
def export(
    ids: tuple[str, ...],
    target: Path,
    episode: int | None,
    videos: str | None,
    no_checkpoint: bool,
    data_dir: str | None,
) -> int:
    """Write runs, or a batch's runs, to a file.

    \b
    .html       a report that works offline
    .csv .json  the episodes
    .npz        the trajectories
    .zip        whole runs, for `rollscope import`
    .mp4 .gif   one episode's video
    .md         a Hugging Face model card
    """
    target, suffix = target.expanduser(), target.suffix.lower()
    if suffix not in _SUFFIXES:
        raise BadInput(f"{target} names no format. End it in one of: {', '.join(_SUFFIXES)}.")
    for flag, given, suffixes in (
        ("--episode", episode is not None, _VIDEOS),
        ("--videos", videos is not None, (".html",)),
        ("--no-checkpoint", no_checkpoint, (".zip",)),
    ):
        if given and suffix not in suffixes:
            raise click.UsageError(f"{flag} applies only to {' and '.join(suffixes)} files.")

    from rollscope.exports import writing
    from rollscope.workspace.workspace import Workspace
    from rollscope_dashboard.cli import output

    with Workspace(data_dir) as workspace:
        runs = _runs(workspace, ids)
        if suffix in _OF_ONE_RUN and len(runs) > 1:
            raise BadInput(
                f"A {suffix} file shows one run, not {len(runs)}. Choose one from `rollscope runs`."
            )
        if suffix == ".html":
            from rollscope_dashboard.report.document import write_report

            write_report(workspace, ids, target, videos or "recorded")
        elif suffix == ".md":
            _write_card(workspace.result(runs[0]), target)
        elif suffix in _VIDEOS:
            _write_video(workspace, workspace.result(runs[0]), episode, target)
        else:
            writing.export([(workspace, run) for run in runs], target, with_checkpoint=not no_checkpoint)
    for run in runs:
        if run.active:
            output.remark(f"{run.name} has not finished, so the file holds only its episodes so far.")
    output.say(f"Wrote {target}")
    return status.DONE


def _runs(workspace: Workspace, ids: Sequence[str]) -> list[Run]:
    stored = workspace.store.runs
    return list({run.id: run for id in ids for run in stored.of_batch(id) or [stored.get(id)]}.values())


def _write_card(result: Result, target: Path) -> None:
    from rollscope.exports.model_card import model_card
    from rollscope.exports.target import replacing

    with replacing(target) as partial:
        partial.write_text(model_card(result), encoding="utf-8")


def _write_video(workspace: Workspace, result: Result, seed: int | None, target: Path) -> None:
    from rollscope.exports.videos import GIF_SECONDS, as_gif, as_mp4
    from rollscope_dashboard.cli import output

    if seed is None:
        showcase = result.showcase()
        if not showcase:
            raise BadInput(f"{result.run.name} has no played episodes. Name a failed one with --episode.")
        seed = showcase.get("median", showcase["best"])
    elif seed not in result.outcomes.seeds.tolist():
        raise BadInput(f"{result.run.name} has no episode with seed {seed}.")
    video, is_gif = workspace.recorder.video(result.run, seed), target.suffix.lower() == ".gif"
    (as_gif if is_gif else as_mp4)(video.path, target)
    output.remark(f"This is the episode with seed {seed}.")
    if is_gif and video.length > GIF_SECONDS * video.steps_per_second:
        output.remark(f"The GIF shows its first {GIF_SECONDS} seconds. An .mp4 shows all of it.")


@click.command("import")
@click.argument("path", type=Path, metavar="FILE")
@everywhere
def import_(path: Path, data_dir: str | None) -> int:
    """Add the runs of a .zip that `rollscope export` wrote."""
    from rollscope.exports.importing import import_runs
    from rollscope.workspace.workspace import Workspace
    from rollscope_dashboard.cli import output, reports

    with Workspace(data_dir) as workspace:
        imported = import_runs(workspace, path.expanduser())
        results = [workspace.result(run) for run in imported.runs]
    output.say(imported.message)
    reports.show_runs(results)
    return status.DONE


COMMANDS = (export, import_)
