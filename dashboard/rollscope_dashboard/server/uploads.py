"""Files on their way in from a browser.

They have a route of their own because Gradio's upload drops the folders from a file's name, and serves
whatever it has received to anyone who has the address.
"""

from __future__ import annotations

import json
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from rollscope.errors import BadInput, RunFailed
from rollscope.files import limits
from rollscope.store.folder import Store
from rollscope_dashboard.access.visit import Visit

_ID = re.compile(r"[0-9a-f]{32}")
_ABANDONED_AFTER_S = 6 * 3600
_NAMES = "names.json"


def folder_of(store: Store) -> Path:
    return store.transit / "uploads"


def _folder(visit: Visit, upload: str) -> Path:
    if not _ID.fullmatch(upload):
        raise BadInput("That upload is unknown. Drop the files again.")
    return folder_of(visit.workspace.store) / upload


async def receive(visit: Visit, upload: str, body: AsyncIterator[bytes]) -> None:
    """The body is one line of JSON, the [name, size] of each file, followed by the files' bytes."""
    folder = _folder(visit, upload)
    visit.workspace.store.database.require_writable()
    allowance = await anyio.to_thread.run_sync(visit.site.upload_allowance, visit)
    await anyio.to_thread.run_sync(clear_older_than, folder.parent, _ABANDONED_AFTER_S)
    try:
        folder.mkdir(parents=True)
        received = 0
        async with await anyio.open_file(folder / "body", "wb") as target:
            async for chunk in body:
                received += len(chunk)
                allowance.check(received)
                await target.write(chunk)
        await anyio.to_thread.run_sync(_split, folder)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise RunFailed(f"The upload could not be stored: {error.strerror}. Free some space.") from error
        raise


def _split(folder: Path) -> None:
    with (folder / "body").open("rb") as body:
        try:
            listed = [(str(name), int(size)) for name, size in json.loads(body.readline(1 << 26))]
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise BadInput(
                "The upload is not in the form that the page sends. Drop the files again."
            ) from error
        if len(listed) > limits.MEMBERS:
            raise BadInput(
                f"There are more than {limits.MEMBERS:,} files. Choose the folder of one experiment."
            )
        for index, (_, left) in enumerate(listed):
            with (folder / str(index)).open("wb") as target:
                while left > 0:
                    chunk = body.read(min(left, 1 << 20))
                    if not chunk:
                        raise BadInput("The upload was cut off. Drop the files again.")
                    left -= target.write(chunk)
    (folder / "body").unlink()
    (folder / _NAMES).write_text(json.dumps([name for name, _ in listed]))


def by_name(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Two loose files can have one name, when they were picked from different folders."""
    named: dict[str, Path] = {}
    for index, (name, path) in enumerate(files):
        named[f"{index}/{name}" if name in named else name] = path
    return named


@contextmanager
def uploaded(visit: Visit, upload: str) -> Iterator[dict[str, Path]]:
    """The files under their relative names. They are deleted afterwards."""
    folder = _folder(visit, upload)
    if not (folder / _NAMES).exists():
        raise BadInput("That upload is unknown. Drop the files again.")
    try:
        names = json.loads((folder / _NAMES).read_text())
        yield by_name((name, folder / str(index)) for index, name in enumerate(names))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear_older_than(folder: Path, seconds: float) -> None:
    """Only for a folder in which everything is Rollscope's."""
    for old in folder.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > seconds:
                shutil.rmtree(old, ignore_errors=True)
