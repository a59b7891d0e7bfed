"""Truth values, as environments report them and users type them. Python's `bool` takes "no" for true."""

from __future__ import annotations

from typing import Any

import numpy as np

WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}


def truth_of(value: Any) -> bool | None:
    """None for what is neither true nor false, such as NaN, 0.5 or "maybe"."""
    if value is True or value is False or value is None:
        return bool(value)
    if not isinstance(value, np.generic | float | int | str):
        # An array, tensor or list of one element.
        values = np.ravel(value.tolist() if hasattr(value, "tolist") else value)
        if len(values) != 1:
            return None
        value = values[0]
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return WORDS.get(value.strip().lower())
    return bool(value) if value == 0 or value == 1 else None


class NotATruthValue(ValueError):
    def __init__(self, name: str, value: Any) -> None:
        super().__init__(f"{name} is {value!r:.60}. Make the environment give true or false.")


def require_truth(name: str, value: Any) -> bool:
    if (truth := truth_of(value)) is None:
        raise NotATruthValue(name, value)
    return truth


def endings(terminated: Any, truncated: Any) -> tuple[bool, bool]:
    return require_truth("terminated", terminated), require_truth("truncated", truncated)
