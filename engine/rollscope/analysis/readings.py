"""What a trial of a checkpoint's readings found, in words."""

from __future__ import annotations

import shlex

from rollscope.analysis.numbers import counted, number
from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format
from rollscope.checkpoints.registry import format_named
from rollscope.checkpoints.scripted import PREPARED
from rollscope.errors import USE_OWN_CODE
from rollscope.files.bundle import Sorting
from rollscope.jobs.race import NEGLIGIBLE
from rollscope.jobs.trial import Contender, Trial

_SHOWN = 6
_NOT_SLIPPERY = "If it was trained on a lake that is not slippery, say so (--env-arg is_slippery=false)."
_TOO_CLOSE = "A wrong reading can be ahead by this much."
_CAUSES = "It may be barely trained, or need something that the files lack, such as observation statistics."


def shown(trial: Trial) -> tuple[Contender, ...]:
    """All that are still in question, a few of the others, and the best of the usual ones."""
    first = trial.contenders[: max(_SHOWN, sum(one.standing != "behind" for one in trial.contenders))]
    usual = min(trial.contenders, key=lambda one: one.rarity)
    return first if usual in first else (*first, usual)


def what_was_tried(trial: Trial) -> str:
    cut = f", for at most {trial.cut:,} steps" if trial.cut else ""
    readings = counted(len(trial.contenders), "reading")
    return f"A trial played {readings} on {trial.env}, with seeds of its own{cut}."


def verdict(trial: Trial) -> str:
    best, tied = trial.contenders[0], [one for one in trial.contenders if one.standing == "tied"]
    is_slippery = trial.env.startswith("FrozenLake") and "is_slippery" not in trial.env
    causes = f"{_CAUSES} {_NOT_SLIPPERY}" if is_slippery else _CAUSES
    match trial.verdict:
        case "unskilled":
            return f"No reading beats a random policy. {causes}"
        case "weak" if trial.solved is None:
            return f"No reading does far better than a random policy. {causes}"
        case "weak":
            return f"No reading comes near the {number(trial.solved or 0)} of a trained policy. {causes}"
        case "tied" if any(one.rarity > best.rarity for one in tied):
            return (
                "The first reading is the usual one. A rarer one does better, but so can a wrong one, and "
                "they cannot be told apart."
            )
        case "tied" if best.rarity:
            return "The usual readings fail. Several rarer ones play well, so that shows none to be right."
        case "tied":
            gap = max(abs(best.returns.mean - one.returns.mean) for one in tied)
            is_small = gap <= NEGLIGIBLE * min(best.returns.mean - trial.random.mean, abs(best.returns.mean))
            reason = "They score alike, so each gives about the same number." if is_small else _TOO_CLOSE
            return f"The first {len(tied) + 1} readings act differently, but cannot be told apart. {reason}"
    return "The first reading wins."


def ask_for_script(format: str, sorting: Sorting) -> str:
    """Empty if one was read, or if the format reads none."""
    if sorting.stated or type(format_named(format)).stated is Format.stated:
        return ""
    return (
        "If you gave the file without its scripts, give its project's folder, since they often settle this."
    )


def options_of(contender: Contender) -> str:
    return shlex.join(word for pair in contender.answers.items() for word in ("--set", "=".join(pair)))


def question_after(name: str, trial: Trial, card: Card, for_script: str) -> str:
    """With a table of the readings, for a terminal."""
    rows = [(one.returns, options_of(one) or "its defaults") for one in shown(trial)]
    rows.append((trial.random, "a random policy"))
    rows += [(one.returns, f"what training recorded: {one.origin}") for one in trial.records]
    way_out = "Confirm it with --set reading=best, or give the settings yourself."
    if trial.verdict != "clear":
        way_out = f"Give the settings of the one that training used. Is it none of these? {USE_OWN_CODE}"
        if PREPARED in card.doubts:
            way_out = f"{PREPARED.cause} {PREPARED.fix} If they do not, give the settings of a row."
        way_out = f"{for_script} {way_out}".lstrip()
    return "\n".join(
        [
            f"{name} does not say how it is played. {what_was_tried(trial)}",
            "Mean return  Episodes  Reading",
            *(f"{number(sample.mean):>11}  {sample.episodes or '':>8}  {label}" for sample, label in rows),
            f"{verdict(trial)} {way_out}",
        ]
    )
