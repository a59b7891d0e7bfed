"""The activation that a file of hyperparameters names, whatever wrote that file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from rollscope.checkpoints.sources import CONFIG_SUFFIXES
from rollscope.errors import BadInput
from rollscope.files.bundle import File, Stated, nearest
from rollscope.files.text import decode
from rollscope.policies.activations import activation_name

_LARGEST, _MOST_FILES = 256 << 10, 20
# As JSON, YAML, TOML, a printed Namespace or a command line has it, and as Weights & Biases wraps it.
_SETTING = re.compile(
    r"(?<![\w-])[-\"']{0,2}((?:[a-z]{1,20}[-_.]){0,3}"
    r"(?:activation|nonlinearity|act[-_]?(?:fn|func?))(?:[-_]\w{1,10})?)"
    r"[\"']?[ :=]\s{0,40}(?:[:=] ?)?"
    r"(?:desc: null\s{1,20})?(?:value: )?[\"']?(?:<class '|!!python/name:)?([\w.]{1,80})",
    re.IGNORECASE,
)
_OF_OTHER_LAYERS = re.compile(r"out|final|last|head|critic|value|vf|(?<![a-z])q", re.IGNORECASE)


def stated_by_config(weights: PurePosixPath, files: Iterable[File]) -> Stated | None:
    """Of those in the weights' folder or above it, the nearest that name one must agree."""
    above = [
        file
        for file in files
        if file.name.suffix.lower() in CONFIG_SUFFIXES and _home(file) in weights.parents
    ]
    closest = sorted(above, key=lambda file: -len(_home(file).parts))[:_MOST_FILES]
    named = {file: names for file in closest if (names := _activations(file))}
    chosen = nearest(named, weights)
    names = {name for file in chosen for name in named[file]}
    with suppress(BadInput):
        if len(names := set(map(activation_name, names))) == 1:
            return Stated(chosen[0].name.name, "named", {"activation": names.pop()})
    return None


def _home(file: File) -> PurePosixPath:
    folder = file.name.parent
    return folder.parent if re.fullmatch(r"(?i)configs?|cfgs?|params|\.hydra", folder.name) else folder


def _activations(file: File) -> set[str]:
    try:
        text = decode(file.read()) if file.size <= _LARGEST else ""
    except OSError:
        return set()
    pairs = _SETTING.findall(re.sub(r"#.*", "", text))
    return {value.rpartition(".")[2] for key, value in pairs if not _OF_OTHER_LAYERS.search(key)}
