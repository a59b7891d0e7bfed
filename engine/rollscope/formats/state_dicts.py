"""Everything in a file of weights under dotted names, however the script nested it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.safetensor_files import is_safetensors, read_safetensors

_DEEPEST = 4
_MOST_ENTRIES = 100_000
_WRAPPERS = ("module", "_orig_mod")


def read_entries(file: File) -> dict[str, Any]:
    """Without optimiser states. Empty for a file that holds no layers."""
    if is_safetensors(file):
        saved: Any = read_safetensors(file)
    elif (is_torch_file(file) or is_pickle(file)) and mentions(file, "weight"):
        saved = read_pickle(file)
    else:
        return {}
    return dict(islice(_walk(saved, (), 0), _MOST_ENTRIES))


def _walk(value: Any, path: tuple[str, ...], depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict) or not value or depth == _DEEPEST or "param_groups" in value:
        yield ".".join(part for part in path if part not in _WRAPPERS), value
        return
    for key, part in value.items():
        yield from _walk(part, (*path, *str(key).split(".")), depth + 1)
