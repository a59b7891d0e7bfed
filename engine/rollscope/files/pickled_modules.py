"""The tree of torch modules that `torch.save(module)` leaves, as inert records."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rollscope.files.records import Record


def modules_in(module: Record, path: str = "") -> Iterator[tuple[str, Record]]:
    """The module and all below it, each with the prefix that a state_dict gives its tensors."""
    yield path, module
    for name, child in module.attributes["_modules"].items():
        if child is not None:
            yield from modules_in(child, f"{path}{name}.")


def state_dict_of(modules: Mapping[str, Record]) -> dict[str, Any]:
    return {
        path + name: value
        for path, module in modules.items()
        for kind in ("_parameters", "_buffers")
        for name, value in module.attributes[kind].items()
    }
