"""The parts of the JSON that are about facts. Fields may be added, but never renamed or removed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rollscope.analysis.advantages import advantages
from rollscope.analysis.comparison import Pair
from rollscope.analysis.explanation import Explanation, hunted_failures
from rollscope.analysis.fact_means import fact_differences, fact_means
from rollscope.analysis.ranges import Range
from rollscope.analysis.result import Result

Document = dict[str, Any]


def episode_facts(result: Result) -> Iterator[dict[str, float]]:
    """For each stored episode. One that failed to run has none."""
    keys, rows = result.facts.names, iter(result.facts.numbers)
    for was_played in result.outcomes.ok.tolist():
        values = next(rows).tolist() if was_played else ()
        yield {key: value for key, value in zip(keys, values, strict=False) if value == value}


def means_document(result: Result) -> Document:
    return {
        one.key: {
            "label": one.label,
            "mean": one.mean,
            "ci": one.interval and list(one.interval),
            "episodes": one.episodes,
        }
        for one in fact_means(result)
    }


def pair_facts(pair: Pair) -> Document:
    return {
        "facts": {
            one.a.key: {
                "label": one.a.label,
                "difference": one.difference.estimate,
                "ci": one.difference.interval and list(one.difference.interval),
            }
            for one in fact_differences(pair)
        },
        "conditions": [
            {
                "text": one.sentence,
                "better": (pair.a, pair.b)[one.side].run.id,
                "terms": _terms(one.ranges),
                "inside": asdict(one.inside),
                "outside": asdict(one.outside),
            }
            for one in advantages(pair).found
        ],
    }


def _terms(ranges: Sequence[Range]) -> list[Document]:
    return [{"fact": one.fact, "low": one.low, "high": one.high} for one in ranges]


def findings(explained: Explanation, hunt: Result | None) -> Document:
    return {
        "run": explained.result.run.id,
        "played": len(explained.failed),
        "failures": explained.failures,
        "success_rule": str(explained.rule),
        "rule_assumed": bool(explained.assumption),
        "finding": explained.finding,
        "text": " ".join(filter(None, [explained.assumption, *explained.sentences])),
        "episodes_wanted": explained.episodes_wanted,
        "conditions": [
            {
                "text": one.text,
                "terms": _terms(one.ranges),
                "inside": asdict(one.inside),
                "outside": asdict(one.outside),
                "p_value": one.p_value,
            }
            for one in explained.conditions
        ],
        "kinds": [
            {
                "text": one.text,
                "seeds": list(one.seeds),
                "example_seed": one.example_seed,
                "similar_success_seed": one.similar_success,
            }
            for one in explained.kinds
        ],
        "failing_seeds": explained.failing_seeds,
        "hunt": hunt
        and {"run": hunt.run.id, "played": len(hunt.seeds), "failing_seeds": hunted_failures(hunt)},
    }
