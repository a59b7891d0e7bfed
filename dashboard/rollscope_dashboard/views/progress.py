"""How far the runs under way have come."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from rollscope.analysis.numbers import counted, duration, percent
from rollscope.analysis.result import Result
from rollscope.analysis.sweep import headline
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render

_SHOWN = 6


def _status(visit: Visit, result: Result) -> str:
    run = result.run
    if result.stalled and not visit.offline:
        return "Interrupted: the process that played it has ended. It goes on here when its turn comes"
    if run.status == "queued":
        ahead = visit.site.runs_ahead(run)
        return f"Waiting: {counted(ahead, 'run')} ahead of it" if ahead else "Starting"
    if run.activity:
        return run.activity
    # Only those that a stop would keep. The bar also moves with those under way.
    if run.schedule.until:
        return (
            f"Playing until decided: {len(result.outcomes.seeds):,} of at most {run.spec.episodes:,} episodes"
        )
    done = f"{len(result.outcomes.seeds):,} of {run.spec.episodes:,} episodes"
    if run.progress >= len(result.outcomes.seeds) + 0.01:
        done += f" stored, {percent(run.progress / run.spec.episodes)} played"
    if not run.progress or run.rollout_s < 0.5:
        return done
    return (
        f"{done} · about {duration(run.rollout_s / run.progress * (run.spec.episodes - run.progress))} left"
    )


def progress(visit: Visit, results: Sequence[Result]) -> Markup:
    active = [result for result in results if result.run.active]
    rows = [
        (one.run, _status(visit, one), headline(one) if one.summary.played else "") for one in active[:_SHOWN]
    ]
    batches = {result.run.batch for result in active}
    everything = batches.pop() if len(batches) == 1 and len(active) > 1 else None
    return (
        render("results.progress", visit, rows, len(active) - len(rows), everything) if active else Markup()
    )
