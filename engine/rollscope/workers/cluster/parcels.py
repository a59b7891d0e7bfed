"""What a machine that shares no disk with this one needs in order to play: files, by content."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rollscope.checkpoints.permission import TRUSTED, Function, require_permission
from rollscope.files.bundle import File
from rollscope.workers.playing import Job


@dataclass(frozen=True)
class Plugin:
    name: str
    """A module that the other machine must have installed, or the file among `sources` to load."""
    sources: Mapping[str, bytes]

    def unpack(self, folder: Path) -> str:
        """The name to load it by."""
        for name, source in self.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
        return str(folder / self.name) if self.sources else self.name


def pack_plugin(name: str) -> Plugin:
    """A `.py` file goes with the modules and packages that were imported from beside it."""
    if not name.endswith(".py"):
        return Plugin(name, {})
    path = Path(name)
    files = {path}
    for module_name, module in list(sys.modules.items()):
        stem = path.parent.joinpath(*module_name.split("."))
        file = getattr(module, "__dict__", {}).get("__file__")
        if file in (f"{stem}.py", str(stem / "__init__.py")):
            files.add(Path(file))
    return Plugin(path.name, {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files})


@dataclass(frozen=True)
class OwnCode:
    """The permission to load a job's checkpoint, with the sources of the operator's function."""

    function: Function | None
    sources: Mapping[str, bytes]

    def unpack(self, folder: Path) -> str:
        """The permission that it stands for on this machine. A function's is also its format."""
        if self.function is None:
            return TRUSTED
        folder /= "policy-" + hashlib.sha256(repr(sorted(self.sources.items())).encode()).hexdigest()[:16]
        if not folder.exists():
            Plugin(self.function.file.name, self.sources).unpack(folder)
        return Function(folder.resolve() / self.function.file.name, self.function.name).format


def pack_code(job: Job) -> OwnCode | None:
    """The function's file was not run here, so it goes with all the modules and packages beside it."""
    format = job.checkpoint.format
    require_permission(format, job.checkpoint.path)
    if (function := Function.of(format)) is None:
        return OwnCode(None, {}) if format.startswith(TRUSTED) else None
    folder = function.file.parent
    packages = (marker.parent for marker in folder.glob("*/__init__.py"))
    files = [*folder.glob("*.py"), *(file for package in packages for file in package.rglob("*.py"))]
    sources = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files if file.is_file()}
    return OwnCode(function, sources)


def relocated(job: Job, locations: Sequence[Path], cache: Path, format: str = "") -> Job:
    """The job with its checkpoint's files, in their order, and its cache in other places."""
    bundle = job.checkpoint.bundle
    files = tuple(File(file.name, at) for file, at in zip(bundle, locations, strict=True))
    moved = replace(
        job.checkpoint, format=format or job.checkpoint.format, bundle=replace(bundle, files=files)
    )
    return Job(moved, job.spec, cache)
