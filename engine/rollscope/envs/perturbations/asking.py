"""Perturbations as users ask for them: `NAME=VALUE` for a run, and `NAME[=V1,V2,...]` for a stress test."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from rollscope.envs.arguments import argument_text, argument_value
from rollscope.envs.perturbations.kinds import PERTURBATIONS, checked, named
from rollscope.errors import BadInput

ARGUMENT = "arg:"
MOST_LEVELS = 50
Wanted: TypeAlias = Mapping[str, tuple[Any, ...]]
"""The levels to play, by name. With none, the level that breaks the policy is searched for."""

# A comma parts two levels, unless it lies in quotes or in a list.
_LEVEL = re.compile(r"""(?:"[^"]*"|\[(?:[^][]|\[[^][]*\])*\]|\([^()]*\)|[^,])+""")
_NEXT_NAME = re.compile(rf"(?:^|[\s;]+|,(?=[\w:-]+=|(?:{'|'.join(PERTURBATIONS)})\b))(?=[A-Za-z])", re.I)


def canonical(name: str) -> str:
    prefix, colon, key = str(name).strip().partition(":")
    if not (colon and f"{prefix.lower()}:" == ARGUMENT):
        return named(name).name
    if not key.strip().isidentifier():
        raise BadInput(f"{name!r:.60} names no argument. Write it as arg:KEY, such as arg:wind_power=15.")
    return ARGUMENT + key.strip()


def parted(perturb: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, Any]]:
    """The checked levels of the named perturbations, and the environment's arguments."""
    given = _by_name(perturb.items())
    arguments = {name.removeprefix(ARGUMENT): given.pop(name) for name in list(given) if is_argument(name)}
    return checked(given), arguments


def is_argument(name: str) -> bool:
    return name.startswith(ARGUMENT)


def single_levels(given: Any) -> dict[str, Any]:
    """For one run, from anything that `wanted_levels` takes."""
    wanted = wanted_levels(given, are_lists_levels=False)
    for name, levels in wanted.items():
        if len(levels) != 1:
            raise BadInput(
                f"A run takes one level of {name}, such as {name}=1. `rollscope stress` tries several, or "
                "searches for the one that breaks the policy."
            )
    return {name: levels[0] for name, levels in wanted.items()}


def wanted_levels(given: Any, are_lists_levels: bool = True) -> Wanted:
    """From a line of text, a list of `NAME[=V1,V2,...]`, or a mapping from name to levels."""
    if isinstance(given, str):
        given = filter(None, _NEXT_NAME.split(re.sub(r"\s*([=,])\s*", r"\1", given.strip())))
    if isinstance(given, Mapping):
        pairs = [(name, _listed(value, are_lists_levels)) for name, value in given.items()]
    elif given is None or isinstance(given, Iterable):
        pairs = [pair for text in given or () for pair in _parsed(str(text))]
    else:
        raise BadInput(f"perturb cannot be {given!r:.40}. Give levels by name, such as {{'mass': 2}}.")
    return {name: _distinct(name, levels) for name, levels in _by_name(pairs).items()}


def level_text(level: Any) -> str:
    """As it is typed."""
    if isinstance(level, float):
        return f"{level}".removesuffix(".0")
    return json.dumps(level) if isinstance(level, str) and "," in level else argument_text(level)


def levels_line(levels: Mapping[str, Any]) -> str:
    """Such as `mass=2 action-delay=1`."""
    return " ".join(f"{name}={level_text(level)}" for name, level in levels.items())


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text, value in pairs:
        if (name := canonical(text)) in found:
            raise BadInput(f"The perturbation {name} is given twice. Give it once.")
        found[name] = value
    return found


def _listed(value: Any, are_lists_levels: bool) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if are_lists_levels and isinstance(value, list | tuple | range):
        return list(value[: MOST_LEVELS + 1])
    return [] if value is None and are_lists_levels else [value]


def _parsed(text: str) -> list[tuple[str, list[Any]]]:
    name, equals, values = text.partition("=")
    if not equals:
        return [(one, []) for one in name.split(",") if one.strip()]
    if not (levels := [argument_value(one.strip()) for one in _LEVEL.findall(values) if one.strip()]):
        raise BadInput(f"{text!r:.60} gives no level. Put one after the equals sign.")
    return [(name, levels)]


def _distinct(name: str, levels: list[Any]) -> tuple[Any, ...]:
    if len(levels) > MOST_LEVELS:
        raise BadInput(f"{name} has more than {MOST_LEVELS} levels. Give fewer.")
    if not is_argument(name):
        return tuple(dict.fromkeys(checked({name: level})[name] for level in levels))
    if not levels:
        raise BadInput(f"{name} has no neutral level to search from. Give its values: {name}=V1,V2.")
    return tuple({repr(level): level for level in levels}.values())
