"""The dashboard as a public demo."""

from __future__ import annotations

import logging
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import rollscope
from rollscope.analysis.sweep import headline
from rollscope.errors import BadInput
from rollscope.workspace import (
    Admission,
    Run,
    SharedWorkers,
    Workspace,
    import_runs,
    showcase_archive,
    size_of,
)
from rollscope_dashboard.access.allowance import MIB, UploadAllowance
from rollscope_dashboard.access.hosted import disk
from rollscope_dashboard.access.hosted.identity import visitor_of
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.access.hosted.visitors import Visitors
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.transit import clear_older_than, gradio_cache

_TIDY_EVERY_S = 600
_UNPACKED_PER_UPLOADED = 4
_log = logging.getLogger(__name__)


class HostedSite(Site):
    """`workspace` holds the examples. Nobody owns it, so nobody can change it."""

    hosted = True

    def __init__(self, folder: Path, workers: int | None, limits: Limits) -> None:
        self.limits, self._workers = (
            limits,
            SharedWorkers(workers, limits.worker_memory_gb, limits.run_seconds),
        )
        super().__init__(self._workers.open(folder / "examples", lambda workspace: Admission()))
        self.most_upload_bytes = int(limits.upload_mib * MIB)
        self._visitors = Visitors(folder / "visitors", self._workers, limits)
        # What a visitor sees until they add something, so that looking costs no folder.
        self._lobby = self._visitors.workspace_at(folder / "lobby")
        self._closing = threading.Event()
        places = (folder, Path(rollscope.__file__).parents[2], Path(sys.prefix))
        starts = [f"{place}/" for place in places if place.name] + [f"{tempfile.gettempdir()}/rollscope-"]
        # Only at the start of a word: base64 and users' own paths hold the same letters.
        self._private = re.compile(
            rf"(?<![\w+/])(?:{'|'.join(map(re.escape, sorted(starts, key=len, reverse=True)))})"
        )

    def start(self) -> None:
        self._workers.start(self._visitors.open_workspaces, _UNPACKED_PER_UPLOADED * self.most_upload_bytes)
        showcase = import_runs(self.workspace, showcase_archive()).runs
        # So that the first visitor does not wait for the imports behind this.
        headline(self.workspace.results.get(showcase[0]))
        self._visitors.tidy()
        threading.Thread(target=self._keep_tidy, name="rollscope-tidy", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._workers.stop()
        for closing in (self._visitors, self._lobby, self.workspace):
            closing.close()

    def workspace_for(self, request: Any, writes: bool) -> Workspace:
        visitor = visitor_of(request)
        if visitor and (writes or self._visitors.exists(visitor)):
            return self._visitors.workspace(visitor)
        if writes:
            raise BadInput(
                "This page needs its cookie to keep your work apart from others'. Allow cookies, or open the "
                "page in a tab of its own, and reload."
            )
        return self._lobby

    def showroom(self) -> Workspace:
        return self.workspace

    def linked(self, id: str) -> Workspace | None:
        return self.workspace if self.workspace.results.has(id) else self._visitors.holding(id)

    def revision(self, own: Workspace, ids: Sequence[str]) -> tuple[str, bool]:
        shown = [one.results for one in {own, *map(self._visitors.known_holder, ids)} if one]
        busy = any(one.any_active() for one in shown)
        return f"{sorted(one.revision() for one in shown)} {hash(self._workers.state) if busy else ''}", busy

    def runs_ahead(self, run: Run) -> int:
        return self._workers.runs_ahead(run)

    def upload_allowance(self, own: Workspace) -> UploadAllowance:
        return disk.upload_allowance(own, self.limits)

    def make_room_for_download(self, own: Workspace) -> None:
        """Nobody is kept from their results. Earlier downloads give way once they outgrow one upload."""
        if size_of(own.transit / "downloads") > self.most_upload_bytes:
            shutil.rmtree(own.transit / "downloads", ignore_errors=True)

    def expiry(self, ids: list[str]) -> str:
        owners = {id: owner for id in ids if (owner := self.linked(id)) and owner is not self.workspace}
        started = [run.renewed for id, owner in owners.items() for run in owner.results.runs(id)]
        if not started:
            return "The examples do not expire."
        end = datetime.fromtimestamp(min(started) + self.limits.expiry_days * 86400, UTC)
        return (
            f"Anyone with the link can read this, but not change it. It expires on {end:%d %b %Y, %H:%M} UTC."
        )

    def public(self, text: str) -> str:
        return self._private.sub("…/", text)

    def _keep_tidy(self) -> None:
        while not self._closing.wait(min(_TIDY_EVERY_S, self.limits.expiry_days * 86400 / 2)):
            try:
                self._visitors.tidy()
                clear_older_than(gradio_cache(), _TIDY_EVERY_S)
            except Exception:
                _log.exception("Expired files could not be deleted.")
