"""Paths as users give them: on this machine, or `hf://` on the Hugging Face Hub."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rollscope.checkpoints import checkpoint as checkpoints
from rollscope.checkpoints.permission import NO_CODE, Code
from rollscope.files import hub, limits
from rollscope.store.folder import data_folder
from rollscope.workspace.own_code import first_formats, one_by_function, require_local
from rollscope.workspace.refusals import Arrival, offering_code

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
    local = [local_path(path, data_dir) for path in given]
    arrival: Arrival = "command" if local == given else "hub"
    with offering_code(lambda: checkpoints.gather_with_companions(list(map(Path, local))), arrival, code):
        checkpoint = checkpoints.load(local, answers, first_formats(code))
        typed = zip(given, checkpoint.given, strict=True)
        checkpoint = replace(
            checkpoint, given=tuple(text if hub.is_hub_path(text) else at for text, at in typed)
        )
        _ = checkpoint.card
    return checkpoint
