"""The files that a checkpoint on disk needs from the folders above it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from rollscope.files.bundle import file_at
from rollscope.files.links import is_file
from rollscope.formats.rllib.layout import COMPONENTS, NUMBERED
from rollscope.formats.rllib.roles import WEIGHTS, Role, role_of

_TRIAL_FILES = ("params.pkl", "params.json", "progress.csv", "result.json")
_CHECKPOINT_FILES = ("algorithm_state.pkl", "class_and_ctor_args.pkl", "rllib_checkpoint.json")
_RUNNER_FILES = ("env_runner/state.pkl", "env_runner/*_connector/**/*.pkl", "*_connector/**/*.pkl")
_PARTS = (*WEIGHTS, Role.ALGORITHM, Role.CONSTRUCTOR, Role.MARKER)


def companions_on_disk(path: Path) -> Iterator[Path]:
    role = _role(path) if is_file(path) else None
    if role not in _PARTS and not (path.is_dir() and _is_inside_checkpoint(path)):
        return
    folder = path if path.is_dir() else path.parent
    folder = folder.parent if folder.name == "module_state_dir" else folder
    if role is Role.WORKER:
        yield from (path.with_name(f"{path.name}.tune_metadata"), folder / ".tune_metadata")
    else:
        yield from (folder / name for name in (*_CHECKPOINT_FILES[1:], "rl_module_metadata.json"))
        folder = _checkpoint_folder(folder)
        yield from (folder / name for name in _CHECKPOINT_FILES)
        yield from (file for pattern in _RUNNER_FILES for file in folder.glob(pattern))
        if role in (Role.ALGORITHM, Role.MARKER):
            # These hold no weights, and stand for their checkpoint.
            yield from folder.glob("policies/*/*")
            yield from folder.glob("learner_group/learner/rl_module/*/*")
    homes = (folder, folder.parent) if NUMBERED.match(folder.name) or role is None else (folder,)
    for home in homes:
        if any(is_file(home / name) for name in _TRIAL_FILES[:2]):
            yield from (home / name for name in _TRIAL_FILES)
            return


def _role(path: Path) -> Role | None:
    try:
        return role_of(file_at(path))
    except OSError:
        return None


def _is_inside_checkpoint(folder: Path) -> bool:
    """Whether it is a checkpoint's folder or one below that. A trial's folder needs nothing from above."""
    if folder.name in COMPONENTS:
        return True
    if not os.access(folder, os.R_OK) or any(is_file(folder / name) for name in _TRIAL_FILES[:2]):
        return False
    return any(is_file(file) and _role(file) in _PARTS for file in folder.iterdir())


def _checkpoint_folder(folder: Path) -> Path:
    if folder.parent.name in COMPONENTS:
        folder = folder.parent
    while folder.name in COMPONENTS:
        folder = folder.parent
    return folder
