"""What a format found out about a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rollscope.envs.spec import Step
from rollscope.errors import Notice
from rollscope.spaces import Layout

# Decides how many episodes share a batch, and whether a GPU pays (see `rollout/devices.py`).
Workload = Literal["small", "kernel", "convolution", "planner", "python"]


@dataclass(frozen=True)
class Setting:
    """A key that `--set` accepts. While its value is None, the checkpoint cannot run."""

    key: str
    value: str | None
    origin: str
    """Where the value came from: "you", "default", "the file name", "params.pkl"."""
    help: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class EnvHint:
    """The environment that a checkpoint names. A retired id is kept as written; the catalogue maps it."""

    id: str
    origin: str
    args: Mapping[str, Any] = field(default_factory=dict)
    guessed: bool = False
    """Inferred from a path or from shapes. A run that relies on a guess carries a warning."""


@dataclass(frozen=True)
class Need:
    """A file without which the checkpoint cannot run."""

    kind: str
    message: str


@dataclass(frozen=True)
class Companion:
    """A file that is no policy but may serve many, such as a GP's demonstrations."""

    kind: str
    """Matches the `Need` that it can meet."""
    file: str
    summary: str
    exclusive: bool = False
    """It belongs to the checkpoint that it came with, so the library offers it to no other."""


@dataclass(frozen=True)
class Snapshot:
    """One of the policies that a training run saved, chosen by the setting `checkpoint`."""

    value: str
    step: int | None
    """Environment steps trained, on the scale of the run's training curve."""


@dataclass(frozen=True)
class Preset:
    """A set of answers that trades quality for time, offered before a slow run."""

    label: str
    answers: Mapping[str, str]


@dataclass(frozen=True)
class Card:
    framework: str
    algorithm: str
    observations: Layout | None
    """What the policy takes, after `preprocessing`. None fits anything."""
    actions: Layout | None
    parameters: int
    """How many numbers the acting policy holds."""
    env: EnvHint | None = None
    normalisation: str = "none"
    preprocessing: tuple[Step, ...] = ()
    details: tuple[tuple[str, str], ...] = ()
    """Further rows for the card, as (label, text)."""
    needs: tuple[Need, ...] = ()
    companions: tuple[Companion, ...] = ()
    """The shareable files that this checkpoint uses."""
    warnings: tuple[Notice, ...] = ()
    snapshots: tuple[Snapshot, ...] = ()
    """In training order, where the files hold several."""
    step: int | None = None
    """Environment steps behind the chosen policy."""
    workload: Workload = "small"
    presets: tuple[Preset, ...] = ()
    diagnostics: str | None = None
    """What the policy's `diagnose` shows, such as "uncertainty"."""
    settings: tuple[Setting, ...] = ()
    """Filled in from the `Questions` that the format asked."""

    @property
    def blockers(self) -> list[str]:
        """What must be added or answered before the checkpoint can run."""
        questions = [
            f"{setting.help} Set {setting.key}"
            + (f" to one of: {', '.join(setting.choices)}" if setting.choices else "")
            + f" (--set {setting.key}=…)."
            for setting in self.settings
            if setting.value is None
        ]
        return [need.message for need in self.needs] + questions
