"""Goes through every way in which a script's unknown conditions and lengths could turn out."""

from __future__ import annotations

import time
from collections.abc import Iterator

from rollscope.files import limits
from rollscope.formats.mlp.scripts.values import NotUnderstood


class Budget:
    """For all that is read on behalf of one file. The time is for steps that were made to be costly."""

    def __init__(self) -> None:
        self._left, self._deadline = limits.SCRIPTS_STEPS, time.thread_time() + limits.SCRIPTS_CPU_SECONDS

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0 or time.thread_time() > self._deadline:
            raise NotUnderstood


class Guesses:
    """One way. The same question always gets the same answer."""

    def __init__(self, start: list[int], earlier: Guesses | None) -> None:
        self._start, self._known = start, earlier.made if earlier else {}
        self.made: dict[str, tuple[int, int]] = {}

    def pick(self, question: str, count: int) -> int:
        if question in self._known:
            return self._known[question][0]
        place = len(self.made)
        answer = self._start[place] if place < len(self._start) else 0
        return self.made.setdefault(question, (answer, count))[0]


def every_way(earlier: Guesses | None = None) -> Iterator[Guesses]:
    """Of those that agree with the earlier guesses. Each must have been used before the next is taken."""
    start: list[int] = []
    while True:
        yield (guesses := Guesses(start, earlier))
        made = list(guesses.made.values())
        while made and made[-1][0] + 1 == made[-1][1]:
            made.pop()
        if not made:
            return
        start = [*(answer for answer, _ in made[:-1]), made[-1][0] + 1]
