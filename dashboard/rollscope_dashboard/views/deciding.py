"""The offer to play a gate or a pair until it is decided, and how that ended."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from rollscope.analysis.comparison import Pair
from rollscope.analysis.gates import is_decided
from rollscope.analysis.result import Result
from rollscope.analysis.stopping import stopped_run
from rollscope.stats.sequential import FEWEST
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render


def _offer(visit: Visit, results: Sequence[Result], needed: int | None = None) -> Markup:
    runs = [result.run for result in results]
    if not all(one.is_sample and one.scored and not one.summary.errors for one in results):
        return Markup()
    if any(run.active or not visit.can_play(run) for run in runs):
        return Markup()
    budget = visit.workspace.stopping.usual_budget(runs, needed)
    if budget < FEWEST or budget <= min(result.summary.played for result in results):
        return Markup()
    return render("deciding.offer", runs, budget)


def for_pair(visit: Visit, pair: Pair) -> Markup:
    is_open = pair.winner is None and not pair.obstacles
    return _offer(visit, [pair.a, pair.b], pair.episodes_needed) if is_open else Markup()


def for_gate(visit: Visit, result: Result) -> Markup:
    run, stopped = result.run, stopped_run(result)
    gate = run.gate_in_effect
    if gate is None or run.active:
        return Markup()
    is_open = not gate.last and not (result.complete and is_decided(result))
    offer = _offer(visit, [result]) if is_open else Markup()
    return render("deciding.gate", stopped, offer) if stopped or offer else Markup()
