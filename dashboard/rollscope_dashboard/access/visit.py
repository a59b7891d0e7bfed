"""Who is asking, what they look at, and what they may touch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from rollscope.analysis.result import Result
from rollscope.errors import BadInput
from rollscope.workspace import Batch, Run, Workspace, for_report
from rollscope_dashboard.access.site import Site

GONE = "This result does not exist here. It was deleted or has expired, or the link is incomplete."


def link(tab: str, **place: object) -> str:
    """The address of a view, relative to the page."""
    query = {"tab": tab, **{key: value for key, value in place.items() if value is not None}}
    return "?" + urlencode(query, safe=",")


@dataclass(frozen=True)
class Visit:
    site: Site
    workspace: Workspace
    """The visitor's own. Every change goes through it, so nobody can change what is another's."""
    place: Mapping[str, str] = field(default_factory=dict)
    """The query of the address bar, which holds the whole view."""
    embed: Callable[[Path], str | None] | None = None
    """Set for a report, which has no controls. It is `Attachments.data_uri`."""

    @staticmethod
    def of(site: Site, request: Any, place: Mapping[str, str] | None = None, *, writes: bool = True) -> Visit:
        return Visit(site, site.workspace_for(request, writes), place or {})

    @property
    def offline(self) -> bool:
        return self.embed is not None

    def workspace_of(self, id: str) -> Workspace:
        """The workspace that has the run or batch with exactly this id."""
        found = self.workspace if self.workspace.results.has(id) else self.site.linked(id)
        if found is None:
            raise BadInput(GONE)
        return found

    def exists(self, id: str) -> bool:
        return self.workspace.results.has(id) or self.site.linked(id) is not None

    def owns(self, id: str) -> bool:
        return not self.offline and self.workspace.results.has(id)

    def own_runs(self, id: str) -> list[str]:
        """The ids of the runs of the visitor's own batch, or of their own run."""
        if not self.owns(id):
            raise BadInput(
                "This result is not yours to change: a link gives reading only."
                if self.site.linked(id)
                else GONE
            )
        return self.workspace.results.ids(id)

    def run(self, id: str) -> Run:
        return self.workspace_of(id).results.run(id)

    def result(self, id: str) -> Result:
        return self._shown(self.workspace_of(id).results.get(id))

    def batch(self, id: str) -> Batch | None:
        return self.workspace_of(id).results.batch(id)

    def results(self, id: str) -> list[Result]:
        """Of a batch, or the one of a run."""
        results = self.workspace_of(id).results
        return [self._shown(results.get(run)) for run in results.runs(id)]

    def _shown(self, result: Result) -> Result:
        if not self.offline:
            return result
        return for_report(result.for_export(), self.workspace_of(result.run.id).folder)

    def has_policy(self, run: Run) -> bool:
        """Whether the run's policy can still play here, for a new episode or its diagnostics."""
        results = self.workspace_of(run.id).results
        return results.has_checkpoint(run) and results.has_environment(run)

    def lost_checkpoint(self, run: Run) -> bool:
        """Whether the visitor deleted the run's checkpoint, and has not added it again."""
        if not (self.owns(run.id) and run.checkpoint) or self.workspace.library.has(run.checkpoint):
            return False
        return run.active or not self.workspace.results.has_checkpoint(run)

    def can_play(self, run: Run) -> bool:
        return self.owns(run.id) and not self.workspace.read_only and self.has_policy(run)

    def most_episodes(self, run: Run) -> int:
        """How far the run can be extended here."""
        return self.workspace.admission.most_episodes(run.spec.horizon)

    def can_finish(self, run: Run) -> bool:
        """Whether the visitor's own run lacks episodes that playing it again would bring."""
        return self.can_play(run) and self.workspace.results.is_unfinished(run)

    def whole(self, key: str) -> int | None:
        value = self.place.get(key, "")
        return int(value) if value.isascii() and value.isdigit() and len(value) < 12 else None

    def here(self, **changes: object) -> str:
        """The address of this view with some of its query changed; None removes a key."""
        place = {**self.place, **changes}
        return link(str(place.pop("tab", "results")), **place)
