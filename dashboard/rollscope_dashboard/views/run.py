"""One run."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from rollscope.analysis.gates import checks
from rollscope.analysis.json_output import command
from rollscope.analysis.result import Result
from rollscope.analysis.timeline import Timeline
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.charts import outcomes, training
from rollscope_dashboard.charts.style import Figure
from rollscope_dashboard.ui.rendering import Section, render
from rollscope_dashboard.views import episode, logs
from rollscope_dashboard.views.progress import progress
from rollscope_dashboard.views.table import episode_table

Titled = tuple[str, str, Figure]
"""A chart with its title and a note."""


def timeline_of(visit: Visit, result: Result) -> Timeline:
    return visit.workspace_of(result.run.id).results.timeline(result)


def _charts(visit: Visit, result: Result) -> list[Titled]:
    baselines = visit.workspace_of(result.run.id).results.baselines(result)
    charts = [("Returns", "", outcomes.return_histogram(result, baselines))]
    if result.successes is not None:
        charts.insert(0, ("Success rate", "", outcomes.success_rates([result], [result.run.name], baselines)))
    if result.outcomes.has_flag:
        over_steps = outcomes.success_over_steps([timeline_of(visit, result)], [result.run.name])
        charts.append(("Success during an episode", "", over_steps))
    if curves := logs.logged(visit, [result], "return"):
        chart = training.against_training("return", {"": curves}, {"": [result]})
        chart["layout"]["height"] = 260
        differs = f". {result.departure}, which training's files do not record." if result.departure else ""
        charts.append(("Training", curves[0].label + differs, chart))
    return charts


def rule_form(visit: Visit, results: Sequence[Result]) -> Markup:
    """Changes the success rule of runs on one task, all at once."""
    played = [result for result in results if result.scored]
    if not played or any(result.run.active for result in results) or not visit.owns(played[0].run.id):
        return Markup()
    return render("results.rule", played[0], ",".join(one.run.id for one in results), played[0].solved_at)


def run_sections(visit: Visit, result: Result) -> list[Section]:
    run, played = result.run, result.summary.played > 0
    mine = visit.owns(run.id)
    batch = visit.workspace.results.batch(run.batch) if mine else None
    siblings: Sequence[object] = visit.workspace.results.ids(run.batch) if mine else ()
    parts = {
        "heading": render("results.run_heading", visit, run, batch if len(siblings) > 1 else None),
        "progress": progress(visit, [result]),
        "headline": render(
            "results.headline", visit, result, checks(result), batch if len(siblings) == 1 else None
        ),
    }
    parts["rule"] = rule_form(visit, [result])
    if result.scored:
        parts["charts"] = render("parts.charts", _charts(visit, result))
    if played and not run.active:
        parts["showcase"] = episode.showcase(visit, result)
    if len(result.outcomes.seeds):
        seed = visit.whole("seed")
        if seed is not None and seed in result.outcomes.seeds:
            parts["episode"] = episode.viewer(visit, result, seed)
        parts["table"] = episode_table(visit, result)
    if mine and not run.active:
        others = [entry for entry in visit.workspace.library.entries() if not entry.card.blockers]
        parts["further"] = render("results.further", visit, result, others)
    problems = logs.curves_of(visit, result).problems
    parts["record"] = render("results.record", visit, run, command(run), problems)
    return [Section(name, html) for name, html in parts.items() if html.strip()]
