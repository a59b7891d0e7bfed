"""Decides which demonstrations belong to a GP."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from rollscope.checkpoints.card import Companion, Need
from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.files.archives import member_names
from rollscope.files.bundle import File, nearest
from rollscope.files.damage import reading
from rollscope.files.signatures import kind_of, refuse_placeholder
from rollscope.formats.gp.demonstrations import Demonstrations, read_demonstrations
from rollscope.formats.gp.model import LatentGP
from rollscope.formats.gp.names import SUBSET

KIND = "demonstrations"
_USUAL_SUFFIXES = (".npy", ".npz", ".pkl", ".pickle")


@dataclass(frozen=True)
class Candidate:
    file: File
    data: Demonstrations | None
    problem: str = ""
    """Why there is no data."""

    def fits(self, model: LatentGP) -> bool:
        return self.data is not None and self.data.sizes == (
            model.inputs or self.data.sizes[0],
            model.actions,
        )

    @property
    def companion(self) -> Companion:
        summary = self.data.summary if self.data else self.problem
        return Companion(KIND, str(self.file), summary, exclusive=self.file.name.name.lower() == SUBSET)


def candidates(files: Iterable[File]) -> list[Candidate]:
    found = []
    for file in files:
        try:
            if data := read_demonstrations(file):
                found.append(Candidate(file, data))
            elif file.name.name.lower() == SUBSET:
                found.append(Candidate(file, None, f"{file} holds no observations and actions. Remove it."))
            elif file.name.suffix.lower() in _USUAL_SUFFIXES:
                refuse_placeholder(file)
                with reading(file.name):
                    if kind_of(file) == "zip" and not member_names(file.location):
                        raise EOFError
        except BadInput as error:
            if file.name.suffix.lower() in _USUAL_SUFFIXES:
                found.append(Candidate(file, None, str(error)))
    return found


def belonging(model: LatentGP, name: PurePosixPath, offered: list[Candidate]) -> list[File]:
    """The nearest files that fit or, so that the card can say what is wrong, the nearest that do not."""
    if model.inducing is not None:
        return []
    subsets = [one.file for one in offered if _is_subset(one, name)]
    fitting = [one.file for one in offered if one.fits(model)]
    return [*subsets, *nearest(fitting or [one.file for one in offered], name)]


def choose(
    model: LatentGP, name: PurePosixPath, offered: list[Candidate], questions: Questions
) -> Candidate | Need | None:
    """None while the user has yet to choose among several."""
    subset = next((one for one in offered if _is_subset(one, name)), None)
    if subset is not None and subset.data is None:
        return Need(KIND, f"{name.name} was trained on the {SUBSET} beside it. {subset.problem}")
    fitting = sorted((one for one in offered if one.fits(model)), key=lambda one: one is not subset)
    distinct: dict[str, Candidate] = {}
    for one in fitting:
        distinct.setdefault(one.file.sha256() if len(fitting) > 1 else "", one)
    if not distinct:
        return _need(model, name, offered)
    if len(distinct) == 1:
        return fitting[0]
    short = len({one.file.name.name for one in distinct.values()}) == len(distinct)
    by_name = {one.file.name.name if short else str(one.file): one for one in distinct.values()}
    answer = questions.ask(
        KIND,
        "Several files of demonstrations fit this GP, and it needs the one that it was trained on.",
        list(by_name),
        default=next(iter(by_name)) if fitting[0] is subset else None,
        origin="the subset saved by training",
    )
    return by_name.get(answer or "")


def _is_subset(candidate: Candidate, name: PurePosixPath) -> bool:
    return candidate.file.name.parent == name.parent and candidate.file.name.name.lower() == SUBSET


def _need(model: LatentGP, name: PurePosixPath, offered: list[Candidate]) -> Need:
    wanted = f"{model.actions} actions"
    wanted = f"{model.inputs} observations and {wanted}" if model.inputs else wanted
    misfits = [
        f" {one.file} does not fit: it has {one.data.sizes[0]} observations and {one.data.sizes[1]} actions."
        if one.data
        else f" {one.problem}"
        for one in offered[:3]
    ]
    return Need(
        KIND,
        f"{name.name} is an exact Gaussian process, which acts from the demonstrations it was trained on."
        f"{''.join(misfits)} Add its demonstrations (.npy, .npz or .pickle, with {wanted} a step).",
    )
