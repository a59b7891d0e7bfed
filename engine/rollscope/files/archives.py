"""Unpacks zip and tar archives, recognised by their content."""

from __future__ import annotations

import lzma
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rollscope.errors import BadInput
from rollscope.files import limits

_CLUTTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", "__pycache__"}
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_UTF8_NAMES = 0x800
DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


def clean_name(name: str) -> PurePosixPath:
    """A relative name with forward slashes and composed accents, whichever system wrote it."""
    text = unicodedata.normalize("NFC", name.encode(errors="replace").decode()).replace("\\", "/")
    return PurePosixPath(*(part for part in text.split("/") if part not in ("", ".", "..")))


def is_clutter(name: PurePosixPath) -> bool:
    return not name.parts or name.name.startswith("._") or not _CLUTTER.isdisjoint(name.parts)


def is_torch_zip(members: list[str]) -> bool:
    """`torch.save` writes one folder that holds `data.pkl` and `version`."""
    roots = {member.removesuffix("data.pkl") for member in members if member.endswith("/data.pkl")}
    return any(
        root.count("/") == 1 and (f"{root}version" in members or f"{root}.data/version" in members)
        for root in roots
    )


def is_npz(name: PurePosixPath, members: list[str]) -> bool:
    flat_arrays = bool(members) and all(member.endswith(".npy") for member in members)
    return flat_arrays and name.suffix.lower() != ".zip"


class Unpacker:
    """Writes members into `scratch` under numbers, so that no member's name ever becomes a path."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._members = 0
        self._bytes = 0

    def expand(self, name: PurePosixPath, path: Path, depth: int = 0) -> Iterator[tuple[PurePosixPath, Path]]:
        """The file itself or, for an archive, everything in it.

        A damaged archive stays as it is: it may be a half-written neighbour of a good checkpoint, and if
        nothing else is found, the diagnosis names it.
        """
        try:
            members = self._unpack(name, path, depth)
        except DAMAGED:
            members = None
        if members is None:
            yield name, path
            return
        for member, location in members:
            yield from self.expand(name / member, location, depth + 1)

    def _unpack(self, name: PurePosixPath, path: Path, depth: int) -> list[tuple[PurePosixPath, Path]] | None:
        with path.open("rb") as stream:
            head = stream.read(512)
        if head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as archive:
                if is_torch_zip(archive.namelist()) or is_npz(name, archive.namelist()):
                    return None
                return self._write(name, _zip_members(name, archive), depth)
        if head.startswith(_COMPRESSED) or head[257:262] == b"ustar":
            with tarfile.open(path) as tar:
                return self._write(name, _tar_members(tar), depth)
        return None

    def _write(
        self, name: PurePosixPath, members: Iterator[tuple[str, IO[bytes]]], depth: int
    ) -> list[tuple[PurePosixPath, Path]]:
        if depth >= limits.ARCHIVE_NESTING:
            raise BadInput(f"{name} lies {depth} archives deep. Unpack it and add what is inside.")
        written = []
        for member, source in members:
            self._members += 1
            if self._members > limits.MEMBERS:
                raise BadInput(f"{name} holds more than {limits.MEMBERS:,} files. Pack the checkpoint alone.")
            if is_clutter(clean_name(member)):
                continue
            location = self._scratch / str(self._members)
            with source, location.open("wb") as target:
                while chunk := source.read(1 << 20):
                    self._bytes += len(chunk)
                    if self._bytes > limits.UNPACKED_BYTES:
                        raise BadInput(
                            f"{name} unpacks to more than {limits.UNPACKED_BYTES // limits.GIB} GiB. "
                            "Pack the checkpoint without replay buffers and logs."
                        )
                    target.write(chunk)
            written.append((clean_name(member), location))
        return written


def _zip_members(name: PurePosixPath, archive: zipfile.ZipFile) -> Iterator[tuple[str, IO[bytes]]]:
    for member in archive.infolist():
        if member.flag_bits & 1:
            raise BadInput(f"{name} is protected by a password. Unpack it and add what is inside.")
        if not member.filename.endswith(("/", "\\")) and not stat.S_ISLNK(member.external_attr >> 16):
            yield _zip_name(member), archive.open(member)


def _zip_name(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _UTF8_NAMES:
        return member.filename
    # Finder writes UTF-8 without setting the flag that says so.
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _tar_members(tar: tarfile.TarFile) -> Iterator[tuple[str, IO[bytes]]]:
    for member in tar:
        if member.isreg() and (source := tar.extractfile(member)):
            yield member.name, source
