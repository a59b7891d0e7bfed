"""The shapes of input that a program takes. Most files do not record one, so the usual ones are tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rollscope.checkpoints.traced import Output, Program
from rollscope.policies.tracing import Budget, Shape, Tracer

Trace = Callable[[Shape, Budget], tuple[Tracer, Program]]

# Atari's frames in their usual sizes, CarRacing's, Procgen's and MiniGrid's.
_PICTURES = ((84, 84), (96, 96), (64, 64), (80, 80), (42, 42), (128, 128), (105, 80), (210, 160), (7, 7))
_MOST_WIDTHS, _WIDEST_SEARCHED = 24, 1100


def forms_of(size: Shape) -> list[Shape]:
    """With and without a batch axis, and for a picture with its channels first and last."""
    if len(size) == 3:
        return [(1, *size), (1, *size[1:], size[0]), size, (*size[1:], size[0])]
    return [(1, *size), size, (1, 1, *size)]


def fitting(trace: Trace, groups: Iterator[list[Shape]] | Sequence[list[Shape]]) -> list[Program]:
    """Of the first group of shapes with any that fit. Raises why the first shape does not, if none does."""
    budget, misfit = Budget(), None
    doubtful: list[Program] = []
    for shapes in groups:
        programs: list[Program] = []
        for shape in shapes:
            try:
                tracer, program = trace(shape, budget)
            except (ValueError, IndexError) as error:
                misfit = misfit or error
                continue
            is_sound = any(isinstance(one, Output) for one in program.outputs.values())
            if not is_sound:
                return doubtful[:1] or [program]
            (doubtful if tracer.reduces_batch else programs).append(program)
        if programs:
            return programs
    if not doubtful:
        raise misfit or ValueError("it has no weights")
    return [one for one in doubtful if len(one.shape) == len(doubtful[0].shape)]


def usual_shapes(arrays: Sequence[np.ndarray]) -> list[list[Shape]]:
    kernels = [array.shape for array in arrays if array.ndim == 4 and array.shape[0] > 1]
    sizes: list[Shape] = [
        (count, *size) for count in dict.fromkeys(one[1] for one in kernels[:2]) for size in _PICTURES
    ]
    if not sizes:
        # A single number fits almost anything, by broadcasting, so it is tried last.
        widths = dict.fromkeys(width for array in arrays for width in reversed(array.shape) if width > 1)
        sizes = [(width,) for width in list(widths)[:_MOST_WIDTHS]]
    groups = [list(shapes) for shapes in zip(*map(forms_of, sizes), strict=True)]
    return groups + [[(1, 1)], [(1,)]] * (not kernels)


def searched_shapes() -> list[list[Shape]]:
    """For a program that takes its input apart, or adds to it, before the first layer."""
    return [[(1, width) for width in range(2, _WIDEST_SEARCHED)]]
