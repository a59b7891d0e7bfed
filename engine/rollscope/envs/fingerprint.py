"""Tells apart environments that exist only as Python objects, and so have no id that describes them."""

from __future__ import annotations

import copy
import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

_STEPS = 32
# These only watch, and their settings (a log's path, a start time) differ from one instance to the next.
_WATCHERS = ("Monitor", "RecordEpisodeStatistics", "RecordVideo", "OrderEnforcing", "PassiveEnvChecker")
# A probe would end up in their logs or their running statistics.
_REMEMBERING = re.compile("Monitor|Record|Normali[sz]e")
_LARGEST_ATTRIBUTE = 256
_OF_OUTPUT = re.compile(r"render|verbose|(log|save|video|out\w*)_?(dir|path|file|folder)")
_OF_ONE_INSTANCE = re.compile(r"^_|(^|_)(t0|time|start|started|seed|p?id|port|rank|best|last|prev)($|_)")


def description(env: Any) -> list[Any]:
    """The classes of the environment and its wrappers, with the plain arguments that they kept."""
    layers = (layer for layer in _layers(env) if type(layer).__name__ not in _WATCHERS)
    return [(type(layer).__qualname__, dict(_arguments(layer))) for layer in layers]


def _layers(env: Any) -> list[Any]:
    """Outermost first."""
    layers: list[Any] = []
    while env is not None and len(layers) < 100:
        layers.append(env)
        env = getattr(env, "__dict__", {}).get("env")
    return layers


def safe_to_probe(env: Any) -> Any:
    """The part below every wrapper that remembers its steps."""
    layers = _layers(env)
    above = [place for place, layer in enumerate(layers[:-1], 1) if _REMEMBERING.search(type(layer).__name__)]
    return layers[max(above, default=0)]


def _arguments(layer: Any) -> Iterator[tuple[str, str]]:
    kept = getattr(layer, "__dict__", {})
    given = getattr(kept.get("spec"), "kwargs", None) or {}
    with suppress(TypeError, ValueError, AttributeError):
        for name, parameter in inspect.signature(type(layer)).parameters.items():
            value = kept.get(name, kept.get(f"_{name}", given.get(name, parameter.default)))
            if not _OF_OUTPUT.search(name) and (plain := _plain(value)) is not None:
                yield name, plain
        # A class that is defined inside a function takes that function's arguments.
        yield from _numbers(inspect.getclosurevars(type(layer).step).nonlocals)


def _numbers(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        is_small = isinstance(value, int | float | np.number | tuple) or (
            isinstance(value, np.ndarray) and value.size <= _LARGEST_ATTRIBUTE
        )
        if (
            is_small
            and not (_OF_ONE_INSTANCE.search(name) or _OF_OUTPUT.search(name))
            and (plain := _plain(value))
        ):
            yield name, plain


def _plain(value: Any, depth: int = 0) -> str | None:
    """The same for 10 and 10.0. None for objects, whose text would hold their address."""
    if inspect.isfunction(value):
        constants = [_plain(one) for one in (*value.__code__.co_consts, *(value.__defaults__ or ()))]
        return repr(
            (value.__code__.co_code, constants, dict(_numbers(inspect.getclosurevars(value).nonlocals)))
        )
    if isinstance(value, dict) and depth < 3:
        parts = ((str(key), _plain(part, depth + 1)) for key, part in value.items())
        return repr(sorted(pair for pair in parts if pair[1] and not _OF_OUTPUT.search(pair[0])))
    with suppress(TypeError, ValueError):
        if (array := np.asarray(value)).dtype.kind in "biufUS":
            return repr((array if array.dtype.kind in "US" else array.astype(float)).tolist())
    return None


def behaviour(env: gym.Env[Any, Any]) -> set[str]:
    """A digest of a few seeded steps, and the numeric attributes after them, which no argument shows."""
    digest, actions = hashlib.sha256(), copy.deepcopy(env.action_space)
    actions.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(_STEPS):
        observation, reward, terminated, truncated, _ = env.step(actions.sample())
        flat = gym.spaces.flatten(env.observation_space, observation)
        digest.update(np.append(flat, float(reward)).astype(float).tobytes())  # type: ignore[arg-type]
        if terminated or truncated:
            break
    # A goal that was moved shows in no random episode.
    return {digest.hexdigest(), *map(repr, _numbers(getattr(env.unwrapped, "__dict__", {})))}
