"""Finds on disk the companions of a model whose zip was given alone."""

from __future__ import annotations

import os
import re
import zipfile
from pathlib import Path

from rollscope.checkpoints.extras import is_named_after
from rollscope.checkpoints.settings.recognising import ZOO_FILES, is_settings
from rollscope.checkpoints.statistics.files import is_vec_normalize
from rollscope.files.bundle import File, file_at
from rollscope.files.links import is_file
from rollscope.formats.sb3 import companions
from rollscope.formats.sb3.runs import label_of

# SBX keeps its weights in `data`, but still writes the second.
_WEIGHTS = {"policy.pth", "pytorch_variables.pth"}
_SNAPSHOT = re.compile(r"best_model|(.*)_(\d+)_steps")


def companions_on_disk(path: Path) -> list[Path]:
    try:
        return _companions(path) if is_file(path) and _is_model(path) else []
    except OSError:
        return []


def _companions(path: Path) -> list[Path]:
    label, folder = label_of(path.name), path.parent
    snapshot = _SNAPSHOT.fullmatch(label)
    neighbours = _files(folder)
    settings = [folder / path.stem] if _has_zoo_files(folder / path.stem) else []
    if snapshot and not settings:
        settings = [sub for sub in folder.iterdir() if _has_zoo_files(sub)]
    others = {label_of(file.name.name) for file in neighbours if file.name.suffix.lower() == ".zip"}
    others = {name for name in others if not _SNAPSHOT.fullmatch(name)} - {label, "train_eval_metrics"}
    # A snapshot may lie beside its run's final model. Any other zip makes it unclear whose a file is.
    alone = len(others) <= bool(snapshot)

    found: list[File] = []
    if len(settings) == 1:
        found += [f for f in _files(settings[0]) if is_settings(f) or is_vec_normalize(f)]
    elif alone:
        found += [f for f in neighbours if f.name.name in ZOO_FILES and is_settings(f)]
    statistics = [file for file in neighbours if is_vec_normalize(file)]
    stepped = [file for file in statistics if _SNAPSHOT.fullmatch(file.name.stem)]
    if snapshot and snapshot[2]:
        own = [
            f for f in statistics if f.name.stem.lower() == f"{snapshot[1]}_vecnormalize_{snapshot[2]}_steps"
        ]
    else:
        own = [file for file in statistics if is_named_after(label, file.name) and file not in stepped]
    general = [file for file in statistics if file not in stepped]
    found += own or (general if alone and len(general) == 1 and not settings else [])
    if alone or len(settings) == 1:
        found += [file for file in neighbours if companions.is_log(file)]
    return [file.location for file in found]


def _files(folder: Path) -> list[File]:
    paths = sorted(path for path in folder.iterdir() if is_file(path))
    return [file_at(path) for path in paths if os.access(path, os.R_OK)]


def _has_zoo_files(folder: Path) -> bool:
    return any(os.access(folder / name, os.R_OK) for name in ("config.yml", "args.yml"))


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "data" in (names := set(archive.namelist())) and not _WEIGHTS.isdisjoint(names)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
