"""Files on their way in or out, which nobody may come back for."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path


def gradio_cache() -> Path:
    """Where uploads through the API arrive. The server sets this variable when it starts."""
    return Path(os.environ["GRADIO_TEMP_DIR"])


def clear_older_than(folder: Path, seconds: float) -> None:
    """Only for a folder in which everything is Rollscope's."""
    for old in folder.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > seconds:
                shutil.rmtree(old, ignore_errors=True)
