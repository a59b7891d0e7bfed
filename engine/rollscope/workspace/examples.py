"""The small policies that ship with Rollscope."""

from __future__ import annotations

import hashlib
import io
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope.store.library import EXAMPLE, Entry
from rollscope.store.runs import Batch
from rollscope.workspace.importing import import_runs
from rollscope.workspace.library import Library
from rollscope.workspace.orders import crossing
from rollscope.workspace.workspace import Workspace

_LONGEST_HORIZON = 500
_SAMPLE = "cartpole-weak"


def _folder() -> Path:
    """In the installed package or, in a checkout, checkpoints/."""
    packaged = Path(__file__).parents[1] / "example_checkpoints"
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[3] / "checkpoints"


def add_examples(library: Library, with_paths: bool = True) -> list[Entry]:
    """Without paths, nothing that is stored says where the examples lie on this machine."""
    entries = []
    for folder in sorted(path for path in _folder().iterdir() if path.is_dir() and path.name != "recipes"):
        checkpoint = load([folder])
        if not with_paths:
            checkpoint = replace(
                checkpoint, bundle=replace(checkpoint.bundle, origin=""), given=(folder.name,)
            )
        entries.append(library.keep(checkpoint, folder.name, [EXAMPLE])[0])
    return entries


def offer_examples(workspace: Workspace) -> None:
    """Once in the life of a data folder, so that they can be deleted."""
    if workspace.store.is_first("examples"):
        add_examples(workspace.library)


def run_examples(workspace: Workspace, with_paths: bool) -> str:
    ids = [entry.id for entry in add_examples(workspace.library, with_paths)]
    episodes = max(min(50, workspace.admission.most_episodes(_LONGEST_HORIZON)), 1)
    return workspace.submit(crossing(ids, Request(episodes=episodes)), Batch("The examples")).batch


def showcase_archive() -> Path:
    """Their runs and videos, as exported by checkpoints/recipes/build_showcase.py."""
    return _folder() / "showcase.zip"


def open_showcase(beside: Workspace) -> Workspace:
    """Those runs in a workspace of their own, in the cache, so that they never mix with the user's."""
    name = hashlib.sha256(showcase_archive().read_bytes()).hexdigest()[:12]
    showroom = Workspace(beside.store.cache / "showcase" / name, executors=beside.executors)
    if not showroom.results.batches():
        import_runs(showroom, showcase_archive())
    return showroom


@cache
def sample_archive() -> bytes:
    """One example as a zip, for trying an upload."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted((_folder() / _SAMPLE).rglob("*")):
            archive.write(path, path.relative_to(_folder()))
    return content.getvalue()
