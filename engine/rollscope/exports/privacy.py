"""A result without the paths of the machine that made it."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from rollscope.analysis.result import Result
from rollscope.checkpoints.permission import flags_for
from rollscope.files.bundle import Sorting
from rollscope.store.runs import Run
from rollscope.store.serialise import from_json, to_json


def for_report(result: Result, data_folder: Path) -> Result:
    """Its command names the files as they lie in their own folder, and its logs can still be read."""
    run, source = result.run, result.run.source
    local = [PurePath(one) for one in source.given if PurePath(one).is_absolute()]
    shared = os.path.commonpath([one.parent for one in local]) if local else ""
    given = tuple(os.path.relpath(one, shared) if PurePath(one) in local else one for one in source.given)
    bare = without_paths(result, data_folder)
    path = bare.run.source.path if local else source.path
    named = replace(bare.run.source, path=path, files=source.files, given=given)
    plugins = tuple(PurePath(one).name for one in run.plugins)
    return replace(bare, run=replace(bare.run, source=named, plugins=plugins))


def without_paths(result: Result, data_folder: Path) -> Result:
    """Files keep their last names and their hashes, so the checkpoint's hash stays the same."""
    run, source = result.run, result.run.source
    paths = [
        *source.given,
        *run.plugins,
        *flags_for(source.format),
        *(one for one in run.spec.env.args.values() if isinstance(one, str)),
    ]
    folders = {PurePath(source.origin), data_folder, Path.home(), *(PurePath(one).parent for one in paths)}
    names = [str(one) for one in folders if one.is_absolute() and one.name]
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w/])(?:{longest_first})(?:[/\\]|(?![\w-]))")

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(part) for key, part in value.items()}
        if isinstance(value, list):
            return [clean(part) for part in value]
        return pattern.sub("", value) if isinstance(value, str) else value

    # Names lead with the last folder that the files share, which may be as high as the root.
    files = {
        f"{index}/{PurePosixPath(name).name}": digest
        for index, (name, digest) in enumerate(source.files.items())
    }
    bare = replace(source, path=PurePosixPath(source.path).name, files=files, origin="", given=())
    bare, card = replace(bare, sorting=Sorting(part_of=source.sorting.part_of)), replace(run.card, unused=())
    fields = clean(json.loads(to_json(replace(run, source=bare, card=card, plugins=()))))
    errors = tuple(map(clean, result.outcomes.errors))
    return replace(
        result, run=from_json(json.dumps(fields), Run), outcomes=replace(result.outcomes, errors=errors)
    )
