"""Symbolic links. Those in what the operator names are followed; one that is not leaves a stand-in."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath

Allowed = Callable[[Path], bool]
"""Whether a path may be read, wherever its links lead."""

# The content of the file that takes a link's place, so that a companion is missed and not forgotten.
STAND_IN = b"Rollscope did not follow this symbolic link.\n"


def anywhere(path: Path) -> bool:
    return True


def is_followed(path: Path, allowed: Allowed) -> bool:
    # Path.exists would raise for a name that is too long.
    return os.path.exists(path) and allowed(path)  # noqa: PTH110


def is_file(path: Path) -> bool:
    """`Path.is_file` raises for a link that leads into a closed folder, or to a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def points_beside_itself(target: str) -> bool:
    """As `latest.zip -> model_5000.zip` does. It is a second name for what is found anyway."""
    path = PurePosixPath(target)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def is_second_name(link: Path) -> bool:
    """The same for a link on disk. A link to a folder above it would lead in a circle."""
    target, folder = Path(os.path.realpath(link)), Path(os.path.realpath(link.parent))
    # git-annex keeps a file's content in `.git`, where nothing is looked for.
    is_found = target.is_relative_to(folder) and ".git" not in target.relative_to(folder).parts
    return os.path.exists(link) and (is_found or folder.is_relative_to(target))  # noqa: PTH110
