"""`stress`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.evaluating import opened, with_failures
from rollscope_dashboard.cli.options import RunOptions, as_json, everywhere, run_options

if TYPE_CHECKING:
    from rollscope.analysis.stress import Stress


def _status(found: Stress) -> int:
    from rollscope.analysis.stress_json import passes_gates

    if found.clean.withheld:
        return status.BAD_INPUT
    # A search may well go beyond what the simulator can play.
    needed = [one for side in found.sides if not side.ladder for one in side.points]
    if not (found.is_finished and found.clean.complete and all(one.result.complete for one in needed)):
        return status.FAILED
    return status.DONE if passes_gates(found) else status.GATE_MISSED


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@everywhere
@as_json
@run_options
def stress(paths: tuple[str, ...], options: RunOptions, as_json: bool, data_dir: str | None) -> int:
    """Say what breaks a checkpoint.

    It searches every perturbation that applies for the level that breaks the policy. --perturb NAME searches
    only that one, and --perturb NAME=V1,V2 plays those levels. All play the same seeds, 25 unless --episodes
    says otherwise, and gates judge every level. The same command goes on with a test that was interrupted.
    """
    from rollscope.analysis.stress_json import stress_document
    from rollscope.workspace import Order, load, parse_pairs, wanted_levels
    from rollscope_dashboard.cli import output, progress, stress_reports

    wanted, request = wanted_levels(options.perturb), replace(options, perturb=()).request()
    with opened(data_dir, options) as workspace:
        checkpoint = load(paths, parse_pairs(options.answers), data_dir, options.code)
        id = workspace.stresses.start(Order(checkpoint, request), wanted, resumes=True)
        found, videos = progress.play_stress(workspace, id), progress.Videos()
        broken = (side.broken.result for side in found.sides if side.broken)
        for result in (found.clean, *broken):
            videos.record(workspace, result.run, options.videos)
    if found.clean.withheld:
        output.remark(f"Error: {found.clean.withheld.message}")
    if as_json:
        document = with_failures(stress_document(found), videos)
        output.print_json({**document, "videos": list(map(str, videos.paths))})
    else:
        stress_reports.show_stress(found)
        for video in videos.paths:
            output.say(f"Video: {video}")
    code = _status(found)
    if code == status.GATE_MISSED and any(side.ladder and side.points for side in found.sides):
        output.remark(
            "A search goes on until the policy breaks. To demand only certain levels, name them: "
            "--perturb NAME=V1,V2."
        )
    return code


def _reword(option: click.Option) -> None:
    """The options are those of `eval`, but these few mean something else here."""
    if option.name == "perturb":
        option.help = f"{option.help} NAME alone is searched. [default: all that apply]"
    elif option.name == "episodes":
        option.help = "For each level. [default: 25; 10 for planners and Atari]"
    elif option.name == "videos":
        option.help = "Record the first K episodes of the clean run, and of each breaking point."
    option.hidden = option.name == "until"


for _option in stress.params:
    if isinstance(_option, click.Option):
        _reword(_option)

COMMANDS = (stress,)
