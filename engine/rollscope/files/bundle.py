"""The files that a user brought, under the relative names that they had."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.archives import Unpacker, clean_name, is_clutter, storable
from rollscope.files.links import Allowed, anywhere, is_followed, is_second_name


@dataclass(frozen=True)
class File:
    """One file. `name` is what the user knows it by; `location`, where its bytes lie, means nothing."""

    name: PurePosixPath
    location: Path
    # Keeps the temporary folder of an unpacked archive alive for as long as any of its files is.
    scratch: object = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return str(self.name)

    @property
    def size(self) -> int:
        return self.location.stat().st_size

    def head(self, count: int = 512) -> bytes:
        with self.location.open("rb") as stream:
            return stream.read(count)

    def read(self) -> bytes:
        return self.location.read_bytes()

    def sha256(self) -> str:
        with self.location.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()


def file_at(path: Path) -> File:
    return File(PurePosixPath(path.name), path)


@dataclass(frozen=True)
class Original:
    """A model that lay beside a policy, and was trained on normalised observations of this width."""

    name: str
    width: int


Views = tuple[tuple[str, Mapping[str, Any]], ...]
"""The preprocessing steps that stand for MiniGrid's wrappers, with their arguments."""


@dataclass(frozen=True)
class Played:
    """How a script's loop plays a policy, from the observation to the action."""

    script: str
    program: str
    """As `policies/programs` writes it."""
    pace: Mapping[str, Any]
    """The arguments of the preprocessing step `script_pace`."""
    env: str
    env_args: Mapping[str, Any]
    is_settled: bool = False
    """The script is about this file, and no other plays it differently."""
    views: Views = ()


ScriptArguments = Mapping[str, Mapping[str, tuple[str, ...]]]
"""For a kind of task, the values that the scripts give each argument. See `checkpoints/arguments/`."""


@dataclass(frozen=True)
class Stated:
    """What a script or a file of hyperparameters says about a network. That file is not kept."""

    file: str
    certainty: Literal["named", "fitting", "written", "settled"]
    """The answers are only mentioned, or are those of a class that has the file's layers. For "written" the
    scripts also name the file, and for "settled" nothing around the class adds to the answers."""
    answers: Mapping[str, str]
    network: str | None = None
    """Which of a file's networks is meant."""
    heads: tuple[str, ...] = ()
    """The ways in which its outputs may become continuous actions."""
    factor: float | None = None
    """The number by which squashed actions are multiplied."""
    class_name: str = ""
    env: str = ""
    env_args: Mapping[str, Any] = field(default_factory=dict)
    """The environment that the scripts make, and its arguments."""
    changes_observations: bool = False
    """The scripts seem to, between the environment and the policy."""
    loops: tuple[Played, ...] = ()
    """Those that could be followed, where the answers do not say all."""
    departing: str = ""
    """The script whose loop is seen to do more than Rollscope can play."""
    unfollowed: str = ""
    """The script that names the file, and whose loop has something unknown on the way to its actions."""
    is_unsquashed: bool = False
    """Its class ends in a linear layer, and the scripts put no tanh after that."""

    @property
    def may_be_anothers(self) -> bool:
        """Nothing ties it to these weights."""
        return self.certainty in ("named", "fitting")


@dataclass(frozen=True)
class Sorting:
    """What became of the files that came with a checkpoint, by name."""

    extras: tuple[str, ...] = ()
    """Statistics, settings and logs that its format did not claim, but that lie with it."""
    contested: tuple[str, ...] = ()
    """Files that may as well belong to another checkpoint."""
    unused: tuple[str, ...] = ()
    """Files that have no bearing on it, and are not in its bundle."""
    original: Original | None = None
    part_of: str = ""
    """The hash of the whole training run, if these are only the files that one of its snapshots needs."""
    stated: Stated | None = None
    script_args: ScriptArguments = field(default_factory=dict)

    @property
    def programs(self) -> dict[str, str]:
        """Tells the same weights apart where their script's loop was edited. Empty without a loop."""
        loops = (
            [(one.program, dict(one.pace), *one.views) for one in self.stated.loops] if self.stated else []
        )
        digest = hashlib.sha256(json.dumps(loops, sort_keys=True).encode()).hexdigest()
        return {"programs": digest} if loops else {}


@dataclass(frozen=True)
class Bundle:
    """Files sorted by name.

    An archive appears as a folder of the same name (`run/model.zip/policy.pth`), so a format reads packed
    and unpacked checkpoints alike. Torch files and `.npz` files, though zips, stay whole.
    """

    files: tuple[File, ...]
    origin: str = ""
    """The folders above the names, where known. They are only ever a hint, as in `logs/<task>/1`."""
    sorting: Sorting = Sorting()
    sources: Callable[[], Iterable[File]] = field(default=tuple, compare=False, repr=False)
    """Lists the scripts and hyperparameters that lie around the files on disk, under their full paths."""

    def __iter__(self) -> Iterator[File]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def get(self, name: PurePosixPath | str) -> File | None:
        wanted = PurePosixPath(name)
        return next((file for file in self.files if file.name == wanted), None)

    def named(self, *patterns: str) -> list[File]:
        """The files whose names end in one of the glob patterns, in any letter case."""
        return [
            file
            for file in self.files
            if any(PurePosixPath(str(file.name).lower()).match(pattern.lower()) for pattern in patterns)
        ]

    def under(self, folder: PurePosixPath) -> Bundle:
        return self.only(file for file in self.files if file.name.is_relative_to(folder))

    def only(self, files: Iterable[File]) -> Bundle:
        return replace(self, files=tuple(sorted(set(files), key=lambda file: file.name)))

    def is_contested(self, file: File) -> bool:
        return str(file) in self.sorting.contested

    def full_path(self, file: File) -> PurePosixPath:
        """The name with the known folders above it, for guessing from."""
        return PurePosixPath(self.origin) / file.name


def nearest(candidates: Iterable[File], to: PurePosixPath) -> list[File]:
    """The candidates that share the most leading folders with the name `to`."""
    shared = {file: sum(to.is_relative_to(folder) for folder in file.name.parents) for file in candidates}
    most = max(shared.values(), default=0)
    return [file for file, count in shared.items() if count == most]


def bundle_of(named: Mapping[str, Path | None], origin: str = "") -> Bundle:
    """Files on disk under the given relative names, with archives unpacked. None is a link not followed."""
    if len(named) > limits.MEMBERS:
        raise BadInput(f"There are more than {limits.MEMBERS:,} files. Choose the folder of one experiment.")
    scratch = tempfile.TemporaryDirectory(prefix="rollscope-")
    unpacker = Unpacker(Path(scratch.name))
    files = {
        name: File(name, location, scratch)
        for given, path in named.items()
        if not is_clutter(clean_name(given))
        for name, location in unpacker.expand(clean_name(given), path or unpacker.stand_in())
    }
    return Bundle(tuple(files[name] for name in sorted(files)), storable(origin))


def gather(paths: Sequence[Path], allowed: Allowed = anywhere, companions: Sequence[Path] = ()) -> Bundle:
    """Files, folders and archives on this machine, named from the last folder that they all share."""
    if not paths:
        raise BadInput("No files were given. Name a checkpoint's file, folder or archive.")
    absolute = [Path(os.path.normpath(path.expanduser().absolute())) for path in paths]
    for given, path in zip(paths, absolute, strict=True):
        # Path.exists would raise for a name that is too long.
        if not os.path.exists(path):  # noqa: PTH110
            raise BadInput(f"{given} does not exist. Check the path.")
        if not path.is_file() and not path.is_dir():
            raise BadInput(f"{given} is a pipe or a device. Save it as a file first.")
    absolute += companions
    shared = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in absolute]))
    named: dict[str, Path | None] = {}
    for path in absolute:
        for file in walk(path, allowed) if path.is_dir() else [path]:
            is_readable = not file.is_symlink() or is_followed(file, allowed)
            named[file.relative_to(shared.parent).as_posix()] = file if is_readable else None
            if len(named) > limits.MEMBERS:
                break
    try:
        return bundle_of(named, unicodedata.normalize("NFC", shared.parent.as_posix()))
    except PermissionError as error:
        raise BadInput(f"{error.filename} cannot be read. Check its permissions.") from error


def walk(folder: Path, allowed: Allowed = anywhere) -> Iterator[Path]:
    """Its files, also behind links, and the links that lead nowhere or to what is not allowed."""
    above = {str(folder): {os.path.realpath(folder)}}
    for parent, folders, names in os.walk(folder, followlinks=True):
        chain, entered = above.pop(parent), []
        # Hugging Face's cache keeps contents under their hashes, and names them by links in `snapshots`.
        if {"blobs", "snapshots"} <= set(folders):
            folders.remove("blobs")
        for name in sorted([*folders, *names]):
            path = Path(parent, name)
            is_link = path.is_symlink()
            if is_clutter(clean_name(name)) or (is_link and is_second_name(path)):
                continue
            if (is_link and not is_followed(path, allowed)) or path.is_file():
                yield path
            elif path.is_dir() and (real := os.path.realpath(path)) not in chain:
                entered.append(name)
                above[os.path.join(parent, name)] = chain | {real}  # noqa: PTH118
        folders[:] = entered
