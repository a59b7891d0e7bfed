"""ale-py's environment, able to advance without drawing the screen."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ale_py import ALEInterface, ALEState, LoggerMode
from ale_py.env import AtariEnv

_FRAMES_PER_SECOND = 60


class Game(AtariEnv):
    _as_loaded: ALEState | None = None

    def __init__(self, *, frameskip: int | Sequence[int], **args: Any) -> None:
        # Set before the first emulator exists, this also silences its banner.
        ALEInterface.setLoggerMode(LoggerMode.Error)
        # A range of skips arrives from JSON as a list.
        skip: Any = tuple(frameskip) if isinstance(frameskip, list) else frameskip
        super().__init__(frameskip=skip, **args)
        # Loading a ROM takes as long as 1,500 frames, and `reset` repeats it only to seed the sticky actions.
        if not self.ale.getFloat("repeat_action_probability"):
            self._as_loaded = self.ale.cloneState(include_rng=True)
        self.frames_per_step: float = fmean(range(*skip)) if isinstance(skip, tuple) else skip
        self.metadata = {**self.metadata, "render_fps": _FRAMES_PER_SECOND / self.frames_per_step}

    def load_game(self) -> None:
        if self._as_loaded is None:
            super().load_game()
        else:
            self.ale.restoreState(self._as_loaded)

    def advance(self, action: int) -> tuple[float, bool, bool]:
        """The reward, `terminated` and `truncated` of `step`, for a discrete action."""
        ale, skip, button = self.ale, self._frameskip, self._action_set[action]
        if skip == 1:
            reward = ale.act(button, 1.0)
        else:
            frames = self.np_random.integers(*skip) if isinstance(skip, tuple) else skip
            reward = sum(ale.act(button, 1.0) for _ in range(frames))
        return reward, ale.game_over(with_truncation=False), ale.game_truncated()
