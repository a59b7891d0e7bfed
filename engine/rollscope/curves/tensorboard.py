"""Curves from TensorBoard event files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.curves import vocabulary
from rollscope.curves.curve import Curve, Curves, make_curves
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.events import is_event_file, read_scalars

_TUNE_STEPS = tuple(vocabulary.TUNE_PREFIX + name for name in vocabulary.RLLIB_STEPS)
_TAGS = (*(quantity.name for quantity in vocabulary.TAGS), *_TUNE_STEPS)


def read_events(file: File) -> Curves | None:
    if not is_event_file(file):
        return None
    points: dict[str, list[tuple[float, float]]] = {}
    problems = []
    try:
        for scalar in read_scalars(file, _TAGS):
            points.setdefault(scalar.tag, []).append((scalar.step, scalar.value))
    except BadInput as error:
        problems.append(str(error))
    # Tune numbers its events by iteration when a result has no timesteps_total, as on RLlib's new stack.
    sampled = next((dict(points[tag]) for tag in _TUNE_STEPS if tag in points), {})
    series = []
    for quantity in vocabulary.TAGS:
        if quantity.name in points:
            steps, values = np.array(points[quantity.name], np.float64).T
            if sampled and quantity.name.startswith(vocabulary.TUNE_PREFIX):
                logged = np.array([sampled.get(step, np.nan) for step in steps])
                # Values are float32, so an event's own number is the better one where it is the step.
                steps = np.where(np.isclose(logged, steps, rtol=1e-6), steps, logged)
            series.append((quantity, steps, values))
    return Curves(make_curves(file, series), tuple(problems), (file,))


def join_resumed(curves: Sequence[Curve]) -> list[Curve]:
    """Joins the event files that one run wrote into its folder each time that it was resumed.

    A file continues another if it starts in that one's second half or later, and replaces it from there on.
    Files that cover the same steps are different runs, and stay apart.
    """
    runs: dict[object, list[Curve]] = {}
    for curve in sorted(curves, key=lambda curve: curve.steps[0]):
        parts = runs.setdefault((curve.file.parent, curve.metric, curve.source), [])
        if len(parts) == 1 and curve.steps[0] > (parts[0].steps[0] + parts[0].steps[-1]) / 2:
            kept = parts[0].steps < curve.steps[0]
            steps = np.concatenate([parts[0].steps[kept], curve.steps])
            values = np.concatenate([parts[0].values[kept], curve.values])
            parts[0] = replace(parts[0], steps=steps, values=values)
        else:
            parts.append(curve)
    return [curve for parts in runs.values() for curve in parts]
