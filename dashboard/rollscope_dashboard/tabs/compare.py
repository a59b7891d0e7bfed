"""The Compare tab: tick runs or whole batches, and read which is better."""

from __future__ import annotations

from collections.abc import Sequence

from rollscope.errors import BadInput
from rollscope_dashboard.fields import Fields
from rollscope_dashboard.panel import Reply, Tab, panel
from rollscope_dashboard.rendering import Section, render
from rollscope_dashboard.site import Site
from rollscope_dashboard.tabs import results as results_tab
from rollscope_dashboard.views import episode
from rollscope_dashboard.views.comparison import comparison_sections
from rollscope_dashboard.views.listing import listed_batches
from rollscope_dashboard.visit import Visit

_UNFOLDED = 6


def detail(visit: Visit, ids: Sequence[str]) -> list[Section]:
    """`ids` are of runs or of batches."""
    results = {result.run.id: result for id in ids for result in visit.results(id)}
    if len(results) < 2:
        return [Section("empty", render("compare.empty", len(results)))]
    skipped = [one for id in ids if (batch := visit.batch(id)) for one in batch.skipped]
    heading = Section("heading", render("compare.heading", visit, ids, len(results)))
    return [heading, *comparison_sections(visit, list(results.values()), skipped)]


def show(visit: Visit, fields: Fields) -> list[Section]:
    ids = list(dict.fromkeys(filter(None, visit.place.get("ids", "").split(","))))
    listed, more = listed_batches(visit, fields.text("search"), ids, _UNFOLDED)
    side = Section("list", render("compare.picker", listed, more, ids), "side")
    try:
        return [side, *detail(visit, ids)]
    except BadInput as error:
        return [side, Section("empty", render("parts.problem", str(error)))]


def regroup(visit: Visit, fields: Fields) -> Reply:
    store = visit.workspace.store
    with store.database.transaction():
        for id, method in fields.prefixed("method:").items():
            store.runs.update(id, method=method[:200])
    return Reply("Regrouped.")


_SHARED = {name: results_tab.TAB.actions[name] for name in ("cancel", "extend", "alike")}
TAB = Tab("compare", show, {"regroup": regroup, **_SHARED, **episode.ACTIONS})


def build(site: Site) -> None:
    panel(site, TAB, "with_list")
