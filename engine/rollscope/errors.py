"""What Rollscope tells its user when something is wrong or doubtful."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

# The way out that works for any checkpoint.
USE_OWN_CODE = "Load it with your own code (--policy FILE.py:NAME)."


class RollscopeError(Exception):
    """An error whose message is written for the user: the cause, then the way out."""


class BadInput(RollscopeError):
    """The files or settings cannot be used as given."""


class HoldsCode(BadInput):
    """A file is sound, but is a program and not data."""


class RunFailed(RollscopeError):
    """The input was accepted, but the work could not be done."""


@dataclass(frozen=True)
class Notice:
    """A doubt or substitution that leaves a result meaningful. It is shown wherever the result is."""

    code: str
    message: str


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with the closest known names, led by a space, or nothing when none is close."""
    by_lower = {name.lower(): name for name in known}
    close = [by_lower[name] for name in get_close_matches(word.lower(), by_lower, n=3)]
    return f" Did you mean {' or '.join(close)}?" if close else ""
