"""Checkpoints on the Hugging Face Hub, named `hf://owner/repo[@revision][/subpath]`."""

from __future__ import annotations

import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from filelock import FileLock

from rollscope.errors import BadInput, RunFailed, did_you_mean
from rollscope.files import limits
from rollscope.files.archives import clean_name, is_clutter
from rollscope.files.links import Allowed

_PREFIX = "hf://"
_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_ADDRESS = re.compile(
    rf"(?P<repo>{_NAME}/{_NAME})(?:@(?P<revision>refs/pr/\d+|[\w.%+-]{{1,200}}))?(?:/(?P<subpath>.*))?",
    re.ASCII,
)
_VIDEOS = (".mp4", ".webm", ".avi", ".mov", ".mkv", ".gif")
_REPLAY_BUFFER = re.compile(r"replay[_-]?buffer", re.IGNORECASE)
_COMPANION_SUFFIXES = (".yml", ".yaml", ".json", ".pkl", ".pickle", ".npz", ".csv")
_COMPANION_BYTES = 4 * 1024**2
_MOST_UNSIZED = 200
_TIMEOUT_S = 30
_Sizes = Mapping[PurePosixPath, int | None]


@dataclass(frozen=True)
class _Address:
    repo: str
    revision: str | None
    subpath: PurePosixPath


CompanionsOf = Callable[[Path, Allowed], Iterable[Path]]


class TooLarge(BadInput):
    """The files exceed the caller's limit."""


def is_hub_path(text: str) -> bool:
    return text.strip().lower().startswith(_PREFIX)


def download(
    text: str, cache: Path, most_bytes: int, companions_of: CompanionsOf, *, anonymous: bool = False
) -> Path:
    """The folder or file that `text` names, on this machine, with its companions beside it.

    The Hub is asked every time, so that a branch is current and access is checked. Files are kept by commit.
    """
    from huggingface_hub import HfApi, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError

    text = text.strip()
    address, api = _parse(text), HfApi(token=False if anonymous else None)
    with _hub_errors(text, anonymous):
        info = api.model_info(
            address.repo, revision=address.revision, files_metadata=True, timeout=_TIMEOUT_S
        )
    sizes = {
        PurePosixPath(one.rfilename): one.size
        for one in info.siblings or ()
        # Any other name could lead out of the folder.
        if one.rfilename == str(clean_name(one.rfilename)) and ":" not in one.rfilename
    }
    if len(sizes) > limits.MEMBERS:
        raise BadInput(f"{text} has more than {limits.MEMBERS:,} files. Download the checkpoint yourself.")
    # Some mirrors list names without sizes, which then take a request each.
    unsized = [name for name, size in sizes.items() if size is None and not _is_needless(name)]
    for name in unsized if len(unsized) <= _MOST_UNSIZED else ():
        with _hub_errors(text, anonymous), suppress(EntryNotFoundError):
            url = hf_hub_url(address.repo, str(name), revision=info.sha)
            sizes[name] = api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_S).size
    wanted = _choose(text, address.subpath, sizes)
    _check_size(text, wanted, sizes, most_bytes)

    def fetch(names: list[PurePosixPath], folder: Path) -> None:
        for name in names:
            with _hub_errors(text, anonymous):
                api.hf_hub_download(address.repo, str(name), revision=info.sha, local_dir=folder)
            if (folder / name).stat().st_size != sizes[name]:
                raise RunFailed(f"{name} of {text} did not arrive with its stated size. Try again.")

    # Anyone may list a gated repository, so what a token fetched is kept apart.
    key = hashlib.sha256(repr((address.repo, info.sha, str(address.subpath), anonymous)).encode()).hexdigest()
    folder = cache / "hub" / key[:20] / address.repo.partition("/")[2]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent.with_suffix(".lock")):
            if not folder.exists():
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    staged = Path(scratch, folder.name)
                    fetch(wanted, staged)
                    small = _small_neighbours(address.subpath, sizes)
                    _check_size(text, wanted + small, sizes, most_bytes)
                    fetch(small, staged)
                    companions = _keep_companions(staged, address.subpath, sizes, companions_of)
                    _check_size(text, wanted + companions, sizes, most_bytes)
                    fetch([name for name in companions if name not in small], staged)
                    shutil.rmtree(staged / ".cache", ignore_errors=True)
                    staged.rename(folder)
    except OSError as error:
        raise RunFailed(f"{text} could not be stored: {error.strerror}. Check the free space.") from error
    return folder / address.subpath


def _parse(text: str) -> _Address:
    found = _ADDRESS.fullmatch(text[len(_PREFIX) :]) if is_hub_path(text) else None
    if found and found["repo"].startswith(("datasets/", "spaces/", "buckets/")):
        raise BadInput(f"{text} is not a model repository. Download the checkpoint and give its files.")
    subpath = PurePosixPath((found and found["subpath"]) or "")
    revision = found and found["revision"] and unquote(found["revision"])
    if not found or subpath != clean_name(str(subpath)) or re.search(r"\.\.|--", found["repo"]):
        raise BadInput(f"{text!r:.200} is not a Hub path. Write it as hf://owner/repo[@revision][/subpath].")
    if revision and (".." in revision or revision == "."):
        raise BadInput(f"{revision!r} is not a revision. Name a branch, a tag or a commit.")
    return _Address(found["repo"], revision or None, subpath)


def _is_needless(name: PurePosixPath) -> bool:
    bulky = name.suffix.lower() in _VIDEOS or _REPLAY_BUFFER.search(name.name)
    return bool(bulky) or is_clutter(name) or name.parts[0] in (".cache", ".gitattributes")


def _choose(text: str, subpath: PurePosixPath, sizes: _Sizes) -> list[PurePosixPath]:
    inside = {name for name in sizes if name.is_relative_to(subpath)}
    if not inside and subpath.parts:
        known = {str(path) for name in sizes for path in (name, *name.parents[:-1])}
        raise BadInput(f"{text} is not in its repository.{did_you_mean(str(subpath), known)} Check the path.")
    # Stable-Baselines3's uploader sends `model.zip` and the same again unpacked, as `model/`.
    unpacked = {
        name.parent
        for name in inside
        if name.name == "policy.pth" and PurePosixPath(f"{name.parent}.zip") in inside
    }
    wanted = sorted(name for name in inside if not _is_needless(name) and name.parent not in unpacked)
    if not wanted:
        raise BadInput(f"{text} holds nothing that could be a checkpoint. Check the path and the revision.")
    return wanted


def _small_neighbours(subpath: PurePosixPath, sizes: _Sizes) -> list[PurePosixPath]:
    """Beside a file, what may be its settings, statistics or logs. Only their content can tell."""
    return [
        name
        for name, size in sizes.items()
        if subpath in sizes and name != subpath and not _is_needless(name)
        if name.parent == subpath.parent or name.parent.parent == subpath.parent
        if name.suffix.lower() in _COMPANION_SUFFIXES and size is not None and size <= _COMPANION_BYTES
    ]


def _keep_companions(
    folder: Path, subpath: PurePosixPath, sizes: _Sizes, companions_of: CompanionsOf
) -> list[PurePosixPath]:
    """What the formats look for beside `subpath`. Meanwhile, empty files stand in for those not fetched."""
    outside = {
        folder / name: name for name in sizes if not name.is_relative_to(subpath) and not _is_needless(name)
    }
    absent = {path for path in outside if not path.exists()}
    for path in absent:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    beside = (
        set(companions_of(folder / subpath, lambda one: one.is_relative_to(folder))) if outside else set()
    )
    for path in absent | (outside.keys() - beside):
        path.unlink()
    return sorted(name for path, name in outside.items() if path in beside)


def _check_size(text: str, names: list[PurePosixPath], sizes: _Sizes, most_bytes: int) -> None:
    if unknown := [name for name in names if sizes[name] is None]:
        raise BadInput(
            f"The Hub states no size for {unknown[0]} of {text}. Download the checkpoint yourself."
        )
    total = sum(sizes[name] or 0 for name in names)
    if total > most_bytes:
        raise TooLarge(
            f"{text} is too large: {total / 2**20:,.1f} MiB, and the limit is {most_bytes / 2**20:,.1f} MiB. "
            "Name one checkpoint's file or folder in it, as hf://owner/repo/subpath."
        )


@contextmanager
def _hub_errors(text: str, anonymous: bool) -> Iterator[None]:
    from huggingface_hub import errors

    access = (
        "Only public repositories can be used here; download it yourself and upload its files."
        if anonymous
        else "If you have access, sign in with `hf auth login` or set HF_TOKEN."
    )
    try:
        yield
    except errors.GatedRepoError as error:
        raise BadInput(f"{text} is gated: its owner must grant access. {access}") from error
    except errors.RepositoryNotFoundError as error:
        raise BadInput(f"{text} does not exist, or is private. Check the name. {access}") from error
    except errors.RevisionNotFoundError as error:
        raise BadInput(f"The revision of {text} does not exist. Name a branch, a tag or a commit.") from error
    except errors.HFValidationError as error:
        raise BadInput(f"{text} is not a valid name on the Hub. Check it.") from error
    except errors.OfflineModeIsEnabled as error:
        raise BadInput(
            f"{text} cannot be fetched offline. Unset HF_HUB_OFFLINE, or give local files."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        remedy = access if status in (401, 403) else "Try again later."
        raise BadInput(f"The Hub refused {text} (HTTP {status}). {remedy}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        # Connection errors are those of the HTTP library, which differs between huggingface_hub's versions.
        raise BadInput(
            f"The Hub could not be reached for {text} ({type(error).__name__}). Check the connection, or "
            "give local files."
        ) from error
