"""The dashboard on one's own machine or a lab's server: everyone who reaches it shares one workspace."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollscope.workspace import NO_CODE, Code, Run, Workspace, limits, offer_examples, open_showcase
from rollscope_dashboard.access.allowance import UploadAllowance


class Site:
    """`hosted.site.HostedSite` overrides what differs when the visitors are strangers."""

    hosted = False

    def __init__(self, workspace: Workspace, roots: tuple[Path, ...] = (), code: Code = NO_CODE) -> None:
        self.workspace, self.roots = workspace, roots
        self.code = code
        """What loads the files under the roots, and no others."""
        self.most_upload_bytes = limits.UPLOAD_BYTES
        self.tunnel: str | None = None
        """The public address that `--share` opened."""
        self.is_locked = False
        """Whether whoever follows a link needs a login or a token."""
        self._showroom: Workspace | None = None
        self._opening = threading.Lock()

    def start(self) -> None:
        self.workspace.warm()
        if not self.workspace.read_only:
            offer_examples(self.workspace)
            self.workspace.start_queue()

    def close(self) -> None:
        for workspace in filter(None, (self._showroom, self.workspace)):
            workspace.close()

    def showroom(self) -> Workspace:
        """Finished runs of the examples, which anyone may look at."""
        with self._opening:
            self._showroom = self._showroom or open_showcase(self.workspace)
            return self._showroom

    def workspace_for(self, request: Any, writes: bool) -> Workspace:
        """The one that belongs to whoever sent the request."""
        return self.workspace

    def linked(self, id: str) -> Workspace | None:
        """The workspace of someone else's run or batch."""
        return self.showroom() if self.showroom().results.has(id) else None

    def listed(self, own: Workspace) -> list[Workspace]:
        """The workspaces whose runs a visitor's lists show."""
        return list(dict.fromkeys([own, self.workspace]))

    def revision(self, own: Workspace, ids: Sequence[str]) -> tuple[str, bool]:
        """A text that changes when a visitor's run or one of `ids` does, and whether any is under way."""
        return own.results.revision(), own.results.any_active()

    def runs_ahead(self, run: Run) -> int:
        """How many runs play before this queued one."""
        ids = [one.id for one in self.workspace.results.active() if one.holder == run.holder]
        return ids.index(run.id) if run.id in ids else 0

    def upload_allowance(self, own: Workspace) -> UploadAllowance:
        return UploadAllowance.per_upload(self.most_upload_bytes)

    def make_room_for_download(self, own: Workspace) -> None:
        pass

    def expiry(self, ids: list[str]) -> str:
        """How long a link to these runs or batches works."""
        needs = " Whoever opens it needs this server's login or token." * self.is_locked
        if self.tunnel:
            return f"The link expires when this server stops, and after a week at the latest.{needs}"
        return f"The link works while this server runs, until the result is deleted.{needs}"

    def public(self, text: str) -> str:
        """A message as a visitor may see it."""
        return text
