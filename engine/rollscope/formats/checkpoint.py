"""Finds the checkpoints among a user's files, and reads one."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from rollscope.errors import BadInput, did_you_mean
from rollscope.files.bundle import Bundle, gather
from rollscope.files.damage import reading
from rollscope.formats import baselines
from rollscope.formats.card import Card, Companion
from rollscope.formats.diagnosis import damaged_checkpoints, explain_unrecognised
from rollscope.formats.format import Reading
from rollscope.formats.questions import Questions
from rollscope.formats.registry import format_named, formats
from rollscope.policy import Policy, Setup

_LISTED = 12


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's files, and the user's answers to what they leave open."""

    format: str
    path: str
    """What the user would call it, relative to `bundle.origin`."""
    bundle: Bundle
    answers: Mapping[str, str] = field(default_factory=dict)
    given: tuple[str, ...] = ()
    """The paths as the user typed them, for the command that repeats a run."""

    @property
    def card(self) -> Card:
        return self._reading.card

    def answering(self, answers: Mapping[str, str]) -> Checkpoint:
        return replace(self, answers={**self.answers, **answers})

    def require_ready(self) -> None:
        if self.card.blockers:
            raise BadInput(" ".join(self.card.blockers))

    def build(self, setup: Setup) -> Policy:
        self.require_ready()
        return self._reading.build(setup)

    @cached_property
    def _reading(self) -> Reading:
        questions = Questions(self.answers)
        with reading(self.path):
            read = format_named(self.format).read(self.bundle, questions)
            card = replace(read.card, settings=questions.settings)
            _check_text(card)
        keys = [setting.key for setting in card.settings]
        unknown = [key for key in self.answers if key not in keys]
        # While something is open, the format may not have reached its later questions.
        if unknown and not card.blockers:
            offer = f"Its settings are: {', '.join(keys)}." if keys else "It has none."
            raise BadInput(
                f"{self.path} has no setting {unknown[0]!r}.{did_you_mean(unknown[0], keys)} {offer}"
            )
        return Reading(card, read.build)


def _check_text(card: Card) -> None:
    """Pickles, JSON and NumPy's strings can hold code points that are no characters, and cannot be stored."""
    try:
        json.dumps(asdict(card), ensure_ascii=False, default=str, skipkeys=True).encode().decode()
    except UnicodeError:
        raise ValueError("its text is damaged") from None


@dataclass(frozen=True)
class Findings:
    checkpoints: tuple[Checkpoint, ...]
    loose: tuple[tuple[str, Companion], ...] = ()
    """Shareable files with their format's name, looked for only where there is no checkpoint."""
    problems: tuple[str, ...] = ()
    """Why a format gave up on files that it recognised, and which of the other files are damaged."""
    rivals: tuple[str, ...] = ()
    """The problems of files that, if sound, might have been the checkpoint that was meant."""


def find(bundle: Bundle) -> Findings:
    """Every checkpoint in the bundle. Raises `BadInput` if it holds nothing of use."""
    checkpoints: list[Checkpoint] = []
    problems: list[str] = []
    remaining = bundle
    for format in formats():
        try:
            with reading(_label(bundle)):
                found = format.find(remaining)
        except BadInput as error:
            problems.append(str(error))
            continue
        checkpoints += [Checkpoint(format.name, str(one.path), bundle.only(one.files)) for one in found]
        claimed = {file for one in found for file in one.files}
        remaining = remaining.only(file for file in remaining if file not in claimed)
    damaged = damaged_checkpoints(remaining)
    # A damaged file comes first: it is often why a format found only companions.
    problems = [*damaged.values(), *problems]
    if checkpoints:
        names = (file.name for one in checkpoints for file in one.bundle)
        suffixes = {part.suffix.lower() for name in names for part in (name, name.parent)}
        rivals = tuple(text for file, text in damaged.items() if file.name.suffix.lower() in suffixes)
        return Findings(tuple(sorted(checkpoints, key=lambda one: one.path)), (), tuple(problems), rivals)
    if len(problems) > len(damaged):
        raise BadInput(problems[0])
    loose = tuple((format.name, companion) for format in formats() for companion in format.loose(bundle))
    if not loose:
        raise BadInput(explain_unrecognised(bundle, formats()))
    if problems:
        raise BadInput(problems[0])
    return Findings((), loose)


def gather_with_companions(paths: Sequence[Path], allowed: Callable[[Path], bool] = lambda _: True) -> Bundle:
    """The paths, with the companion files that their frameworks keep beside them."""
    given = [Path(os.path.normpath(path.expanduser().absolute())) for path in paths]
    beside = {
        companion
        for path in given
        if path.exists()
        for format in formats()
        for companion in format.beside(path)
        if companion.is_file() and allowed(companion)
    }
    return gather([*paths, *sorted(beside)])


def baseline(name: str) -> Checkpoint:
    kind = name.removeprefix(baselines.PREFIX)
    if kind not in baselines.KINDS:
        raise BadInput(f"There is no {name}. Use baseline:random or baseline:zero.")
    return Checkpoint(baselines.FORMAT.name, name, Bundle(()), {"actions": kind}, (name,))


def load(paths: Sequence[str | os.PathLike[str]], answers: Mapping[str, str] | None = None) -> Checkpoint:
    """The one checkpoint that the paths make up."""
    given = [os.fspath(path) for path in paths]
    if not given:
        raise BadInput("Give the path of a checkpoint.")
    if len(given) == 1 and given[0].startswith(baselines.PREFIX):
        return baseline(given[0]).answering(answers or {})
    findings = find(gather_with_companions([Path(path) for path in given]))
    if not findings.checkpoints:
        companion = findings.loose[0][1]
        raise BadInput(
            f"{companion.file} holds {companion.kind} ({companion.summary}), but no policy. "
            "Add the checkpoint that goes with it."
        )
    if len(findings.checkpoints) > 1:
        raise BadInput(_too_many(findings.checkpoints))
    if findings.rivals:
        raise BadInput(f"{findings.rivals[0]} To use the sound checkpoint instead, give only its own files.")
    typed = tuple(str(Path(path).expanduser().absolute()) for path in given)
    return replace(findings.checkpoints[0], answers=dict(answers or {}), given=typed)


def _too_many(checkpoints: Sequence[Checkpoint]) -> str:
    lines = [f"  {PurePosixPath(one.bundle.origin, one.path)}" for one in checkpoints[:_LISTED]]
    if len(checkpoints) > _LISTED:
        lines.append(f"  and {len(checkpoints) - _LISTED} more")
    return "\n".join(
        [
            f"There are {len(checkpoints)} checkpoints here. Give one of them, or use `rollscope sweep`:",
            *lines,
        ]
    )


def _label(bundle: Bundle) -> str:
    return os.path.commonpath([str(file) for file in bundle] or [""]) or "The upload"
