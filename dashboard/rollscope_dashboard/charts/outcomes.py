"""Success rates and returns of runs on one task."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rollscope.analysis.experiment import method_of
from rollscope.analysis.gates import exactly
from rollscope.analysis.result import Result
from rollscope.analysis.timeline import Timeline
from rollscope.stats.intervals import wilson_band
from rollscope_dashboard.charts import style
from rollscope_dashboard.charts.style import Figure
from rollscope_dashboard.ui import wording

_BINS = 30
_MOST_POINTS = 300
_MOST_IN_OWN_COLOUR = 4


def add_references(
    chart: Figure, along: str, metric: str, results: Sequence[Result], baselines: Sequence[Result]
) -> Figure:
    """Lines for the baselines, and for the thresholds of the runs' gates."""
    for baseline in baselines:
        value = baseline.summary.success_rate if metric == "success" else baseline.summary.mean_return
        if value is not None:
            style.add_reference(chart, along, value, baseline.run.name.removeprefix("baseline:"))
    gates = [result.run.gate for result in results if result.run.gate]
    thresholds = {gate.min_success if metric == "success" else gate.min_return for gate in gates}
    for threshold in sorted(one for one in thresholds if one is not None):
        shown = exactly(threshold, metric)
        style.add_reference(chart, along, threshold, f"minimum {shown}", style.FAILURE)
    return chart


def _colours(results: Sequence[Result]) -> list[str]:
    """Among many runs, a method's training seeds share a colour."""
    series = [method_of(one) if len(results) > _MOST_IN_OWN_COLOUR else one.run.id for one in results]
    order = list(dict.fromkeys(series))
    return [style.colour(order.index(one)) for one in series]


def success_rates(
    results: Sequence[Result], names: Sequence[str], baselines: Sequence[Result] = ()
) -> Figure:
    rates = [result.summary.success_rate or 0.0 for result in results]
    intervals = [result.summary.success_ci for result in results]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rates,
        "y": list(range(len(results))),
        "width": 0.3 if len(results) == 1 else 0.55,
        "marker": {"color": [style.faded(shade, 0.75) for shade in _colours(results)]},
        "error_x": style.whiskers(rates, intervals, "INK"),
        "hovertext": [
            f"{style.text(name)}: {wording.success_with_interval(result)}"
            for name, result in zip(names, results, strict=True)
        ],
        "hoverinfo": "text",
    }
    rows = style.rows_axis(names) | {"showticklabels": len(results) > 1}
    chart = style.figure(
        [bars], style.rate_axis("Success rate, with its 95% interval"), rows, style.rows_height(len(names))
    )
    return add_references(chart, "x", "success", results, baselines)


def return_histogram(result: Result, baselines: Sequence[Result] = ()) -> Figure:
    returns, successes = result.returns, result.successes
    low, high = float(returns.min()), float(returns.max())
    if np.array_equal(returns, returns.round()) and high - low < 1e9:
        # Whole returns get bins of a whole width, or some bins would hold more values than others.
        width = float(np.ceil((high - low + 1) / _BINS))
        edges = np.arange(low - 0.5, high + width, width)
    else:
        margin = 0.0 if high - low > 1e-9 * max(abs(high), 1) else 0.01 * max(abs(high), 1)
        edges = np.linspace(low - margin, high + margin, _BINS + 1)
    groups = [("episodes", style.colour(0), returns)]
    if successes is not None:
        groups = [
            ("succeeded", style.SUCCESS, returns[successes]),
            ("failed", style.FAILURE, returns[~successes]),
        ]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": ((edges[:-1] + edges[1:]) / 2).tolist(),
            "y": np.histogram(members, edges)[0].tolist(),
            "width": 0.92 * float(edges[1] - edges[0]),
            "marker": {"color": style.faded(shade, 0.8)},
            "hovertemplate": "%{y} near %{x:.4~g}",
        }
        for name, shade, members in groups
    ]
    across = style.axis("Return")
    if len(edges) < 8:
        across["autorangeoptions"] = {"include": [low - 5, high + 5]}
    chart = style.figure(bars, across, style.axis("Episodes"), barmode="stack")
    return add_references(chart, "x", "return", [result], baselines)


def return_strips(
    results: Sequence[Result], names: Sequence[str], baselines: Sequence[Result] = ()
) -> Figure:
    """Each run's episodes as dots, under its mean and interval."""
    traces, shades = [], _colours(results)
    for row, (name, result) in enumerate(zip(names, results, strict=True)):
        # Evenly through the sorted returns, so that a long run keeps its shape and its extremes.
        order = np.argsort(result.returns)
        kept = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_POINTS)).round().astype(int)]
        jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(kept))
        mean = [result.summary.mean_return or 0.0]
        traces += [
            {
                "type": "scatter",
                "mode": "markers",
                "x": style.values(result.returns[kept]),
                "y": (row + jitter).round(2).tolist(),
                "customdata": result.seeds[kept].tolist(),
                "marker": {"color": style.faded(shades[row], 0.45), "size": 6},
                "hovertemplate": "seed %{customdata}: %{x}<extra></extra>",
            },
            {
                "type": "scatter",
                "mode": "markers",
                "x": mean,
                "y": [row],
                "marker": {"color": "INK", "size": 9, "symbol": "diamond"},
                "error_x": style.whiskers(mean, [result.summary.return_ci], "INK"),
                "hovertext": f"{style.text(name)}: mean {wording.return_with_interval(result)}",
                "hoverinfo": "text",
            },
        ]
    across = style.axis("Return per episode; ◆ mean, 95% interval")
    chart = style.figure(traces, across, style.rows_axis(names), style.rows_height(len(names)))
    return add_references(chart, "x", "return", results, baselines)


def success_over_steps(timelines: Sequence[Timeline], names: Sequence[str]) -> Figure:
    traces, alone = [], len(timelines) == 1
    for index, (name, timeline) in enumerate(zip(names, timelines, strict=True)):
        kept = np.unique(np.linspace(0, len(timeline.at) - 1, _MOST_POINTS).round().astype(int))
        for label, counts, dash in (("by step t", timeline.by, "dot"), ("at step t", timeline.at, "solid")):
            shade = style.colour(int(dash == "dot") if alone else index)
            if alone:
                traces.append(
                    style.band(kept + 1, *wilson_band(counts[kept], timeline.episodes), shade, 0.12)
                )
            trace = style.line(kept + 1, counts[kept] / timeline.episodes, label, shade, dash=dash)
            traces.append(trace if alone else trace | {"name": f"{style.short(name)}, {label}"})
    return style.figure(
        traces,
        style.axis("Step t"),
        style.rate_axis("Episodes"),
        260 if alone else 340,
        hovermode="x unified",
    )
