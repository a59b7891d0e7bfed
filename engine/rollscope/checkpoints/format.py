"""What a checkpoint format implements."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from rollscope.checkpoints.card import Card, Companion
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.statistics.files import Offer
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, Original, Stated
from rollscope.files.links import Allowed
from rollscope.policies.protocol import Policy, Setup


@dataclass(frozen=True)
class Found:
    """One checkpoint, or one training run with all the snapshots that it saved."""

    path: PurePosixPath
    """The file or folder that the user would call the checkpoint. It gives the name."""
    files: tuple[File, ...]
    """All that belongs to it. Only these are stored, and handed to `read`."""


# What a network's own files say about a set of statistics: it goes in front, it is inside, or nothing.
Fit = Literal["apply", "inside", "ask"]


@dataclass(frozen=True)
class Inputs:
    """What a format knows about how its network takes observations. The default asks the user."""

    model: File | None = None
    fit: Callable[[Statistics], Fit] = lambda statistics: "ask"
    required: str = ""
    """Why statistics are known to be needed, as a sentence."""
    normalises_itself: bool = False
    is_latest: bool = True
    """False for a training run's earlier snapshots, which the final statistics do not suit."""
    clip: float = math.inf
    """For statistics that do not state theirs."""
    within: Offer | None = None
    """Statistics in the file of the weights."""


@dataclass(frozen=True)
class Reading:
    card: Card
    build: Callable[[Setup], Policy]
    """Called in a worker, and only if the card has no blockers. Heavy imports and work belong here."""
    inputs: Inputs = Inputs()

    @staticmethod
    def blocked(card: Card) -> Reading:
        """For files that cannot be read further until a question is answered or a need is met."""

        def build(setup: Setup) -> Policy:
            raise BadInput(
                "The checkpoint has open settings or missing files. `rollscope inspect` lists them."
            )

        return Reading(card, build)


class Format(ABC):
    """`find` and `read` run in the server, so they stay quick and do not import torch."""

    name: str
    """Stored with every checkpoint, so it never changes."""
    title: str
    upload: str
    """Which files to bring, as a phrase."""
    extras: Literal["all", "statistics", "own"] = "all"
    """Which of the statistics and settings beside a checkpoint are applied around its policy.

    With "own" none is, and `read` gets them among its files.
    """

    owns_its_folders = False
    """Nothing else in a checkpoint's folder, such as an exported copy, is offered to later formats."""

    @abstractmethod
    def find(self, bundle: Bundle) -> list[Found]:
        """The checkpoints of this format, recognised by content where possible.

        Files that an earlier format claimed are absent. Raise `BadInput` for files that are clearly this
        format's but unusable; it is shown if no format finds anything.
        """

    @abstractmethod
    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        """Reads the files of one `Found`, and any that the user added to it later."""

    def beside(self, path: Path) -> Iterable[Path]:
        """Where this format keeps the companions of a path on disk. Files that exist are added."""
        return ()

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        """What the user's scripts and hyperparameters say about it. `sources` go by their full paths."""
        return None

    def loose(self, bundle: Bundle) -> list[Companion]:
        """The shareable companions among files that hold no checkpoint."""
        return []

    def originals(self, bundle: Bundle, exports: Sequence[PurePosixPath]) -> dict[PurePosixPath, Original]:
        """This format's models, trained on normalised observations, from which other files were exported."""
        return {}

    def original_on_disk(self, export: Path, allowed: Allowed) -> Original | None:
        """The same for a file that was named without its folder."""
        return None
