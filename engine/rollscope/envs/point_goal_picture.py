"""Draws a `PointGoal-v0` episode: the square, the goal with its tolerance, and the trail so far."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

Point = tuple[float, float]
Colour = tuple[int, int, int]

WIDTH, HEIGHT = 480, 528
_CENTRE, _SCALE = np.array([240, 288]), 208
# OpenCV takes whole coordinates, of which this many bits may be a fraction.
_SHIFT = 4

_PAGE, _FIELD, _GRID, _EDGE = (244, 246, 250), (255, 255, 255), (229, 233, 240), (148, 163, 184)
_INK, _FAINT_TRAIL = (30, 41, 59), (176, 205, 250)
POINT = (37, 99, 235)
GOAL, GOAL_AREA = (217, 119, 6), (254, 236, 190)
REACHED, REACHED_AREA = (21, 128, 61), (187, 240, 208)
_RECENT = 20


def _pixels(points: Sequence[Point] | np.ndarray) -> np.ndarray:
    return np.rint((_CENTRE + np.asarray(points) * (_SCALE, -_SCALE)) * 2**_SHIFT).astype(np.int32)


def _path(frame: np.ndarray, points: Sequence[Point], colour: Colour, thickness: int) -> None:
    cv2.polylines(frame, [_pixels(points)], False, colour, thickness, cv2.LINE_AA, _SHIFT)


def _disc(frame: np.ndarray, centre: Point, radius: float, colour: Colour) -> None:
    cv2.circle(frame, _pixels([centre])[0].tolist(), int(radius * 2**_SHIFT), colour, -1, cv2.LINE_AA, _SHIFT)


def _square(frame: np.ndarray, centre: Point, half: float, fill: Colour | None, edge: Colour) -> None:
    """The part of the square that lies in the field."""
    corners = _pixels(np.clip(np.array([(-half, -half), (half, half)]) + centre, -1, 1)) >> _SHIFT
    if fill:
        cv2.rectangle(frame, corners[0].tolist(), corners[1].tolist(), fill, -1)
    cv2.rectangle(frame, corners[0].tolist(), corners[1].tolist(), edge, 2)


def _caption(frame: np.ndarray, text: str, colour: Colour, *, right: bool = False) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.7
    width = cv2.getTextSize(text, font, size, 1)[0][0]
    left = int(_CENTRE[0]) + (_SCALE - width if right else -_SCALE)
    cv2.putText(frame, text, (left, 50), font, size, colour, 1, cv2.LINE_AA)


@cache
def _background() -> np.ndarray:
    frame = np.full((HEIGHT, WIDTH, 3), _PAGE, np.uint8)
    _square(frame, (0, 0), 1, _FIELD, _FIELD)
    for at in np.linspace(-0.75, 0.75, 7).tolist():
        _path(frame, [(at, -1), (at, 1)], _GRID, 1)
        _path(frame, [(-1, at), (1, at)], _GRID, 1)
    _square(frame, (0, 0), 1, None, _EDGE)
    return frame


def draw(goal: Point, tolerance: float, trail: Sequence[Point], success: bool) -> np.ndarray:
    """An RGB frame. `trail` runs from the start to the present position."""
    frame = _background().copy()
    colour, area = (REACHED, REACHED_AREA) if success else (GOAL, GOAL_AREA)
    _square(frame, goal, tolerance, area, colour)
    _disc(frame, goal, 4, colour)

    # Older steps are fainter, so that a long wander does not bury the latest moves.
    _path(frame, trail, _FAINT_TRAIL, 2)
    _path(frame, trail[-_RECENT:], POINT, 2)
    for position in trail[-_RECENT:]:
        _disc(frame, position, 3, POINT)
    _disc(frame, trail[0], 7, _INK)
    _disc(frame, trail[0], 4.5, _FIELD)
    _disc(frame, trail[-1], 11, _FIELD)
    _disc(frame, trail[-1], 8.5, POINT)

    distance = np.hypot(trail[-1][0] - goal[0], trail[-1][1] - goal[1])
    _caption(frame, f"Step {len(trail) - 1}", _INK)
    _caption(frame, "Goal reached" if success else f"{distance:.2f} from the goal", colour, right=True)
    return frame
