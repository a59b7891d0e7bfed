"""Tells the user's own files from those of installed libraries, so that an error can point at their line."""

from __future__ import annotations

import os
import sysconfig
import traceback
from pathlib import Path

_NOT_OWN = (Path(os.path.realpath(sysconfig.get_path("stdlib"))), Path(os.path.realpath(__file__)).parents[1])


def is_own(file: str) -> bool:
    path = Path(os.path.realpath(file))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not any(map(path.is_relative_to, _NOT_OWN)) and os.path.isfile(path)  # noqa: PTH113


def place_of(error: BaseException) -> str:
    """The user's last line that led to the error, after a space, or nothing if there is none."""
    frames = [(one.filename, one.lineno, one.line) for one in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno, error.text))
    for file, number, line in reversed(frames):
        if is_own(file):
            # Not its whole path, since the error is stored with a run that others may see.
            path, here = Path(file).absolute(), Path.cwd()
            name = path.relative_to(here) if path.is_relative_to(here) and here.name else path.name
            return f" (at {name}, line {number}: {(line or '').strip():.200})"
    return ""


def described(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else " ".join(str(error).split())
    # TorchScript and `load_state_dict` give their cause at the end of a long text.
    text = text if len(text) <= 500 else f"{text[:250]} … {text[-250:]}"
    return f"{type(error).__name__}: {text.rstrip('.')}{place_of(error)}."
