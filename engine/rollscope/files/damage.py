"""Turns the many ways in which a file can be broken into one kind of error."""

from __future__ import annotations

import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from rollscope.errors import BadInput, RollscopeError


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Any failure while parsing the file `name` becomes a `BadInput` that names it."""
    try:
        yield
    except RollscopeError:
        raise
    except (EOFError, zipfile.BadZipFile, zlib.error, pickle.UnpicklingError) as error:
        raise BadInput(
            f"{name} is cut off or damaged. Copy it again, or wait until training has finished writing it."
        ) from error
    except RecursionError as error:
        raise BadInput(f"{name} is nested too deeply to be read. Check that it is the right file.") from error
    except Exception as error:
        cause = str(error)[:200] if isinstance(error, ValueError) else f"{error!r:.200}"
        raise BadInput(f"{name} cannot be read: {cause}. Check that it is complete and unchanged.") from error
