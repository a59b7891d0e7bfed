"""Finds the checkpoints among a user's files, and reads one."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.arguments.choosing import Makers
from rollscope.checkpoints.card import EDITION, Card, Companion, Recorded
from rollscope.checkpoints.extras import extras_of, share_out, shortened
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.naming import step_in
from rollscope.checkpoints.neighbours import extras_on_disk
from rollscope.checkpoints.permission import require_permission
from rollscope.checkpoints.questions import BY_TRIAL, READING, Questions
from rollscope.checkpoints.records import logged_at
from rollscope.checkpoints.registry import format_named, formats
from rollscope.checkpoints.settings.applying import with_settings
from rollscope.checkpoints.settings.reading import read_settings
from rollscope.checkpoints.sources import sources_of, sources_on_disk
from rollscope.checkpoints.statistics.choosing import with_statistics
from rollscope.checkpoints.statistics.files import offers
from rollscope.checkpoints.unrecognised import damaged_checkpoints, explain_unrecognised
from rollscope.curves.finding import is_named_as_log
from rollscope.envs.spaces import Layout, is_unit_box
from rollscope.errors import BadInput, Notice, did_you_mean
from rollscope.files.bundle import Bundle, File, Sorting, Stated, file_at, gather
from rollscope.files.damage import reading
from rollscope.files.links import Allowed, anywhere, is_file
from rollscope.policies.protocol import Policy, Setup

_FEWEST_STEPS = 1000
_LISTED = 12


BASELINE, BASELINE_PREFIX, BASELINE_KINDS = "baseline", "baseline:", ("random", "zero")
LIVE = "live"
"""The format of a Python object. It has no files, so it lasts only as long as its process."""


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

    @cached_property
    def card(self) -> Card:
        """With what the logs recorded, which only those who show or judge a run need."""
        card, inputs = self._reading.card, self._reading.inputs
        if not card.records and not _has_trials(card):
            card = replace(card, records=_logged(self.bundle, card.step, inputs))
        sorting = self.bundle.sorting
        unused = (*sorting.unused, *card.unused)
        return replace(card, unused=unused, script_args=sorting.script_args, edition=EDITION)

    @property
    def hint(self) -> str:
        """Its path with the known folders above it, from which names and environments are guessed."""
        return str(PurePosixPath(self.bundle.origin, self.path)) if self.bundle else ""

    def answering(self, answers: Mapping[str, str]) -> Checkpoint:
        return replace(self, answers={**self.answers, **answers})

    def among(self, makers: Makers) -> Checkpoint:
        """With the arguments of scripts that were not at hand when it was found."""
        sorting = self.bundle.sorting
        args = sorting.script_args or makers.around(PurePosixPath(self.hint), sorting.stated)
        return (
            replace(self, bundle=replace(self.bundle, sorting=replace(sorting, script_args=args)))
            if args
            else self
        )

    def require_ready(self) -> None:
        require_permission(self.format, self.path)
        if blockers := self._reading.card.blockers:
            raise BadInput(" ".join(blockers))

    def build(self, setup: Setup) -> Policy:
        self.require_ready()
        card, space = self._reading.card, setup.action_space
        card.require_answers(setup.stochastic, Layout.of(space), lambda: is_unit_box(space))
        return self._reading.build(setup)

    @cached_property
    def _reading(self) -> Reading:
        questions = Questions(self.answers)
        with reading(self.path):
            read = _with_extras(format_named(self.format), self.bundle, PurePosixPath(self.path), questions)
            card = replace(read.card, settings=questions.settings)
            card = replace(card, warnings=(*card.warnings, *_of_trial(card)))
            _check_text(card)
        keys = [setting.key for setting in card.settings]
        unknown = [key for key in self.answers if key not in (*keys, READING)]
        # While something is open, the format may not have reached its later questions.
        if unknown and not card.blockers:
            offer = f"Its settings are: {', '.join(keys)}." if keys else "It has none."
            raise BadInput(
                f"{self.path} has no setting {unknown[0]!r}.{did_you_mean(unknown[0], keys)} {offer}"
            )
        return replace(read, card=card)


def _with_extras(format: Format, bundle: Bundle, path: PurePosixPath, questions: Questions) -> Reading:
    if format.extras == "own":
        return format.read(bundle, questions)
    extras = extras_of(bundle)
    read = format.read(bundle.only(set(bundle) - set(extras)), questions)
    inputs = read.inputs
    if format.extras == "all":
        settings = read_settings(extras, path, questions)
        if settings.normalised and not inputs.required:
            source = settings.config.name.name if settings.config else "args.yml"
            inputs = replace(
                inputs, required=f"{source} says that this policy was trained on normalised observations."
            )
        elif settings.is_whole and not inputs.required:
            # RL Zoo's configuration would have said so, and statistics may be left from an earlier run.
            inputs = replace(inputs, fit=lambda statistics: "ask")
        original, observations = bundle.sorting.original, read.card.observations
        if original and observations and observations.width == original.width and not inputs.required:
            required = f"{original.name}, which lies beside it, was trained on normalised observations."
            inputs = replace(inputs, required=required)
        read = replace(read, card=with_settings(read.card, settings), inputs=inputs)
    return replace(with_statistics(read, bundle, offers(extras), questions), inputs=inputs)


def _of_trial(card: Card) -> list[Notice]:
    chosen = ", ".join(f"{one.key}={one.value}" for one in card.settings if one.origin == BY_TRIAL)
    message = (
        f"The files do not say how the policy is played. The reading {chosen} was chosen from a trial on "
        "other seeds, and was not read from them."
    )
    return [Notice("reading-by-trial", message)] if chosen else []


def _has_trials(card: Card) -> bool:
    """Whether the logs describe several policies at once."""
    return any(one.key in ("trial", "policy") and len(one.choices) > 1 for one in card.settings)


def _logged(bundle: Bundle, step: int | None, inputs: Inputs) -> tuple[Recorded, ...]:
    logs = [file for file in bundle if is_named_as_log(file)]
    own = [file for file in logs if not bundle.is_contested(file)]
    if step is not None or inputs.model is None:
        return logged_at(own, step) if step is not None else ()
    # A number in the name is a step if the logs have that step. It may be an epoch, a width or a date.
    named = step_in(inputs.model.name.name) or 0
    at_step = logged_at(logs, named) if named >= _FEWEST_STEPS else ()
    return at_step or (logged_at(own, None) if inputs.is_latest else ())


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
    unused: tuple[str, ...] = ()
    """The files that belong to none of the checkpoints."""


def find(bundle: Bundle, first: Sequence[Format] = ()) -> Findings:
    """Every checkpoint in the bundle, with the formats `first` ahead. Raises if it holds nothing of use."""
    claims: list[tuple[Format, Found]] = []
    problems: list[str] = []
    remaining = offered = bundle
    for format in (*first, *formats()):
        try:
            with reading(_label(bundle)):
                found = format.find(offered)
        except BadInput as error:
            problems.append(str(error))
            continue
        claims += [(format, one) for one in found]
        claimed = {file for one in found for file in one.files}
        remaining = remaining.only(file for file in remaining if file not in claimed)
        owned = {one.path for one in found if format.owns_its_folders}
        offered = offered.only(
            file
            for file in offered
            if file not in claimed and (not owned or owned.isdisjoint(file.name.parents))
        )
    bundles = share_out(bundle, claims) if claims else []
    exports = [one.path for _, one in claims] if any(format.extras == "all" for format, _ in claims) else []
    originals = dict(pair for format in formats() for pair in format.originals(bundle, exports).items())
    checkpoints = []
    sources = sources_of(bundle) if claims else []
    makers = Makers(sources)
    for (format, one), own in zip(claims, bundles, strict=True):
        original = bundle.sorting.original or originals.get(one.path)
        stated = (format.stated(one, bundle, sources) if sources else None) or bundle.sorting.stated
        args = makers.around(PurePosixPath(bundle.origin, one.path), stated) or bundle.sorting.script_args
        unused = tuple(
            name for name in own.sorting.unused if not (_is_source(name, stated) or makers.has_read(name))
        )
        sorting = replace(own.sorting, original=original, stated=stated, unused=unused, script_args=args)
        checkpoints.append(
            Checkpoint(format.name, str(one.path), replace(own, sorting=sorting, sources=tuple))
        )
    remaining = remaining.only(set(remaining).difference(*bundles))
    damaged = damaged_checkpoints(remaining)
    # A damaged file comes first: it is often why a format found only companions.
    problems = [*damaged.values(), *problems]
    if checkpoints:
        names = (file.name for one in checkpoints for file in one.bundle)
        suffixes = {part.suffix.lower() for name in names for part in (name, name.parent)}
        rivals = tuple(text for file, text in damaged.items() if file.name.suffix.lower() in suffixes)
        read = {
            one.bundle.sorting.stated.file: one.bundle.sorting.stated
            for one in checkpoints
            if one.bundle.sorting.stated
        }
        left = [str(file) for file in remaining if file not in damaged and not makers.has_read(str(file))]
        unused = shortened([name for name in left if not any(_is_source(name, one) for one in read.values())])
        return Findings(
            tuple(sorted(checkpoints, key=lambda one: one.path)), (), tuple(problems), rivals, unused
        )
    if len(problems) > len(damaged):
        raise BadInput(problems[0])
    loose = tuple((format.name, companion) for format in formats() for companion in format.loose(bundle))
    if not loose:
        raise BadInput(explain_unrecognised(bundle, formats()))
    if problems:
        raise BadInput(problems[0])
    return Findings((), loose)


def _is_source(name: str, stated: Stated | None) -> bool:
    return stated is not None and f"/{name}".endswith(f"/{stated.file}")


def companions_of(path: Path, allowed: Allowed = anywhere) -> dict[Path, bool]:
    """The files on disk that belong to a path, each with whether another checkpoint may claim it too."""
    own = {companion: False for format in formats() for companion in format.beside(path)}
    found = dict(extras_on_disk(path, allowed, own)) | own
    return {
        companion: is_contested
        for companion, is_contested in found.items()
        if (companion.is_symlink() or is_file(companion)) and allowed(companion.parent)
    }


def gather_with_companions(paths: Sequence[Path], allowed: Allowed = anywhere) -> Bundle:
    """The paths, with the companion files that lie beside them."""
    given = [Path(os.path.normpath(path.expanduser().absolute())) for path in paths]
    beside: dict[Path, bool] = {}
    for path in filter(os.path.exists, given):
        for companion, is_contested in companions_of(path, allowed).items():
            beside[companion] = beside.get(companion, True) and is_contested
    # Statistics that the user named win over those that only lie there.
    if any(offers(file_at(path) for path in given if is_file(path))):
        files = [File(PurePosixPath(path), path) for path in beside if path not in given and is_file(path)]
        for file in (file for offer in offers(files) for file in offer.files):
            del beside[file.location]
    bundle = gather(paths, allowed, sorted(beside))
    doubtful = {str(path) for path, is_contested in beside.items() if is_contested and path not in given}
    contested = tuple(str(file) for file in bundle if str(bundle.full_path(file)) in doubtful)
    originals = (format.original_on_disk(given[0], allowed) for format in formats() if len(given) == 1)
    original = next(filter(None, originals), None)
    sources = partial(sources_on_disk, given[0], allowed)
    return replace(bundle, sorting=Sorting(contested=contested, original=original), sources=sources)


def baseline(name: str) -> Checkpoint:
    kind = name.removeprefix(BASELINE_PREFIX)
    if kind not in BASELINE_KINDS:
        raise BadInput(f"There is no {name}. Use baseline:random or baseline:zero.")
    return Checkpoint(BASELINE, name, Bundle(()), {"actions": kind}, (name,))


def load(
    paths: Sequence[str | os.PathLike[str]],
    answers: Mapping[str, str] | None = None,
    first: Sequence[Format] = (),
) -> Checkpoint:
    """The one checkpoint that the paths make up."""
    given = [os.fspath(path) for path in paths]
    if not given:
        raise BadInput("Give the path of a checkpoint.")
    if len(given) == 1 and given[0].startswith(BASELINE_PREFIX):
        return baseline(given[0]).answering(answers or {})
    findings = find(gather_with_companions([Path(path) for path in given]), first)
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
    found = findings.checkpoints[0]
    # A file that was named with the checkpoint is its own, wherever it lies.
    named = {os.path.normpath(path) for path in typed}
    contested = [
        one for one in found.bundle.sorting.contested if str(Path(found.bundle.origin, one)) not in named
    ]
    bundle = replace(found.bundle, sorting=replace(found.bundle.sorting, contested=tuple(contested)))
    return replace(found, bundle=bundle, answers=dict(answers or {}), given=typed)


def _too_many(checkpoints: Sequence[Checkpoint]) -> str:
    lines = [f"  {PurePosixPath(one.bundle.origin, one.path)}" for one in checkpoints[:_LISTED]]
    if len(checkpoints) > _LISTED:
        lines.append(f"  and {len(checkpoints) - _LISTED} more")
    return "\n".join(
        [
            f"There are {len(checkpoints)} checkpoints here. Give one of them. `rollscope eval` plays them "
            "as a batch, and `rollscope sweep` as one training run:",
            *lines,
        ]
    )


def _label(bundle: Bundle) -> str:
    return os.path.commonpath([str(file) for file in bundle] or [""]) or "The upload"
