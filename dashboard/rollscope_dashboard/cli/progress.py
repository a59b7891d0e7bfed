"""Plays runs in the foreground behind a progress bar."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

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
