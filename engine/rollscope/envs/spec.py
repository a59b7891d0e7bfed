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
    perturbations: Mapping[str, float] = field(default_factory=dict)
    """Levels by the names in `envs/perturbations/kinds.py`. They are part of the task."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "perturbations", dict(sorted(self.perturbations.items())))

    @property
    def label(self) -> str:
        arguments = ", ".join(f"{key}={value}" for key, value in sorted(self.args.items()))
        name = f"{self.id} #{self.fingerprint[:6]}" if self.fingerprint else self.id
        name = f"{name} ({arguments})" if arguments else name
        # Every digit, since two levels are two tasks.
        levels = [f"{key}={level}".removesuffix(".0") for key, level in self.perturbations.items()]
        return f"{name} with {', '.join(levels)}" if levels else name
