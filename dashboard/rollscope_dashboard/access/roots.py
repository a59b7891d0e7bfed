"""Browsing the folders that `--root` opens to the page."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rollscope.errors import BadInput
from rollscope.workspace import is_followed

_MOST_LISTED = 300
_CAUSES: dict[int | None, str] = {
    errno.ENOENT: "does not exist on the server",
    errno.ENOTDIR: "does not exist on the server",
    errno.ELOOP: "is a link that leads in a circle",
    errno.ENAMETOOLONG: "is longer than a name on the server can be",
}


def _short(text: str) -> str:
    return text if len(text) <= 160 else f"{text[:80]}…{text[-60:]}"


def is_allowed(path: Path, roots: Sequence[Path]) -> bool:
    """Links are resolved first, so none leads out of a root."""
    return any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)


def allowed_path(text: str, roots: Sequence[Path]) -> Path:
    if not roots:
        raise BadInput("No folder of the server is open to this page. Start Rollscope with --root DIR.")
    path = roots[0] / os.path.expanduser(text.replace("\0", "").strip("\"' "))  # noqa: PTH111
    if not is_allowed(path, roots):
        raise BadInput(
            f"{_short(text)} is outside the folders that this page may read ({', '.join(map(str, roots))}). "
            "Start Rollscope with another --root, or upload the files."
        )
    try:
        path.stat()
    except OSError as error:
        cause = _CAUSES.get(error.errno, f"cannot be read: {error.strerror}")
        raise BadInput(f"{_short(text)} {cause}. Check the path.") from error
    # Not where a link leads: its companions lie beside the link.
    named = Path(os.path.normpath(path))
    return (
        named
        if is_allowed(named, roots) and os.path.realpath(named) == str(path.resolve())
        else path.resolve()
    )


@dataclass(frozen=True)
class Listing:
    folder: Path | None
    """None for the list of the roots themselves."""
    parent: str | None
    children: tuple[Path, ...]
    folders: frozenset[Path]
    """Those of the children that can be entered."""
    more: int = 0


def listing(text: str, roots: Sequence[Path]) -> Listing:
    if not text and len(roots) > 1:
        return Listing(None, None, tuple(roots), frozenset(roots))
    path = allowed_path(text, roots)
    folder = path if path.is_dir() else path.parent
    allowed = partial(is_allowed, roots=roots)
    try:
        children = [
            one for one in folder.iterdir() if not one.name.startswith(".") and is_followed(one, allowed)
        ]
    except OSError as error:
        raise BadInput(f"{folder} cannot be listed: {error.strerror}.") from error
    folders = frozenset(filter(os.path.isdir, children))
    children.sort(key=lambda one: (one not in folders, one.name.lower()))
    above = "" if len(roots) > 1 else None
    parent = str(folder.parent) if folder.parent != folder and is_allowed(folder.parent, roots) else above
    return Listing(
        folder, parent, tuple(children[:_MOST_LISTED]), folders, max(len(children) - _MOST_LISTED, 0)
    )
