"""Which code the operator of this process has allowed to load checkpoints.

A checkpoint that needs code says so in the name of its format, which is stored with it. That name only asks:
the permission itself is never stored, and comes from the command line or a keyword in Python.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rollscope.errors import BadInput

POLICY, TRUSTED, IMPORTED = "policy:", "trusted:", "imported:"
_allowed: set[str] = set()


@dataclass(frozen=True)
class Function:
    """The `FILE.py:NAME` of `--policy`."""

    file: Path
    name: str

    @staticmethod
    def of(format: str) -> Function | None:
        file, _, name = format.removeprefix(POLICY).rpartition(":")
        return Function(Path(file), name) if format.startswith(POLICY) else None

    @staticmethod
    def parse(text: str) -> Function:
        file, _, name = text.rpartition(":")
        if not file.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
            example = f"{text}:load" if text.endswith(".py") else "my_policy.py:load"
            raise BadInput(f"--policy takes a Python file and a function in it, as in {example}, not {text}.")
        return Function(Path(os.path.realpath(Path(file).expanduser())), name)

    @property
    def format(self) -> str:
        return f"{POLICY}{self.file}:{self.name}"

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"


@dataclass(frozen=True)
class Code:
    """What the operator named for the files that they pick on this machine."""

    function: Function | None = None
    trust: bool = False

    def __bool__(self) -> bool:
        return self.function is not None or self.trust


NO_CODE = Code()


def allow(code: Code) -> None:
    _allowed.update([code.function.format] if code.function else [], [TRUSTED] * code.trust)


def permissions() -> frozenset[str]:
    return frozenset(_allowed)


def take_over(parents: Iterable[str]) -> None:
    """For a worker, which may do what its parent may."""
    _allowed.clear()
    _allowed.update(parents)


def needs_code(format: str) -> bool:
    return format.startswith((POLICY, TRUSTED, IMPORTED))


def as_imported(format: str) -> str:
    """An archive can name any format and bring any files, so no permission ever covers them."""
    return IMPORTED + format.removeprefix(IMPORTED) if needs_code(format) else format


def flags_for(format: str) -> list[str]:
    format = format.removeprefix(IMPORTED)
    if format.startswith(POLICY):
        return ["--policy", format.removeprefix(POLICY)]
    return ["--trust"] if format.startswith(TRUSTED) else []


def require_permission(format: str, path: str) -> None:
    if not needs_code(format) or (TRUSTED if format.startswith(TRUSTED) else format) in _allowed:
        return
    flags = shlex.join(flags_for(format))
    if format.startswith(IMPORTED):
        raise BadInput(
            f"{path} is loaded by code, and Rollscope runs none for what came in an archive. If you trust "
            f"the original files, evaluate those with {flags}."
        )
    raise BadInput(
        f"{path} is loaded by code, which runs only when it is named as Rollscope starts. "
        f"Start Rollscope with {flags}."
    )
