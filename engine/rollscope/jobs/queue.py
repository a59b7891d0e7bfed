"""Plays a server's queued runs in the background, one after another."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rollscope.errors import RollscopeError
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.runner import Listener
from rollscope.jobs.together import play_together
from rollscope.store.runs import Run

_LOOK_EVERY_S = 2
_log = logging.getLogger(__name__)


class _Closing(BaseException):
    """Leaves the run as it is in the store, so that the next server takes it up again."""


@dataclass(frozen=True)
class Turn:
    jobs: Jobs
    run: Run
    play: Callable[[str, Listener, float], None]
    after: Callable[[], None]
    seconds: float = math.inf
    """When the run is to wind down."""
    together: Sequence[str] = ()
    """The ids of runs to play side by side in its place."""


class Queue:
    def __init__(self, next_turn: Callable[[], Turn | None]) -> None:
        self._next_turn = next_turn
        self._wake = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="rollscope-queue", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self.wake()
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing:
            self._wake.clear()
            try:
                if (turn := self._next_turn()) and self._play(turn):
                    continue
            except _Closing:
                return
            except RollscopeError as error:
                _log.warning("%s", error)
            except Exception:
                _log.exception("A run failed unexpectedly.")
            self._wake.wait(_LOOK_EVERY_S)

    def _play(self, turn: Turn) -> bool:
        def check(stored: int, progress: float, activity: str) -> None:
            if self._closing:
                raise _Closing

        try:
            if turn.together:
                play_together(turn.jobs, turn.together, lambda id: check)
            else:
                turn.play(turn.run.id, check, turn.seconds)
        except RollscopeError as error:
            _log.warning("%s: %s", turn.run.name, error)
            if any(run.id == turn.run.id for run in turn.jobs.waiting()):
                return False  # The store takes no writes, and trying again at once would only spin.
        turn.after()
        return True
