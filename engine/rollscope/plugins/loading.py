"""Loads the user's own code. Only whoever starts the program can name a plugin; an upload never can."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path

from rollscope.errors import BadInput

ENTRY_POINTS = "rollscope.plugins"
_loaded: list[str] = []
_loading: list[object] = []


def is_loading_plugin() -> bool:
    return bool(_loading)


def loaded_plugins() -> tuple[str, ...]:
    """The names from which a worker loads the same plugins."""
    return tuple(_loaded)


def load_plugins(names: Iterable[str] = ()) -> None:
    """Imports the installed plugins, then each named module or `.py` file, once."""
    _loading.append(names)
    try:
        _load_installed()
        _load_named(names)
    finally:
        _loading.pop()


def _load_named(names: Iterable[str]) -> None:
    for name in names:
        path = Path(name).expanduser()
        # The command's own import path lacks the working directory, where a module is likely to be.
        if not name.endswith(".py") and Path(f"{name}.py").is_file():
            path = Path(f"{name}.py")
        key = str(path.resolve()) if path.suffix == ".py" else name
        if key in _loaded:
            continue
        try:
            if path.suffix == ".py":
                _import_file(Path(key))
            else:
                if str(Path.cwd()) not in sys.path:
                    sys.path.append(str(Path.cwd()))
                importlib.import_module(name)
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"The plugin {name} failed to load: {error!r}. Fix it, or leave it out."
            ) from error
        _loaded.append(key)


def _import_file(path: Path) -> None:
    if not path.is_file():
        raise BadInput(f"The plugin {path} does not exist. Give a .py file or the name of a module.")
    # A file called `mujoco.py` must not stand in for the library, even if that is not imported yet.
    other = PathFinder.find_spec(path.stem)
    taken = path.stem in sys.modules or (other is not None and Path(other.origin or "").resolve() != path)
    name = f"rollscope_plugin_{len(_loaded)}" if taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    # So that it can import the files beside it, as it could when run as a script.
    sys.path.append(str(path.parent))
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            if callable(register := entry.load()):
                register()
        except Exception as error:
            raise BadInput(
                f"The installed plugin {entry.name} failed to load: {error!r}. Fix or uninstall it."
            ) from error
