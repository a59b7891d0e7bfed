"""The Results tab: every run and batch, and what can still be done with them."""

from __future__ import annotations

from rollscope.checkpoints.checkpoint import baseline
from rollscope.errors import BadInput
from rollscope.formats import baselines
from rollscope.workspace.sweeps import confirm_best
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.server import downloads
from rollscope_dashboard.tabs.checkpoints import run_examples
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply, Tab, panel
from rollscope_dashboard.ui.rendering import Section, render
from rollscope_dashboard.views import episode
from rollscope_dashboard.views.batch import result_sections
from rollscope_dashboard.views.listing import listed_batches


def show(visit: Visit, fields: Fields) -> list[Section]:
    batches = (batch for shelf in visit.site.shelves(visit) for batch in shelf.store.runs.batches())
    id = visit.place.get("id") or next((batch.id for batch in batches), "")
    listed, more = listed_batches(visit, fields.text("search"), [id])
    side = Section("list", render("results.listing", listed, more, id), "side")
    if not id:
        return [side, Section("empty", render("results.empty"))]
    try:
        return [side, Section("address", render("parts.address", id=id)), *result_sections(visit, id)]
    except BadInput as error:
        return [side, Section("empty", render("parts.problem", str(error)))]


def _named_runs(visit: Visit, fields: Fields) -> list[str]:
    return [run for id in fields.text("id").split(",") for run in visit.own_runs(id)]


def cancel(visit: Visit, fields: Fields) -> Reply:
    visit.cancel(fields.text("id"))
    return Reply("Cancelled. The episodes that were complete are kept.")


def delete(visit: Visit, fields: Fields) -> Reply:
    store = visit.workspace.store
    for id in visit.own_runs(fields.text("id")):
        store.delete_run(id)
    store.runs.remove_batch(fields.text("id"))
    store.free_space()
    return Reply("Deleted.", go=link("results"))


def annotate(visit: Visit, fields: Fields) -> Reply:
    visit.own_runs(fields.text("id"))
    visit.workspace.store.runs.annotate(fields.text("id"), fields.text("notes"))
    return Reply("Saved.")


def rejudge(visit: Visit, fields: Fields) -> Reply:
    visit.workspace.rejudge(_named_runs(visit, fields), fields.success_rule() or "none")
    return Reply()


def accept(visit: Visit, fields: Fields) -> Reply:
    for id in _named_runs(visit, fields):
        visit.workspace.accept(id)
    return Reply()


def follow_lead(visit: Visit, fields: Fields) -> Reply:
    return Reply(go=link("results", id=visit.workspace.follow_lead(_named_runs(visit, fields)[0]).id))


def set_gate(visit: Visit, fields: Fields) -> Reply:
    for id in visit.own_runs(fields.text("id")):
        visit.workspace.set_gate(id, fields.gate())
    return Reply()


def extend(visit: Visit, fields: Fields) -> Reply:
    """Finishes runs, or adds episodes to them."""
    total = fields.whole("episodes", "The number of episodes")
    # All or none, so that two runs that are compared keep the same seeds.
    with visit.workspace.store.database.transaction():
        for id in _named_runs(visit, fields):
            if total or visit.can_finish(visit.run(id)):
                visit.workspace.jobs.extend(id, total)
    visit.workspace.wake()
    return Reply()


def run_alike(visit: Visit, fields: Fields) -> Reply:
    """Another checkpoint under a run's settings, which opens as a comparison with it."""
    model = visit.run(fields.text("id"))
    workspace = visit.workspace
    if fields.text("like"):
        # The very policy of that run: its entry in the library may have other settings by now.
        other = workspace.store.runs.get(visit.own_runs(fields.text("like"))[0])
        checkpoint, env = workspace.store.blobs.checkpoint(other.source), other.spec.env
        run = workspace.start_alike(model, checkpoint, other.name, other.checkpoint, env)
    elif fields.text("checkpoint").startswith(baselines.PREFIX):
        run = workspace.start_alike(
            model, baseline(fields.text("checkpoint")), fields.text("checkpoint"), None, model.spec.env
        )
    elif fields.text("checkpoint"):
        entry = workspace.store.library.get(fields.text("checkpoint"))
        run = workspace.start_alike(
            model, workspace.library.checkpoint(entry.id), entry.name, entry.id, entry.env
        )
    else:
        raise BadInput("Choose the checkpoint to run.")
    return Reply(go=link("compare", ids=f"{model.id},{run.id}"))


def confirm(visit: Visit, fields: Fields) -> Reply:
    visit.own_runs(fields.text("id"))
    if confirm_best(visit.workspace, fields.text("id")) is None:
        raise BadInput("The best checkpoint can be confirmed once no run of the sweep is under way.")
    return Reply()


TAB = Tab(
    "results",
    show,
    {
        "cancel": cancel,
        "delete": delete,
        "notes": annotate,
        "rule": rejudge,
        "accept": accept,
        "lead": follow_lead,
        "gate": set_gate,
        "extend": extend,
        "alike": run_alike,
        "confirm": confirm,
        "examples": run_examples,
        **episode.ACTIONS,
        **downloads.ACTIONS,
    },
)


def build(site: Site) -> None:
    panel(site, TAB, "with_list")
