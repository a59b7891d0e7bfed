"""Named weights, made uniform whichever wrapper, device or precision saved them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from rollscope.errors import BadInput

Weights: TypeAlias = dict[str, np.ndarray]

# DataParallel and torch.compile put these in front of the names of what they wrap.
_WRAPPED = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def as_weights(state: Mapping[Any, Any]) -> Weights:
    """The numeric arrays of a state_dict, without wrapper prefixes and in at least single precision."""
    return {
        _WRAPPED.sub("", key): value.astype(np.float32) if value.dtype == np.float16 else value
        for key, value in state.items()
        if isinstance(key, str) and isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    }


def under(weights: Weights, prefix: str) -> Weights:
    """The weights whose names start with `prefix`, named by the rest."""
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def require_finite(weights: Weights, name: object) -> None:
    for key, value in weights.items():
        if not np.isfinite(value).all():
            raise BadInput(
                f"{name} has NaN or infinite values in {key}: training diverged before it was saved. "
                "Use an earlier checkpoint."
            )


def count(weights: Weights) -> int:
    return sum(value.size for value in weights.values())


def list_shapes(weights: Weights, most: int = 12) -> str:
    """For messages about a network that was not recognised."""
    shown = [f"{key} {list(value.shape)}" for key, value in list(weights.items())[:most]]
    return ", ".join(shown) + (f" and {len(weights) - most} more" if len(weights) > most else "")
