"""Plays short runs side by side, where each alone would leave workers idle."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from rollscope.errors import RollscopeError
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.runner import Listener


def play_together(jobs: Jobs, ids: Sequence[str], listener_of: Callable[[str], Listener | None]) -> None:
    """A run's failure is stored with it, and the others go on. An interrupt cancels them all."""

    def play(id: str) -> None:
        try:
            jobs.play(id, listener_of(id))
        except RollscopeError:
            with contextlib.suppress(RollscopeError):
                if not jobs.store.runs.has(id) or jobs.store.runs.get(id).status == "failed":
                    return
            raise

    if (at_once := min(jobs.runs_at_once(jobs.store.runs.get(ids[0]).spec), len(ids))) == 1:
        for id in ids:
            play(id)
        return
    threads = ThreadPoolExecutor(at_once)
    try:
        for _ in threads.map(play, ids):
            pass
    except KeyboardInterrupt:
        jobs.cancel(ids)
        raise
    finally:
        threads.shutdown(cancel_futures=True)
