"""What a model shows of a `VecFrameStack` that no configuration names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rollscope.checkpoints.fitting import any_may_fit
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.envs.task import Task
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.observations import Part, layout_of

_MOST_FRAMES = 16
# Fewer bounds come in pairs by chance, as those of a position and a velocity in the plane do.
_FEWEST_BOUNDS = 3


def stack_step(frames: int) -> Step:
    return Step("frame_stack", {"n_stack": frames})


def frames_shown(model: SavedModel, parts: tuple[Part, ...], named: Sequence[Task]) -> int:
    """1 unless there is evidence of more. `named` are the tasks that the model's path names."""
    layout, actions, space = layout_of(parts), Layout.of(model.action_space), parts[0].space
    if layout.kind != "box" or not layout.sizes or any_may_fit(named, layout, actions):
        return 1
    assert isinstance(space, spaces.Box)
    for frames in possible_stacks(parts):
        steps = [stack_step(frames)]
        if any_may_fit(named, layout, actions, steps):
            return frames
        if len(layout.sizes) > 1:
            continue
        is_telling = layout.width // frames >= _FEWEST_BOUNDS and len(np.unique(space.high)) > 1
        if _shifts(model, frames) or (is_telling and any_may_fit(catalogue.tasks(), layout, actions, steps)):
            return frames
    return 1


def possible_stacks(parts: tuple[Part, ...]) -> list[int]:
    """The numbers of frames whose bounds the observation space could be made of, the largest first."""
    space, layout = parts[0].space, layout_of(parts)
    if not isinstance(space, spaces.Box) or layout.kind != "box" or not layout.sizes:
        return []
    width = layout.sizes[-1]
    counts = [frames for frames in range(min(width, _MOST_FRAMES), 1, -1) if width % frames == 0]
    if parts[0].transposed:
        return counts
    bounds = np.stack([space.low, space.high]).reshape(-1, width)
    # Releases have laid the bounds out entry by entry, and frame by frame.
    return [
        frames
        for frames in counts
        if np.array_equal(bounds, bounds[:, ::frames].repeat(frames, 1))
        or np.array_equal(bounds, np.tile(bounds[:, : width // frames], frames))
    ]


def _shifts(model: SavedModel, frames: int) -> bool:
    """Whether the last observation of training is the one before it, moved on by one frame."""
    last, before = model.last_observation, model.last_raw_observation
    if last is None or before is None or last.shape != before.shape or last.ndim != 2:
        return False
    size = last.shape[1] // frames
    kept = last[:, :-size]
    # Switches and counters repeat by chance.
    return bool(((kept == before[:, size:]).all(1) & (kept % 1 != 0).any(1) & (last != before).any(1)).any())
