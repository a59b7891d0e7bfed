"""Shrinks Atari screens, as OpenCV's area interpolation does."""

from __future__ import annotations

import numpy as np

# From the usual 210 rows to the usual 84, each band of 5 rows becomes 2, whatever the other bands hold.
_ROWS, _SIDE, _BANDS = 210, 84, 42


class Shrinker:
    """Turns the successive screens of one game into [side, side, channels].

    Most of a screen stays the same from step to step, so only the bands that changed are resized.
    """

    def __init__(self, side: int, *, grey: bool) -> None:
        self._side, self._grey = side, grey
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        import cv2

        screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY) if self._grey else screen.copy()
        if (len(screen), self._side) != (_ROWS, _SIDE) or screen.shape[1] < _SIDE:
            return self._resize(screen, self._side)
        bands = screen.reshape(_BANDS, -1)
        if self._last is None:
            small = self._resize(screen, _SIDE)
        else:
            last_bands, small = self._last
            changed = (bands != last_bands).any(axis=1).nonzero()[0]
            if count := len(changed):
                part = self._resize(bands[changed].reshape(-1, *screen.shape[1:]), count * _SIDE // _BANDS)
                small.reshape(_BANDS, -1)[changed] = part.reshape(count, -1)
        self._last = bands, small
        return small.copy()

    def _resize(self, picture: np.ndarray, rows: int) -> np.ndarray:
        import cv2

        small = cv2.resize(picture, (self._side, rows), interpolation=cv2.INTER_AREA)
        return small.reshape(rows, self._side, -1)
