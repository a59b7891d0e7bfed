"""What a checkpoint format implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.formats.card import Card, Companion
from rollscope.formats.questions import Questions
from rollscope.policy import Policy, Setup


@dataclass(frozen=True)
class Found:
    """One checkpoint, or one training run with all the snapshots that it saved."""

    path: PurePosixPath
    """The file or folder that the user would call the checkpoint. It gives the name."""
    files: tuple[File, ...]
    """All that belongs to it. Only these are stored, and handed to `read`."""


@dataclass(frozen=True)
class Reading:
    card: Card
    build: Callable[[Setup], Policy]
    """Called in a worker, and only if the card has no blockers. Heavy imports and work belong here."""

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

    def loose(self, bundle: Bundle) -> list[Companion]:
        """The shareable companions among files that hold no checkpoint."""
        return []
