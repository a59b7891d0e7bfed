"""What a format found out about a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import ScriptArguments
from rollscope.stats.agreement import Sample

# Decides how many episodes share a batch, and whether a GPU pays (`workers/devices.py`, `workers/cost.py`).
Workload = Literal["small", "kernel", "convolution", "planner", "python"]
# The runs for which a question matters: all, those with continuous actions, those whose continuous actions
# have other bounds than [-1, 1], or those that sample their actions.
Occasion = Literal["all", "continuous", "scaled", "sampled"]
# Raise it when files are read differently. The library then reads its stored checkpoints again.
EDITION = 8


@dataclass(frozen=True)
class Setting:
    """A key that `--set` accepts. While its value is None, no run that needs it can start."""

    key: str
    value: str | None
    origin: str
    """Where the value came from: "you", "default", "the file name", "params.pkl"."""
    help: str
    choices: tuple[str, ...] = ()
    needed_for: Occasion = "all"
    likely: tuple[str, ...] = ()
    """The answers that a trial plays against each other while the question is open, the commonest first."""
    unlikely: tuple[str, ...] = ()
    """Rarer answers. A trial takes one only if the likely ones, or the default, fail beside it."""
    close: tuple[str, ...] = ()
    """Those of both that a trial is slow to rule out: a likely one must fall far behind, and an unlikely
    one stays in question with any clear lead."""

    @property
    def is_minor(self) -> bool:
        """It has a value that is seldom changed, so a card may fold it away."""
        is_usual = self.origin == "default" and bool(self.likely or self.unlikely)
        return self.value is not None and (is_usual or not self.choices)

    @property
    def question(self) -> str:
        offer = f" to one of: {', '.join(self.choices)}" if self.choices else ""
        return f"{self.help} Set {self.key}{offer} (--set {self.key}=…)."


@dataclass(frozen=True)
class EnvHint:
    """The environment that a checkpoint names. A retired id is kept as written; the catalogue maps it."""

    id: str
    origin: str
    args: Mapping[str, Any] = field(default_factory=dict)
    guessed: bool = False
    """Inferred from a path or from shapes. A run that relies on a guess carries a warning."""
    whole: bool = False
    """The files record all of the environment's arguments."""
    rivals: tuple[str, ...] = ()
    """Other environments that the path names and that fit as well. The user has to choose."""
    is_scripted: bool = False
    """The script that plays the policy makes it."""


@dataclass(frozen=True)
class Recorded:
    """The returns that training saw at the checkpoint."""

    returns: Sample
    origin: str
    """A phrase, such as "the last 20 training episodes in model.zip"."""
    kind: Literal["training", "evaluation", "own evaluation"]
    """Training episodes sample their actions. Only an own evaluation is of these very weights."""
    scale: float = 1.0
    """What its rewards may have been divided by."""


@dataclass(frozen=True)
class Doubt:
    """An assumption that the files cannot settle, but that the training record can refute."""

    cause: str
    """A sentence that says what may be wrong."""
    fix: str
    serious: bool = False
    """It is known not to hold exactly, so a smaller gap to the record counts."""
    instead: str = ""
    """The other answer, as `KEY=VALUE`, if a few episodes with it can show that it is the right one."""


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
    env_args: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that the files record without naming the environment."""
    horizon: int | None = None
    """Training's time limit, in place of the environment's own."""
    cut: int | None = None
    """A time limit that training added to that one."""
    records: tuple[Recorded, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    departure: str = ""
    """How the user's answers knowingly differ from training, so that the records need not match."""
    unused: tuple[str, ...] = ()
    """The files that came with it and play no part."""
    edition: int = 0
    solves: tuple[int, ...] = ()
    """The number of points in each system of equations that building the policy solves."""
    script_args: ScriptArguments = field(default_factory=dict)

    @property
    def blockers(self) -> list[str]:
        """What must be added or answered before the checkpoint can run."""
        return [need.message for need in self.needs] + [one.question for one in self.open_settings()]

    def open_settings(self, *occasions: Occasion) -> list[Setting]:
        """The questions that stop every run, and those that stop the runs of these occasions."""
        return [one for one in self.settings if one.value is None and one.needed_for in ("all", *occasions)]

    def require_answers(self, stochastic: bool, actions: Layout, are_unit: Callable[[], bool]) -> None:
        """For a run in these actions. `are_unit` says whether their bounds are [-1, 1], and may be slow."""
        occasions: list[Occasion] = ["sampled"] if stochastic else []
        if actions.kind == "box":
            occasions += (
                ["continuous", "scaled"]
                if self.open_settings("scaled") and not are_unit()
                else ["continuous"]
            )
        if unanswered := self.open_settings(*occasions):
            raise BadInput(" ".join(one.question for one in unanswered))
