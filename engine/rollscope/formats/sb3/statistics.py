"""Whether a model needs observation statistics, and which file holds them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from rollscope.checkpoints.card import Doubt, Need
from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.reading import Settings
from rollscope.checkpoints.statistics.choosing import (
    KIND,
    SKIPPED,
    ask_if_required,
    ask_which,
    by_name,
    missing,
    skipped,
)
from rollscope.checkpoints.statistics.files import Offer, is_vec_normalize, offers
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, File, nearest
from rollscope.formats.sb3 import companions
from rollscope.formats.sb3.last_observations import was_normalised
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.observations import Part, layout_of
from rollscope.formats.sb3.runs import Zip

_OWN = "Add the statistics that were saved with this model."
_UNKNOWN = Doubt(
    "The model may have been trained behind VecNormalize, which its file does not show.",
    "Add its vecnormalize.pkl.",
    serious=True,
)


@dataclass(frozen=True)
class Normalisation:
    summary: str
    statistics: Statistics | None = None
    needs: tuple[Need, ...] = ()
    warnings: tuple[Notice, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    departure: str = ""


def moments_for(statistics: Statistics, part: Part) -> tuple[np.ndarray, np.ndarray, int] | None:
    """The moments in the part's layout, and how many frames were stacked after normalising."""
    if part.key not in statistics.moments:
        return None
    mean, deviation = statistics.moments[part.key]
    if part.transposed and mean.shape == part.space.shape:
        mean, deviation = np.moveaxis(mean, 0, -1), np.moveaxis(deviation, 0, -1)
    shape = part.layout.sizes
    if not mean.size or not mean.ndim or mean.shape[:-1] != shape[:-1] or shape[-1] % mean.shape[-1]:
        raise BadInput(
            f"{statistics.name} normalises observations of shape {mean.shape}, but the model takes {shape}. "
            f"{_OWN}"
        )
    frames = shape[-1] // mean.shape[-1]
    return np.tile(mean, frames), np.tile(deviation, frames), frames


def settle_normalisation(
    model: SavedModel,
    saved: Zip,
    parts: tuple[Part, ...],
    bundle: Bundle,
    settings: Settings,
    has_record: bool,
    questions: Questions,
) -> Normalisation:
    trained = was_normalised(model, parts)
    # In a configuration that is not Zoo's, `normalize` may be about something else.
    if settings.normalised is not None and (settings.is_whole or trained is not False):
        trained = settings.normalised
    original = bundle.sorting.original
    if saved.is_policy_file and original and original.width == layout_of(parts).width:
        trained = True
    offered = [model.statistics] if model.statistics else _offers(bundle, saved)
    found = [_checked(offer, model, parts) for offer in offered]
    if not any(offer.statistics for offer in found):
        # The nearest do not fit, and the user may have named others.
        general = (file for file in bundle if is_vec_normalize(file) and _step_in_name(file) is None)
        found += [_checked(offer, model, parts) for offer in offers(general)]
    usable = by_name([offer for offer in found if offer.statistics])
    problems = [
        one.problem for one in found if one.problem and one.is_meant and not bundle.is_contested(one.files[0])
    ]
    if not usable and trained is None and not problems:
        if settings.is_whole or not any(isinstance(part.space, spaces.Box) for part in parts):
            return Normalisation("none")
        if saved.is_policy_file:
            return _unrecorded(model)
        return _unknown(model, has_record, questions) if saved.step else Normalisation("none")
    if not usable:
        if trained is False:
            return Normalisation("none")
        message = f"{model.name} was trained on normalised observations. Add its vecnormalize.pkl."
        need = Need(KIND, f"{message} If VecNormalize scaled only the rewards, set statistics=none.")
        if ask_if_required(questions) == "required":
            return Normalisation("statistics missing", needs=(missing(problems[0]) if problems else need,))
        return Normalisation("none", warnings=(skipped(model.name),), departure=SKIPPED)

    own = [name for name, offer in usable.items() if _saved_together(offer, model, saved, parts)]
    (name, only), *others = usable.items()
    # With a record, a run shows whether statistics from another step will do.
    if (
        not others
        and not bundle.is_contested(only.files[0])
        and (has_record or not _is_of_another_step(only, saved))
    ):
        own = [name]
    default = "none" if trained is False else own[0] if own else None
    answer = ask_which(usable, default, questions)
    if answer is None:
        return Normalisation("not chosen yet")
    if answer != "none":
        return _use(usable[answer], model, saved, parts, trained, settings.normalised)
    if trained is False:
        return Normalisation("none (the model was not trained on normalised observations)")
    if trained is None and default is None:
        return Normalisation("none", doubts=(_UNKNOWN,))
    return Normalisation("none", warnings=(skipped(model.name),), departure=SKIPPED)


def _unrecorded(model: SavedModel) -> Normalisation:
    if any("features_extractor.normalize." in key for key in model.weights):
        return Normalisation("inside the network")
    message = (
        f"{model.name} does not show whether it was trained behind VecNormalize, and ran without statistics. "
        "If it was, add its vecnormalize.pkl."
    )
    return Normalisation("none found", warnings=(Notice("statistics-unknown", message),), doubts=(_UNKNOWN,))


def _unknown(model: SavedModel, has_record: bool, questions: Questions) -> Normalisation:
    summary = "none found (this zip does not show whether any was used)"
    unknown = f"{model.name} does not show whether its observations were normalised."
    if ask_if_required(questions, "none" if has_record else "required", "default") == "required":
        return Normalisation(summary, needs=(missing(f"{unknown} If so, add its vecnormalize.pkl."),))
    if questions.answered("statistics"):
        return Normalisation(summary, doubts=(_UNKNOWN,))
    message = f"{unknown} It ran without statistics, and the result was checked against its training record."
    return Normalisation(summary, warnings=(Notice("statistics-unknown", message),), doubts=(_UNKNOWN,))


def _use(
    offer: Offer,
    model: SavedModel,
    saved: Zip,
    parts: Sequence[Part],
    trained: bool | None,
    configured: bool | None,
) -> Normalisation:
    statistics = offer.statistics
    assert statistics is not None
    name = statistics.name
    if not statistics.moments:
        if configured:
            raise BadInput(
                f"{name} has no observation statistics, but the run's had. Add the run's own file."
            )
        return Normalisation("rewards only, in training", statistics)
    if _saved_together(offer, model, saved, parts):
        return Normalisation(statistics.summary, statistics)
    warnings: tuple[Notice, ...] = ()
    if _is_of_another_step(offer, saved):
        cause = (
            f"Nothing shows that {name} was saved together with {model.name}, so its statistics may be from "
            "another point in training."
        )
        fix = (
            "Add the statistics of this step (CheckpointCallback saves them with save_vecnormalize=True), "
            "or evaluate the model that was saved with these."
        )
        warnings = (Notice("statistics-other-step", cause),)
    else:
        cause, fix = f"Nothing shows that {model.name} was trained with {name}.", _OWN
        warnings = () if trained else (Notice("statistics-unconfirmed", cause),)
    return Normalisation(statistics.summary, statistics, (), warnings, (Doubt(cause, fix, serious=True),))


def _step_in_name(file: File) -> int | None:
    match = re.search(r"(\d+)_steps", file.name.name.lower())
    return int(match[1]) if match else None


def _is_of_another_step(offer: Offer, saved: Zip) -> bool:
    """Of statistics that were not saved together with the model."""
    return bool(saved.is_best or saved.numbering or _step_in_name(offer.files[0]) is not None)


def _offers(bundle: Bundle, saved: Zip) -> list[Offer]:
    """CheckpointCallback's file for this step, else the nearest general ones, else the closest in time."""
    files = [file for file in bundle if is_vec_normalize(file)]
    step = saved.numbering[1] if saved.numbering else saved.step or 0
    stepped = {file: at for file in files if (at := _step_in_name(file)) is not None}
    exact = [file for file, at in stepped.items() if at == step]
    general = [file for file in files if file not in stepped]
    closest = sorted(stepped, key=lambda file: abs(stepped[file] - step))[:1]
    others = (
        one for one in bundle if one not in (*files, saved.weights) and not companions.is_zip_member(one)
    )
    return offers(nearest(exact or general or closest, saved.path)) or offers(others)


def _checked(offer: Offer, model: SavedModel, parts: Sequence[Part]) -> Offer:
    """With a problem in place of statistics that are not for this model's spaces."""
    statistics = offer.statistics
    if statistics is None or not statistics.moments:
        return offer
    try:
        if not statistics.moments.keys() <= {
            part.key for part in parts if isinstance(part.space, spaces.Box)
        }:
            raise BadInput(f"{statistics.name} is for other observations than {model.name}. {_OWN}")
        for part in parts:
            moments_for(statistics, part)
        _require_same_spaces(statistics, model, parts)
    except BadInput as error:
        return Offer(offer.files, None, str(error) if offer.is_meant else "")
    return offer


def _require_same_spaces(statistics: Statistics, model: SavedModel, parts: Sequence[Part]) -> None:
    """A `VecNormalize` keeps its environment's spaces. Only a frame stack may lie behind it."""
    saved = statistics.saved or {}
    is_comparable = model.has_spaces and not model.joins_goal
    if not is_comparable or saved.get("observation_space") is None or saved.get("action_space") is None:
        return
    observations, actions = (
        rebuild_space(saved[key], statistics.name) for key in ("observation_space", "action_space")
    )
    fits = actions.shape == model.action_space.shape and getattr(actions, "n", 0) == getattr(
        model.action_space, "n", 0
    )
    for part in (part for part in parts if part.key in statistics.moments):
        own = (
            observations.spaces.get(str(part.key)) if isinstance(observations, spaces.Dict) else observations
        )
        if isinstance(own, spaces.Box) and isinstance(part.space, spaces.Box) and len(own.shape) == 1:
            frames = part.space.shape[-1] // own.shape[0]
            # VecFrameStack has laid its bounds out in both ways.
            stacks = (np.tile(own.high, frames), np.repeat(own.high, frames))
            fits &= any(np.array_equal(high, part.space.high) for high in stacks)
    if not fits:
        raise BadInput(
            f"{statistics.name} is from an environment with other spaces than {model.name}'s. {_OWN}"
        )


def _saved_together(offer: Offer, model: SavedModel, saved: Zip, parts: Sequence[Part]) -> bool:
    if offer.files == (saved.weights,):
        return True
    step = _step_in_name(offer.files[0])
    if step is not None:
        return step in (saved.step, (saved.numbering or ("", None))[1])
    return offer.statistics is not None and _reproduces(offer.statistics, model, parts)


def _reproduces(statistics: Statistics, model: SavedModel, parts: Sequence[Part]) -> bool:
    """Whether normalising the file's last observation gives the last one that the model saw."""
    raw, last = (statistics.saved or {}).get("old_obs"), model.last_observation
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
