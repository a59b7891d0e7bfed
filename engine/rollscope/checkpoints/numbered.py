"""Trainings that leave one file per snapshot, told apart by a number in the name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from rollscope.checkpoints.card import Snapshot
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot
from rollscope.files.bundle import File


@dataclass(frozen=True)
class Series:
    """A naming scheme: one of the words `after` (a regular expression), then the number.

    A number after any other word may be a seed, and seeds are separate trainings.
    """

    after: str

    def trainings(self, files: Iterable[File]) -> dict[PurePosixPath, list[File]]:
        """Each training's files in order, under its name. A file that stands alone keeps its own name."""
        groups: dict[tuple[PurePosixPath, str], list[File]] = {}
        for file in sorted(files, key=self.number):
            match = self._match(file)
            key = (file.name.with_name(match[1]), f"#{match[3]}") if match else (file.name, "")
            groups.setdefault(key, []).append(file)
        named: dict[PurePosixPath, list[File]] = {}
        for (name, _), group in groups.items():
            named[name if len(group) > 1 and name not in named else group[-1].name] = group
        return named

    def number(self, file: File) -> int:
        match = self._match(file)
        return int(match[2]) if match else -1

    def is_latest(self, file: File, files: Sequence[File]) -> bool:
        return self.number(file) == max(map(self.number, files))

    def choose(
        self, files: Sequence[File], questions: Questions, best: File | None = None
    ) -> tuple[File, tuple[Snapshot, ...]]:
        """The file that the setting `checkpoint` picks. The numbers are not taken for environment steps."""
        if len(files) == 1:
            return files[0], ()
        numbered = {str(self.number(file)): file for file in sorted(files, key=self.number) if file != best}
        saved = {**({"best": best} if best else {}), **numbered}
        chosen = choose_snapshot(questions, saved, best="best" if best else None)
        return chosen, tuple(Snapshot(number, None) for number in numbered)

    def _match(self, file: File) -> re.Match[str] | None:
        return re.fullmatch(rf"(.*(?:{self.after}))[_-](\d+)(\.[a-z_]+)?", file.name.name, re.IGNORECASE)


COUNTED = Series("steps?|iter|iteration|epoch|episode|update|checkpoint|ckpt")
