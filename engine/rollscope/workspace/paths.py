"""Paths as users give them: on this machine, or `hf://` on the Hugging Face Hub."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollscope.checkpoints import checkpoint as checkpoints
from rollscope.checkpoints.permission import NO_CODE, Code
from rollscope.files import hub, limits
from rollscope.store.folder import data_folder
from rollscope.workspace.own_code import first_formats, one_by_function, require_local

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
    paths: Sequence[_Path], answers: Mapping[str, str], data_dir: _Path | None = None, code: Code = NO_CODE
) -> checkpoints.Checkpoint:
    given = [os.fspath(path) for path in paths]
    require_local(given, code)
    if code.function:
        return one_by_function(code.function, given, data_folder(data_dir)).answering(answers)
    checkpoint = checkpoints.load(
        [local_path(path, data_dir) for path in given], answers, first_formats(code)
    )
    typed = zip(given, checkpoint.given, strict=True)
    return replace(checkpoint, given=tuple(text if hub.is_hub_path(text) else found for text, found in typed))
