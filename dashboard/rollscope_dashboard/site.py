"""The dashboard on one's own machine or a lab's server: everyone who reaches it shares one workspace."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.examples import add_examples
from rollscope.sweeps import confirm_when_done
from rollscope.workspace import Workspace
from rollscope_dashboard.visit import Visit


class Site:
    def __init__(self, workspace: Workspace, roots: tuple[Path, ...] = ()) -> None:
        self._workspace, self._roots = workspace, roots

    def start(self) -> None:
        workspace = self._workspace
        workspace.executors.playing.warm()
        if not workspace.store.shelf.entries() and not workspace.store.runs.batches():
            add_examples(workspace.library)
        workspace.start_queue(partial(confirm_when_done, workspace))

    def close(self) -> None:
        self._workspace.close()

    def visit(self, request: Any, place: Mapping[str, str] | None = None) -> Visit:
        return Visit(self._workspace, place or {}, self._roots)

    def revision(self, visit: Visit) -> tuple[str, bool]:
        """A text that changes when a run does, and whether any is under way."""
        runs = visit.workspace.store.runs
        return runs.revision(), runs.any_active()

    def public(self, text: str) -> str:
        """A message as a visitor may see it."""
        return text
