"""The setting `checkpoint`, which picks one of the policies that a training run saved."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import TypeVar

from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput

Saved = TypeVar("Saved")


def choose_snapshot(
    questions: Questions,
    saved: Mapping[str, Saved],
    *,
    last: str | None = None,
    best: str | None = None,
    best_by: str = "",
    best_needs: str = "",
    lost: str | None = None,
) -> Saved:
    """`saved` is in training order. `last`, by default its final key, and `best` are among its keys.

    `best_by` says what ranks the policies, and `best_needs` names the file without which none is the best.
    `lost` names a damaged file that would have been the last. No earlier policy stands in for it unasked.
    """
    if lost and not questions.answered("checkpoint"):
        help = f"The run's last policy, {lost}, is cut off or damaged. Copy it again, or take an earlier one."
        questions.ask("checkpoint", help, list(saved))
        return saved[last or list(saved)[-1]]
    keys = {"last": last or list(saved)[-1], **({"best": best} if best else {})}
    keys |= {key: key for key in saved if key not in keys}
    help = "Which of the run's saved policies to evaluate."
    help += f" The best goes by {best_by}." if best and best_by else ""
    answer = questions.ask("checkpoint", help, list(keys), default="last", free=True) or ""
    # Tune pads the numbers in its folders' names.
    key = answer if answer in keys else re.sub(r"^(checkpoint_)?0*(?=\d)", "", answer)
    if key in keys:
        return saved[keys[key]]
    if answer.lower() == "best" and best_needs:
        raise BadInput(
            "No saved policy of this run has a reward to rank it by, so none is the best. "
            f"Add its {best_needs}, or set checkpoint to one of: {', '.join(keys)}."
        )
    raise BadInput(f"checkpoint cannot be {answer!r}. Choose one of: {', '.join(keys)}.")


def highest(rewards: Mapping[str, float | None]) -> str | None:
    """The key with the highest reward. Of equals it is the later, and NaN never wins."""
    known = {key: reward for key, reward in rewards.items() if reward is not None and math.isfinite(reward)}
    return max(reversed(known), key=known.__getitem__, default=None)
