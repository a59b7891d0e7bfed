"""Finds the checkpoints at paths of this machine, with the code that the operator named for them."""

from __future__ import annotations

import glob
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rollscope.checkpoints import permission
from rollscope.checkpoints.arguments.choosing import Makers
from rollscope.checkpoints.checkpoint import BASELINE_PREFIX, Checkpoint, Findings
from rollscope.checkpoints.format import Format
from rollscope.checkpoints.permission import Code, Function
from rollscope.checkpoints.sources import sources_on_disk
from rollscope.errors import BadInput
from rollscope.files import hub
from rollscope.files.links import Allowed, anywhere
from rollscope.formats.own_code import trusted_formats
from rollscope.formats.own_code.function import require_sound
from rollscope.formats.own_code.paths import bundle_at, files_of, models_among, name_of, series_in


def allow_code(policy: str | None = None, trust: bool = False) -> Code:
    """Only for the operator's own words: the command line, or a call in Python."""
    code = Code(None if policy is None else Function.parse(policy), trust)
    if code.function:
        require_sound(code.function)
    permission.allow(code)
    return code


def first_formats(code: Code) -> Sequence[Format]:
    return trusted_formats() if code.trust else ()


def require_local(paths: Sequence[str], code: Code) -> None:
    if remote := [path for path in paths if code and hub.is_hub_path(path)]:
        flag = "--policy" if code.function else "--trust"
        raise BadInput(
            f"Rollscope runs no code for files from the Hub. Leave out {flag} or, if you trust {remote[0]}, "
            f"download it yourself and give its path with {flag}."
        )


def apart_from_uploads(allowed: Allowed, data_folder: Path) -> Allowed:
    """A root may hold the folders in which uploads and files from the Hub lie."""
    data, scratch = data_folder.resolve(), Path(tempfile.gettempdir()).resolve()

    def is_operators(path: Path) -> bool:
        real = Path(os.path.realpath(path))
        in_transit = real.is_relative_to(scratch) and str(real.relative_to(scratch)).startswith("rollscope-")
        return allowed(path) and not in_transit and not real.is_relative_to(data)

    return is_operators


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _by_function(function: Function, path: Path, files: Sequence[Path]) -> Checkpoint:
    bundle = bundle_at(path, [file for file in files if file.is_relative_to(path)])
    return Checkpoint(function.format, name_of(bundle), bundle, given=(str(path),))


def with_arguments(findings: Findings, makers: Makers) -> Findings:
    return replace(findings, checkpoints=tuple(one.among(makers) for one in findings.checkpoints))


def makers_around(path: Path, allowed: Allowed = anywhere) -> Makers:
    return Makers(sources_on_disk(path, allowed))


def one_by_function(function: Function, paths: Sequence[str], data_folder: Path) -> Checkpoint:
    if len(paths) != 1 or paths[0].startswith(BASELINE_PREFIX):
        raise BadInput(
            f"{function} is called with one path, a file or a folder. Give that alone, and let the function "
            "open whatever else it needs."
        )
    path = _absolute(paths[0])
    return _by_function(function, path, _files_beside_store(path, data_folder)).among(makers_around(path))


def _files_beside_store(path: Path, data_folder: Path) -> list[Path]:
    """The data folder may lie inside a training run's."""
    store = data_folder.resolve()
    return [one for one in files_of(path) if path.is_relative_to(store) or not one.is_relative_to(store)]


def series_by_function(function: Function, folder: Path, files: Sequence[Path]) -> Findings:
    """The numbered files or folders of a training run or, if there are none, its files of weights."""
    paths = series_in(folder, files) or models_among(files)
    if not paths:
        raise BadInput(
            f"{folder} holds nothing that is numbered or named like a checkpoint. Give a pattern in quotes, "
            f"as in: rollscope sweep '{folder}/agent-*' --policy {function}"
        )
    return Findings(tuple(_by_function(function, path, files) for path in paths))


def swept_by_function(function: Function, given: str, data_folder: Path) -> Findings:
    """`given` is a folder, or a pattern for the files or folders that are meant."""
    path = _absolute(given)
    if path.is_dir():
        series = series_by_function(function, path, _files_beside_store(path, data_folder))
        return with_arguments(series, makers_around(path))
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not paths:
        raise BadInput(f"{given} does not exist, and matches nothing. Check the path.")
    makers = makers_around(paths[0])
    return Findings(tuple(_by_function(function, one, files_of(one)).among(makers) for one in paths))


def picked_by_function(function: Function, path: Path, allowed: Allowed) -> Findings:
    """A folder that holds a series gives each of it. Any other path is one checkpoint."""
    files = files_of(path, allowed)
    series = series_in(path, files) if path.is_dir() else []
    found = Findings(tuple(_by_function(function, one, files) for one in (series if series[1:] else [path])))
    return with_arguments(found, makers_around(path, allowed))
