"""The dashboard as a public demo."""

from __future__ import annotations

import logging
import re
import sys
import tempfile
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

import rollscope
from rollscope.analysis.sweep import headline
from rollscope.checkpoints.registry import formats
from rollscope.errors import BadInput
from rollscope.exports.importing import import_runs
from rollscope.files import limits as file_limits
from rollscope.jobs.queue import Queue
from rollscope.store.runs import Run
from rollscope.workers.confinement import Confinement
from rollscope.workers.executors import Executors
from rollscope.workspace.examples import showcase_archive
from rollscope.workspace.sweeps import confirm_when_done
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.allowance import MIB, UploadAllowance
from rollscope_dashboard.access.hosted.disk import Disk
from rollscope_dashboard.access.hosted.identity import visitor_of
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.access.hosted.turns import Turns
from rollscope_dashboard.access.hosted.visitors import Visitors
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.server.uploads import clear_older_than

_TIDY_EVERY_S = 600
_STEP_TIMEOUT_S = 60
# For a worker to start, before it records a video.
_GRACE_S = 5
_UNPACKED_PER_UPLOADED = 4
_log = logging.getLogger(__name__)


class HostedSite(Site):
    """`workspace` holds the examples. Nobody owns it, so nobody can change it."""

    hosted = True

    def __init__(self, folder: Path, workers: int, limits: Limits) -> None:
        self.limits = limits
        confinement = Confinement(
            _STEP_TIMEOUT_S, limits.worker_memory_gb, limits.run_seconds + _GRACE_S, True
        )
        self._executors = Executors(workers, confinement)
        super().__init__(Workspace(folder / "examples", executors=self._executors))
        self._visitors = Visitors(folder / "visitors", self._executors, limits, self._wake)
        # What a visitor sees until they add something, so that looking costs no folder.
        self._lobby = self._visitors.workspace_at(folder / "lobby")
        self._turns = Turns(self._visitors.open_workspaces, limits.run_seconds, confirm_when_done)
        self._queue: Queue | None = None
        self._closing = threading.Event()
        places = (folder, Path(rollscope.__file__).parents[2], Path(sys.prefix))
        starts = [f"{place}/" for place in places if place.name] + [f"{tempfile.gettempdir()}/rollscope-"]
        # Only at the start of a word: base64 and users' own paths hold the same letters.
        self._private = re.compile(
            rf"(?<![\w+/])(?:{'|'.join(map(re.escape, sorted(starts, key=len, reverse=True)))})"
        )

    def start(self) -> None:
        file_limits.UNPACKED_BYTES = file_limits.TENSOR_BYTES = int(
            _UNPACKED_PER_UPLOADED * self.limits.upload_mib * MIB
        )
        self._executors.playing.warm()
        examples = import_runs(self.workspace, showcase_archive()).runs
        # So that the first visitor does not wait for the imports behind these.
        formats()
        headline(self.workspace.result(examples[0]))
        self._visitors.tidy()
        self._queue = Queue(self._turns.next)
        threading.Thread(target=self._keep_tidy, name="rollscope-tidy", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._queue:
            self._queue.close()
        for closing in (self._visitors, self._lobby, self.workspace, self._executors):
            closing.close()

    def visit(self, request: Any, place: Mapping[str, str] | None = None, *, writes: bool = True) -> Visit:
        visitor = visitor_of(request)
        if visitor and (writes or self._visitors.exists(visitor)):
            return Visit(self, self._visitors.workspace(visitor), place or {})
        if writes:
            raise BadInput(
                "This page needs its cookie to keep your work apart from others'. Allow cookies, or open the "
                "page in a tab of its own, and reload."
            )
        return Visit(self, self._lobby, place or {})

    def linked(self, id: str) -> Workspace | None:
        return self.workspace if self.workspace.store.runs.has(id) else self._visitors.holding(id)

    def shelves(self, visit: Visit) -> list[Workspace]:
        return [visit.workspace, self.workspace]

    def revision(self, visit: Visit) -> tuple[str, bool]:
        ids = [visit.place.get("id", ""), *visit.place.get("ids", "").split(",")[:8]]
        shown = {visit.workspace, *(self._visitors.known_holder(id) for id in ids if id)}
        runs = [workspace.store.runs for workspace in shown if workspace]
        busy = any(one.any_active() for one in runs)
        return f"{sorted(one.revision() for one in runs)} {hash(self._turns.state) if busy else ''}", busy

    def runs_ahead(self, run: Run) -> int:
        return self._turns.runs_ahead(run)

    def upload_allowance(self, visit: Visit) -> UploadAllowance:
        return Disk(visit.workspace.store, self.limits).upload_allowance()

    def download_room(self, visit: Visit) -> int:
        return Disk(visit.workspace.store, self.limits).download_room()

    def expiry(self, ids: list[str]) -> str:
        started = []
        for id in ids:
            if (holder := self.linked(id)) and holder is not self.workspace:
                started.append((holder.store.runs.batch(id) or holder.store.runs.get(id)).created)
        if not started:
            return "The examples do not expire."
        end = datetime.fromtimestamp(min(started) + self.limits.expiry_days * 86400, UTC)
        return (
            f"Anyone with the link can read this, but not change it. It expires on {end:%d %b %Y, %H:%M} UTC."
        )

    def public(self, text: str) -> str:
        return self._private.sub("…/", text)

    def _wake(self) -> None:
        self._turns.changed()
        if self._queue:
            self._queue.wake()

    def _keep_tidy(self) -> None:
        while not self._closing.wait(min(_TIDY_EVERY_S, self.limits.expiry_days * 86400 / 2)):
            try:
                self._visitors.tidy()
                clear_older_than(Path(get_upload_folder()), _TIDY_EVERY_S)
            except Exception:
                _log.exception("Expired files could not be deleted.")
