"""The dashboard on one's own machine or a lab's server: everyone who reaches it shares one workspace."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.exports.trajectories import MOST_BYTES
from rollscope.files import limits
from rollscope.store.runs import Run
from rollscope.workspace.examples import add_examples
from rollscope.workspace.sweeps import confirm_when_done
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.allowance import UploadAllowance
from rollscope_dashboard.access.visit import Visit


class Site:
    """`hosting.site.HostedSite` overrides what differs when the visitors are strangers."""

    hosted = False

    def __init__(self, workspace: Workspace, roots: tuple[Path, ...] = ()) -> None:
        self.workspace, self.roots = workspace, roots
        self.tunnel: str | None = None
        """The public address that `--share` opened."""
        self.is_locked = False
        """Whether whoever follows a link needs a login or a token."""

    def start(self) -> None:
        workspace = self.workspace
        workspace.executors.playing.warm()
        if workspace.store.read_only:
            return
        if workspace.store.is_first("examples"):
            add_examples(workspace.library)
        workspace.start_queue(partial(confirm_when_done, workspace))

    def close(self) -> None:
        self.workspace.close()

    def visit(self, request: Any, place: Mapping[str, str] | None = None, *, writes: bool = True) -> Visit:
        return Visit(self, self.workspace, place or {})

    def linked(self, id: str) -> Workspace | None:
        """The workspace of someone else's run or batch."""
        return None

    def shelves(self, visit: Visit) -> list[Workspace]:
        """The workspaces whose runs the visitor's lists show."""
        return [visit.workspace]

    def revision(self, visit: Visit) -> tuple[str, bool]:
        """A text that changes when a run does, and whether any is under way."""
        runs = visit.workspace.store.runs
        return runs.revision(), runs.any_active()

    def runs_ahead(self, run: Run) -> int:
        """How many runs play before this queued one."""
        ids = [one.id for one in self.workspace.store.runs.active() if one.holder == run.holder]
        return ids.index(run.id) if run.id in ids else 0

    def upload_allowance(self, visit: Visit) -> UploadAllowance:
        """What the visitor may send now."""
        return UploadAllowance.per_upload(limits.UPLOAD_BYTES)

    def download_room(self, visit: Visit) -> int:
        """Makes way for a download, and returns the most bytes of trajectories that it may hold."""
        return MOST_BYTES

    def expiry(self, ids: list[str]) -> str:
        """How long a link to these runs or batches works."""
        needs = " Whoever opens it needs this server's login or token." * self.is_locked
        if self.tunnel:
            return f"The link expires when this server stops, and after a week at the latest.{needs}"
        return f"The link works while this server runs, until the result is deleted.{needs}"

    def public(self, text: str) -> str:
        """A message as a visitor may see it."""
        return text
