"""Reads `config.yml`, `args.yml` and `env_kwargs.yml`, or the files that stand for them."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.recognising import (
    NORMALISING,
    ORDERED_YAML,
    ZOO_FILES,
    content_of,
    is_settings,
    sections,
    zoo_role,
)
from rollscope.envs.truth import truth_of
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, nearest
from rollscope.files.records import Global, Record
from rollscope.files.signatures import refuse_placeholder

_ENV_ID = re.compile(r".+-v\d+")
_ENV_KEYS = ("env_id", "env", "env_name")
# YAML 1.1 takes a number such as 1e-3 for text.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?e[-+]?\d{1,2}", re.IGNORECASE)


@dataclass(frozen=True)
class Wrapper:
    name: str
    """Dotted, as the configuration has it."""
    args: Mapping[str, Any]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Settings:
    config: File | None = None
    is_whole: bool = False
    """It is a whole Zoo configuration, so what it does not name was not there."""
    env_id: str | None = None
    env_origin: str = ""
    env_args: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    """Innermost first. `VecNormalize` and then the frame stack go around them."""
    frame_stack: int = 1
    normalised: bool | None = None
    """Whether the observations were normalised. None if the configuration does not mention it."""
    algorithm: str | None = None

    @property
    def changes_play(self) -> bool:
        return bool(self.env_args or self.wrappers or self.normalised or self.frame_stack > 1)


def read_settings(bundle: Bundle, model: PurePosixPath, questions: Questions) -> Settings:
    """Of the bundle's files, those that describe the policy named `model`."""
    roles = {file: zoo_role(file) for file in bundle if is_settings(file)}
    files = [_one([file for file in roles if roles[file] == role], model) for role in ZOO_FILES]
    configs = [files[0]] if files[0] else [file for file in roles if not roles[file]]
    is_contested = any(bundle.is_contested(file) for file in roles)
    path = PurePosixPath(bundle.origin, model)
    if (files[0] or not configs) and not is_contested:
        return _read(files[0], files[1], files[2], path, questions)
    candidates: list[File | None] = [*configs] or [None]
    # Only the files that would change something are worth a question.
    readings = {
        str(file or files[1] or files[2]): file
        for file in candidates
        if _would_change_play(file, files[1], files[2], path)
    }
    if not readings:
        is_own = len(configs) == 1 and not is_contested
        return _read(configs[0], files[1], files[2], path, questions) if is_own else Settings()
    help = "Which file of settings describes this policy, if any does?"
    only = [name for name, file in readings.items() if file and not bundle.is_contested(file)]
    default = only[0] if len(only) == len(readings) == 1 else None
    answer = questions.ask("config", help, [*readings, "none"], default=default, origin="the files")
    try:
        return (
            _read(readings[answer], files[1], files[2], path, questions) if answer in readings else Settings()
        )
    except BadInput as error:
        raise BadInput(f"{error} If that file is not this policy's, set config=none.") from error


def _would_change_play(
    config: File | None, args: File | None, extra: File | None, path: PurePosixPath
) -> bool:
    questions = Questions()
    try:
        return _read(config, args, extra, path, questions).changes_play or bool(questions.settings)
    except BadInput:
        return True


def _read(
    file: File | None, args_file: File | None, extra: File | None, path: PurePosixPath, questions: Questions
) -> Settings:
    for one in filter(None, (file, args_file)):
        refuse_placeholder(one)
    content, args = _mapping(file), _mapping(args_file)
    if file and "policy" not in content and ORDERED_YAML in file.head(256).replace(b"\0", b""):
        # Zoo sorts the keys, so this one comes after all that decide the preprocessing.
        raise BadInput(f"{file} is cut off. Copy it again from the training run.")
    env_id = args.get("env")
    if isinstance(env_id, Record):  # a subclass of str
        env_id = next(iter(env_id.args or env_id.attributes.get("args", ())), None)
    env_id = env_id if isinstance(env_id, str) else None
    section, config = _section(content, env_id, path, file, questions)
    named_by = args_file if env_id else file
    ids = (section, *(part.get(key) for part in (config, content) for key in _ENV_KEYS))
    env_id = env_id or next((one for one in ids if isinstance(one, str) and _ENV_ID.fullmatch(one)), None)

    # Zoo's own order: what the configuration sets, unless the command line set any.
    stated = _literal(
        args.get("env_kwargs") or config.get("env_kwargs") or config.get("env_args") or {}, file
    )
    if not isinstance(stated, dict):
        raise BadInput(f"{file or args_file} has env_kwargs={stated!r:.80}. Write them as key: value.")
    env_args = {**stated, **_mapping(extra)}
    env_args.pop("render_mode", None)
    if limit := whole_number_in({**config, **env_args}, "max_episode_steps", file or extra):
        env_args["max_episode_steps"] = limit
    wrappers = tuple(
        wrapper for key in ("env_wrapper", "vec_env_wrapper") for wrapper in _wrappers(config.get(key), file)
    )
    settings = Settings(
        file,
        "policy" in config,
        env_id,
        named_by.name.name if named_by else "",
        _plain(env_args, extra or args_file or file),
        wrappers,
        whole_number_in(config, "frame_stack", file) or 1,
        says_normalised(args) or _normalised(config, wrappers, file),
        args["algo"].lower() if isinstance(args.get("algo"), str) else None,
    )
    if env_id and wrappers and wrappers[0].name.endswith(".wrappers.MaskVelocityWrapper"):
        # Zoo also registers the masked tasks under ids of their own, and the catalogue has those.
        return replace(settings, env_id=env_id.replace("-v", "NoVel-v"), wrappers=wrappers[1:])
    return settings


def _section(
    content: Mapping[str, Any],
    env_id: str | None,
    path: PurePosixPath,
    file: File | None,
    questions: Questions,
) -> tuple[str, dict[str, Any]]:
    """The name of the part that applies, in a file with a part for each environment, and its settings."""
    parts: dict[str, dict[str, Any]] = {
        key: {} for key in content if isinstance(key, str) and _ENV_ID.fullmatch(key)
    }
    shared: dict[str, Any] = {}
    for names, mapping in sections(content):
        name = next((one for one in names if _ENV_ID.fullmatch(one) or one in ("atari", "default")), None)
        target = shared if name is None else parts.setdefault(name, {})
        target |= {key: value for key, value in mapping.items() if target.get(key) is None}
    if not parts:
        return "", shared or dict(content)
    named = [name for name in parts if name.replace("/", "-").lower() in str(path).lower()]
    if env_id:
        fallback = "atari" if re.search("NoFrameskip|^ALE/", env_id) else "default"
        named = [name for name in (env_id, fallback) if name in parts][:1]
    elif len(parts) == 1:
        named = list(parts)
    chosen: str | None = named[0] if len(named) == 1 else None
    if len(parts) > 1 or chosen is None:
        help = f"Which part of {file and file.name.name} describes this policy, if any does?"
        chosen = questions.ask("section", help, [*parts, "none"], default=chosen, origin="the files")
    return (chosen, shared | parts[chosen]) if chosen in parts else ("", shared)


def whole_number_in(config: Mapping[str, Any], key: str, file: File | None) -> int | None:
    value = config.get(key)
    if not value or str(value).lower() in ("none", "-1"):
        return None
    if not re.fullmatch(r"\d{1,9}(\.0)?", str(value)):
        raise BadInput(f"{file} has {key}={value!r:.80}. Make it a whole number.")
    return int(float(value))


def says_normalised(values: Mapping[str, Any], on: bool = True) -> bool:
    """Whether one of the values, under a plain or a dotted name, switches normalisation on, or else off."""
    return any(
        NORMALISING.fullmatch(str(key).rpartition(".")[2])
        and isinstance(value, bool | int | str)
        and truth_of(value) is on
        for key, value in values.items()
    )


def _normalised(config: Mapping[str, Any], wrappers: Sequence[Wrapper], file: File | None) -> bool | None:
    normalize = None if str(config.get("normalize")).lower() == "none" else config.get("normalize")
    is_word = isinstance(normalize, str) and truth_of(normalize) is not None
    normalize = truth_of(normalize) if is_word else _literal(normalize, file)
    normalisers = [wrapper.args for wrapper in wrappers if wrapper.short_name == "VecNormalize"]
    normalisers += [normalize] if isinstance(normalize, dict) else [{}] if normalize else []
    if normalisers:
        return any(truth_of(one.get("norm_obs", config.get("norm_obs", True))) for one in normalisers)
    return says_normalised(config) or None


def _one(candidates: list[File], model: PurePosixPath) -> File | None:
    closest = nearest(candidates, model)
    if len({file.sha256() for file in closest}) > 1:
        raise BadInput(
            f"Both {closest[0]} and {closest[1]} could describe {model.name}. Keep only the one of its run."
        )
    return closest[0] if closest else None


def _mapping(file: File | None) -> dict[str, Any]:
    if file and file.size:
        refuse_placeholder(file)
    content = content_of(file) if file else None
    if content is not None and not isinstance(content, dict):
        raise BadInput(f"{file} holds no settings. Copy it again from the training run.")
    return content or {}


def _literal(value: Any, file: File | None) -> Any:
    """Zoo hands strings such as `dict(norm_obs=True)` to `eval`. Here they are only parsed."""
    if not isinstance(value, str):
        return value
    try:
        node = ast.parse(value.strip(), mode="eval").body
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "dict" and not node.args:
            return {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
        return ast.literal_eval(node)
    except (SyntaxError, ValueError) as error:
        raise BadInput(f"{file} has the expression {value!r:.100}. Replace it with plain values.") from error


def _plain(args: Mapping[str, Any], file: File | None) -> dict[str, Any]:
    args = {
        key: float(value) if isinstance(value, str) and _EXPONENT.fullmatch(value) else value
        for key, value in args.items()
    }
    try:
        return json.loads(json.dumps(args))
    except TypeError as error:
        raise BadInput(
            f"{file} has Python objects among the arguments {', '.join(args)}. Use plain values."
        ) from error


def _wrappers(entries: Any, file: File | None) -> Iterator[Wrapper]:
    """A name, or a list of names and `{name: arguments}`. A configuration in Python may give classes."""
    for entry in entries if isinstance(entries, list | tuple) else [entries] if entries else []:
        for name, args in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            yield Wrapper(
                name.name if isinstance(name, Global | Record) else str(name), _plain(args or {}, file)
            )
