"""Everything in a file of weights under dotted names, however the script nested it."""

from __future__ import annotations

from typing import Any

from rollscope.checkpoints.format import Fit, Inputs
from rollscope.checkpoints.settings.reading import says_normalised
from rollscope.checkpoints.statistics.files import offer_within
from rollscope.checkpoints.weights import named_values
from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.safetensor_files import is_safetensors, read_safetensors

WRAPPERS = ("module", "_orig_mod")


def read_entries(file: File) -> dict[str, Any]:
    """Without optimiser states. Empty for a file that holds no layers."""
    if is_safetensors(file):
        saved: Any = read_safetensors(file)
    elif (is_torch_file(file) or is_pickle(file)) and mentions(file, "weight"):
        saved = read_pickle(file)
    else:
        return {}
    return {
        ".".join(part for part in name.split(".") if part not in WRAPPERS): value
        for name, value in named_values(saved, 4, in_objects=False).items()
    }


def split_statistics(file: File, entries: dict[str, Any]) -> tuple[dict[str, Any], Inputs]:
    """The entries without any observation statistics, and what the file says about those."""
    within, values, required = offer_within(file, entries), named_values(entries), ""
    if says_normalised(values):
        required = f"{file.name.name} says that its policy was trained on normalised observations."
    keys = within.statistics.keys if within and within.statistics else ()
    rest = {
        name: value
        for name, value in entries.items()
        if not any(f"{key}.".startswith(f"{name}.") for key in keys)
    }
    # Scripts often save their normaliser whether or not they used it.
    fit: Fit = "inside" if not required and says_normalised(values, on=False) else "apply"
    return rest, Inputs(file, lambda statistics: fit, required, within=within)
