"""Walks through a tar with tarfile, which left alone spends any time and memory that a header asks for."""

from __future__ import annotations

import io
import re
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from rollscope.files.links import STAND_IN, points_beside_itself

_MEMBER_HEADER_BYTES = 1 << 20
# Room for the most members that an archive may have, each with a long name and macOS's attributes.
_ALL_HEADER_BYTES = 128 << 20
_GLOBAL_FIELDS = 100
_PAX_RECORD = re.compile(rb"(\d+) [^=]+=")
_LONG_NUMBER = re.compile(rb"\d(?<!\d\d)\d{255}")


def tar_members(stream: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each member's name, how many bytes it unpacks to or skips, and its content if it is a file or link."""
    guard = _Guard(stream)
    with tarfile.open(fileobj=guard, mode="r:", tarinfo=_Member) as tar:  # type: ignore[call-overload]
        while member := tar.next():
            # tarfile would keep every header.
            tar.members.clear()
            if member.size < 0 or tar.offset < member.offset_data:
                raise tarfile.ReadError("a member has a negative size")
            if len(tar.pax_headers) > _GLOBAL_FIELDS:
                raise tarfile.ReadError("the header that all members share is too long")
            size = max(member.offset_data + member.size, tar.offset) - member.offset
            guard.header_bytes = None
            if member.islnk() or (member.issym() and not points_beside_itself(member.linkname)):
                yield member.name, size, io.BytesIO(STAND_IN)
            else:
                yield member.name, size, tar.extractfile(member) if member.isreg() else None
            guard.header_bytes = 0


class _Guard:
    """The stream as tarfile gets it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self.header_bytes: int | None = 0
        """Of the member that is being opened. None while content is read."""
        self.at_pax = False
        self._all_header_bytes = 0

    def read(self, count: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += count
            self._all_header_bytes += count
            too_long = self.header_bytes > _MEMBER_HEADER_BYTES or self._all_header_bytes > _ALL_HEADER_BYTES
            if count < 0 or too_long:
                raise tarfile.ReadError("a header is too long")
        data = self._stream.read(count)
        if self.at_pax:
            self.at_pax = False
            _check_pax(data)
        return data


class _Member(tarfile.TarInfo):
    def _proc_pax(self, tar: Any) -> Any:
        tar.fileobj.at_pax = True
        return super()._proc_pax(tar)  # type: ignore[misc]


def _check_pax(header: bytes) -> None:
    """Before Python 3.11.10, long numbers and overlapping records take quadratic time (CVE-2024-6232)."""
    if _LONG_NUMBER.search(header):
        raise tarfile.ReadError("a header holds an endless number")
    start = 0
    while record := _PAX_RECORD.match(header, start):
        start += int(record[1])
        if start < record.end():
            raise tarfile.ReadError("a header's records overlap")
