"""Knows RL Zoo's three files, and any other YAML or JSON that has their keys."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from rollscope.envs.families.highway import without_drawing
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.signatures import PLACEHOLDERS, kind_of
from rollscope.files.text import read_json, read_text, read_yaml

ZOO_FILES = ("config.yml", "args.yml", "env_kwargs.yml")
ORDERED_YAML = b"!!python/object/apply:collections.OrderedDict"
# The ways in which scripts say that observations were normalised.
NORMALISING = re.compile(
    r"(use_)?(norm(ali[sz]e)?_(obs|observations?|states?|inputs?)|vec_?normali[sz]e"
    r"|(obs|observation|state|input|empirical)_norm(ali[sz](e|ation))?)",
    re.IGNORECASE,
)
_ACTING = re.compile(
    r"env_kwargs|env_args|max_episode_steps|(vec_)?env_wrapper|frame_stack|normalize|n_timesteps"
    rf"|{NORMALISING.pattern}",
    re.I,
)
_NOT_TRAINING = re.compile(r"eval|test|reward|value|critic|adv|gae|loss|policy_kwargs", re.IGNORECASE)
_WITHIN_ENV = {"kwargs": "env_kwargs", "id": "env_id", "name": "env_id"}
_LARGEST = 1 << 20
_DEEPEST = 3


def zoo_role(file: File) -> str | None:
    """Which of `ZOO_FILES` the file is as Zoo writes them, whatever it is called now."""
    name = file.name.name.lower().replace(".yaml", ".yml")
    # Without its content a file is known by name, so that the run does not go on without its settings.
    if name == "env_kwargs.yml" or (name in ZOO_FILES and kind_of(file) in PLACEHOLDERS):
        return name
    if not name.endswith(".yml") and ORDERED_YAML not in file.head(64):
        return None
    # Zoo saves sorted pairs (`- - key`); a file written by hand has `key:`. UTF-16 adds zero bytes.
    text = file.head(1 << 16).replace(b"\0", b"").removeprefix(b"\xef\xbb\xbf").lstrip(b"\xff\xfe")
    keys = {pair or plain for pair, plain in re.findall(rb"(?m)^(?:[ -] - - (\w+)|(\w+):)", text)}
    if {b"algo", b"env"} <= keys:
        return "args.yml"
    if {b"policy", b"n_timesteps"} <= keys or (name == "config.yml" and ORDERED_YAML in text):
        return "config.yml"
    return None


def is_settings(file: File) -> bool:
    """One of Zoo's, or one that a person or another script wrote. Ask only of files beside a policy."""
    if zoo_role(file):
        return True
    if file.name.suffix.lower() not in (".yml", ".yaml", ".json", ".toml") or file.size > _LARGEST:
        return False
    if not _ACTING.search(text := read_text(file)) and not re.search("kwargs|highway_env", text):
        return False
    try:
        return any(sections(content_of(file)))
    except BadInput:
        # So that the fault is reported. Logs are JSON with one document a line.
        return file.name.suffix.lower() != ".json" or "config" in file.name.stem


def content_of(file: File) -> Any:
    """Shared between callers, so not to be changed."""
    status = file.location.stat()
    content = _parsed(file, status.st_size, status.st_ctime_ns)
    if isinstance(content, BadInput):
        raise BadInput(str(content))
    return content


@lru_cache(maxsize=8)
def _parsed(file: File, *stamp: int) -> Any:
    """YAML is slow to parse, and each checkpoint of a sweep asks several times."""
    try:
        if file.name.suffix.lower() == ".toml":
            with reading(file.name):
                return tomllib.loads(read_text(file))
        return read_json(file) if file.name.suffix.lower() == ".json" else read_yaml(file)
    except BadInput as error:
        return error


def sections(
    content: Any, names: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
    """Each mapping that has keys which matter, with the keys that lead to it."""
    if not isinstance(content, dict):
        return
    # Weights & Biases wraps each value.
    content = {
        str(key): value["value"]
        if isinstance(value, dict) and {"value"} == value.keys() - {"desc"}
        else value
        for key, value in content.items()
    }
    if names and names[-1].lower() in ("env", "environment"):
        content = {_WITHIN_ENV.get(key, key): value for key, value in _with_road(content).items()}
    if any(map(_ACTING.fullmatch, content)):
        yield names, content
    for key, value in content.items() if len(names) < _DEEPEST else ():
        if not _ACTING.fullmatch(key) and not _NOT_TRAINING.search(key):
            yield from sections(value, (*names, key))


def _with_road(env: dict[str, Any]) -> dict[str, Any]:
    """rl-agents, which highway-env's authors wrote, saves a road's whole configuration beside its id."""
    if env.get("import_module") != "highway_env":
        return env
    config = {key: value for key, value in env.items() if key not in ("id", "import_module", "__class__")}
    return {"id": env.get("id"), "kwargs": {"config": without_drawing(config)}}
