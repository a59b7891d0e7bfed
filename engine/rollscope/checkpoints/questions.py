"""How a format asks for what its files leave open."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from rollscope.checkpoints.card import Occasion, Setting
from rollscope.errors import BadInput


class Questions:
    """Holds the user's answers, and records every question for the card. `help` is a whole sentence."""

    def __init__(self, answers: Mapping[str, str] | None = None) -> None:
        self._answers = dict(answers or {})
        self._asked: dict[str, Setting] = {}

    @property
    def settings(self) -> tuple[Setting, ...]:
        return tuple(self._asked.values())

    def answered(self, key: str) -> bool:
        """Whether the user gave the value, and not a default."""
        return key in self._answers

    def ask(
        self,
        key: str,
        help: str,
        choices: Sequence[str] = (),
        *,
        default: str | None = None,
        origin: str = "default",
        free: bool = False,
        needed_for: Occasion = "all",
        likely: Sequence[str] = (),
        unlikely: Sequence[str] = (),
    ) -> str | None:
        """The user's answer, else the default. None leaves the question open, which blocks a run.

        With `free`, an answer outside `choices` is returned for the format to judge. `likely` and
        `unlikely` are for a question that playing can settle, as `Setting` describes.
        """
        value = self._answers.get(key)
        if value is None:
            value, origin = default, origin if default is not None else "not set"
        else:
            value, origin = value.strip(), "you"
            if value not in choices:
                value = next((choice for choice in choices if choice.lower() == value.lower()), value)
            if choices and not free and value not in choices:
                raise BadInput(f"{key} cannot be {value!r}. Choose one of: {', '.join(choices)}.")
        self._asked[key] = Setting(
            key, value, origin, help, tuple(choices), needed_for, tuple(likely), tuple(unlikely)
        )
        return value

    def choose(
        self, key: str, help: str, choices: Sequence[str], default: str, origin: str = "default"
    ) -> str:
        """A question that has a safe default."""
        return self.ask(key, help, choices, default=default, origin=origin) or default

    def confirm(self, key: str, help: str, word: str) -> None:
        """For an assumption that could ruin the result, and to which Rollscope has no alternative."""
        self.ask(key, help, [word])

    def number(
        self, key: str, help: str, default: float, low: float, high: float, origin: str = "default"
    ) -> float:
        text = self.ask(key, help, default=str(default), origin=origin)
        try:
            value = float(text or "")
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise BadInput(f"{key} cannot be {text!r}. Give a number from {low:g} to {high:g}.")
        return value

    def integer(self, key: str, help: str, default: int, low: int, high: int, origin: str = "default") -> int:
        value = self.number(key, help, default, low, high, origin)
        if not value.is_integer():
            raise BadInput(f"{key} cannot be {value:g}. Give a whole number from {low} to {high}.")
        return int(value)
