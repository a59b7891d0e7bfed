"""Everything in a file of weights under dotted names, however the script nested it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from rollscope.checkpoints.format import Inputs
from rollscope.checkpoints.settings.reading import says_normalised
from rollscope.checkpoints.statistics.files import offer_within
from rollscope.checkpoints.statistics.moments import named_values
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


def split_statistics(file: File, entries: dict[str, Any]) -> tuple[dict[str, Any], Inputs]:
    """The entries without any observation statistics, and what the file says about those."""
    within, required = offer_within(file, entries), ""
    if says_normalised(named_values(entries)):
        required = f"{file.name.name} says that its policy was trained on normalised observations."
    keys = within.statistics.keys if within and within.statistics else ()
    rest = {
        name: value
        for name, value in entries.items()
        if not any(f"{key}.".startswith(f"{name}.") for key in keys)
    }
    return rest, Inputs(file, lambda statistics: "apply", required, within=within)


def _walk(value: Any, path: tuple[str, ...], depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict) or not value or depth == _DEEPEST or "param_groups" in value:
        yield ".".join(part for part in path if part not in _WRAPPERS), value
        return
    for key, part in value.items():
        yield from _walk(part, (*path, *str(key).split(".")), depth + 1)
