"""A saved agent, in the same terms whichever release wrote it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollscope.checkpoints.weights import Weights, as_weights, named_values
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle, unpickle
from rollscope.files.text import read_json

PARAMS = "params.json"
# The pickle's first entry is a whole torch file.
_D3 = re.compile(rb"torch.{1,16}PK\x03\x04", re.DOTALL)
_ACTING = re.compile(r"(policy|imitator|q_funcs\.0)\._(fc|mu)\.weight")


@dataclass(frozen=True)
class Config:
    algorithm: str
    """In lower case and without underscores, since 1.x names the class and 2.x its type."""
    observation_shape: tuple[Any, ...]
    actions: int
    params: Mapping[str, Any]
    is_first_series: bool = False
    """Whether it is from before 2.0."""

    def part(self, *names: str) -> tuple[str, Mapping[str, Any]]:
        """The type and the parameters of the first of these factories or scalers that it has."""
        found: Any = next(filter(None, map(self.params.get, names)), {"type": "none", "params": {}})
        return found["type"], found["params"]


@dataclass(frozen=True)
class Saved:
    weights: Weights
    config: Config | None = None
    version: str = ""


def is_d3(file: File) -> bool:
    return is_pickle(file) and bool(_D3.search(file.head(64)))


def is_saved_model(file: File) -> bool:
    try:
        with reading(file.name):
            is_likely = is_torch_file(file) and mentions(file, "_encoder.", within=1 << 16)
            weights = _weights(read_pickle(file)) if is_likely and mentions(file, "optim") else {}
    except BadInput:
        return False
    return any(map(_ACTING.fullmatch, weights))


def is_params(file: File) -> bool:
    is_named = file.name.suffix.lower() == ".json" and file.size < 1 << 24
    return is_named and all(word in file.read() for word in (b'"observation_shape"', b'"action_size"'))


def read_saved(file: File, params: File | None) -> Saved:
    if not is_d3(file):
        return Saved(_weights(read_pickle(file)), _config(read_json(params)) if params else None)
    content = read_pickle(file)
    weights = _weights(unpickle(content["torch"], file))
    return Saved(weights, _config(json.loads(content["config"])), f"{content['version']:.20}")


def _config(stored: Mapping[str, Any]) -> Config:
    is_first = "config" not in stored
    name, params = (
        (stored["algorithm"], stored) if is_first else map(stored["config"].get, ("type", "params"))
    )
    shape = tuple(stored["observation_shape"])
    return Config(name.lower().replace("_", ""), shape, int(stored["action_size"]), params, is_first)


def _weights(modules: Any) -> Weights:
    """Under the names of today's modules."""
    named = as_weights(named_values(modules, 2, in_objects=False))
    return {
        re.sub(r"^q_func\._q_funcs\.", "q_funcs.", key.lstrip("_")): value for key, value in named.items()
    }
