"""The phrases that the page, the report and the terminal share. All are plain text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rollscope.analysis.comparison import Pair, labels
from rollscope.analysis.explanation import hunted_failures
from rollscope.analysis.fact_means import fact_differences, fact_means, leading_facts
from rollscope.analysis.looks import explained
from rollscope.analysis.numbers import counted, number, percent, percent_span, points, span
from rollscope.analysis.record import spread
from rollscope.analysis.result import Result
from rollscope.analysis.stress import Point
from rollscope.analysis.sweep import Sweep, could_differ
from rollscope.errors import USE_OWN_CODE
from rollscope.stats.differences import Difference
from rollscope.stats.intervals import Interval
from rollscope.stats.returns import share_unseen
from rollscope.workspace import Card, EnvSpec, Run, SuccessRule

NONE = "–"
WITHHELD = "withheld"
FROM_A_SCRIPT = (
    "This run used objects of a Python script, so no command repeats it. Call rollscope.evaluate there again."
)
_OWN_CODE = (
    "Your own code can load it on your own machine: run `rollscope eval PATH --policy FILE.py:NAME`, where "
    "NAME(path) returns a function from an observation to an action."
)
_FLAG_HINT = re.compile(r" \(--[^)]*\)")
OCCASIONS = {
    "continuous": "It is needed only where the actions are continuous.",
    "scaled": "It is needed only where the actions have other bounds than [-1, 1].",
    "sampled": "It is needed only for sampled actions.",
}
RULES = {
    "final": "Flag at the last step",
    "any": "Flag at any step",
    "steps": "Flag on at least N steps",
    "return": "Return of at least X",
    "length": "Lasting at least N steps",
    "fact": "A threshold on a fact",
    "none": "No success rule",
}


@dataclass(frozen=True)
class Tile:
    """A headline number."""

    label: str
    value: str
    detail: str = ""
    alarming: bool = False
    is_minor: bool = False


def kind(card: Card) -> str:
    return " · ".join(dict.fromkeys([card.framework, card.algorithm]))


def label(key: str) -> str:
    """Of a setting."""
    return key.replace("_", " ").capitalize()


def card_rows(card: Card) -> list[tuple[str, str]]:
    env = "not named in the files"
    if card.env:
        how = "guessed from" if card.env.guessed else "from"
        env = f"{EnvSpec(card.env.id, card.env.args).label}, {how} {card.env.origin}"
    rows = [
        ("Framework", card.framework),
        ("Algorithm", card.algorithm),
        ("Observations", str(card.observations or "any")),
        ("Actions", str(card.actions or "any")),
        ("Parameters", "not counted" if card.workload == "python" else f"{card.parameters:,}"),
        ("Environment", env),
        ("Normalisation", card.normalisation),
        *card.details,
    ]
    labels = {label for label, _ in rows}
    if card.preprocessing and "Preprocessing" not in labels:
        rows.append(("Preprocessing", ", ".join(step.name.replace("_", " ") for step in card.preprocessing)))
    if card.records:
        records = (f"{number(one.returns.mean)} ({one.origin})" for one in card.records)
        rows.append(("Training recorded", "; ".join(records)))
    if card.unused:
        rows.append(("Files not used", ", ".join(card.unused)))
    return rows


def for_page(message: str) -> str:
    """An engine's message without its hints for the command line."""
    message = message.replace(USE_OWN_CODE, _OWN_CODE)
    return _FLAG_HINT.sub("", message).replace(" with --env", "")


def arguments(run: Run) -> str:
    """For `rollscope.evaluate`, after the policy and the environment."""
    spec = run.spec
    seeds = (
        {"episodes": spec.episodes, "seed": spec.seed}
        if spec.chosen is None
        else {"seeds": list(spec.chosen)}
    )
    values = {**seeds, "horizon": spec.horizon, "device": spec.device}
    optional = {"success": run.success, "stochastic": spec.stochastic, "env_args": dict(spec.env.args)}
    optional["perturb"] = spec.perturbed
    given = values | {key: value for key, value in optional.items() if value}
    return ", ".join(f"{key}={value!r}" for key, value in given.items())


def rule_meaning(rule: str | None) -> str:
    return "success if the environment reports it" if rule is None else SuccessRule.parse(rule).meaning


def choices(values: Sequence[str], most: int = 8) -> str:
    return ", ".join(values if len(values) <= most else [*values[: most - 2], "…", values[-1]])


def return_with_interval(result: Result) -> str:
    mean, interval = result.summary.mean_return, result.summary.return_ci
    if result.withheld:
        return WITHHELD
    if mean is not None and (share := result.summary.could_differ):
        return f"{number(mean)} ({100 * share:.2g}% could differ)"
    return NONE if mean is None else number(mean, interval) + (f" ({span(interval)})" if interval else "")


def success_with_interval(result: Result) -> str:
    rate, interval = result.summary.success_rate, result.summary.success_ci
    if rate is not None and not result.is_sample:
        return _passed(result)
    return NONE if rate is None or interval is None else f"{percent(rate)} ({percent_span(interval)})"


def _passed(result: Result) -> str:
    return f"{result.summary.successes:,} of {result.summary.played:,}"


def kept(point: Point) -> str:
    """How much of its clean result the policy keeps at a level."""
    whats = {"success": "its success", "return": "its lead"}
    return (
        " and ".join(f"{number(round(100 * one.share))}% of {whats[key]}" for key, one in point.kept.items())
        or NONE
    )


def recorded(result: Result) -> str:
    """What training recorded for the run's checkpoint."""
    return next((number(one.returns.mean) for one in result.run.card.records), NONE)


def named_warnings(results: Sequence[Result]) -> list[str]:
    """Each warning once, with the runs that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for name, result in zip(labels(results), results, strict=True):
        for message in dict.fromkeys(notice.message for notice in result.warnings):
            concerned.setdefault(for_page(message), []).append(name)
    return [
        message if len(names) == len(results) else f"{choices(names, 5)}: {message}"
        for message, names in concerned.items()
    ]


def _status(result: Result) -> str:
    return "interrupted" if result.stalled else result.run.status


def brief(result: Result) -> str:
    """The lead number, or why there is none."""
    summary = result.summary
    if result.withheld and not result.run.active:
        return WITHHELD
    if result.run.spec.hunts and summary.played and not result.run.active:
        return f"{len(hunted_failures(result)):,} found"
    if result.run.active or summary.mean_return is None:
        return "error" if result.run.status == "done" else _status(result)
    if summary.success_rate is not None:
        return percent(summary.success_rate) if result.is_sample else _passed(result)
    return number(summary.mean_return, summary.return_ci)


def state(result: Result) -> str:
    summary, run = result.summary, result.run
    played = f"{summary.played:,}" if result.complete else f"{summary.played:,} of {run.spec.episodes:,}"
    notes = [] if run.status == "done" else [_status(result)]
    return ", ".join([played, *notes, *([counted(summary.errors, "error")] if summary.errors else [])])


def tiles(result: Result) -> list[Tile]:
    summary, found = result.summary, []
    if result.withheld:
        found.append(Tile("Result", WITHHELD, "a check contradicts it", True))
    if summary.success_rate is not None and summary.success_ci:
        detail = (
            f"95% interval {percent_span(summary.success_ci)} · {summary.successes:,} of {summary.played:,}"
        )
        found.append(Tile("Success rate", percent(summary.success_rate), detail))
    elif summary.success_rate is not None:
        found.append(Tile("Seeds passed", _passed(result), "chosen seeds give no rate"))
    if result.run.spec.hunts and summary.played:
        detail = f"in {counted(summary.played, 'hunted episode')} · which give no rate"
        found.append(Tile("Failures found", f"{len(hunted_failures(result)):,}", detail))
    if summary.mean_return is not None:
        interval = summary.return_ci
        detail = _interval(result, interval, summary.could_differ)
        found.append(Tile("Mean return", number(summary.mean_return, interval), detail))
        values = (summary.median_return, summary.min_return, summary.max_return, summary.std_return)
        median, low, high, deviation = (NONE if one is None else number(one, interval) for one in values)
        found.append(Tile("Median return", median, f"range {low} to {high} · std {deviation}", is_minor=True))
    if summary.mean_length is not None:
        endings = f"{summary.terminated:,} terminated · {summary.truncated:,} truncated"
        found.append(Tile("Mean length", f"{summary.mean_length:,.0f} steps", endings, is_minor=True))
    for record in result.run.card.records[: result.is_sample]:
        # Arguments that the files do not record may be training's own.
        departure = "" if result.run.audit.varied else result.departure
        differs = departure and f"{departure}, so the two need not match"
        detail = " · ".join(filter(None, (record.origin, spread(record), differs)))
        found.append(Tile("Training recorded", number(record.returns.mean), detail))
    if summary.errors:
        found.append(Tile("Errors", f"{summary.errors:,}", "failed to run; not in these numbers", True))
    return found


def _interval(result: Result, interval: Interval | None, unseen: float | None = None) -> str:
    if not result.is_sample:
        return "on the chosen seeds"
    if interval:
        return f"95% interval {span(interval)}"
    if result.summary.played < 2:
        return "one episode gives no interval"
    played = result.summary.played
    return f"the same in all {played:,} · {could_differ(unseen or share_unseen(played))}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def fact_tiles(result: Result) -> list[Tile]:
    return [
        Tile(f"Mean {one.label}", number(one.mean, one.interval), _interval(result, one.interval))
        for one in fact_means(result, leading_facts(result) if result.scored else [])
    ]


def fact_gaps(pair: Pair) -> list[Tile]:
    """Of the leading facts: first minus second."""
    leading = leading_facts(pair.a)
    return [
        _difference_tile(f"Difference in {one.a.label}", replace(one.difference, p_value=None), False)
        for one in fact_differences(pair)
        if one.a.key in leading
    ]


def signed(text: str, value: float) -> str:
    return f"+{text}" if value > 0 else text


def _difference_tile(label: str, difference: Difference, as_points: bool) -> Tile:
    estimate, interval = difference.estimate, difference.interval
    value = f"{points(estimate)} points" if as_points else number(estimate, interval)
    parts = []
    if interval and interval.low < interval.high:
        between = f"{points(interval.low)} to {points(interval.high)}" if as_points else span(interval)
        parts.append(f"{100 * difference.confidence:.4g}% interval {between}")
    if difference.p_value is not None:
        p = "p < 0.001" if difference.p_value < 0.001 else f"p = {difference.p_value:.2g}"
        parts.append(f"{p}, {difference.method}")
    elif difference.method.startswith("sequential"):
        parts.append(difference.method)
    return Tile(label, signed(value, estimate), " · ".join(parts))


def pair_tiles(pair: Pair) -> list[Tile]:
    """First minus second."""
    found = [_difference_tile("Difference in success", pair.success, True)] if pair.success else []
    found += [_difference_tile("Difference in return", pair.returns, False)] if pair.returns else []
    if tally := pair.tally:
        detail = f"by {'success' if pair.by_success else 'return'}, over {counted(pair.episodes[0], 'seed')}"
        found.append(Tile("Win / tie / loss", f"{tally.wins:,} / {tally.ties:,} / {tally.losses:,}", detail))
    return found


def pair_remarks(pair: Pair) -> list[str]:
    caveats = [one.caveat for one in (pair.success, pair.returns) if one and one.caveat]
    return list(dict.fromkeys([*pair.remarks, *caveats, *([explained(pair.look)] if pair.look else [])]))


def sweep_badge(sweep: Sweep, point: Result) -> str:
    return "best" if point is sweep.best else "stopped early" if point.dropped else ""
