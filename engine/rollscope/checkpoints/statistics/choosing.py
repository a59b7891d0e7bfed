"""Settles which statistics a policy gets, for the formats whose own files say nothing about them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card, Doubt, Need
from rollscope.checkpoints.format import Inputs, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import PREPARED
from rollscope.checkpoints.statistics.files import Offer
from rollscope.checkpoints.statistics.moments import HOW_TO_SAVE, Statistics, words_of
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, File
from rollscope.policies.layers import Normalise
from rollscope.policies.normalised import behind
from rollscope.policies.protocol import Policy, Setup

KIND = "statistics"
_HELP = "Which file of statistics normalised this policy's observations in training, if any did?"
_POLICY = re.compile(r"\b(actor|policy|agent|model|weights)\b")
_MOMENTS = re.compile(
    r"\b((obs|observations?|states?|running|vec) ?)?(rms|stats|statistics|scaler|normali[sz](er?|ation))\b"
)
SKIPPED = "It was played without its observation statistics"


def by_name(offers: Sequence[Offer]) -> dict[str, Offer]:
    short = [offer.files[0].name.name for offer in offers]
    return {
        name if short.count(name) == 1 else str(offer.files[0]): offer
        for name, offer in zip(short, offers, strict=True)
    }


def ask_which(usable: Iterable[str], default: str | None, questions: Questions) -> str | None:
    return questions.ask("statistics", _HELP, [*usable, "none"], default=default, origin="the files")


def ask_if_required(questions: Questions, default: str = "required", origin: str = "the files") -> str:
    """Where there are none to choose from."""
    return questions.choose("statistics", _HELP, ["required", "none"], default, origin)


def missing(message: str) -> Need:
    return Need(KIND, f"{message} If it was trained on raw observations, set statistics=none.")


def skipped(name: str) -> Notice:
    return Notice(
        "statistics-skipped", f"{name} ran without observation statistics, as you chose. It may need them."
    )


def with_statistics(
    reading: Reading, bundle: Bundle, offers: Sequence[Offer], questions: Questions
) -> Reading:
    inputs = reading.inputs
    card, name = reading.card, inputs.model.name.name if inputs.model else "The policy"
    own = [file for offer in offers for file in offer.files if not bundle.is_contested(file)]
    fitted = (_fitted(offer, card.observations) for offer in (*filter(None, [inputs.within]), *offers))
    # What cannot serve this policy matters only if it was clearly meant to.
    offers = [one for one in fitted if one and (one.statistics or not bundle.is_contested(one.files[0]))]
    kept = {file for offer in offers for file in offer.files}
    card = replace(card, unused=tuple(file.name.name for file in own if file not in kept))
    if not offers and (not inputs.required or inputs.normalises_itself):
        return replace(reading, card=card)
    usable = by_name([offer for offer in offers if offer.statistics])
    default = _default(usable, bundle, inputs) if usable else "required"
    answer = ask_which(usable, default, questions) if usable else ask_if_required(questions)

    if answer is None:
        return Reading(replace(card, normalisation="not chosen yet"), reading.build)
    if answer == "required":
        need = missing(
            offers[0].problem if offers else f"{inputs.required} Add its statistics. {HOW_TO_SAVE}"
        )
        return Reading(
            replace(card, normalisation="statistics missing", needs=(*card.needs, need)), reading.build
        )
    if answer == "none":
        if default not in (None, "none"):
            card = replace(card, warnings=(*card.warnings, skipped(name)), departure=SKIPPED)
        return Reading(card, reading.build)

    statistics = usable[answer].statistics
    assert statistics is not None
    if statistics.saved is None:
        statistics = replace(statistics, clip=_ask_clip(min(statistics.clip, inputs.clip), questions))
    if statistics.of_actions:
        help = (
            f"{statistics.name} also has {statistics.of_actions}. If the network's outputs must be scaled by "
            "it, export the policy to ONNX with that step. Otherwise confirm that it plays no part."
        )
        questions.confirm("unused_weights", help, "ignore")
    # Nothing shows whether the weights were rewritten to take raw observations, so a run tries that too.
    is_assumed = not (questions.answered("statistics") or inputs.required or usable[answer] is inputs.within)

    def build(setup: Setup) -> Policy:
        return behind(_normalisers(statistics, setup.observation_space), reading.build(setup))

    return Reading(_using(card, statistics, is_assumed), build)


def _using(card: Card, statistics: Statistics, is_assumed: bool) -> Card:
    doubt = Doubt(
        "The statistics may be from another run or step, or the network may apply them itself.",
        "Add the ones that were saved with this policy, or go without (--set statistics=none).",
        instead="statistics=none" if is_assumed else "",
    )
    others = (one for one in card.doubts if one != PREPARED)
    return replace(card, normalisation=statistics.summary, doubts=(doubt, *others))


def _ask_clip(default: float, questions: Questions) -> float:
    help = "The size at which normalised observations are clipped, or inf if they are not."
    return questions.number("clip", help, default, 1, math.inf)


def _fitted(offer: Offer, observations: Layout | None) -> Offer | None:
    """None for what is of no concern to this policy."""
    statistics = offer.statistics
    if statistics is None:
        return offer if offer.is_meant or (observations and observations.width == offer.width) else None
    if not statistics.moments:
        return None
    # `VecNormalize` may leave some keys of a dictionary alone.
    if (
        observations is None
        or statistics.width == observations.width
        or (None not in statistics.moments and statistics.width < observations.width)
    ):
        return offer
    # As for a policy that also takes the time, or several frames.
    is_close = abs(observations.width - statistics.width) <= 2 or observations.width % statistics.width == 0
    if not offer.is_meant and not (is_close and statistics.width > 1):
        return None
    problem = (
        f"{statistics.name} holds statistics of {statistics.width} observations, but the policy takes "
        f"{observations.width}. Add the ones that were saved with this policy."
    )
    return Offer(offer.files, None, problem)


def _default(usable: Mapping[str, Offer], bundle: Bundle, inputs: Inputs) -> str | None:
    """The only statistics that can be this policy's. None leaves the choice to the user."""
    numbers = _numbers(inputs.model) if inputs.model else []
    named = {name: _numbers(offer.files[0]) for name, offer in usable.items()}
    own = [name for name, its in named.items() if its and its == numbers] or [
        name for name, its in named.items() if its and its == numbers[-len(its) :]
    ]
    if len(own) != 1 and inputs.model and (run := _run_of(inputs.model, _POLICY)):
        own = [name for name, offer in usable.items() if _run_of(offer.files[0], _MOMENTS) == run] or own
    # A file with other numbers in its name is of another step or seed.
    if not own and len(usable) == 1 and inputs.is_latest and not (numbers and any(named.values())):
        own = [name for name, offer in usable.items() if not bundle.is_contested(offer.files[0])]
    statistics = usable[own[0]].statistics if len(own) == 1 else None
    if statistics is None:
        return None
    return {"apply": own[0], "inside": "none", "ask": None}[inputs.fit(statistics)]


def _run_of(file: File, role: re.Pattern[str]) -> list[str]:
    """What `walker_best_actor` and `walker_best_rms` have in common."""
    return role.sub("", " ".join(words_of(file.name.stem)), count=1).split()


def _numbers(file: File) -> list[int]:
    return [int(one) for one in re.findall(r"(?<![v\d])\d{1,15}", file.name.stem.lower())]


def _normalisers(statistics: Statistics, space: Space[Any]) -> dict[Any, Normalise]:
    parts: dict[Any, Space[Any]] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    widths = {key: Layout.of(part).width for key, part in parts.items()}
    moments = {key: np.reshape(pair, (2, -1)) for key, pair in statistics.moments.items()}
    if None in moments and None not in parts and statistics.width == sum(widths.values()):
        # They are of the flattened dictionary.
        pieces = np.split(moments[None], np.cumsum(list(widths.values()))[:-1], axis=1)
        moments = dict(zip(parts, pieces, strict=True))
    normalisers = {}
    for key, pair in moments.items():
        if not isinstance(part := parts.get(key), spaces.Box) or widths[key] != pair.shape[1]:
            raise BadInput(
                f"{statistics.name} does not fit the environment's observations, {Layout.of(space)}. Add the "
                "statistics that were saved with this policy or, if it was trained without, set "
                "statistics=none."
            )
        mean, deviation = pair.reshape(2, 1, *part.shape)
        normalisers[key] = Normalise(mean, deviation, statistics.clip)
    return normalisers
