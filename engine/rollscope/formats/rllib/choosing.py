"""Which trial and which checkpoint to evaluate."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.errors import BadInput
from rollscope.formats.card import Snapshot
from rollscope.formats.questions import Questions
from rollscope.formats.rllib.layout import Save, Trial
from rollscope.formats.rllib.progress import Report, reports

_HELP = "The checkpoint: the last, the best by training reward, or one by its number."


@dataclass(frozen=True)
class Choice:
    trial: Trial
    save: Save
    report: Report
    snapshots: tuple[Snapshot, ...]
    by_default: bool


def choose(trials: Sequence[Trial], questions: Questions) -> Choice | None:
    """None while the trial is an open question."""
    trial = trials[0] if len(trials) == 1 else _choose_trial(trials, questions)
    if trial is None:
        return None
    progress = reports(trial)
    if len(trials) == 1 and len(trial.saves) == 1:
        return Choice(trial, trial.saves[0], progress[0], (), by_default=False)

    numbers = [str(save.number or 0) for save in trial.saves]
    choices = ("last", *(("best",) if _best(progress) is not None else ()), *numbers)
    answer = questions.ask("checkpoint", _HELP, choices, default="last", free=True) or ""
    if answer.lower() == "best":
        index = _best(progress)
        if index is None:
            raise BadInput(
                f"{trial.path} has no training reward for any checkpoint, so none is the best. "
                f"Add its progress.csv, or set checkpoint to one of: {', '.join(choices)}."
            )
    else:
        # Tune pads the numbers in its folder names.
        number = numbers[-1] if answer == "last" else answer.removeprefix("checkpoint_").lstrip("0") or "0"
        if not answer or number not in numbers:
            raise BadInput(f"checkpoint cannot be {answer!r}. Choose one of: {', '.join(choices)}.")
        index = numbers.index(number)
    snapshots = tuple(Snapshot(number, one.steps) for number, one in zip(numbers, progress, strict=True))
    by_default = any(one.key == "checkpoint" and one.origin == "default" for one in questions.settings)
    return Choice(trial, trial.saves[index], progress[index], snapshots, by_default)


def offer_others(choice: Choice, damage: BadInput, questions: Questions) -> None:
    """After the chosen checkpoint proved damaged: reopens the question if it was a default, else raises."""
    others = [str(save.number or 0) for save in choice.trial.saves if save is not choice.save]
    if not others:
        raise damage
    if not choice.by_default:
        raise BadInput(f"{damage} Or set checkpoint to one of: {', '.join(others)}.") from damage
    questions.ask("checkpoint", str(damage), others)


def _choose_trial(trials: Sequence[Trial], questions: Questions) -> Trial | None:
    shared = os.path.commonpath([trial.path for trial in trials])
    named = {str(trial.path.relative_to(shared)): trial for trial in trials}
    # Trials are ranked by the checkpoint that would be used, so that "best" is the best of them all.
    by_best = (questions.ask("checkpoint", _HELP, default="last") or "").lower() == "best"
    scores = {}
    for label, trial in named.items():
        rewards = [report.reward for report in reports(trial) if report.reward is not None]
        if rewards:
            scores[label] = max(rewards) if by_best else rewards[-1]
    best = max(scores, key=scores.__getitem__, default=None)
    help = "The trial of this experiment." if best else "No trial here has a training reward to rank it by."
    name = questions.ask(
        "trial", help, list(named), default=best, origin="the best training reward", free=True
    )
    if name is None:
        return None
    # Tune's names are long, so any part that belongs to one trial alone will do.
    fitting = [name] if name in named else [one for one in named if name in one]
    fitting = [best] if name == "best" and best else fitting
    if len(fitting) != 1:
        raise BadInput(f"trial cannot be {name!r}. Choose one of: {', '.join(named)}.")
    return named[fitting[0]]


def _best(progress: Sequence[Report]) -> int | None:
    """Of equals, the later."""
    scored = [(report.reward, index) for index, report in enumerate(progress) if report.reward is not None]
    return max(scored)[1] if scored else None
