"""Paths as users give them: on this machine, or `hf://` on the Hugging Face Hub."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollscope.checkpoints import checkpoint as checkpoints
from rollscope.files import hub, limits
from rollscope.store.folder import data_folder

_Path = str | os.PathLike[str]


def local_path(path: _Path, data_dir: _Path | None = None) -> str:
    """A path on the Hub is downloaded into the data folder's cache first."""
    text = os.fspath(path)
    if not hub.is_hub_path(text):
        return text
    return str(
        hub.download(text, data_folder(data_dir) / "cache", limits.UPLOAD_BYTES, checkpoints.companions_of)
    )


def load(
    paths: Sequence[_Path], answers: Mapping[str, str], data_dir: _Path | None = None
) -> checkpoints.Checkpoint:
    checkpoint = checkpoints.load([local_path(path, data_dir) for path in paths], answers)
    typed = zip((os.fspath(path) for path in paths), checkpoint.given, strict=True)
    return replace(checkpoint, given=tuple(text if hub.is_hub_path(text) else found for text, found in typed))
