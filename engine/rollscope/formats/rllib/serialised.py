"""RLlib's ways of storing configurations, classes, spaces and filters."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files import limits
from rollscope.files.arrays import parse_npy
from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, read_pickle, unpickle
from rollscope.files.records import Global, Record
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.text import read_json
from rollscope.formats.rllib.filters import MeanStdFilter
from rollscope.formats.rllib.layout import Save
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.saved import Spoilt

_SMALL = 1 << 20
_STEP_COUNTERS = ("num_env_steps_sampled_lifetime", "num_env_steps_sampled", "num_steps_sampled")


def as_dict(value: Any) -> dict[str, Any]:
    """A configuration is a dict in some versions and an object in others."""
    if isinstance(value, Record):
        return {**value.items, **value.attributes}
    return dict(value) if isinstance(value, dict) else {}


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def class_name(value: Any) -> str | None:
    """With its module, unless cloudpickle stored the class by value, as it does for a script's own."""
    if isinstance(value, Global):
        return value.name
    if isinstance(value, Record):
        return next((name for part in value.args if (name := _stored_name(part))), None)
    if isinstance(value, str):
        # params.json has the printed form.
        return value.removeprefix("<class '").removesuffix("'>")
    return None


def _stored_name(part: Any) -> str | None:
    return class_name(part) if isinstance(part, str | Record) else None


def read_state(file: File, *keys: str) -> dict[str, Any]:
    """A pickled dictionary that has the keys."""
    if file.name.suffix.lower() in (".msgpck", ".msgpack"):
        raise BadInput(
            f"{file} is a msgpack checkpoint, which is not supported. "
            "Use the pickle checkpoint that it was made from."
        )
    try:
        refuse_placeholder(file)
        state = read_pickle(file)
        # Up to Ray 2.0, the worker's state is a pickle within the pickle.
        if isinstance(state, dict) and isinstance(state.get("worker"), bytes):
            state["worker"] = unpickle(state["worker"], file)
    except BadInput as error:
        raise Spoilt(str(error)) from error
    if not isinstance(state, dict) or not state.keys() >= set(keys):
        raise Spoilt(f"{file} does not hold what RLlib saves under that name. Copy it again.")
    return state


def small_pickle(file: File) -> dict[str, Any]:
    """For facts that are good to have. An algorithm's state may hold a replay buffer, and is then skipped."""
    with suppress(BadInput):
        if file.size < _SMALL:
            return as_dict(read_pickle(file))
    return {}


def tune_metadata(save: Save) -> dict[str, Any]:
    return next(filter(None, map(small_pickle, filter(is_pickle, save.having(Role.MARKER)))), {})


def read_params(files: Sequence[File]) -> dict[str, Any] | None:
    """params.pkl if it can be read, since only it has the spaces. Otherwise params.json."""
    pickled = [file for file in files if file.name.suffix.lower() == ".pkl" or is_pickle(file)]
    problem = None
    for alike, read in ((pickled, read_pickle), ([one for one in files if one not in pickled], read_json)):
        if len(alike) > 1 and len({file.sha256() for file in alike}) > 1:
            raise BadInput(
                f"{alike[0]} and {alike[1]} are the params of different trials. Keep each trial's files in a "
                "folder of their own."
            )
        for file in alike[:1]:
            try:
                refuse_placeholder(file)
                params = as_dict(read(file))
                if not params:
                    raise BadInput(f"{file} holds no settings. Copy it again from the trial's folder.")
                return params
            except BadInput as error:
                problem = problem or error
    if problem:
        raise problem
    return None


def steps_in(counters: Any) -> int | None:
    counts = (as_dict(counters).get(name) for name in _STEP_COUNTERS)
    return next((int(count) for count in counts if isinstance(count, int | np.integer)), None)


def array(value: Any, file: File) -> np.ndarray:
    """From Ray 2.1, an array may be the base64 of the zlib of an `.npy` file."""
    if not isinstance(value, str):
        return np.asarray(value)
    return parse_npy(zlib.decompressobj().decompress(base64.b64decode(value), limits.TEXT_BYTES), file)


def space(saved: Any, file: File) -> Space[Any] | None:
    """The space as the environment has it, where RLlib saved a flattened one with its original."""
    if saved is None or isinstance(saved, str):
        return None
    content = as_dict(saved)
    if content.get("original_space") is not None:
        return space(content["original_space"], file)
    if isinstance(saved, Record):
        return rebuild_space(saved, file)
    match content.get("space"):
        case dict():
            return space(content["space"], file)
        case "box":
            dtype = np.dtype(content["dtype"])
            low, high = (array(content[end], file).astype(dtype) for end in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype.type)
        case "discrete":
            return spaces.Discrete(content["n"], start=content.get("start", 0))
        case "multi-discrete":
            return spaces.MultiDiscrete(array(content["nvec"], file))
        case "multi-binary":
            return spaces.MultiBinary(content["n"])
        case "tuple":
            return spaces.Tuple([_part(part, file) for part in content["spaces"]])
        case "dict":
            return spaces.Dict([(key, _part(part, file)) for key, part in content["spaces"].items()])
    raise BadInput(f"{file} uses a {content.get('space')} space, which is not supported. {USE_OWN_CODE}")


def _part(saved: Any, file: File) -> Space[Any]:
    part = space(saved, file)
    if part is None:
        raise ValueError("a space has an empty part")
    return part


def mean_std_filter(saved: Any, file: File) -> MeanStdFilter:
    """From a `MeanStdFilter` object, or from the state of either generation of connector."""
    state = as_dict(saved)
    moments = []
    for running in map(as_dict, _leaves(state.get("running_stats", state.get("rs")))):
        count = running.get("num_pushes", running.get("_n", 0))
        mean = array(running.get("mean_array", running.get("_M")), file).astype(float).ravel()
        # Despite its name, `std_array` is a sum of squared deviations.
        key = next(key for key in ("sum_sq_diff_array", "std_array", "_S") if key in running)
        squares = array(running[key], file).astype(float).ravel().clip(min=0)
        if not (np.isfinite(mean).all() and np.isfinite(squares).all()):
            raise Spoilt(f"{file} has NaN in its observation filter. Use an earlier checkpoint.")
        moments.append((mean, np.sqrt(squares / (count - 1))) if count > 1 else None)
    if not any(moments):
        raise BadInput(
            f"{file} has a MeanStdFilter that has seen no observations, so the policy's inputs cannot be "
            "reproduced. Use a checkpoint that was saved after the filters were synchronised."
        )
    is_recent = "rs" not in state or "no_preprocessor" in state
    return MeanStdFilter(
        tuple(moments),
        centre=bool(state.get("demean", state.get("de_mean_to_zero", True))),
        scale=bool(state.get("destd", state.get("de_std_to_one", True))),
        clip=state.get("clip", state.get("clip_by_value")),
        epsilon=1e-6 if is_recent else 1e-8,
        keeps_type=is_recent,
    )


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict) and "mean_array" not in tree:
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree
