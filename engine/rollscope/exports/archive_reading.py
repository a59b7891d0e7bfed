"""Opens a run archive from anyone, and checks all of it before the store is touched."""

from __future__ import annotations

import json
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.errors import BadInput
from rollscope.exports import archive_format as layout
from rollscope.exports.archive_format import require
from rollscope.files import limits
from rollscope.files.archives import member_names
from rollscope.files.bundle import Bundle, File
from rollscope.rollout.episode import Episode
from rollscope.store.runs import Batch, Run

# zipfile raises RuntimeError for a password, and json its subclass for deep nesting.
_DAMAGE = (ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, BadInput)
_DIAGNOSTICS_BYTES = 64 * 1024**2
_ALL_RECORDS_BYTES = 256 * 1024**2


@dataclass(frozen=True)
class Arrival:
    """A checked run, with its files in a scratch folder."""

    run: Run
    batch: Batch
    folder: Path
    checkpoint: Checkpoint | None
    is_undated: bool = False
    """Version 0.1.0 noted no times of edits, so each counts as made when the run was exported."""

    def episodes(self) -> Iterator[Episode]:
        with (
            (self.folder / "episodes.jsonl").open("rb") as rows,
            (self.folder / "traces.bin").open("rb") as raw,
        ):
            yield from layout.read_episodes(self.run, rows, raw)


def archive_root(path: Path) -> str | None:
    """Where the manifest lies: at the top, or in one folder if a browser unpacked it and it was rezipped."""
    names = (name for name in member_names(path) if name.count("/") <= 1)
    found = [name for name in names if name.rpartition("/")[2] == layout.MANIFEST]
    return min(found, key=len).removesuffix(layout.MANIFEST) if found else None


def unpack(path: Path, scratch: Path, most_bytes: int) -> list[Arrival]:
    if not path.is_file():
        raise BadInput(f"{path} is not a file. Check the path.")
    root = archive_root(path)
    if root is None:
        raise BadInput(
            f"{path.name} is not a run archive, or is cut off. One is made by `rollscope export RUN "
            "--output runs.zip`; a checkpoint goes to `rollscope eval`."
        )
    with _refusing_damage(path):
        archive = zipfile.ZipFile(path)
    with archive:
        members = archive.infolist()
        if len(members) > limits.MEMBERS or sum(one.file_size for one in members) > most_bytes:
            raise BadInput(
                f"{path.name} unpacks to more than {most_bytes / 2**20:,.0f} MiB or {limits.MEMBERS:,} "
                "files. Export fewer runs at a time."
            )
        with _refusing_damage(path):
            contents = _Contents(archive, root, scratch)
            manifest = contents.read(layout.MANIFEST)
            version = dict(json.loads(manifest)).get("format_version", 0)
            require(type(version) is int and version >= 1, "it states no format version")
        if version > layout.VERSION:
            raise BadInput(
                f"{path.name} was written by a newer Rollscope (archive format {version}; this one reads up "
                f"to {layout.VERSION}). Upgrade Rollscope."
            )
        with _refusing_damage(path):
            return contents.arrivals(layout.checked_manifest(manifest))


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = f"{error!s:.200}".rstrip(".") or "it is cut off"
        raise BadInput(f"{path.name} is damaged: {cause}. Nothing was imported. Export it again.") from error


class _Contents:
    """Members are asked for by names made from checked ids, so no name in the zip ever becomes a path."""

    def __init__(self, archive: zipfile.ZipFile, root: str, scratch: Path) -> None:
        self._archive, self._scratch = archive, scratch
        self._members = {one.filename.removeprefix(root): one for one in archive.infolist()}
        self._recordings: dict[str, list[str]] = {}
        for folder, _, name in (member.rpartition("/") for member in self._members):
            if layout.RECORDING.fullmatch(name):
                self._recordings.setdefault(folder, []).append(name)

    def read(self, name: str, most: int = layout.RECORD_BYTES) -> bytes:
        with self._open(name) as stream:
            data = stream.read(most + 1)
        require(len(data) <= most, f"{name} is larger than {most >> 20} MiB")
        return data

    def arrivals(self, manifest: layout.Manifest) -> list[Arrival]:
        batches, found, held = {batch.id: batch for batch in manifest.batches}, [], 0
        for id in manifest.runs:
            record = self.read(f"runs/{id}/run.json")
            held += len(record)
            require(held <= _ALL_RECORDS_BYTES, "its runs' descriptions are too large")
            run = layout.checked_run(record)
            require(run.id == id and run.batch in batches, "a run is not the one that it lists")
            checkpoint = self._checkpoint(run) if id in manifest.with_checkpoint else None
            folder = self._extract(f"runs/{id}/episodes.jsonl").parent
            self._extract(f"runs/{id}/traces.bin")
            arrival = Arrival(run, batches[run.batch], folder, checkpoint)
            seeds = {episode.seed for episode in arrival.episodes()}
            self._extract_recordings(f"runs/{id}/videos", seeds)
            # An active status would make this machine play whatever the archive describes.
            unfinished = run.active or (run.status == "done" and len(seeds) < run.spec.episodes)
            run = replace(run, status="cancelled" if unfinished else run.status, progress=len(seeds))
            if b'"edited"' not in record:
                exported = time.mktime((*self._members[f"runs/{id}/run.json"].date_time, 0, 0, -1))
                edited = dict.fromkeys(layout.EDITABLE, exported)
                run, arrival = (
                    replace(run, edited=edited),
                    replace(arrival, batch=replace(arrival.batch, edited=edited), is_undated=True),
                )
            found.append(replace(arrival, run=run))
        return found

    def _checkpoint(self, run: Run) -> Checkpoint:
        source, files = run.source, []
        require(source.files, "a checkpoint has no files")
        for name, digest in source.files.items():
            file = File(PurePosixPath(name), self._scratch / "files" / digest)
            if not file.location.exists():
                self._extract(f"files/{digest}")
                require(file.sha256() == digest, f"{name} does not match its hash")
            files.append(file)
        bundle = Bundle((), source.origin, source.sorting).only(files)
        return Checkpoint(source.format, source.path, bundle, source.answers, source.given)

    def _extract_recordings(self, folder: str, seeds: set[int]) -> None:
        (self._scratch / folder).mkdir()
        for name in self._recordings.get(folder, ()):
            require(layout.seed_of(name) in seeds, f"{name} is of no episode")
            if name.endswith(".mp4"):
                with self._extract(f"{folder}/{name}").open("rb") as video:
                    require(video.read(8)[4:] == b"ftyp", f"{name} is not an MP4 video")
            else:
                data = self.read(f"{folder}/{name}", _DIAGNOSTICS_BYTES)
                (self._scratch / folder / name).write_bytes(layout.checked_recording(name, data))

    def _extract(self, name: str) -> Path:
        path = self._scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._open(name) as packed, path.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        return path

    def _open(self, name: str) -> IO[bytes]:
        require(name in self._members, f"{name} is missing")
        member = self._members[name]
        # With the other methods, zipfile does not bound how far one read expands.
        known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(known and member.header_offset >= 0, f"{name} is packed in an unknown way")
        return self._archive.open(member)
