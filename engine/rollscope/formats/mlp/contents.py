"""All that one file holds: the networks that could act, and what lies beside their layers."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from rollscope.checkpoints.format import Inputs
from rollscope.checkpoints.state_dicts import split_statistics
from rollscope.checkpoints.weights import Weights
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.tensorflow_checkpoints import shards_beside
from rollscope.formats.mlp.layers import Layer, sort_tensors
from rollscope.formats.mlp.names import JUDGING, module_of, tags_of
from rollscope.formats.mlp.saved import Saved, parts_beside, read_saved
from rollscope.formats.mlp.slopes import Slope, place_slopes, slopes_among
from rollscope.formats.mlp.wiring import (
    Candidate,
    Norms,
    candidates,
    in_working_order,
    paths_through,
    place_norms,
)

_MOST_LAYERS = 128
_LOG_STD = re.compile(r"(log_?)?(std|sigma|stdev|var)", re.IGNORECASE)
_SCALE = re.compile(r"(action_(scale|bound|lim(it)?|range)|max_action|act_limit)$")
_PLAIN_SCALE = re.compile(r"(max_action|act_limit|action_bound)$")
_OF_OBSERVATIONS = re.compile(r"(obs|state|input)\w*_(min|max|scale|offset|shift)s?$")
_BOOKKEEPING = re.compile(
    r"step|epoch|iter|episode|alpha|loss|reward|return|score|histor|epsilon|\b(rng|seed|lr|gamma|tau)\b|count"
    r"|support|atoms|\bz\b|action_(bias|high|low|max|min)|entropy",
    re.IGNORECASE,
)
_NORMALISER = re.compile(r"rms|scaler|normali[sz]|(obs|state)\w*[._]?(mean|norm|stat)", re.IGNORECASE)
# Files that their own format gave up on: of Stable-Baselines3, ML-Agents, RLlib, TD-MPC2 and mjrl.
_FRAMEWORKS = re.compile(
    r"mlp_extractor\.|q_net\.q_net\.|actor\.latent_pi|network_body\.|\._model\.\d|encoder\.net\.mlp\."
    r"|\b_dynamics\.|\bin_shift$|^is_continuous_control$"
)


class UnknownLayer(BadInput):
    """The file holds a network, but one that cannot be played."""


@dataclass(frozen=True)
class Beside:
    """The tensors of a network that are in none of its layers."""

    spread: tuple[str, np.ndarray] | None
    scale: tuple[np.ndarray, np.ndarray] | None
    unexplained: list[str]


@dataclass(frozen=True)
class Contents:
    saved: Saved
    inputs: Inputs
    candidates: list[Candidate]
    norms: Norms
    """Placed by the order in which the script made them."""
    numbered_norms: Norms
    loose: Weights
    slopes: dict[Layer, Slope]

    def beside(self, network: Candidate) -> Beside:
        layers = network.layers
        modules = {layer.name[:end] for layer in layers for end in _dots(layer.name)} | {""}
        widths = {width for layer in layers for width in (layer.inputs, layer.outputs)}
        outputs = network.paths[0][-1].outputs
        others = {layer.name.partition(".")[0] for one in self.candidates for layer in one.layers}
        others -= {layer.name.partition(".")[0] for layer in layers}
        own = {
            key: value
            for key, value in self.loose.items()
            if not tags_of(key) & ({"copy", *JUDGING} - layers[-1].tags)
            and key.partition(".")[0] not in others
        }
        small = {key: value.ravel() for key, value in own.items() if value.size in (1, outputs)}
        spread = next((key for key in small if _LOG_STD.search(key) and not _NORMALISER.search(key)), None)
        # One layer may give the means and their deviations.
        small |= {key: value.ravel() for key, value in own.items() if 2 * value.size == outputs}
        scale, bias = _scale_among(small, modules, layers[0].inputs)
        has_statistics = bool(self.inputs.within and self.inputs.within.statistics)
        unexplained = [
            key
            for key, value in own.items()
            if key not in (spread, scale, bias) and not _BOOKKEEPING.search(key.replace(".", " "))
            # A covariance of the actions leaves their means as they are.
            if not ("cov" in key and value.shape == (outputs, outputs) and outputs != layers[0].inputs)
            if not (has_statistics and (_NORMALISER.search(key) or key.endswith(".M2")))
            if (value.size in widths and value.size > 1) or (module_of(key) in modules and value.ndim)
        ]
        unexplained += [one.name for one in self.norms.unplaced if _may_act(one)]
        return Beside(
            (spread, small[spread]) if spread else None,
            (small[scale], small.get(bias, np.zeros(1))) if scale else None,
            unexplained,
        )


def _scale_among(small: Weights, modules: set[str], inputs: int) -> tuple[str, str]:
    """The keys of the actions' factor and of their offset. The first is empty if there is none."""
    for key, value in small.items():
        if _SCALE.search(key):
            return key, f"{module_of(key)}.action_bias".lstrip(".")
        # Alone, it may be a deviation, and such a pair may as well be for the observations.
        bias = f"{key.removesuffix('scale')}bias"
        is_pair = key.rpartition(".")[2] == "scale" and bias in small and module_of(key) in modules
        if is_pair and value.size not in (1, inputs):
            return key, bias
    return "", ""


def _dots(name: str) -> list[int]:
    return [index for index, letter in enumerate(f"{name}.") if letter == "."]


def _may_act(layer: Layer) -> bool:
    return not layer.tags & {"copy", *JUDGING}


def files_of(file: File, bundle: Bundle) -> tuple[File, ...]:
    """It, and those that hold the rest of its tensors."""
    return (file, *shards_beside(file, bundle), *parts_beside(file, bundle))


def contents_of(file: File, bundle: Bundle) -> Contents | None:
    """None unless it holds a network of known layers."""
    files = [File(one.name, one.location) for one in files_of(file, bundle)]
    stamps = tuple((one.location.stat().st_mtime_ns, one.size) for one in files)
    return _contents(stamps, *files)


@lru_cache(maxsize=2)
def _contents(stamps: object, file: File, *shards: File) -> Contents | None:
    """A trial reads one file under many answers."""
    saved = read_saved(file, shards)
    entries, inputs = split_statistics(file, saved.entries)
    if any(key.endswith("actor_logstd") for key in entries) and not inputs.required:
        required = (
            f"{file.name.name} has the names of CleanRL's continuous PPO, which normalises observations."
        )
        inputs = replace(inputs, required=required, clip=10)
    has_statistics = bool(inputs.within)
    if any(
        _FRAMEWORKS.search(key) or (not has_statistics and _is_unread_normaliser(key, value))
        for key, value in entries.items()
    ):
        return None
    layers, loose = sort_tensors({key: _as_array(key, value) for key, value in entries.items()})
    main = [layer for layer in layers if layer.kind != "norm"]
    ordered = in_working_order(main, saved.is_ordered) if main and len(layers) <= _MOST_LAYERS else None
    paths = paths_through(ordered) if ordered else []
    slopes = place_slopes(slopes_among(loose), paths)
    loose = {key: value for key, value in loose.items() if all(key != one.key for one in slopes.values())}
    unread = [key for key in loose if re.search(r"weight(_\w+)?$", key) and not tags_of(key) & JUDGING]
    if unread and any(layer.kind == "linear" for layer in layers):
        raise UnknownLayer(
            f"{file} has {unread[0]}, of a kind of layer that is not read, such as attention. {USE_OWN_CODE}"
        )
    if unread:
        return None
    found = candidates(paths)
    norms = (place_norms(layers, paths, by_number) for by_number in (False, True))
    return Contents(saved, inputs, found, next(norms), next(norms), loose, slopes) if found else None


def _as_array(key: str, value: Any) -> Any:
    """Plain numbers count like tensors where their names say that they scale actions or observations."""
    is_scale = isinstance(value, int | float) and _PLAIN_SCALE.search(key)
    is_vector = isinstance(value, list | tuple) and all(isinstance(one, int | float) for one in value)
    return np.array(value, float) if is_scale or (is_vector and _OF_OBSERVATIONS.search(key)) else value


def _is_unread_normaliser(key: str, value: Any) -> bool:
    is_setting = value is None or isinstance(value, bool | int | float | str)
    is_of_a_layer = re.search(r"\.(weight|bias|running_\w+|num_batches_tracked)$", key)
    is_of_rewards = re.search("rew|ret|value", key, re.IGNORECASE)
    return bool(_NORMALISER.search(key)) and not (is_setting or is_of_a_layer or is_of_rewards)
