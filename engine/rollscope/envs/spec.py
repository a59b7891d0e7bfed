"""An environment as plain data, from which any process can build it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    """A wrapper that the policy was trained behind, by its name in `envs/preprocessing`."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    """JSON values only: they are stored with the run."""


@dataclass(frozen=True)
class EnvSpec:
    id: str
    args: Mapping[str, Any] = field(default_factory=dict)
    preprocessing: tuple[Step, ...] = ()
    """Innermost first."""
    fingerprint: str = ""
    """Of a Python object, which its id does not describe."""

    @property
    def label(self) -> str:
        arguments = ", ".join(f"{key}={value}" for key, value in sorted(self.args.items()))
        name = f"{self.id} #{self.fingerprint[:6]}" if self.fingerprint else self.id
        return f"{name} ({arguments})" if arguments else name
