"""What a stress test found, in sentences."""

from __future__ import annotations

from typing import Any

from rollscope.analysis.numbers import counted, listed, number, percent
from rollscope.analysis.stress import Point, Side, Stress
from rollscope.envs.perturbations.asking import ARGUMENT, is_argument, level_text
from rollscope.envs.perturbations.kinds import MULTIPLIERS

_NAMED = 3
_NOUNS = {
    "obs-noise": "observation noise",
    "action-noise": "action noise",
    "random-action": "random actions",
    "action-delay": "action delay",
    "obs-delay": "observation delay",
    "motor": "motor gain",
    "push": "pushes",
}


def noun(name: str) -> str:
    return _NOUNS.get(name, name.replace(ARGUMENT, "argument "))


def title(side: Side) -> str:
    return ("less " if side.is_downwards else "more ") * (side.name in MULTIPLIERS) + noun(side.name)


def amount(name: str, level: Any) -> str:
    """The level alone, for a place that names the perturbation already."""
    if name in MULTIPLIERS:
        return f"×{level_text(level)}"
    if name == "random-action":
        return f"{100 * level:.6g}%"
    return (
        counted(int(level), "step")
        if name.endswith("-delay") and not is_argument(name)
        else level_text(level)
    )


def phrase(point: Point) -> str:
    """Such as "30% more mass"."""
    name, level, what = point.name, point.level, noun(point.name)
    if is_argument(name):
        return f"{name.removeprefix(ARGUMENT)}={level_text(level)}"
    if name in MULTIPLIERS:
        if level >= 2 or 0 < level < 0.01:
            return f"{'twice' if level == 2 else f'{level:g} times'} the {what}"
        change = f"{100 * abs(level - 1):.6g}% {'more' if level > 1 else 'less'}"
        return f"{ {0: 'no', 1: 'the usual'}.get(level, change) } {what}"
    if name == "random-action":
        return f"{amount(name, level)} {what}"
    return f"{amount(name, level)} of {what}" if name.endswith("-delay") else f"{what} of {level_text(level)}"


def _breaks(point: Point) -> str:
    text = phrase(point)
    if point.is_certain:
        return text
    if is_argument(point.name) or not point.level:
        return f"{text} (probably)"
    return f"about {text}" if text[0].isdigit() or " of " not in text else text.replace(" of ", " of about ")


def _survived(side: Side) -> list[Point]:
    """An argument's values have no order from mild to harsh, so each stands for itself."""
    if is_argument(side.name):
        return [one for one in side.points if one.survives]
    return [side.survived] if side.survived else []


def finding(side: Side) -> str:
    """Such as "survives 30% more mass; breaks at 50% more mass"."""
    parts = [f"survives {listed(list(map(phrase, survived)))}"] if (survived := _survived(side)) else []
    judged = [one for one in side.points if one.kept]
    if is_argument(side.name):
        if likely := [phrase(one) for one in judged if not (one.is_broken or one.survives)]:
            parts.append(f"probably survives {listed(likely)}")
        if side.broken:
            parts.append(f"breaks at {listed([_breaks(one) for one in judged if one.is_broken])}")
    elif side.broken:
        parts.append(f"breaks at {_breaks(side.broken)}")
    elif judged and judged[-1] not in survived:
        parts.append(f"probably survives {phrase(judged[-1])}")
    if failed := next((one for one in side.points if one.is_unplayable), None):
        parts.append(f"episodes failed to run at {phrase(failed)}")
    return "; ".join(parts) or "not judged"


def criterion(stress: Stress) -> str:
    """What counts as broken."""
    clean, losses = stress.clean.summary, []
    if "success" in stress.metrics:
        losses.append(f"half of its success rate of {percent(clean.success_rate or 0)}")
    if "return" in stress.metrics and stress.random:
        own, random = (number(one.mean_return or 0, one.return_ci) for one in (clean, stress.random.summary))
        losses.append(f"half of its lead over a random policy (a mean return of {own} against {random})")
    if not losses:
        return ""
    return (
        f"It counts as broken once it has lost {', or '.join(losses)}. “About” and “probably” mark a level "
        f"that is uncertain after {counted(clean.played, 'episode')}."
    )


def verdict(stress: Stress) -> str:
    if not stress.metrics:
        return _without_judgement(stress)
    broken = [side.broken for side in stress.sides if side.broken]
    survived = [one for side in stress.sides for one in _survived(side)]
    clauses = [f"survives {listed([phrase(one) for one in survived[:_NAMED]])}"] * bool(survived)
    if broken:
        clauses.append(f"breaks at {listed([_breaks(one) for one in broken[:_NAMED]])}")
    sentences = [f"It {'; it '.join(clauses)}."] * bool(clauses)
    if not broken and any(one.kept for points in stress.curves.values() for one in points):
        sentences.insert(0, "No level that was played breaks it.")
    elif 0 < len(fragile := stress.most_fragile) < sum(not is_argument(side.name) for side in stress.sides):
        sentences.insert(0, f"It is most fragile to {listed(list(map(title, fragile)))}.")
    if not stress.is_finished:
        sentences.append("The test is not finished" + (" yet." if stress.is_active else "."))
    return " ".join(sentences)


def _without_judgement(stress: Stress) -> str:
    clean, random = stress.clean, stress.random
    if clean.run.active or (random and random.run.active):
        return "It is first played as it is, beside a random policy."
    if clean.withheld:
        return "Nothing is judged, since the result of the clean run is withheld."
    if not clean.complete:
        return "Nothing is judged, since episodes of the clean run failed or are missing."
    if not (random and random.run.status == "done" and random.scored):
        return "Nothing is judged, since the random policy's episodes are missing."
    return (
        f"Over {counted(clean.summary.played, 'episode')} it is not clearly better than a random policy, so "
        "it has no lead to lose, and no level counts as breaking it."
    )
