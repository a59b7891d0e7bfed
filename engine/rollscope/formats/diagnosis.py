"""Says what files seem to be when no format recognises them."""

from __future__ import annotations

from collections.abc import Sequence

from rollscope.files.bundle import Bundle
from rollscope.formats.format import Format


def explain_unrecognised(bundle: Bundle, formats: Sequence[Format]) -> str:
    return f"No checkpoint was found. Rollscope reads {', '.join(format.title for format in formats)}."
