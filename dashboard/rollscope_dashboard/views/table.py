"""The sortable table of a run's episodes. The server sorts and pages it, so its size never matters."""

from __future__ import annotations

import numpy as np
from markupsafe import Markup

from rollscope.analysis.result import Result
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render

_PAGE = 10
_IN_A_REPORT = 1000


def episode_table(visit: Visit, result: Result) -> Markup:
    outcomes = result.outcomes
    success = np.full(len(outcomes.seeds), np.nan)
    if result.successes is not None:
        success[outcomes.ok] = result.successes
    columns = {
        "seed": outcomes.seeds,
        "success": success,
        "return": outcomes.returns,
        "length": outcomes.lengths,
        "ending": outcomes.terminated.astype(int),
    }
    filters = {"all": np.ones(len(success), bool), "succeeded": success == 1, "failed": success == 0}
    filters["errors"] = ~outcomes.ok
    counts = {name: int(mask.sum()) for name, mask in filters.items() if mask.any()}
    only = visit.place.get("only", "all") if visit.place.get("only") in counts else "all"
    sort = visit.place.get("sort", "seed") if visit.place.get("sort", "").lstrip("-") in columns else "seed"
    keys = columns[sort.lstrip("-")] * (-1 if sort.startswith("-") else 1)
    order = np.argsort(keys, kind="stable")
    order = order[filters[only][order]]

    size = _IN_A_REPORT if visit.offline else _PAGE
    pages = max(-(-len(order) // size), 1)
    page = min(visit.whole("page") or 1, pages)
    rows = [
        {
            "seed": int(outcomes.seeds[i]),
            "success": None if np.isnan(success[i]) else bool(success[i]),
            "total": float(outcomes.returns[i]),
            "length": int(outcomes.lengths[i]),
            "ending": "terminated" if outcomes.terminated[i] else "truncated",
            "error": outcomes.errors[i],
        }
        for i in order[(page - 1) * size : page * size]
    ]
    return render("episode.table", visit, result, rows, counts, only, sort, page, pages)
