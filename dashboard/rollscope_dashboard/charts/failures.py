"""Failure against the start. A click on an episode's point opens it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rollscope.analysis.explanation import Explanation
from rollscope.analysis.ranges import Range
from rollscope.stats.intervals import wilson_band
from rollscope.workspace import fact_keys
from rollscope_dashboard.charts import style
from rollscope_dashboard.charts.style import Figure, Trace
from rollscope_dashboard.ui.wording import capital

_MOST_POINTS = 600
"""Of each outcome."""
_MOST_BINS, _LEAST_PER_BIN = 10, 20
_HEIGHT = 300


def failure_map(explained: Explanation, ranges: Sequence[Range]) -> Figure:
    """The failure rate along one fact, or the episodes over the first two. The ranges are shaded."""
    facts, failed = explained.result.facts, explained.failed
    columns = [facts[one.fact] for one in ranges[:2]]
    titles = [style.short(capital(fact_keys.label(one.fact)), 48) for one in ranges[:2]]
    known = ~np.isnan(sum(columns))
    if len(columns) == 1:
        lanes = failed + np.where(failed, 1, -1) * np.random.default_rng(0).uniform(0.04, 0.16, len(failed))
        traces = _rates(columns[0][known], failed[known]) + _points(explained, known, columns[0], lanes)
        up = style.axis("Failure rate", range=[-0.2, 1.2], tickformat=".0%", tickvals=[0, 0.25, 0.5, 0.75, 1])
    else:
        traces, up = _points(explained, known, *columns), style.axis(titles[1])
    box = {"yref": "paper", "y0": 0, "y1": 1} if len(columns) == 1 else {}
    for along, one, values in zip("xy", ranges, columns, strict=False):
        box[f"{along}0"] = float(np.nanmin(values)) if one.low is None else one.low
        box[f"{along}1"] = float(np.nanmax(values)) if one.high is None else one.high
    shade = {
        "type": "rect",
        "layer": "below",
        "fillcolor": style.faded(style.FAILURE, 0.1),
        "line": {"width": 0},
    }
    return style.figure(traces, style.axis(titles[0]), up, _HEIGHT, shapes=[shade | box], hovermode="closest")


def _rates(values: np.ndarray, failed: np.ndarray) -> list[Trace]:
    """In bins of equally many episodes."""
    count = min(max(len(values) // _LEAST_PER_BIN, 2), _MOST_BINS)
    distinct = np.unique(values)
    edges = distinct[1:] if len(distinct) <= _MOST_BINS else np.quantile(values, np.arange(1, count) / count)
    _, bins, sizes = np.unique(
        np.searchsorted(edges, values, "right"), return_inverse=True, return_counts=True
    )
    middles, failures = np.bincount(bins, values) / sizes, np.bincount(bins, failed)
    line = style.line(middles, failures / sizes, "rate, with its 95% band", style.colour(0))
    return [style.band(middles, *wilson_band(failures, sizes), style.colour(0)), line | {"hoverinfo": "skip"}]


def _points(explained: Explanation, known: np.ndarray, x: np.ndarray, y: np.ndarray) -> list[Trace]:
    traces = []
    for name, shade, members in (
        ("succeeded", style.SUCCESS, ~explained.failed),
        ("failed", style.FAILURE, explained.failed),
    ):
        kept = np.flatnonzero(members & known)[:_MOST_POINTS]
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name if len(kept) == (members & known).sum() else f"{name} (the first {len(kept)})",
                "x": style.values(x[kept]),
                "y": style.values(y[kept]),
                "customdata": explained.result.seeds[kept].tolist(),
                # The shapes tell them apart without their colours.
                "marker": {
                    "color": style.faded(shade, 0.7),
                    "size": 7,
                    "symbol": "x" if name == "failed" else "circle",
                },
                "hovertemplate": f"seed %{{customdata}} {name}<extra></extra>",
            }
        )
    return traces
