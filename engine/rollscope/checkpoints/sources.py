"""The scripts and hyperparameters of the project in which a checkpoint lies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.neighbours import FOLDER_OF_WEIGHTS
from rollscope.files.archives import storable
from rollscope.files.bundle import Bundle, File
from rollscope.files.links import Allowed, is_file, is_followed
from rollscope.files.scripts import SCRIPT_SUFFIXES

CONFIG_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".txt", ".cfg", ".ini")
_SUFFIXES = (*SCRIPT_SUFFIXES, *CONFIG_SUFFIXES)
_MARKS = (".git", "README.md", "readme.md", "requirements.txt", "pyproject.toml")
_NOT_THE_USERS = ("site-packages", "node_modules", "__pycache__", "wandb", "venv")
_MOST_LEVELS, _MOST_ENTRIES = 8, 5000


def sources_of(bundle: Bundle) -> list[File]:
    """Those among its files and those around them, under their full paths."""
    own = [
        replace(file, name=bundle.full_path(file))
        for file in bundle
        if file.name.suffix.lower() in _SUFFIXES
        and not any(part in (*_NOT_THE_USERS, ".venv", ".ipynb_checkpoints") for part in file.name.parts)
    ]
    # Without an origin, nothing tells where the files lie among those around them.
    around = bundle.sources() if bundle.origin else ()
    return list({file.name: file for file in (*around, *own)}.values())


def sources_on_disk(path: Path, allowed: Allowed) -> list[File]:
    """Those of the widest folder that can be listed whole. Outside a project, only what lies right there."""
    folder, home = path.parent if is_file(path) else path, Path(os.path.expanduser("~"))  # noqa: PTH111
    above = [
        one
        for one in (folder, *folder.parents)[:_MOST_LEVELS]
        if not home.is_relative_to(one) and allowed(one)
    ]
    marked = [one for one in above if any(os.path.lexists(one / mark) for mark in _MARKS)]
    top = next((one for one in marked if os.path.lexists(one / ".git")), marked[0] if marked else None)
    for root in reversed(above[: above.index(top) + 1]) if top else ():
        if len(paths := list(islice(_files(root, deep=True), _MOST_ENTRIES))) < _MOST_ENTRIES:
            break
    else:
        folders = [folder, *[folder.parent] * bool(FOLDER_OF_WEIGHTS.fullmatch(folder.name))]
        paths = [
            one
            for near in filter(allowed, folders)
            for one in islice(_files(near, deep=False), _MOST_ENTRIES)
        ]
    wanted = (one for one in paths if one.suffix.lower() in _SUFFIXES)
    return [
        File(PurePosixPath(storable(str(one))), one)
        for one in sorted(wanted)
        if is_followed(one, allowed) and is_file(one)
    ]


def _files(root: Path, deep: bool) -> Iterator[Path]:
    """Folders are given too, and one in twenty of the other files, so that they count towards a limit."""
    for parent, folders, names in os.walk(root):
        # Some projects are their own virtual environment.
        is_entered = deep and ("pyvenv.cfg" not in names or parent == str(root))
        folders[:] = [
            one
            for one in folders
            if is_entered and one not in _NOT_THE_USERS and (one[0] != "." or one == ".hydra")
        ]
        kept = (one for at, one in enumerate(names) if not at % 20 or one.lower().endswith(_SUFFIXES))
        yield from (Path(parent, name) for name in (*folders, *kept))
