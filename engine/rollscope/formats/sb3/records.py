"""What training recorded at a model: its own last episodes, and the evaluation at its step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rollscope.checkpoints.card import Recorded
from rollscope.checkpoints.records import RECENT_EPISODES, is_near
from rollscope.errors import BadInput
from rollscope.files.arrays import read_npz
from rollscope.files.bundle import Bundle, nearest
from rollscope.files.damage import reading
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.runs import Zip
from rollscope.stats.agreement import Sample


def with_reward_scale(records: Sequence[Recorded], scale: float) -> tuple[Recorded, ...]:
    """Marks an evaluation that may be of rewards divided by `scale`, as one without a `Monitor` is."""
    trained = next((abs(one.returns.mean) for one in records if one.kind == "training"), None)

    def marked(record: Recorded) -> Recorded:
        # Whether the training episodes lie nearer to the scaled figure, as a ratio.
        may_be_scaled = trained is None or (trained > abs(record.returns.mean) * scale**0.5) == (scale > 1)
        if record.kind == "training" or not may_be_scaled or 0.5 < scale < 2 or not 0 < scale < 1e9:
            return record
        return replace(record, origin=f"{record.origin}, perhaps in normalised rewards", scale=scale)

    return tuple(map(marked, records))


def records_of(model: SavedModel, saved: Zip, bundle: Bundle) -> Iterator[Recorded]:
    """A damaged log must not stop an evaluation, so it counts as missing."""
    logs = nearest(
        (file for file in bundle.named("evaluations.npz") if not bundle.is_contested(file)), saved.path
    )
    if len(logs) == 1 and saved.step:
        with suppress(BadInput), reading(logs[0].name):
            arrays = read_npz(logs[0])
            index = int(np.abs(arrays["timesteps"].ravel() - saved.step).argmin())
            step, sample = int(arrays["timesteps"].ravel()[index]), Sample.of(arrays["results"][index])
            if sample and is_near(step, saved.step):
                # A final model has learnt once more since the evaluation at its last step.
                is_own = step == saved.step and (saved.is_best or saved.numbering)
                origin = f"the evaluation at step {step:,} in {logs[0].name.name}"
                yield Recorded(sample, origin, "own evaluation" if is_own else "evaluation")
    with suppress(BadInput), reading(model.name):
        if sample := Sample.of(model.episode_returns()[-RECENT_EPISODES:]):
            yield Recorded(sample, f"the last training episodes in {model.name}", "training")
