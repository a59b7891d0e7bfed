"""A checkpoint of which nothing is known but its path: the file or folder, byte for byte."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from rollscope.checkpoints.extras import MODEL_SUFFIXES
from rollscope.checkpoints.naming import step_in
from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.archives import clean_name, storable
from rollscope.files.bundle import Bundle, File, walk
from rollscope.files.links import Allowed, anywhere, is_followed

_NO_POLICY = re.compile(
    r"(?<!actor.)(?<!actor)critic|optim|buffer|normali[sz]e|tfevents|monitor|^\.|-of-\d+"
    r"|\.(csv|log|out|md|py|ipynb|png|jpe?g|gif|mp4|pdf|ya?ml|wandb|tmp)$",
    re.IGNORECASE,
)


def files_of(path: Path, allowed: Allowed = anywhere) -> list[Path]:
    if not os.path.exists(path):  # noqa: PTH110
        raise BadInput(f"{path} does not exist. Check the path.")
    listed = list(islice(walk(path, allowed), limits.MEMBERS + 1)) if path.is_dir() else [path]
    if len(listed) > limits.MEMBERS:
        raise BadInput(f"{path} holds more than {limits.MEMBERS:,} files. Give the checkpoint's own folder.")
    return [one for one in listed if is_followed(one, allowed) and one.is_file()]


def bundle_at(path: Path, files: Sequence[Path]) -> Bundle:
    """Archives stay packed, and every name starts with the path's own."""
    if not files:
        raise BadInput(f"There is no file at {path}. Give the checkpoint's file or folder.")
    if unreadable := [one for one in files if not os.access(one, os.R_OK)]:
        raise BadInput(f"{unreadable[0]} cannot be read. Check its permissions.")
    if sum(one.stat().st_size for one in files) > limits.UNPACKED_BYTES:
        raise BadInput(
            f"{path} holds more than {limits.UNPACKED_BYTES // limits.GIB} GiB, and a run keeps a copy of "
            "its checkpoint. Give a smaller file, and let your function open the rest beside it."
        )
    named = (File(clean_name(one.relative_to(path.parent).as_posix()), one) for one in files)
    return Bundle((), storable(path.parent.as_posix())).only(named)


def series_in(folder: Path, files: Iterable[Path]) -> list[Path]:
    """The files or folders that a training run numbered, with the others of their kind, such as `best.pt`."""
    names = [one.relative_to(folder) for one in files]
    names = [one for one in names if not _NO_POLICY.search(one.name)]
    names = [one for one in names if not any(part.startswith(".") for part in one.parts)]
    numbered = {one for one in names if step_in(one.name) is not None}
    numbered = {one for one in numbered if one.suffix.lower() in MODEL_SUFFIXES} or numbered
    # `checkpoint_1000/model.pt` is one of a series, and `PPO_1/model_1000.pt` holds one.
    holders = {above for one in numbered for above in one.parents}
    folders = {
        above
        for one in names
        for above in islice((up for up in one.parents if step_in(up.name) is not None), 1)
        if above not in holders and (not numbered or one.suffix.lower() in MODEL_SUFFIXES)
    }
    kinds = {(one.parent, one.suffix) for one in numbered if one.suffix.lower() in MODEL_SUFFIXES}
    found = numbered | folders | {one for one in names if (one.parent, one.suffix) in kinds}
    return sorted(folder / one for one in found)


def models_among(files: Iterable[Path]) -> list[Path]:
    return [one for one in files if one.suffix.lower() in MODEL_SUFFIXES and not _NO_POLICY.search(one.name)]


def name_of(bundle: Bundle) -> str:
    return bundle.files[0].name.parts[0]


def is_in_place(bundle: Bundle) -> bool:
    """Whether the original is still there and holds just what was stored."""
    origin = Path(bundle.origin)
    with suppress(BadInput, OSError):
        filecmp.clear_cache()
        names = {PurePosixPath(one.relative_to(origin)) for one in files_of(origin / name_of(bundle))}
        return names == {file.name for file in bundle} and all(
            filecmp.cmp(origin / file.name, file.location, shallow=False) for file in bundle
        )
    return False


@contextmanager
def copy_of(bundle: Bundle) -> Iterator[Path]:
    """The stored checkpoint under its own name, with links to whatever lies beside the original."""
    origin, name = Path(bundle.origin), name_of(bundle)
    with TemporaryDirectory(prefix="rollscope-") as scratch:
        folder = Path(scratch, origin.name)
        for file in bundle:
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.location, folder / file.name)
        with suppress(OSError):
            for neighbour in (one for one in origin.iterdir() if one.name != name):
                (folder / neighbour.name).symlink_to(neighbour)
        yield folder / name
