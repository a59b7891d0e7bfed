"""The user's checkpoints: adding them, completing them and answering their questions."""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from rollscope.checkpoints.card import EDITION, Card
from rollscope.checkpoints.checkpoint import Checkpoint, Findings, companions_of, find, gather_with_companions
from rollscope.checkpoints.extras import extras_among, extras_of
from rollscope.checkpoints.format import Format
from rollscope.checkpoints.naming import distinguishing_names, fitted, says_more, short_name
from rollscope.checkpoints.permission import NO_CODE, Code, needs_code
from rollscope.checkpoints.registry import format_named
from rollscope.checkpoints.statistics.choosing import KIND as STATISTICS
from rollscope.checkpoints.statistics.files import offers
from rollscope.curves import Curves, find_curves
from rollscope.curves.finding import is_named_as_log
from rollscope.errors import BadInput
from rollscope.files import hub
from rollscope.files.bundle import Bundle, File, bundle_of
from rollscope.files.damage import reading
from rollscope.files.links import Allowed
from rollscope.jobs.planning import paths_on_disk
from rollscope.store.blobs import Source, is_intact
from rollscope.store.folder import Store
from rollscope.store.library import EXAMPLE, Entry, Log, SharedFile
from rollscope.store.runs import SWEEP_OF
from rollscope.workspace.own_code import apart_from_uploads, first_formats, picked_by_function
from rollscope.workspace.refusals import offering_code


@dataclass(frozen=True)
class Added:
    """What came of an upload."""

    entries: tuple[Entry, ...] = ()
    known: int = 0
    """How many of the entries were in the library already."""
    shared: tuple[str, ...] = ()
    """The names of companions that came without a checkpoint."""
    completed: tuple[Entry, ...] = ()
    """Earlier entries that got a file that they lacked."""
    logs: tuple[Log, ...] = ()
    problems: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    """The files that play no part."""
    attached: Entry | None = None
    """The entry that got all of the files."""


class Library:
    def __init__(self, store: Store) -> None:
        self._store, rows = store, store.library
        self.get, self.has, self.entries = rows.get, rows.has, rows.entries
        self.logs, self.shared_files, self.remember_env = rows.logs, rows.shared_files, rows.remember_env
        self.revision, self.each, self.lines = rows.revision, rows.each, rows.lines

    def add_files(self, named: Mapping[str, Path], waiting: str | None = None) -> Added:
        bundle = bundle_of(named)
        with offering_code(lambda: bundle, "upload"):
            return self.add(bundle, waiting=waiting)

    def add_path(
        self, path: Path, allowed: Allowed, waiting: str | None = None, code: Code = NO_CODE
    ) -> Added:
        """The only way into the library on which the operator's `code` applies."""
        if code:
            allowed = apart_from_uploads(allowed, self._store.folder)
            if not allowed(path):
                raise BadInput(
                    f"{path} is among Rollscope's own files, which include uploads, so no code loads it. "
                    "Choose the original."
                )
        if code.function:
            return self._add_found(picked_by_function(code.function, path, allowed), Bundle(()), (str(path),))
        bundle = gather_with_companions([path], allowed)
        with offering_code(lambda: bundle, "root", code):
            return self.add(bundle, (str(path),), waiting, first_formats(code))

    def add_from_hub(self, name: str, most_bytes: int, anonymous: bool) -> Added:
        with TemporaryDirectory(dir=self._store.cache) as scratch:
            folder = hub.download(name, Path(scratch), most_bytes, companions_of, anonymous=anonymous)
            bundle = gather_with_companions([folder], lambda path: path.is_relative_to(scratch))
            with offering_code(lambda: bundle, "hub"):
                return self.add(replace(bundle, origin=""), given=(name,))

    def add(
        self,
        bundle: Bundle,
        given: tuple[str, ...] = (),
        waiting: str | None = None,
        first: Sequence[Format] = (),
    ) -> Added:
        """Everything of use in the bundle. `given` is the path of a bundle that lies on this machine.

        Statistics and settings that come without a checkpoint go to the entry `waiting`.
        """
        try:
            findings = find(bundle, first)
        except BadInput:
            companions = [*extras_among(bundle), *bundle.named("*.yaml", "*.yml")]
            if waiting and not all(map(is_named_as_log, companions)):
                return Added(attached=self.attach(waiting, bundle))
            if logs := self._add_logs(bundle):
                return Added(logs=logs)
            raise
        return self._add_found(findings, bundle, given, waiting)

    def _add_found(
        self, findings: Findings, bundle: Bundle, given: tuple[str, ...], waiting: str | None = None
    ) -> Added:
        entries, known, problems = [], 0, list(findings.problems)
        paths = [checkpoint.hint for checkpoint in findings.checkpoints]
        for checkpoint, name in zip(findings.checkpoints, distinguishing_names(paths), strict=True):
            where = given and (given if len(paths) == 1 else paths_on_disk(checkpoint))
            try:
                entry, new = self.keep(self._completed(replace(checkpoint, given=where)), name)
                if not new and len(paths) > 1:
                    entry = self._named_like_its_peers(entry, fitted(name, entry.card))
            except BadInput as error:
                problems.append(str(error))
                continue
            entries.append(entry)
            known += not new
        if findings.checkpoints and not entries:
            raise BadInput(problems[-1])
        with self._store.blobs.lock:
            for format, companion in findings.loose:
                if file := bundle.get(companion.file):
                    self._store.library.share(format, companion, self._store.blobs.put(file))
        shared = tuple(PurePosixPath(companion.file).name for _, companion in findings.loose)
        return Added(
            tuple(entries),
            known,
            shared,
            self._complete_waiting(waiting),
            (),
            tuple(problems),
            findings.unused,
        )

    def keep(
        self, checkpoint: Checkpoint, name: str | None = None, tags: Sequence[str] = ()
    ) -> tuple[Entry, bool]:
        """The checkpoint's entry, and whether it is new."""
        card, store = checkpoint.card, self._store
        with store.blobs.lock:
            source = store.blobs.store(checkpoint)
            # An entry goes by the files that it really has, or it would stand in for one that has more.
            source = replace(source, sorting=replace(source.sorting, part_of=""))
            self._share_companions(checkpoint, source)
            name = fitted(name or short_name(checkpoint.hint), card)
            return store.library.add(
                _identity(checkpoint, source.hash), self._apart(name, card), source, card, tags
            )

    def label(self, id: str, name: str, tags: Sequence[str]) -> Entry:
        """The runs and batches that were named after the checkpoint follow a new name."""
        store, name = self._store, " ".join(name.split())
        if not name:
            raise BadInput("A checkpoint needs a name.")
        with store.database.transaction():
            old = store.library.get(id).name
            if name != old and name.casefold() in map(str.casefold, store.library.names() - {old}):
                raise BadInput(f"Another checkpoint is called {name} already. Choose another name.")
            store.library.label(id, name, tags)
            for run in store.runs.of_checkpoint(id) if name != old else ():
                if run.name == old or run.name.startswith((f"{old} @ ", f"{old} (fresh seeds)")):
                    store.runs.edit(run.id, name=name + run.name.removeprefix(old))
                    if (batch := store.runs.batch(run.batch)) and batch.name in (old, SWEEP_OF + old):
                        store.runs.edit(batch.id, name=batch.name.removesuffix(old) + name)
        return store.library.get(id)

    def tag(self, ids: Sequence[str], tags: Sequence[str], remove: bool = False) -> list[Entry]:
        """Gives checkpoints these tags beside their own, or takes them away, in whatever case they have."""
        named = {tag.casefold(): tag for text in tags for tag in map(str.strip, text.split(",")) if tag}
        if not named:
            raise BadInput("Give at least one tag.")
        with self._store.database.transaction():
            for entry in map(self.get, ids):
                kept = [tag for tag in entry.tags if tag.casefold() not in named]
                self._store.library.label(entry.id, entry.name, kept if remove else [*kept, *named.values()])
        return list(map(self.get, ids))

    def _named_like_its_peers(self, entry: Entry, name: str) -> Entry:
        """One that came alone before was named without its folder, which tells its method."""
        if EXAMPLE not in entry.tags and says_more(name, entry.name, entry.source.hint):
            with contextlib.suppress(BadInput):
                return self.label(entry.id, name, entry.tags)
        return entry

    def _apart(self, name: str, card: Card) -> str:
        """From a namesake on another task it differs by its task, so that both stay one method."""
        if not card.env or (namesake := self._store.library.named(name)) is None:
            return name
        other = namesake.card.env
        return f"{name}/{card.env.id}" if other and other.id != card.env.id else name

    def playable(self) -> Iterator[Entry]:
        return (entry for entry in self.each() if not entry.card.blockers)

    def checkpoint(self, id: str) -> Checkpoint:
        return self._store.blobs.checkpoint(self._store.library.get(id).source)

    def answer(self, id: str, answers: Mapping[str, str | None]) -> Entry:
        """None takes an answer back."""
        checkpoint = self.checkpoint(id)
        merged = {key: value for key, value in {**checkpoint.answers, **answers}.items() if value is not None}
        try:
            return self.revise(id, replace(checkpoint, answers=merged))
        except BadInput:
            # An earlier answer may not apply any more, as a planner's size once the planner is off.
            kept = {key: value for key, value in merged.items() if key in answers}
            if kept == merged:
                raise
            return self.revise(id, replace(checkpoint, answers=kept))

    def current(self, entry: Entry) -> Entry:
        """With its files read again, if an earlier release described them."""
        if entry.card.edition < EDITION:
            with contextlib.suppress(BadInput):
                return self.revise(entry.id, self.checkpoint(entry.id))
        return entry

    def sharing_question(self, id: str, key: str) -> list[Entry]:
        """The other entries of the same format and spaces for which the same question is open."""
        entry = self._store.library.get(id)
        kind = entry.source.format, entry.card.observations
        return [
            other
            for other in self._store.library.each()
            if other.id != id and (other.source.format, other.card.observations) == kind
            if any(one.key == key and one.value is None for one in other.card.settings)
        ]

    def attach(self, id: str, files: Bundle) -> Entry:
        """Adds files that a checkpoint lacks. Statistics replace those that it had, if they fit."""
        checkpoint = before = self.checkpoint(id)
        if other := _other_checkpoint(checkpoint, files):
            raise BadInput(f"{short_name(other.path)} is a checkpoint of its own. Add it outside this card.")
        brings_statistics = bool(offers(files))
        if brings_statistics:
            checkpoint = _without_statistics(checkpoint)
        revised = _with_files(checkpoint, files)
        if brings_statistics and (unmet := [need for need in revised.card.needs if need.kind == STATISTICS]):
            raise BadInput(unmet[0].message)
        if revised.card == checkpoint.card:
            wanted = " ".join(need.message for need in before.card.needs)
            raise BadInput(f"These files add nothing to {short_name(checkpoint.path)}. {wanted}".strip())
        return self.revise(id, revised)

    def shared_for(self, entry: Entry) -> list[SharedFile]:
        kinds = {need.kind for need in entry.card.needs} | {one.kind for one in entry.card.companions}
        files = self._store.library.shared_files()
        return [file for file in files if file.format == entry.source.format and file.kind in kinds]

    def use_shared(self, id: str, hash: str) -> Entry:
        """Pairs a checkpoint with a shared file, in place of the one that it uses now."""
        file = next((one for one in self._store.library.shared_files() if one.hash == hash), None)
        if file is None:
            raise BadInput("That file is no longer in the library. Add it again.")
        revised = self._with_shared(self.checkpoint(id), file)
        if unmet := [need.message for need in revised.card.needs if need.kind == file.kind]:
            raise BadInput(unmet[0])
        return self.revise(id, revised)

    def split(self, id: str, key: str) -> list[Entry]:
        """An entry of its own for each choice of a setting, such as each agent's policy."""
        entry, checkpoint, entries = self._store.library.get(id), self.checkpoint(id), []
        for value in next((one.choices for one in entry.card.settings if one.key == key), ()):
            one = checkpoint.answering({key: value})
            source = replace(entry.source, answers=one.answers)
            identity = f"{_identity(one, source.hash)}:{key}={value}"
            entries.append(
                self._store.library.add(identity, f"{entry.name} · {value}", source, one.card, entry.tags)[0]
            )
        return entries

    def delete(self, id: str) -> None:
        """A checkpoint, log or shared file. Its runs stay, and one under way finishes."""
        self._store.library.remove(id)
        self._store.free_space()

    def curves(self, files: Mapping[str, str]) -> Curves:
        bundle = self._store.blobs.bundle(files)
        return find_curves(bundle.only(file for file in bundle if is_intact(file.location)))

    def revise(self, id: str, checkpoint: Checkpoint) -> Entry:
        """Gives an entry other files or answers, and keeps its name, tags and runs."""
        card, store = checkpoint.card, self._store
        with store.blobs.lock:
            source = store.blobs.store(checkpoint)
            store.library.revise(id, _identity(checkpoint, source.hash), source, card)
            self._share_companions(checkpoint, source)
        return store.library.get(id)

    def _share_companions(self, checkpoint: Checkpoint, source: Source) -> None:
        for companion in checkpoint.card.companions:
            if companion.exclusive:
                # It may have come first, and would fit the next model of the same sizes too.
                self._store.library.remove(source.files[companion.file])
            else:
                self._store.library.share(checkpoint.format, companion, source.files[companion.file])

    def _with_shared(self, checkpoint: Checkpoint, file: SharedFile) -> Checkpoint:
        replaced = {one.file for one in checkpoint.card.companions if one.kind == file.kind}
        rest = checkpoint.bundle.only(one for one in checkpoint.bundle if str(one) not in replaced)
        return _with_files(replace(checkpoint, bundle=rest), self._store.blobs.bundle({file.name: file.hash}))

    def _completed(self, checkpoint: Checkpoint) -> Checkpoint:
        """With the shared file that it lacks, if exactly one fits. Between several the user chooses."""
        for need in checkpoint.card.needs:
            fitting = []
            for file in self._store.library.shared_files():
                if (file.format, file.kind) == (checkpoint.format, need.kind):
                    with contextlib.suppress(BadInput):
                        trial = self._with_shared(checkpoint, file)
                        fitting += [trial] if all(one.kind != need.kind for one in trial.card.needs) else []
            if len(fitting) == 1:
                checkpoint = fitting[0]
        return checkpoint

    def _complete_waiting(self, first: str | None) -> tuple[Entry, ...]:
        completed = []
        waiting = (entry for entry in self._store.library.each() if entry.card.needs)
        for entry in sorted(waiting, key=lambda entry: entry.id != first):
            if self.shared_for(entry):
                before = self.checkpoint(entry.id)
                if (after := self._completed(before)) is not before:
                    completed.append(self.revise(entry.id, after))
        return tuple(completed)

    def _add_logs(self, bundle: Bundle) -> tuple[Log, ...]:
        """One log per folder, since that is how frameworks keep runs apart."""
        found = find_curves(bundle)
        if not found.curves:
            if found.problems:
                raise BadInput(found.problems[0])
            return ()
        folders: dict[PurePosixPath, list[File]] = {}
        for file in found.files:
            # Loose files, and `step:value` files, are each a run of their own; a run's monitors are one.
            alone = not file.name.parent.parts or file.name.suffix.lower() == ".txt"
            own = alone and "monitor" not in file.name.name.lower()
            folders.setdefault(file.name.with_suffix("") if own else file.name.parent, []).append(file)
        names = distinguishing_names([str(PurePosixPath(bundle.origin, folder)) for folder in folders])
        with self._store.blobs.lock:
            return tuple(
                self._store.library.add_log(name, self._store.blobs.put_all(files))
                for name, files in zip(names, folders.values(), strict=True)
            )


def _other_checkpoint(checkpoint: Checkpoint, files: Bundle) -> Checkpoint | None:
    """The checkpoint's own folder may be dropped again, which is told by its weights, the largest file."""
    weights = max(checkpoint.bundle, key=lambda file: file.size).location
    with contextlib.suppress(BadInput):
        for one in find(files).checkpoints:
            if not any(filecmp.cmp(weights, file.location, shallow=False) for file in one.bundle):
                return one
    return None


def _with_files(checkpoint: Checkpoint, files: Bundle) -> Checkpoint:
    """Placed beside the checkpoint, where its format looks first."""
    if needs_code(checkpoint.format):
        raise BadInput(
            f"{short_name(checkpoint.path)} is loaded by code, so it takes no files from elsewhere. Put them "
            "beside it on the server, and add its path again."
        )
    folder = PurePosixPath(checkpoint.path)
    if folder.suffix and (checkpoint.bundle.get(folder) or folder.suffix.lower() == ".zip"):
        folder = folder.parent
    added = {folder / file.name: file for file in files}
    kept = [file for file in checkpoint.bundle if file.name not in added]
    moved = [replace(file, name=name) for name, file in added.items()]
    sorting, names = checkpoint.bundle.sorting, set(map(str, added))
    whole, format = checkpoint.bundle.only([*kept, *moved]), format_named(checkpoint.format)
    extras = extras_among(moved)
    # As if they had come together, a format's own configuration is for it to read.
    if extras and format.extras != "own":
        with contextlib.suppress(BadInput), reading(checkpoint.path):
            claimed = {file for one in format.find(whole) for file in one.files}
            extras = [file for file in extras if file not in claimed]
    sorting = replace(
        sorting,
        extras=tuple(dict.fromkeys([*sorting.extras, *map(str, extras)])),
        contested=tuple(name for name in sorting.contested if name not in names),
    )
    return replace(checkpoint, bundle=replace(whole, sorting=sorting), given=())


def _without_statistics(checkpoint: Checkpoint) -> Checkpoint:
    """A run of several snapshots keeps its files, since each may need other statistics."""
    answers = {key: value for key, value in checkpoint.answers.items() if key not in ("statistics", "clip")}
    bundle = checkpoint.bundle
    old = (
        set()
        if checkpoint.card.snapshots
        else {file for offer in offers(extras_of(bundle)) for file in offer.files}
    )
    return replace(checkpoint, bundle=bundle.only(set(bundle) - old), answers=answers)


def _identity(checkpoint: Checkpoint, content: str) -> str:
    """Equal for the same bytes under any names, unless the names say something, such as the kernel."""
    try:
        settings = (replace(checkpoint, answers={}) if checkpoint.answers else checkpoint).card.settings
    except BadInput:
        settings = checkpoint.card.settings
    from_files: list[object] = [(one.key, one.value) for one in settings]
    from_files += checkpoint.bundle.sorting.programs.items()
    from_files += sorted(checkpoint.card.script_args.items())
    # Code may open whatever lies beside the checkpoint.
    from_files += [("path", checkpoint.hint)] * needs_code(checkpoint.format)
    return hashlib.sha256(json.dumps([checkpoint.format, content, from_files]).encode()).hexdigest()
