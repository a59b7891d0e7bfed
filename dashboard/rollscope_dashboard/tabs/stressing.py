"""The actions that start a stress test, and finish one."""

from __future__ import annotations

from dataclasses import replace

from rollscope.errors import BadInput
from rollscope.workspace import USUAL_EPISODES, Wanted, unperturbed, wanted_levels
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply


def start_for(visit: Visit, id: str, wanted: Wanted, episodes: int | None) -> str:
    """Of a run's policy, on its first seeds. Returns the test's id."""
    run = visit.run(visit.own_runs(id)[0])
    order = unperturbed(run, run, run.spec.env)
    request = replace(
        order.request,
        episodes=min(run.spec.episodes, USUAL_EPISODES) if episodes is None else episodes,
        ignore_record=run.audit.accepted,
        # A search goes on until the policy breaks, so it would always miss a gate.
        gate=order.request.gate if wanted and all(wanted.values()) else None,
    )
    return visit.workspace.stresses.start(replace(order, request=request), wanted)


def start(visit: Visit, fields: Fields) -> Reply:
    episodes, wanted = (
        fields.whole("episodes", "The number of episodes"),
        wanted_levels(fields.text("perturb")),
    )
    return Reply(go=link("results", id=start_for(visit, fields.text("id"), wanted, episodes)))


def resume(visit: Visit, fields: Fields) -> Reply:
    visit.own_runs(fields.text("id"))
    visit.workspace.stresses.resume(fields.text("id"))
    return Reply()


def start_alike(visit: Visit, fields: Fields) -> Reply:
    """The same test of another checkpoint, which opens laid over the first."""
    visit.own_runs(fields.text("id"))
    workspace, entry = visit.workspace, fields.text("checkpoint")
    if not entry:
        raise BadInput("Choose the checkpoint to stress.")
    model = workspace.stresses.get(fields.text("id"))
    order = unperturbed(model.clean.run, entry, workspace.library.get(entry).env)
    return Reply(go=link("compare", ids=f"{model.batch.id},{workspace.stresses.start(order, model.wanted)}"))


ACTIONS = {"stress": start, "resume_stress": resume, "stress_alike": start_alike}
