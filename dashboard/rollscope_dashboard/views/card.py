"""A checkpoint's card: what was found, what is missing, and what it will run on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from rollscope.workspace import Entry, Readiness, argument_line, environments, suggest_method, suitable_tasks
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render


@dataclass(frozen=True)
class Sharing:
    """Other entries with the same open question, which one answer can serve."""

    entries: tuple[Entry, ...]
    ticked: bool
    """Only for seeds of one method that came in together. Any other checkpoint may need another answer."""


def _sharing(visit: Visit, entry: Entry, others: Sequence[Entry]) -> list[Sharing]:
    together = visit.place.get("added", "").split(",")

    def is_sibling(other: Entry) -> bool:
        same_method = suggest_method(other.name, "") == suggest_method(entry.name, "")
        return same_method and entry.id in together and other.id in together

    groups = (
        Sharing(tuple(one for one in others if is_sibling(one) == ticked), ticked) for ticked in (True, False)
    )
    return [group for group in groups if group.entries]


def sharing_reading(visit: Visit, entry: Entry) -> list[Sharing]:
    """The entries of the same network for which the same questions are open."""
    key = next((one.key for one in entry.card.settings if one.value is None), "")
    others = visit.workspace.library.sharing_question(entry.id, key)
    return _sharing(visit, entry, [one for one in others if one.card.parameters == entry.card.parameters])


def card(visit: Visit, entry: Entry) -> Markup:
    library, ready = visit.workspace.library, Readiness.of(entry)
    fitting = [task.id for task in suitable_tasks(entry.card)]
    hinted = entry.card.env.id if entry.card.env else ""
    current = ready.env or (entry.env.id if entry.env else hinted if ready.ambiguity else "")
    return render(
        "checkpoints.card",
        visit=visit,
        entry=entry,
        ready=replace(ready, problem=ready.explained(visit.workspace)),
        current=current,
        fitting=fitting,
        others=[id for id in environments() if id not in fitting],
        arguments=argument_line(entry.env.args) if entry.env else "",
        episodes=ready.episodes(visit.workspace),
        shared=library.shared_for(entry),
        sharing={
            one.key: _sharing(visit, entry, library.sharing_question(entry.id, one.key))
            for one in entry.card.settings
            if one.value is None
        },
        sharing_env=_sharing(visit, entry, ready.shared_by(visit.workspace)) if ready.unsettled else [],
        unanswered=ready.unanswered,
    )
