"""Imports the operator's code, and keeps track of the files that decide what it does.

A run records their hashes, so that it never goes on with a policy that was edited meanwhile.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from rollscope.errors import BadInput
from rollscope.policies.authorship import is_own

PREFIX = "your "
"""Marks these hashes among a run's versions."""


@dataclass
class _Loaded:
    entry: Path | None = None
    """The file that the operator named."""
    folders: Sequence[Path] = ()
    """Where the code finds its modules."""
    added_to_path: list[str] = field(default_factory=list)
    imported: set[str] = field(default_factory=set)
    """The modules that loading brought in. Others, such as plugins, were there before."""
    code: dict[Path, str] = field(default_factory=dict)
    """The hashes of modules and packages, and of the files that they read when they were imported."""
    data: dict[Path, str] = field(default_factory=dict)
    """The hashes of the files that were read for the latest checkpoint."""


_loaded = _Loaded()
_opened: list[set[str]] = []


def digest(path: Path) -> str:
    """A package counts whole, since which of its modules are imported can depend on what ran before."""
    total = hashlib.sha256()
    try:
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError:
        return "missing"
    return total.hexdigest()[:12]


def hashes() -> dict[str, str]:
    """By name alone, since a run may go on elsewhere and is shown to others."""
    by_name: dict[str, set[str]] = {}
    for path, one in (_loaded.code | _loaded.data).items():
        by_name.setdefault(PREFIX + path.name, set()).add(one)
    return {name: "+".join(sorted(by_name[name])) for name in sorted(by_name)}


def have_changed() -> bool:
    return _any_changed(_loaded.code | _loaded.data)


def _any_changed(known: Mapping[Path, str]) -> bool:
    return any(digest(path) != before for path, before in known.items())


def require_unchanged(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    for name in before.keys() & now.keys():
        if name.startswith(PREFIX) and before[name] != now[name]:
            raise BadInput(
                f"{name.removeprefix(PREFIX)} has changed since this run began, so further episodes could be "
                "another policy's. Those that were played stay. Undo the change to go on, or start a new run."
            )


@contextmanager
def loading(home: Path, checkpoint: Path | None = None, entry: Path | None = None) -> Iterator[None]:
    """Within it, what is imported or read is noted, but for the checkpoint, whose original lay in `home`.

    Modules are found beside the file `entry`, or else in `home`, and in the working directory.
    """
    folders = [entry.parent if entry else home, Path.cwd()]
    if (entry, folders) != (_loaded.entry, _loaded.folders) or _any_changed(_loaded.code):
        _start_afresh(entry, folders)
    before, main = set(sys.modules), vars(sys.modules["__main__"])
    near, _loaded.data = [*folders, home], {}
    # Python tells a stale compiled module by the second of its source's last change, which is too coarse.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    main.setdefault("__getattr__", _from_training_script)
    try:
        with _noting(_loaded.data, near, checkpoint):
            yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        if main.get("__getattr__") is _from_training_script:
            del main["__getattr__"]
        for name, source in _own_modules().items():
            _loaded.imported |= {name} - before
            if source not in _loaded.code:
                _loaded.code[source] = digest(source)


def import_file(path: Path) -> ModuleType:
    """Called within `loading`."""
    for name in _loaded.imported:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    # A file called `mujoco.py` must not stand in for the library.
    other = PathFinder.find_spec(path.stem)
    is_free = path.stem not in sys.modules and other is not None and other.origin == str(path)
    name = path.stem if is_free else "rollscope_policy"
    spec = spec_from_file_location(name, path)
    assert spec is not None
    _loaded.code[path] = digest(path)
    sys.modules[name] = module = module_from_spec(spec)
    try:
        with _noting(_loaded.code, _loaded.folders):
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _start_afresh(entry: Path | None, folders: Sequence[Path]) -> None:
    """A warm worker must play the code as it is now, and two projects may each have their `model.py`."""
    global _loaded
    own = _own_modules()
    edited = {source for source, before in _loaded.code.items() if digest(source) != before}
    for name in _loaded.imported | {name for name, source in own.items() if source in edited}:
        sys.modules.pop(name, None)
    sys.path[:] = [folder for folder in sys.path if folder not in _loaded.added_to_path]
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    sys.path += added
    importlib.invalidate_caches()
    _loaded = _Loaded(entry, folders, added)


def _own_modules() -> dict[str, Path]:
    """Each with its file, or the folder of its outermost package."""
    found = {}
    for name, module in list(sys.modules.items()):
        attributes, top = getattr(module, "__dict__", {}), name.partition(".")[0]
        file = attributes.get("__file__")
        if top in ("__main__", "__mp_main__", "rollscope_dashboard") or not isinstance(file, str):
            continue
        if "site-packages" not in file and file.endswith(".py") and Path(file).is_absolute() and is_own(file):
            in_package = name != top or "__path__" in attributes
            found[name] = next(
                (one for one in Path(file).parents if in_package and one.name == top), Path(file)
            )
    return found


def _from_training_script(name: str) -> Any:
    """A class that was pickled by the script that defined it is looked for in `__main__`."""
    for module in sorted(_own_modules(), key=lambda one: one not in _loaded.imported):
        if not name.startswith("__") and name in vars(sys.modules[module]):
            return vars(sys.modules[module])[name]
    raise AttributeError(f"module '__main__' has no attribute {name!r}")


def missing_from_script(error: BaseException) -> str:
    """The class that an unpickler looked for in `__main__`, if that is the error."""
    found = re.search(rf"get attribute '([\w.]+)' on {re.escape(repr(sys.modules['__main__']))}", str(error))
    return found[1] if found else ""


@contextmanager
def _noting(into: dict[Path, str], near: Sequence[Path], checkpoint: Path | None = None) -> Iterator[None]:
    """Notes the files that Python reads under the folders `near`, such as a configuration."""
    _listen()
    _opened.append(set())
    try:
        yield
    finally:
        for path in {Path(os.path.realpath(name)) for name in _opened.pop()}:
            inner = [path.relative_to(one) for one in map(Path.resolve, near) if path.is_relative_to(one)]
            # Libraries keep their caches in hidden folders, and the system its state in these.
            is_near = any(not any(part.startswith(".") for part in one.parts) for one in inner)
            is_data = path.suffix not in (".py", ".pyc") and path.parts[1] not in ("proc", "sys", "dev")
            is_checkpoint = checkpoint is not None and path.is_relative_to(checkpoint.resolve())
            if is_near and is_data and not is_checkpoint and is_own(str(path)):
                into[path] = digest(path)


@cache
def _listen() -> None:
    def hear(event: str, args: tuple[Any, ...]) -> None:
        is_read = event == "open" and _opened and not args[2] & (os.O_WRONLY | os.O_RDWR)
        if is_read and not isinstance(args[0], int) and os.path.isfile(args[0]):  # noqa: PTH113
            _opened[-1].add(os.fsdecode(args[0]))

    sys.addaudithook(hear)
