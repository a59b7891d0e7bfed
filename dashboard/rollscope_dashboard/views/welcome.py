"""The first screen."""

from __future__ import annotations

from markupsafe import Markup

from rollscope.analysis.sweep import headline
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.charts import outcomes
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.views import episode


def welcome(visit: Visit) -> Markup:
    """A stranger first sees a real result, from the prebuilt examples."""
    if not visit.site.hosted:
        return render("checkpoints.welcome")
    examples = visit.site.workspace
    result = next(
        one for one in map(examples.results.get, examples.results.all()) if one.successes is not None
    )
    chart = outcomes.return_histogram(result)
    chart["layout"]["height"] = 210
    screen = episode.screen(visit, result.run, result.showcase()["median"])
    return render("checkpoints.showroom", result.run, headline(result), chart, screen)
