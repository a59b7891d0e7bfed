"""What a plugin calls to add environments, wrappers and formats."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollscope.envs.families.plugged import register_env
from rollscope.envs.preprocessing import registry as wrappers
from rollscope.formats import registry as formats
from rollscope.formats.plugged import PluggedFormat
from rollscope.plugins import is_loading_plugin

__all__ = ["extends_checkpoints", "register_env", "register_format", "register_wrapper"]
_outside_plugins: set[str] = set()


def register_wrapper(name: str, wrapper: Callable[..., Any]) -> None:
    """Supplies `wrapper(env, **args)` for checkpoints whose configuration names `name`."""
    wrappers.register_wrapper(name, wrapper)
    _note(name)


def register_format(name: str, pattern: str, load: Callable[[Path], Any], *, env: str | None = None) -> None:
    """Makes each file that matches the glob `pattern` a checkpoint, ahead of the built-in formats.

    `load(path)` returns a policy as `evaluate` takes one. It is called in the workers.
    """
    formats.register_format(PluggedFormat(name, pattern, load, env))
    _note(name)


def extends_checkpoints() -> bool:
    """Whether a wrapper or format was registered that workers, which only load plugins, would lack."""
    return bool(_outside_plugins)


def _note(name: str) -> None:
    if not is_loading_plugin():
        _outside_plugins.add(name)
