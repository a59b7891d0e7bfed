"""An exported file appears whole or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rollscope.errors import BadInput, RunFailed


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path in a scratch folder beside `target`. What is written there becomes `target` at the end."""
    try:
        if target.is_dir():
            raise BadInput(f"{target} is a folder. Give the name of a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".rollscope-", dir=target.parent.absolute())
    except OSError as error:
        raise BadInput(f"{target} cannot be written: {error.strerror}. Choose another place.") from error
    with scratch:
        partial = Path(scratch.name, f"partial{target.suffix.lower()}")
        try:
            yield partial
            partial.replace(target)
        except OSError as error:
            raise RunFailed(
                f"{target.name} could not be written: {error.strerror}. Check the free space."
            ) from error
