"""The plausible readings of a checkpoint: playable sets of answers to what its files leave open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rollscope.checkpoints.card import Card, Setting
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.checkpoints.questions import BY_TRIAL, BY_USER
from rollscope.errors import BadInput
from rollscope.store.runs import Run

_MOST_READ, _MOST_LIKELY = 2000, 24


@dataclass(frozen=True, eq=False)
class Reading:
    answers: Mapping[str, str]
    """To the questions that are open, and to those whose defaults it departs from."""
    run: Run
    """As it would be played."""

    @property
    def close(self) -> set[str]:
        """The keys of its answers that a trial is slow to rule out."""
        return {
            one.key for one in self.run.card.settings if one.key in self.answers and one.value in one.close
        }

    @property
    def contradicts_its_source(self) -> bool:
        """Whether it has another activation than the script or the hyperparameters name."""
        if not any(one.key == "source" and one.value != "none" for one in self.run.card.settings):
            return False
        stated = self.run.source.sorting.stated
        named = stated.answers.get("activation") if stated else None
        return named is not None and self.answers.get("activation", named) != named


def triable(card: Card) -> list[Setting]:
    return [
        one for one in card.settings if (one.likely or one.unlikely) and one.origin not in (BY_USER, BY_TRIAL)
    ]


class Readings:
    def __init__(self, checkpoint: Checkpoint, plan: Callable[[Checkpoint], Run]) -> None:
        """`plan` raises `BadInput` for a reading that cannot be played, as when its spaces do not fit."""
        self._checkpoint, self._plan = checkpoint, plan
        self._left = _MOST_READ
        self._arguments: Mapping[str, Any] = {}
        self.refusal: BadInput | None = None
        """Why the likeliest reading that was dropped cannot be played."""
        self.forms: dict[str, Card] = {}
        """A card for each way in which the readings take their observations, playable or not."""

    def likely(self) -> list[Reading]:
        found = list(islice(self._completed({}, {}), _MOST_LIKELY))
        # Where some fit the environment as it is, none may change its arguments in order to fit.
        self._arguments = min((one.run.spec.env.args for one in found), key=len, default={})
        return list(filter(self._is_on_the_task, found))

    def _is_on_the_task(self, reading: Reading) -> bool:
        return reading.run.spec.env.args == self._arguments

    def variations(self, reading: Reading, only_open: bool = False) -> Iterator[Reading]:
        """The readings with one answer changed to an unlikely one."""
        for setting in reading.run.card.settings:
            if setting.key not in self._checkpoint.answers and (
                setting.key in reading.answers or not only_open
            ):
                yield from self._changed(reading, setting, setting.unlikely)

    def siblings(self, reading: Reading) -> Iterator[Reading]:
        """The readings with one answer changed to a likely one. Which those are depends on the others."""
        for setting in reading.run.card.settings:
            if setting.key in reading.answers and len(setting.likely) > 1:
                yield from self._changed(reading, setting, setting.likely)

    def _changed(self, reading: Reading, setting: Setting, values: Sequence[str]) -> Iterator[Reading]:
        for value in (one for one in values if one != setting.value):
            completed = self._completed({**reading.answers, setting.key: value}, {})
            yield from filter(self._is_on_the_task, islice(completed, 1))

    def _completed(self, answers: dict[str, str], kept: dict[str, str]) -> Iterator[Reading]:
        """`kept` are the defaults that stay."""
        self._left -= 1
        if self._left < 0:
            return
        checkpoint = self._checkpoint.answering(answers)
        try:
            card = checkpoint.card
            waiting = [one for one in triable(card) if one.likely and one.key not in kept]
            if not waiting:
                self.forms.setdefault(repr((card.observations, card.preprocessing)), card)
            run = None if waiting else self._plan(checkpoint)
        except BadInput as error:
            self.refusal = self.refusal or error
            return
        if run:
            yield Reading(answers, run)
            return
        setting = waiting[0]
        for value in setting.likely:
            if value == setting.value:
                yield from self._completed(answers, {**kept, setting.key: value})
            else:
                yield from self._completed({**answers, setting.key: value}, kept)
