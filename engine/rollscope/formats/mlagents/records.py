"""What `configuration.yaml` and `training_status.json` say. A policy runs without either."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.text import read_json, read_text, read_yaml

_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Records:
    trainer: str | None
    run_id: str | None
    version: str | None
    rewards: Mapping[int, float]
    """The mean training reward that was logged with each checkpoint, by step."""


def is_configuration(file: File) -> bool:
    return _says(file, (".yaml", ".yml"), "trainer_type")


def is_status(file: File) -> bool:
    return _says(file, (".json",), "mlagents_version") and _says(file, (".json",), "stats_format_version")


def _says(file: File, suffixes: tuple[str, ...], word: str) -> bool:
    return file.name.suffix.lower() in suffixes and file.size < _MOST_BYTES and word in read_text(file)


def read_records(files: Iterable[File], behaviour: str) -> Records:
    files = list(files)
    configuration = _only(filter(is_configuration, files), read_yaml)
    status = _only(filter(is_status, files), read_json)
    behaviours = _at(configuration, "behaviors")
    if isinstance(behaviours, dict) and behaviour not in behaviours and len(behaviours) == 1:
        trainer = _at(next(iter(behaviours.values())), "trainer_type")
    else:
        trainer = _at(behaviours, behaviour, "trainer_type")
    listed = _at(status, behaviour, "checkpoints")
    logged = [(_at(one, "steps"), _at(one, "reward")) for one in listed] if isinstance(listed, list) else []
    return Records(
        _text(trainer),
        _text(_at(configuration, "checkpoint_settings", "run_id")),
        _text(_at(status, "metadata", "mlagents_version")),
        {
            step: reward
            for step, reward in logged
            if isinstance(step, int) and isinstance(reward, float | int) and math.isfinite(reward)
        },
    )


def _only(files: Iterable[File], read: Callable[[File], Any]) -> Any:
    """Of several, none can be trusted to be this run's."""
    files = list(files)
    try:
        return read(files[0]) if len(files) == 1 else None
    except BadInput:
        return None


def _at(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _text(value: Any) -> str | None:
    return str(value) if isinstance(value, str | int) else None
