"""Looks on disk for the extras of a file that was named without its folder."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.critics import is_no_policy, lettered_critic
from rollscope.checkpoints.extras import (
    MODEL_SUFFIXES,
    STAGE,
    ZOO_FOLDER,
    extras_among,
    is_named_after,
    label_of,
    training_of,
    without_stage,
)
from rollscope.checkpoints.settings.recognising import ZOO_FILES, is_settings
from rollscope.checkpoints.statistics.files import is_named_so
from rollscope.curves.finding import is_named_as_log
from rollscope.files.bundle import File
from rollscope.files.links import Allowed, is_file, is_followed

_MOST_NEIGHBOURS = 2000
_NO_NETWORK = re.compile(r"optim|buffer|metrics|log_?std", re.IGNORECASE)
_NO_WEIGHTS = re.compile(r"\.(ya?ml|json|toml|csv|txt|py|t?gz|bz2|xz)", re.IGNORECASE)
# A run often keeps its weights one folder below everything else.
FOLDER_OF_WEIGHTS = re.compile(
    r"(saved_|best_|final_)?(models?|checkpoints?|ckpts?|weights|exported|exports?|onnx|policy|policies|best)",
    re.I,
)
_FOLDER_OF_EXTRAS = re.compile(
    r"envs?|stats|statistics|norm|normali[sz]\w+|vec_?norm\w*|\.hydra", re.IGNORECASE
)


def extras_on_disk(path: Path, allowed: Allowed, parts: Collection[Path] = ()) -> Iterator[tuple[Path, bool]]:
    """The extras of a file of weights that was named alone, each with whether it is contested.

    `parts` are the files of its other layers.
    """
    if _NO_WEIGHTS.fullmatch(path.suffix) or not is_file(path):
        return
    label, folder = label_of(PurePosixPath(path.name)), path.parent
    listed = _listing(folder, allowed)
    homes = [folder.parent] if FOLDER_OF_WEIGHTS.fullmatch(folder.name) else []
    paths = [one for one in listed if one != path]
    paths += [one for home in homes for one in _listing(home, allowed)]
    # A folder that is named after a file of weights is that one's alone.
    owners = {one.with_suffix(""): one for one in (*listed, path) if one.suffix.lower() in MODEL_SUFFIXES}
    below = [
        one
        for one in paths
        if (owners[one] == path if one in owners and ZOO_FOLDER.search(one.name) else _holds_extras(one))
    ]
    paths += [one for home in below for one in _listing(home, allowed)]
    # Above a folder of any other name, statistics may be another run's.
    above = [] if homes else [one for one in _listing(folder.parent, allowed) if is_named_so(_file(one))]
    paths += [one for one in above if one not in paths]
    sound = [_file(one) for one in paths if is_followed(one, allowed) and is_file(one)]
    found = [
        file.location for file in extras_among(file for file in sound if os.access(file.location, os.R_OK))
    ]
    # A link that cannot be followed is known by its name, so that the file is missed.
    found += [
        one
        for one in paths
        if one.is_symlink() and not is_followed(one, allowed)
        if one.name in ZOO_FILES or is_named_so(_file(one))
    ]
    own_names = {PurePosixPath(one.name) for one in parts}
    own_names |= set(filter(None, map(lettered_critic, own_names)))
    rivals = [
        label_of(PurePosixPath(one.name))
        for one in listed
        if one != path and one not in found and one.suffix.lower() == path.suffix.lower()
        if is_file(one) and not one.name.startswith(".") and PurePosixPath(one.name) not in own_names
        if not _NO_NETWORK.search(one.name) and not is_no_policy(one.name)
    ]
    for extra in found:
        # Stable-Baselines3 itself picks the one of the model's step.
        if path.suffix.lower() == ".zip" and extra.stem.endswith("_steps"):
            continue
        name = PurePosixPath(os.path.relpath(extra, folder))
        own = len(label) * is_named_after(label, name)
        if own < max((len(rival) for rival in rivals if is_named_after(rival, name)), default=0):
            continue
        if own or not is_named_as_log(File(name, extra)):
            # The snapshots of one training have the same settings, but each has its own statistics.
            is_shared = all(without_stage(rival) == without_stage(label) for rival in rivals)
            is_shared = is_shared and is_file(extra) and is_settings(_file(extra))
            yield extra, not own and ((bool(rivals) and not is_shared) or extra in above)
        elif all(training_of(rival) == training_of(label) for rival in rivals):
            yield extra, bool(rivals) and not STAGE.search(label)


def _file(path: Path) -> File:
    return File(PurePosixPath(path), path)


def _holds_extras(folder: Path) -> bool:
    if ZOO_FOLDER.search(folder.name) and any(os.path.lexists(folder / name) for name in ZOO_FILES[:2]):
        return not any(folder.glob("*.zip"))
    return bool(_FOLDER_OF_EXTRAS.fullmatch(folder.name))


def _listing(folder: Path, allowed: Allowed) -> list[Path]:
    try:
        paths = sorted(folder.iterdir()) if allowed(folder) else []
    except OSError:
        return []
    # In a crowded folder, only the names can be looked at.
    is_crowded = len(paths) > _MOST_NEIGHBOURS
    return [
        one
        for one in paths
        if not is_crowded
        or one.suffix.lower() not in ("", ".png", ".jpg", ".mp4", ".npz", ".npy")
        or is_named_so(_file(one))
    ]
