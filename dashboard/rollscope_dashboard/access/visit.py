"""Who is asking, what they look at, and what they may touch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from rollscope.analysis.result import Result
from rollscope.errors import BadInput
from rollscope.formats import live
from rollscope.store.runs import Batch, Run
from rollscope.workspace.workspace import Workspace

if TYPE_CHECKING:
    from rollscope_dashboard.access.site import Site
    from rollscope_dashboard.report.attachments import Attachments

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
    attachments: Attachments | None = None
    """Set for a report, which has no controls and holds its videos itself."""

    @property
    def offline(self) -> bool:
        return self.attachments is not None

    def workspace_of(self, id: str) -> Workspace:
        """The workspace that has the run or batch with exactly this id."""
        found = self.workspace if self.workspace.store.runs.has(id) else self.site.linked(id)
        if found is None:
            raise BadInput(GONE)
        return found

    def exists(self, id: str) -> bool:
        return self.workspace.store.runs.has(id) or self.site.linked(id) is not None

    def owns(self, id: str) -> bool:
        return not self.offline and self.workspace.store.runs.has(id)

    def own_runs(self, id: str) -> list[str]:
        """The ids of the runs of the visitor's own batch, or of their own run."""
        if not self.owns(id):
            raise BadInput(
                "This result is not yours to change: a link gives reading only."
                if self.site.linked(id)
                else GONE
            )
        runs = self.workspace.store.runs
        return runs.ids_of_batch(id) if runs.batch(id) else [id]

    def cancel(self, id: str) -> None:
        """Stops the visitor's own run or batch."""
        self.workspace.jobs.cancel(self.own_runs(id))
        # A run whose process has died has nobody to hear it.
        self.workspace.jobs.adopt_orphans()
        self.workspace.wake()

    def run(self, id: str) -> Run:
        return self.workspace_of(id).store.runs.get(id)

    def result(self, id: str) -> Result:
        return self._shown(self.workspace_of(id).result(id))

    def batch(self, id: str) -> Batch | None:
        return self.workspace_of(id).store.runs.batch(id)

    def results(self, id: str) -> list[Result]:
        """Of a batch, or the one of a run."""
        workspace = self.workspace_of(id)
        runs = workspace.store.runs
        found = runs.of_batch(id) if runs.batch(id) else [runs.get(id)]
        return [self._shown(workspace.result(run)) for run in found]

    def _shown(self, result: Result) -> Result:
        return result.for_export() if self.offline else result

    def has_checkpoint(self, run: Run) -> bool:
        """Whether the run's policy can still be built, for a new episode or its diagnostics."""
        return run.source.format != live.FORMAT_NAME and self.workspace_of(run.id).store.blobs.has(run.source)

    def lost_checkpoint(self, run: Run) -> bool:
        """Whether the visitor deleted the run's checkpoint, and has not added it again."""
        if not (self.owns(run.id) and run.checkpoint) or self.workspace.store.library.has(run.checkpoint):
            return False
        return run.active or not self.has_checkpoint(run)

    def can_play(self, run: Run) -> bool:
        return self.owns(run.id) and self.has_checkpoint(run)

    def most_episodes(self, run: Run) -> int:
        """How far the run can be extended here."""
        return self.workspace.jobs.admission.most_episodes(run.spec.horizon)

    def can_finish(self, run: Run) -> bool:
        """Whether the visitor's own run lacks episodes that playing it again would bring."""
        stopped = run.status in ("cancelled", "failed")
        return self.can_play(run) and (
            stopped or (not run.active and bool(self.workspace.jobs.lost_seeds(run)))
        )

    def whole(self, key: str) -> int | None:
        value = self.place.get(key, "")
        return int(value) if value.isascii() and value.isdigit() and len(value) < 12 else None

    def here(self, **changes: object) -> str:
        """The address of this view with some of its query changed; None removes a key."""
        place = {**self.place, **changes}
        return link(str(place.pop("tab", "results")), **place)
