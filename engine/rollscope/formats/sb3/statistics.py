"""`VecNormalize`: whether a model needs its statistics, and which file holds them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import File, nearest
from rollscope.files.pickles import is_pickle, read_pickle
from rollscope.files.records import Record
from rollscope.files.signatures import refuse_placeholder
from rollscope.formats.card import Need
from rollscope.formats.questions import Questions
from rollscope.formats.sb3.model import Model
from rollscope.formats.sb3.observations import Part
from rollscope.formats.sb3.runs import Zip
from rollscope.formats.sb3.zoo import ZooSettings
from rollscope.formats.weights import require_finite

_HELP = "The VecNormalize file that goes with this model, or none if observations were not normalised."


@dataclass(frozen=True)
class Statistics:
    file: File
    moments: Mapping[str | None, tuple[np.ndarray, np.ndarray]]
    """Mean and standard deviation by key. Empty if only rewards were normalised."""
    clip: float
    reward_scale: float
    last_raw_observation: Any

    def for_part(self, part: Part) -> tuple[np.ndarray, np.ndarray, int] | None:
        """The moments in the part's layout, and how many frames were stacked after normalising."""
        if part.key not in self.moments:
            return None
        mean, deviation = self.moments[part.key]
        if part.transposed and mean.shape == part.space.shape:
            mean, deviation = np.moveaxis(mean, 0, -1), np.moveaxis(deviation, 0, -1)
        shape = part.layout.sizes
        if not mean.size or not mean.ndim or mean.shape[:-1] != shape[:-1] or shape[-1] % mean.shape[-1]:
            raise BadInput(
                f"{self.file} normalises observations of shape {mean.shape}, but the model takes {shape}. "
                "Add the statistics that were saved with this model."
            )
        frames = shape[-1] // mean.shape[-1]
        return np.tile(mean, frames), np.tile(deviation, frames), frames


@dataclass(frozen=True)
class Normalisation:
    summary: str
    statistics: Statistics | None = None
    needs: tuple[Need, ...] = ()
    warnings: tuple[Notice, ...] = ()


def read_statistics(file: File) -> Statistics:
    refuse_placeholder(file)
    record = read_pickle(file) if is_pickle(file) else None
    state = record.attributes if isinstance(record, Record) else {}
    if "norm_obs" not in state:
        raise BadInput(f"{file} is not a saved VecNormalize. Add the file that VecNormalize.save() wrote.")
    running = state["obs_rms"] if state["norm_obs"] else {}
    running = running if isinstance(running, dict) else {None: running}
    keys = state.get("norm_obs_keys") if None not in running else None
    epsilon = state["epsilon"]
    moments = {
        key: (np.asarray(one.attributes["mean"]), np.sqrt(np.asarray(one.attributes["var"]) + epsilon))
        for key, one in running.items()
        if keys is None or key in keys
    }
    require_finite({key or "obs_rms": np.stack(pair) for key, pair in moments.items()}, file)
    scale = np.sqrt(state["ret_rms"].attributes["var"] + epsilon) if state.get("norm_reward") else 1.0
    return Statistics(file, moments, float(state["clip_obs"]), float(scale), state.get("old_obs"))


def settle_normalisation(
    model: Model,
    saved: Zip,
    parts: Sequence[Part],
    files: Sequence[File],
    zoo: ZooSettings,
    questions: Questions,
) -> Normalisation:
    # The zip outweighs a configuration that is silent, which may not be Zoo's at all.
    trained = _was_normalised(model, parts) if zoo.normalised is None else zoo.normalised
    if trained is None and zoo.config and not files:
        trained = False
    if not files and not trained:
        return _without_statistics(model, parts) if trained is None else Normalisation("none")

    candidates = _candidates(files, saved)
    names = {_short_name(file, candidates): file for file in candidates}
    own = [name for name, file in names.items() if len(names) == 1 or _saved_together(model, parts, file)]
    default = "none" if trained is False else own[0] if own else None
    if files:
        answer = questions.ask("statistics", _HELP, [*names, "none"], default=default, origin="the files")
    else:
        answer = questions.choose("statistics", _HELP, ["required", "none"], "required", "the files")

    if answer is None:
        return Normalisation("not chosen yet")
    if answer == "required":
        message = (
            f"{model.name} was trained on normalised observations. Add its vecnormalize.pkl. "
            "If VecNormalize scaled only the rewards, set statistics=none."
        )
        return Normalisation("statistics missing", needs=(Need("statistics", message),))
    if answer == "none":
        if trained is False:
            return Normalisation("none (the model was not trained on normalised observations)")
        message = f"{model.name} ran without VecNormalize statistics, as you chose. It may depend on them."
        return Normalisation("none", warnings=(Notice("statistics-skipped", message),))
    return _use(read_statistics(names[answer]), model, saved, parts, trained, zoo.normalised)


def _use(
    statistics: Statistics,
    model: Model,
    saved: Zip,
    parts: Sequence[Part],
    trained: bool | None,
    configured: bool | None,
) -> Normalisation:
    file = statistics.file
    if not statistics.moments:
        if configured:
            raise BadInput(
                f"{file} has no observation statistics, but the run's had. Add the run's own file."
            )
        return Normalisation("rewards only, in training", statistics)
    if not statistics.moments.keys() <= {part.key for part in parts if isinstance(part.space, spaces.Box)}:
        raise BadInput(f"{file} is for other observations than {model.name}. Add the model's own statistics.")
    for part in parts:
        statistics.for_part(part)
    warnings = []
    if not _reproduces(statistics, model, parts) and _step_in_name(file) is None:
        if saved.is_best or saved.numbering:
            message = f"{file.name.name} was not saved together with {model.name}, so its statistics may be "
            warnings.append(Notice("statistics-other-step", message + "from a later point in training."))
        elif not trained:
            message = (
                f"{file.name.name} was applied, but nothing shows that {model.name} was trained with it."
            )
            warnings.append(Notice("statistics-unconfirmed", message))
    elif _step_in_name(file) not in (None, saved.step, (saved.numbering or ("", None))[1]):
        message = f"{model.name} ran with {file.name.name}, which is from another point in training."
        warnings.append(Notice("statistics-other-step", message))
    summary = f"VecNormalize ({file.name.name}), clipped to ±{statistics.clip:g}"
    return Normalisation(summary, statistics, warnings=tuple(warnings))


def _without_statistics(model: Model, parts: Sequence[Part]) -> Normalisation:
    if not any(isinstance(part.space, spaces.Box) for part in parts):
        return Normalisation("none")
    summary = "none found (this zip does not record whether any was used)"
    if not any(part.key == "desired_goal" for part in parts):
        return Normalisation(summary)
    message = (
        f"{model.name} does not record whether its observations were normalised, as is usual for goal tasks. "
        "If training left a vecnormalize.pkl, add it."
    )
    return Normalisation(summary, warnings=(Notice("statistics-unknown", message),))


def _was_normalised(model: Model, parts: Sequence[Part]) -> bool | None:
    """What the zip itself shows, from the last observations of training."""
    last, raw = model.last_observation, model.last_raw_observation
    if last is None:
        return True if raw is not None and not model.off_policy else None
    if raw is None:
        # On-policy algorithms keep a raw observation exactly when they are behind VecNormalize.
        return None if model.off_policy or "_last_original_obs" not in model.data else False
    pairs = [(part, part.of(last), part.of(raw)) for part in parts if isinstance(part.space, spaces.Box)]
    if all(seen.dtype.kind != "f" for _, seen, _ in pairs):
        return False
    if not model.off_policy:
        return True
    # VecNormalize returns float32 in every release that has this attribute.
    is_recent = "_last_episode_starts" in model.data
    if is_recent and all(seen.dtype == before.dtype == np.float64 for _, seen, before in pairs):
        return False
    # Off-policy ones always keep one. Without VecNormalize it is the observation of the step before.
    for part, seen, before in pairs:
        if seen.dtype != before.dtype or seen.shape != before.shape:
            return True
        if _far_outside(seen, part) and not _far_outside(before, part):
            return True
    return None


def _far_outside(batch: np.ndarray, part: Part) -> bool:
    """Some environments overstep their own bounds a little."""
    space = part.space
    assert isinstance(space, spaces.Box)
    low, high = space.low.astype(float), space.high.astype(float)
    slack = (high - low) / 10
    return bool(((batch < low - slack) | (batch > high + slack)).any())


def _step_in_name(file: File) -> int | None:
    match = re.search(r"(\d+)_steps", file.name.name.lower())
    return int(match[1]) if match else None


def _candidates(files: Sequence[File], saved: Zip) -> list[File]:
    """CheckpointCallback's file for this step, else the nearest general ones, else the closest in time."""
    step = saved.numbering[1] if saved.numbering else saved.step or 0
    stepped = {file: at for file in files if (at := _step_in_name(file)) is not None}
    exact = [file for file, at in stepped.items() if at == step]
    general = [file for file in files if file not in stepped]
    closest = sorted(stepped, key=lambda file: abs(stepped[file] - step))[:1]
    return nearest(exact or general or closest, saved.path)


def _short_name(file: File, among: Sequence[File]) -> str:
    return file.name.name if sum(one.name.name == file.name.name for one in among) == 1 else str(file)


def _saved_together(model: Model, parts: Sequence[Part], file: File) -> bool:
    try:
        return _reproduces(read_statistics(file), model, parts)
    except BadInput:
        return False


def _reproduces(statistics: Statistics, model: Model, parts: Sequence[Part]) -> bool:
    """Whether normalising the file's last observation gives the last one that the model saw."""
    raw, last = statistics.last_raw_observation, model.last_observation
    normalised = [part for part in parts if part.key in statistics.moments]
    if not normalised or last is None or not isinstance(raw, type(last)):
        return False
    for part in normalised:
        mean, deviation = statistics.moments[part.key]
        if part.of(raw).shape[1:] != mean.shape:
            return False
        expected = np.clip((part.of(raw) - mean) / deviation, -statistics.clip, statistics.clip)
        newest = part.of(last)[..., -expected.shape[-1] :]
        if newest.shape != expected.shape or not np.allclose(newest, expected, atol=1e-4):
            return False
    return True
