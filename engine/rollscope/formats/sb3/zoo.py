"""RL Zoo's `config.yml`, `args.yml` and `env_kwargs.yml`."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, nearest
from rollscope.files.records import Global, Record
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.text import read_yaml
from rollscope.formats.sb3.companions import ZOO_FILES, zoo_role
from rollscope.formats.sb3.model import Family, Model
from rollscope.formats.sb3.runs import Zip

_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("ppo", "ppo_lstm", "a2c", "trpo"), "actor-critic"),
    **dict.fromkeys(("sac", "tqc", "crossq"), "soft-actor"),
    **dict.fromkeys(("td3", "ddpg"), "deterministic-actor"),
    **dict.fromkeys(("dqn", "qrdqn"), "q-network"),
    "ars": "search",
}


@dataclass(frozen=True)
class Wrapper:
    name: str
    """Dotted, as the configuration has it."""
    args: Mapping[str, Any]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class ZooSettings:
    config: File | None = None
    env_id: str | None = None
    env_args: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    """Innermost first. `VecNormalize` and then the frame stack go around them."""
    frame_stack: int = 1
    normalised: bool | None = None
    """Whether `VecNormalize` changed the observations. None if the configuration has no `VecNormalize`."""
    algorithm: str | None = None


def read_zoo(bundle: Bundle, saved: Zip) -> ZooSettings:
    roles = {file: zoo_role(file) for file in bundle}
    files = [_one([file for file in bundle if roles[file] == role], saved) for role in ZOO_FILES]
    for file in filter(None, files[:2]):
        refuse_placeholder(file)
    config, args, extra = (_mapping(file) for file in files)
    if files[0] and "policy" not in config:
        # Zoo sorts the keys, so this one comes after all that decide the preprocessing.
        raise BadInput(f"{files[0]} is cut off. Copy it again from the training run.")
    # Zoo's own order: what the configuration sets, unless the command line set any.
    env_args = {**_literal(args.get("env_kwargs") or config.get("env_kwargs") or {}, files[0]), **extra}
    env_args.pop("render_mode", None)
    wrappers = tuple(
        wrapper
        for key in ("env_wrapper", "vec_env_wrapper")
        for wrapper in _wrappers(config.get(key), files[0])
    )
    normalize = _literal(config.get("normalize"), files[0])
    normalisers = [wrapper.args for wrapper in wrappers if wrapper.short_name == "VecNormalize"]
    normalisers += [normalize] if isinstance(normalize, dict) else [{}] if normalize else []
    env_id = args.get("env")
    if isinstance(env_id, Record):  # a subclass of str
        env_id = next(iter(env_id.args or env_id.attributes.get("args", ())), None)
    env_id = env_id if isinstance(env_id, str) else None
    if env_id and wrappers and wrappers[0].name.endswith(".wrappers.MaskVelocityWrapper"):
        # Zoo also registers the masked tasks under ids of their own, and the catalogue has those.
        env_id, wrappers = env_id.replace("-v", "NoVel-v"), wrappers[1:]
    return ZooSettings(
        files[0],
        env_id,
        _plain(env_args, files[2] or files[1] or files[0]),
        wrappers,
        int(config.get("frame_stack") or 1),
        any(one.get("norm_obs", True) for one in normalisers) if normalisers else None,
        args["algo"].lower() if isinstance(args.get("algo"), str) else None,
    )


def require_same_algorithm(zoo: ZooSettings, model: Model) -> None:
    if zoo.algorithm and _FAMILIES.get(zoo.algorithm, model.family) != model.family:
        raise BadInput(
            f"{model.name} is a {model.algorithm} model, but the args.yml beside it is from a "
            f"{zoo.algorithm} run. Keep only the files of one run together."
        )


def _one(candidates: list[File], saved: Zip) -> File | None:
    closest = nearest(candidates, saved.path)
    if len({file.sha256() for file in closest}) > 1:
        raise BadInput(
            f"Both {closest[0]} and {closest[1]} could describe {saved.title}. Keep only the one of its run."
        )
    return closest[0] if closest else None


def _mapping(file: File | None) -> dict[str, Any]:
    content = read_yaml(file) if file else None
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
