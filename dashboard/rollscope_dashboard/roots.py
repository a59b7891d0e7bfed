"""Browsing the folders that `--root` opens to the page."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.formats.checkpoint import gather_with_companions

_MOST_LISTED = 300


def is_allowed(path: Path, roots: Sequence[Path]) -> bool:
    """Links are resolved first, so none leads out of a root."""
    return any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)


def allowed_path(text: str, roots: Sequence[Path]) -> Path:
    if not roots:
        raise BadInput("No folder of the server is open to this page. Start Rollscope with --root DIR.")
    path = roots[0] / os.path.expanduser(text.replace("\0", "").strip("\"' "))  # noqa: PTH111
    if not is_allowed(path, roots):
        raise BadInput(
            f"{text} is outside the folders that this page may read ({', '.join(map(str, roots))}). "
            "Start Rollscope with another --root, or upload the files."
        )
    if not path.exists():
        raise BadInput(f"{text} does not exist on the server. Check the path.")
    # Not where a link leads: its companions lie beside the link.
    named = Path(os.path.normpath(path))
    return named if is_allowed(named, roots) and named.resolve() == path.resolve() else path.resolve()


def bundle_at(path: Path, roots: Sequence[Path]) -> Bundle:
    return gather_with_companions([path], lambda companion: is_allowed(companion, roots))


@dataclass(frozen=True)
class Listing:
    folder: Path | None
    """None for the list of the roots themselves."""
    parent: str | None
    children: tuple[Path, ...]
    more: int = 0


def listing(text: str, roots: Sequence[Path]) -> Listing:
    if not text and len(roots) > 1:
        return Listing(None, None, tuple(roots))
    path = allowed_path(text, roots)
    folder = path if path.is_dir() else path.parent
    try:
        children = [
            one for one in folder.iterdir() if not one.name.startswith(".") and is_allowed(one, roots)
        ]
    except OSError as error:
        raise BadInput(f"{folder} cannot be listed: {error.strerror}.") from error
    children.sort(key=lambda one: (not one.is_dir(), one.name.lower()))
    above = "" if len(roots) > 1 else None
    parent = str(folder.parent) if folder.parent != folder and is_allowed(folder.parent, roots) else above
    return Listing(folder, parent, tuple(children[:_MOST_LISTED]), max(len(children) - _MOST_LISTED, 0))
