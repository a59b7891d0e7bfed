"""The first screen."""

from __future__ import annotations

from markupsafe import Markup

from rollscope.analysis.sweep import headline
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.views import episode, failures


def welcome(visit: Visit) -> Markup:
    """A newcomer first sees a real result from the prebuilt examples, with one of its failures playing."""
    examples = visit.site.showroom()
    result = next(
        one for one in map(examples.results.get, examples.results.all()) if one.successes is not None
    )
    explained = examples.explainer.explain(result)
    kind, (_, chart) = explained.kinds[0], failures.maps(explained)[0]
    chart["layout"]["height"] = 250
    screen = episode.screen(visit, result.run, kind.example_seed)
    return render("checkpoints.welcome", visit, explained, headline(result), kind, chart, screen)
