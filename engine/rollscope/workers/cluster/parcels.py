"""What a machine that shares no disk with this one needs in order to play: files, by content."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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


def relocated(job: Job, locations: Sequence[Path], cache: Path) -> Job:
    """The job with its checkpoint's files, in their order, and its cache in other places."""
    bundle = job.checkpoint.bundle
    files = tuple(File(file.name, at) for file, at in zip(bundle, locations, strict=True))
    return Job(replace(job.checkpoint, bundle=replace(bundle, files=files)), job.spec, cache)
