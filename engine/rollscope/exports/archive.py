"""Whole runs as a zip, which another Rollscope imports. `archive_format` describes its contents."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rollscope.analysis.result import Result
from rollscope.errors import BadInput, RunFailed
from rollscope.exports import archive_format as layout
from rollscope.exports.archive_reading import Arrival, archive_root, unpack
from rollscope.files import limits
from rollscope.formats.checkpoint import Checkpoint
from rollscope.store.coding import to_json
from rollscope.store.database import new_id
from rollscope.store.folder import Store
from rollscope.store.runs import Batch, Run
from rollscope.workspace import Workspace


def write_archive(results: Iterable[tuple[Store, Result]], path: Path, with_checkpoint: bool) -> None:
    batches: dict[str, Batch] = {}
    ids, carried, written = [], [], set()
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for store, result in results:
            run, batch = result.run, store.runs.batch(store.runs.get(result.run.id).batch)
            if batch is None:
                raise BadInput(f"{run.name} was deleted meanwhile.")
            if batch.id != run.batch:
                batch = replace(batch, id=run.batch, name=run.name, notes="", skipped=())
            # The key names a folder of this machine, and the reasons for skipping may.
            batches[batch.id] = replace(batch, watch_key=None, skipped=batch.skipped * with_checkpoint)
            ids.append(run.id)
            _write_run(archive, store, result, path.with_suffix(".rows"))
            if with_checkpoint and run.source.files and store.blobs.has(run.source):
                carried.append(run.id)
                for file in store.blobs.checkpoint(run.source).bundle:
                    if file.location.name not in written:
                        archive.write(file.location, f"files/{file.location.name}")
                        written.add(file.location.name)
        manifest = layout.Manifest(layout.VERSION, tuple(batches.values()), tuple(ids), tuple(carried))
        archive.writestr(layout.MANIFEST, to_json(manifest))


def _write_run(archive: zipfile.ZipFile, store: Store, result: Result, scratch: Path) -> None:
    run, folder = result.run, f"runs/{result.run.id}"
    archive.writestr(f"{folder}/run.json", to_json(replace(run, checkpoint=None, holder=None, activity="")))
    # A run that is being extended may have stored more than this description of it asks for.
    outcomes = zip(result.outcomes.seeds.tolist(), result.outcomes.errors, strict=True)
    errors = {seed: error for seed, error in outcomes if seed in run.spec.seeds}
    with scratch.open("wb") as rows, archive.open(f"{folder}/traces.bin", "w", force_zip64=True) as traces:
        for seed, error in errors.items():
            episode = store.episodes.get(run.id, seed)
            rows.write(to_json(layout.row_of(episode, error)).encode() + b"\n")
            traces.write(layout.trace_bytes(episode))
    archive.write(scratch, f"{folder}/episodes.jsonl")
    for file in sorted((store.videos / run.id).glob("seed-*")):
        named = layout.RECORDING.fullmatch(file.name)
        if not named or int(named[1]) not in errors:
            continue
        if file.suffix == ".mp4":
            archive.write(file, f"{folder}/videos/{file.name}", zipfile.ZIP_STORED)
            continue
        # Diagnostics that hold NaN would have the whole archive refused, and can be computed again.
        with contextlib.suppress(ValueError):
            checked = layout.checked_recording(file.name, file.read_bytes())
            archive.writestr(f"{folder}/videos/{file.name}", checked)


def is_run_archive(path: Path) -> bool:
    """By content, under any name."""
    return path.is_file() and archive_root(path) is not None


def import_runs(
    workspace: Workspace,
    path: Path,
    *,
    fresh_ids: bool = False,
    most_bytes: int = limits.UNPACKED_BYTES,
    admit: Callable[[Run], None] = lambda run: None,
) -> list[Run]:
    """The archive's runs as the store now has them, whether new or there already. All or nothing.

    With `fresh_ids`, no id of the archive is used. `admit` may refuse a run by raising: opening an episode
    builds the environment with the arguments that the archive states.
    """
    store = workspace.store
    try:
        with tempfile.TemporaryDirectory(prefix="import-", dir=store.cache) as scratch:
            arrivals = unpack(path, Path(scratch), most_bytes)
            for arrival in arrivals:
                admit(arrival.run)
            with store.blobs.lock:
                ids = _store_all(workspace, arrivals, fresh_ids)
    except OSError as error:
        raise RunFailed(
            f"{path.name} could not be imported: {error.strerror}. Check the permissions and the free space."
        ) from error
    return [store.runs.get(id) for id in ids]


def _identity(run: Run) -> str:
    """The same for a run under any id or name, and after more episodes were added to it."""
    source, spec = run.source, run.spec
    answers = sorted(source.answers.items())
    return repr((run.created, source.format, source.hash, answers, spec.env.id, spec.seed, run.step))


def _store_all(workspace: Workspace, arrivals: Sequence[Arrival], fresh_ids: bool) -> list[str]:
    store = workspace.store
    shelved = _shelved(store)
    added: list[str] = []
    try:
        # Before the database is locked, since reading a large checkpoint takes seconds.
        entries = [_keep_checkpoint(workspace, one.run, one.checkpoint) for one in arrivals]
        with store.database.transaction():
            ids = _choose_ids(store, arrivals, fresh_ids)
            for arrival, entry in zip(arrivals, entries, strict=True):
                id = ids[arrival.run.id]
                if not store.runs.has(id):
                    added.append(id)
                    _add_run(store, arrival, ids)
                # Also for a run that came without its checkpoint before.
                if entry and not store.shelf.has(store.runs.get(id).checkpoint or ""):
                    store.runs.update(id, checkpoint=entry, source=arrival.run.source)
    except BaseException:
        for id in added:
            shutil.rmtree(store.videos / id, ignore_errors=True)
        for id in _shelved(store) - shelved:
            store.shelf.remove(id)
        store.free_space()
        raise
    return [ids[arrival.run.id] for arrival in arrivals]


def _shelved(store: Store) -> set[str]:
    return {one.id for one in store.shelf.entries()} | {one.hash for one in store.shelf.shared_files()}


def _choose_ids(store: Store, arrivals: Sequence[Arrival], fresh_ids: bool) -> dict[str, str]:
    """The id here of each run and batch of the archive. A run with more episodes than its twin is new."""
    known = {_identity(run): run for run in store.runs.all()}
    ids: dict[str, str] = {}

    def free(id: str) -> str:
        return new_id() if fresh_ids or store.runs.has(id) else id

    for run in (arrival.run for arrival in arrivals):
        twin = known.get(_identity(run))
        if twin and len(store.episodes.outcomes(twin.id).seeds) >= run.progress:
            ids[run.id], ids[run.batch] = twin.id, twin.batch
        else:
            ids[run.id] = free(run.id)
    for batch in (arrival.batch for arrival in arrivals):
        there = None if fresh_ids else store.runs.batch(batch.id)
        ids.setdefault(batch.id, batch.id if there and there.created == batch.created else free(batch.id))
    return ids


def _add_run(store: Store, arrival: Arrival, ids: Mapping[str, str]) -> None:
    run = arrival.run
    run = replace(run, id=ids[run.id], batch=ids[run.batch], confirms=ids.get(run.confirms or ""))
    if not store.runs.has(run.batch):
        _add_batch(store, replace(arrival.batch, id=run.batch))
    store.runs.add(run)
    for episode in arrival.episodes():
        store.episodes.add(run.id, [episode])
    shutil.rmtree(store.videos / run.id, ignore_errors=True)
    shutil.move(arrival.folder / "videos", store.videos / run.id)


def _add_batch(store: Store, batch: Batch) -> None:
    skipped = json.dumps([vars(one) for one in batch.skipped])
    store.database.insert("batches", **{**vars(batch), "watch_key": None, "skipped": skipped})


def _keep_checkpoint(workspace: Workspace, run: Run, checkpoint: Checkpoint | None) -> str | None:
    """Its entry in the library, without which its files would be cleaned away."""
    if checkpoint is None:
        return None
    try:
        # A copy, since a checkpoint holds on to its weights once it is read.
        return workspace.library.keep(replace(checkpoint), run.name)[0].id
    except BadInput:
        # As when its format comes from a plugin that is not loaded now.
        source = workspace.store.blobs.store(checkpoint)
        identity = f"unread:{source.format}:{source.hash}"
        return workspace.store.shelf.add(identity, run.name, source, run.card)[0].id
