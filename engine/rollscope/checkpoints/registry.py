"""The known formats, in the order in which they get to claim files."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from rollscope.checkpoints.format import Format
from rollscope.checkpoints.permission import needs_code
from rollscope.errors import BadInput

# Each module has a `FORMAT`. The general ones come last: an ML-Agents export is also an ONNX file.
_BUILT_IN = (
    "sb3", "rllib", "mlagents", "tdmpc2", "gp", "mjrl", "d3rlpy", "rsl_rl", "skrl", "rl_games", "tianshou",
    "torch_ac", "spinning_up", "sb2", "cleanrl", "torchscript", "keras", "q_table", "mlp", "onnx_policy",
    "baselines",
)  # fmt: skip

_registered: dict[str, Format] = {}


def register_format(format: Format) -> None:
    """Adds a checkpoint format. It is asked before the built-in ones."""
    _registered[format.name] = format


def formats() -> list[Format]:
    return list(_imported())


def _imported() -> Iterator[Format]:
    """One at a time, so that a worker imports no more than it plays."""
    yield from _registered.values()
    yield from (import_module(f"rollscope.formats.{module}").FORMAT for module in _BUILT_IN)


def format_named(name: str) -> Format:
    if needs_code(name):
        return import_module("rollscope.formats.own_code").format_named(name)
    for format in _imported():
        if format.name == name:
            return format
    raise BadInput(f"The format {name!r} comes from a plugin that is not loaded. Start with its --plugin.")
