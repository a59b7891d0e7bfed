"""The small policies that ship with Rollscope."""

from __future__ import annotations

from pathlib import Path

from rollscope.formats.checkpoint import load
from rollscope.library import Library
from rollscope.store.shelf import Entry

TAG = "example"


def example_folders() -> list[Path]:
    """From the installed package or, in a checkout, from checkpoints/."""
    packaged = Path(__file__).with_name("example_checkpoints")
    folder = packaged if packaged.is_dir() else Path(__file__).resolve().parents[2] / "checkpoints"
    return sorted(
        path for path in folder.iterdir() if path.is_dir() and path.name not in ("recipes", "__pycache__")
    )


def add_examples(library: Library) -> list[Entry]:
    return [library.keep(load([folder]), folder.name, [TAG])[0] for folder in example_folders()]
