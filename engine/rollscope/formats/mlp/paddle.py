"""Gives torch's names and layouts to the state_dicts of PaddlePaddle 2, which PARL saves too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_OWN_NAMES = "StructuredToParameterName@@"
_OWN_NAME = re.compile(r"\w{1,100}_\d+\.[wb]_\d+")
_RENAMED = {"_mean": "running_mean", "_variance": "running_var"}
# A table of embeddings, and the matrices of recurrent layers, lie as torch's do.
_UNTURNED = re.compile(r"embedding|lstm|gru|rnn")


def from_paddle(saved: Any) -> dict[str, Any] | None:
    """For a state_dict, or a dictionary with some. None for any other pickle."""
    if not isinstance(saved, dict):
        return None
    found = {key: _converted(one) for key, one in saved.items() if isinstance(one, dict)}
    nested = {key: one for key, one in found.items() if one}
    return saved | nested if nested else _converted(saved)


def _converted(state: Mapping[Any, Any]) -> dict[str, Any] | None:
    """Alone, it lists each tensor's own name, which tells its kind of layer. Otherwise it pairs the two."""
    names = state.get(_OWN_NAMES)
    if isinstance(names, dict):
        state = {key: (names.get(key, ""), one) for key, one in state.items() if key != _OWN_NAMES}
    tensors, is_paddle_s = {}, bool(names)
    for key, pair in state.items():
        match pair:
            case tuple((str(own), np.ndarray() as array)):
                is_paddle_s |= bool(_OWN_NAME.match(own))
                layer, dot, part = str(key).rpartition(".")
                is_turned = part == "weight" and array.ndim == 2 and not _UNTURNED.match(own)
                tensors[f"{layer}{dot}{_RENAMED.get(part, part)}"] = array.T if is_turned else array
    return tensors if is_paddle_s and any(key.endswith(".weight") for key in tensors) else None
