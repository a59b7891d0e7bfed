"""Plays runs in the foreground behind a progress bar."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rollscope.analysis.numbers import counted
from rollscope.analysis.stress import Stress
from rollscope.errors import Notice, RollscopeError, RunFailed
from rollscope.workspace import Run, Workspace
from rollscope_dashboard.cli.output import printable, remark


def play(workspace: Workspace, run: Run, name: str = "") -> None:
    """A failure is stored with the run, and reported with its result. `name` is for runs that play as one."""
    console, name = Console(stderr=True), name or run.name
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[stored]}/{task.total}"),
        TimeRemainingColumn(),
        TextColumn("{task.fields[activity]}", markup=False),
    )
    last = ""
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(printable(name), total=run.spec.episodes, stored=0, activity="")

        def show(stored: int, progress: float, activity: str) -> None:
            nonlocal last
            bar.update(task, completed=progress, stored=stored, activity=activity)
            if not console.is_terminal and activity not in ("", last):
                remark(f"{name}: {activity}")
            last = activity or last

        try:
            workspace.play(run.id, show)
        except RunFailed:
            if all(one.status != "failed" for one in workspace.stopping.playing_with(run.id)):
                raise


def play_stress(workspace: Workspace, id: str) -> Stress:
    """In a terminal, with a bar for each run under way. Elsewhere each gets a line as it starts."""
    console, runs = Console(stderr=True), workspace.results.runs(id)
    if done := sum(run.status == "done" for run in runs):
        remark(f"Going on with the stress test {id}, which has played {counted(done, 'run')}.")
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        whole = bars.add_task("Stress test", total=None)

        def listener_of(run_id: str) -> Callable[[int, float, str], None]:
            run = workspace.results.run(run_id)
            spec = run.spec
            played, expected = workspace.stresses.get(id).progress
            label = spec.env.label if spec.perturbed else run.name
            bars.update(whole, completed=played, total=expected)
            if not console.is_terminal:
                remark(f"{played} of about {expected} runs are played. Now: {label}")
            bar = bars.add_task(printable(label), total=spec.episodes)
            return lambda stored, progress, activity: bars.update(
                bar, completed=progress, visible=stored < spec.episodes
            )

        return workspace.stresses.play(id, listener_of)


@dataclass
class Videos:
    paths: list[Path] = field(default_factory=list)
    failures: list[Notice] = field(default_factory=list)

    def record(self, workspace: Workspace, run: Run, count: int) -> None:
        """Adds the first `count` episodes. A video that cannot be made never costs the numbers."""
        for seed in workspace.results.get(run).seeds[:count].tolist():
            try:
                self.paths.append(workspace.recorder.video(run, seed).path)
            except RollscopeError as error:
                remark(message := f"No video of seed {seed}: {error}")
                self.failures.append(Notice("video-failed", message))
                break
