"""The formats that run code, by the names under which their checkpoints are stored."""

from __future__ import annotations

from rollscope.checkpoints.format import Format
from rollscope.checkpoints.permission import Function, require_permission
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.formats.own_code.function import ByFunction
from rollscope.formats.own_code.sb3 import TrustedStableBaselines3, library_for
from rollscope.formats.own_code.torch_modules import TrustedTorch


def trusted_formats() -> list[Format]:
    return [TrustedStableBaselines3(), TrustedTorch()]


def library_of(format: str, bundle: Bundle) -> str:
    """The module that loads a trusted checkpoint."""
    return library_for(bundle) if format == TrustedStableBaselines3.name else "torch"


def format_named(name: str) -> Format:
    if function := Function.of(name):
        return ByFunction(function)
    for format in trusted_formats():
        if format.name == name:
            return format
    require_permission(name, "This checkpoint")
    raise BadInput(f"The format {name!r} is from a later Rollscope. Upgrade, or add the files again.")
