"""Files on their way in from a browser.

They have a route of their own because Gradio's upload drops the folders from a file's name, and serves
whatever it has received to anyone who has the address.
"""

from __future__ import annotations

import errno
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File, create_form_parser

from rollscope.errors import BadInput, RunFailed
from rollscope.workspace import limits
from rollscope_dashboard.access.transit import clear_older_than
from rollscope_dashboard.access.visit import Visit

_ABANDONED_AFTER_S = 6 * 3600
_LONGEST_HEADER = 4 * 4096  # The longest path, in which escaping triples each byte.


@asynccontextmanager
async def received(visit: Visit, request: Request) -> AsyncIterator[dict[str, Path]]:
    """The files of a multipart form, each under the relative path that is its field's name, until the end."""
    allowance = await run_in_threadpool(visit.site.upload_allowance, visit.workspace)
    files: list[tuple[str, Path]] = []

    def keep(file: File) -> None:
        """Closed at once. Starlette's own reader would hold thousands of files open, or in memory."""
        if len(files) == limits.MEMBERS:
            raise BadInput(
                f"There are more than {limits.MEMBERS:,} files. Choose the folder of one experiment."
            )
        if file.in_memory:
            file.flush_to_disk()
        file.close()
        files.append(
            (unquote(os.fsdecode(file.field_name or b"")), Path(os.fsdecode(file.actual_file_name or b"")))
        )

    try:
        folder, size = visit.workspace.transit / "uploads", 0
        folder.mkdir(parents=True, exist_ok=True)
        await run_in_threadpool(clear_older_than, folder, _ABANDONED_AFTER_S)
        with TemporaryDirectory(dir=folder) as scratch:
            on_disk = {"UPLOAD_DIR": scratch, "UPLOAD_DELETE_TMP": False, "MAX_MEMORY_FILE_SIZE": 0}
            headers = {"Content-Type": request.headers.get("content-type", "").encode()}
            most = {"MAX_FIELDS": limits.MEMBERS + 1, "MAX_HEADER_SIZE": _LONGEST_HEADER}
            parser = create_form_parser(headers, None, keep, {**on_disk, **most})
            async for chunk in request.stream():
                allowance.check(size := size + len(chunk))
                await run_in_threadpool(parser.write, chunk)
            parser.finalize()
            yield by_name(files)
    except OSError as error:
        is_locked = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        advice = "Make the data folder writable" if is_locked else "Free some space"
        raise RunFailed(f"The upload could not be stored: {error.strerror}. {advice}.") from error
    except FormParserError as error:
        raise BadInput("The upload is not in the form that the page sends. Drop the files again.") from error


def by_name(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Two loose files can have one name, when they were picked from different folders."""
    named: dict[str, Path] = {}
    for index, (name, path) in enumerate(files):
        named[f"{index}/{name}" if name in named else name] = path
    return named
