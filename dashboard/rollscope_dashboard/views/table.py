"""The sortable table of a run's episodes. The server sorts and pages it, so its size never matters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from rollscope.analysis.explanation import Explanation
from rollscope.analysis.fact_means import leading_facts
from rollscope.analysis.result import Result
from rollscope.errors import BadInput
from rollscope.workspace import SuccessRule
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.views.failures import chosen_kind

_PAGE = 10
_IN_A_REPORT = 1000
_USUAL_FACTS, _MOST_FACTS = 3, 24


@dataclass
class _Narrowed:
    """By the thresholds that were typed, and by the kind of failure that was chosen."""

    kept: np.ndarray
    facts: list[str]
    example: str = ""
    problem: str = ""
    kind: str = ""


def _narrow(visit: Visit, result: Result, explained: Explanation | None) -> _Narrowed:
    found = _Narrowed(np.ones(len(result.outcomes.seeds), bool), [])
    if explained is None:
        return found
    ranges = [one for condition in explained.conditions for one in condition.ranges]
    found.example = ranges[0].rules[0] if ranges else "".join(f"{key}>0" for key in result.facts.names[:1])
    for typed in Fields({"where": visit.place.get("where", "").replace(" and ", ",")}).texts("where"):
        try:
            rule = SuccessRule.parse(typed)
        except BadInput:
            rule = SuccessRule("none")
        way_out = (
            f"“{typed:.60}” is no threshold. Write one as in {found.example}, with commas between several."
        )
        if problem := result.missing_fact(rule.fact) if rule.fact else way_out:
            found.problem = problem
        else:
            found.kept &= _for_all(result, rule.judge(result.column)) == 1
            found.facts.append(rule.fact)
    if "kind" in visit.place and (kind := chosen_kind(visit, explained)):
        found.kept &= np.isin(result.outcomes.seeds, kind.seeds)
        found.kind = kind.text
    usual = list(dict.fromkeys([*(one.fact for one in ranges), *leading_facts(result)]))[:_USUAL_FACTS]
    wanted = dict.fromkeys([*usual, *Fields(visit.place).texts("facts"), *found.facts])
    found.facts = [key for key in wanted if key in result.facts][:_MOST_FACTS]
    return found


def _for_all(result: Result, values: np.ndarray | None) -> np.ndarray:
    """The played episodes' values, with NaN for the others."""
    column = np.full(len(result.outcomes.seeds), np.nan)
    column[result.outcomes.ok] = np.nan if values is None else values
    return column


def episode_table(visit: Visit, result: Result, explained: Explanation | None) -> Markup:
    outcomes, narrowed = result.outcomes, _narrow(visit, result, explained)
    success = _for_all(result, result.successes)
    columns = {
        "seed": outcomes.seeds,
        "success": success,
        "return": outcomes.returns,
        "length": outcomes.lengths,
        "ending": outcomes.terminated.astype(int),
        **{key: _for_all(result, result.facts[key]) for key in narrowed.facts},
    }
    filters = {"all": np.ones(len(success), bool), "succeeded": success == 1, "failed": success == 0}
    filters["errors"] = ~outcomes.ok
    counts = {name: int((mask & narrowed.kept).sum()) for name, mask in filters.items() if mask.any()}
    only = visit.place.get("only", "all") if visit.place.get("only") in counts else "all"
    sort = visit.place.get("sort", "seed") if visit.place.get("sort", "").lstrip("-") in columns else "seed"
    keys = columns[sort.lstrip("-")] * (-1 if sort.startswith("-") else 1)
    order = np.argsort(keys, kind="stable")
    order = order[(filters[only] & narrowed.kept)[order]]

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
            "facts": [float(columns[key][i]) for key in narrowed.facts],
        }
        for i in order[(page - 1) * size : page * size]
    ]
    return render(
        "episode.table", visit, result, rows, counts, only, sort, page, pages, narrowed.facts, narrowed
    )
