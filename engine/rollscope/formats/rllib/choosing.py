"""Which trial and which checkpoint to evaluate."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.checkpoints.card import Snapshot
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot, highest
from rollscope.errors import BadInput
from rollscope.formats.rllib.layout import Save, Trial
from rollscope.formats.rllib.progress import Report, reports


@dataclass(frozen=True)
class ChosenSave:
    trial: Trial
    save: Save
    report: Report
    snapshots: tuple[Snapshot, ...]


def choose(trials: Sequence[Trial], questions: Questions) -> ChosenSave | None:
    """None while the trial is an open question."""
    trial = trials[0] if len(trials) == 1 else _choose_trial(trials, questions)
    if trial is None:
        return None
    progress = reports(trial)
    if len(trials) == 1 and len(trial.saves) == 1:
        return ChosenSave(trial, trial.saves[0], progress[0], ())

    by_number = {_number(save): (save, report) for save, report in zip(trial.saves, progress, strict=True)}
    save, report = choose_snapshot(
        questions,
        by_number,
        best=highest({number: report.reward for number, (_, report) in by_number.items()}),
        best_by="the training reward",
        best_needs="progress.csv",
    )
    snapshots = tuple(Snapshot(number, one.steps) for number, (_, one) in by_number.items())
    return ChosenSave(trial, save, report, snapshots)


def offer_others(choice: ChosenSave, damage: BadInput, questions: Questions) -> None:
    """After the chosen checkpoint proved damaged: reopens the question if it was a default, else raises."""
    others = [_number(save) for save in choice.trial.saves if save is not choice.save]
    if not others:
        raise damage
    if questions.answered("checkpoint"):
        raise BadInput(f"{damage} Or set checkpoint to one of: {', '.join(others)}.") from damage
    questions.ask("checkpoint", str(damage), others)


def _choose_trial(trials: Sequence[Trial], questions: Questions) -> Trial | None:
    shared = os.path.commonpath([trial.path for trial in trials])
    named = {str(trial.path.relative_to(shared)): trial for trial in trials}
    # Trials are ranked by the checkpoint that would be used, so that "best" is the best of them all.
    help = "Which of the trial's saved policies to evaluate."
    by_best = (questions.ask("checkpoint", help, default="last") or "").lower() == "best"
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


def _number(save: Save) -> str:
    return str(save.number or 0)
