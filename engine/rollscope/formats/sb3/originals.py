"""What the zip that a network was exported from shows about the observations that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from rollscope.errors import BadInput
from rollscope.files.archives import member_names
from rollscope.files.bundle import Original, gather
from rollscope.files.damage import reading
from rollscope.files.links import Allowed, is_followed
from rollscope.formats.sb3.last_observations import was_normalised
from rollscope.formats.sb3.model import read_model
from rollscope.formats.sb3.observations import layout_of, parts_of
from rollscope.formats.sb3.runs import Zip, zips_in

_EXPORTED = (".onnx", ".pt", ".pth", ".safetensors")


def original_among(zips: Sequence[Zip], export: PurePath) -> Original | None:
    """The zip beside `export` that has its name, or else the only one, if it was trained normalised."""
    beside = [one for one in zips if one.path.parent == export.parent]
    chosen = _choose([one.path for one in beside], export)
    return _if_normalised([one for one in beside if one.path == chosen])


def original_on_disk(export: Path, allowed: Allowed) -> Original | None:
    if export.suffix.lower() not in _EXPORTED or not allowed(export.parent):
        return None
    chosen = _choose([one for one in export.parent.glob("*.zip") if is_followed(one, allowed)], export)
    # The user did not name it, so a large archive is not unpacked to see what it is.
    with suppress(BadInput, OSError), reading(export.name):
        if chosen and "policy.pth" in member_names(Path(chosen)):
            return _if_normalised(zips_in(gather([Path(chosen)], allowed)))
    return None


def _choose(zips: Sequence[PurePath], export: PurePath) -> PurePath | None:
    named = [one for one in zips if one.stem == export.stem] or zips
    return named[0] if len(named) == 1 and export.suffix.lower() in _EXPORTED else None


def _if_normalised(zips: Sequence[Zip]) -> Original | None:
    # A zip that cannot be read, as with a custom policy, shows nothing.
    with suppress(BadInput), reading("the zip"):
        for model in (read_model(one) for one in zips[:1] if not one.is_sbx):
            if was_normalised(model, parts := parts_of(model)):
                return Original(model.name, layout_of(parts).width)
    return None
