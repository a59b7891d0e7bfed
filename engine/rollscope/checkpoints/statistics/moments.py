"""Observation statistics, and how they are found among named values."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import named_values, require_finite
from rollscope.errors import BadInput

HOW_TO_SAVE = 'Statistics are read from a VecNormalize file, or from JSON such as {"mean": […], "var": […]}.'

_EPSILON = 1e-8
_ROLES = {
    word: role
    for role, words in {
        "mean": "mean means mu avg average loc shift",
        "var": "var vars variance variances",
        "std": "std stds stddev stdev sd sigma scale deviation deviations",
    }.items()
    for word in words.split()
}
_OBSERVED = {"o", "ob", "obs", "obsnorm", "observation", "observations", "state", "states", "input", "inputs"}
_NEUTRAL = re.compile(
    r"running|moving|r?ms|rs|(vec)?norm(ali[sz](er?|ation))?|scaler|stats?|statistics|standard|vec|env|model"
    r"|params|x|s|feat(ures?)?|actor|policy|agent|data|meta|preprocess(ing|or)?"
)
# What else gets a mean and a deviation, and the parameters of layers.
_OTHER = re.compile(
    r"ret(urns?)?|rew(ards?)?|values?|critic|act(ions?)?|adv(antage)?|loss|grad|goal|target|next|delta|weight"
    r"|bias|log|episodes?|score|length|exp|optim\w*"
)
_OF_ACTIONS = {"a", "y", "act", "action", "actions", "output", "outputs"}
_COUNTS = {"count", "n", "num", "clip", "eps", "epsilon"}


@dataclass(frozen=True)
class Statistics:
    name: str
    """The file that holds them."""
    moments: Mapping[str | None, tuple[np.ndarray, np.ndarray]]
    """Mean and standard deviation, by key for a dictionary. Empty if only rewards were normalised."""
    clip: float = math.inf
    reward_scale: float = 1.0
    saved: Mapping[str, Any] | None = None
    """The other attributes of a `VecNormalize`, such as its spaces and its last observation."""
    keys: tuple[str, ...] = ()
    """The entries that they were read from."""
    named_for_observations: bool = True
    of_actions: str = ""
    """An entry beside them that holds the mean of the actions, which the network's outputs may lack."""

    @property
    def width(self) -> int:
        return sum(mean.size for mean, _ in self.moments.values())

    @property
    def summary(self) -> str:
        clipped = f", clipped to ±{self.clip:g}" if math.isfinite(self.clip) else ""
        return f"{'VecNormalize' if self.saved else 'mean and variance'} ({self.name}){clipped}"


def of_vec_normalize(state: Mapping[str, Any], name: str) -> Statistics:
    running = state["obs_rms"] if state["norm_obs"] else {}
    running = running if isinstance(running, dict) else {None: running}
    keys = state.get("norm_obs_keys") if None not in running else None
    epsilon = state["epsilon"]
    with np.errstate(invalid="ignore"):
        moments = {
            key: (np.asarray(one.attributes["mean"]), np.sqrt(np.asarray(one.attributes["var"]) + epsilon))
            for key, one in running.items()
            if keys is None or key in keys
        }
    require_finite({key or "obs_rms": np.stack(pair) for key, pair in moments.items()}, name)
    scale = np.sqrt(state["ret_rms"].attributes["var"] + epsilon) if state.get("norm_reward") else 1.0
    return Statistics(name, moments, float(state["clip_obs"]), float(scale), state)


def words_of(key: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())


def _numbers(value: Any) -> np.ndarray | None:
    if not isinstance(value, np.ndarray | np.generic | list | tuple | int | float):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array.astype(float) if array.dtype.kind in "iuf" and array.size else None


Group = Mapping[str, tuple[str, np.ndarray]]
"""The key and the vector for each of "mean", "var" and "std"."""


def _groups(values: Mapping[str, Any]) -> dict[tuple[str, ...], Group]:
    """By the words that say what they are the moments of."""
    groups: dict[tuple[str, ...], dict[str, tuple[str, np.ndarray]]] = {}
    for key, value in values.items():
        # The `state` of a `state_dict` is no observation, and an environment's id says nothing.
        words = words_of(re.sub(r"state_?dict|[a-z]+-v\d+", "", key, flags=re.IGNORECASE))
        roles, rest = [_ROLES[w] for w in words if w in _ROLES], tuple(w for w in words if w not in _ROLES)
        # A layer that normalises keeps its statistics beside its weight or its count of batches.
        in_layer = any(
            f"{key.rpartition('.')[0]}.{part}" in values for part in ("weight", "num_batches_tracked")
        )
        array = _numbers(value) if roles and not in_layer and "weight" not in rest else None
        if array is not None and array.ndim:
            groups.setdefault(rest, {})[roles[-1]] = key, array
    # `action_scale` and its like are no statistics without a mean.
    return {
        rest: group
        for rest, group in groups.items()
        if "mean" in group and (len(group) > 1 or _OBSERVED & {*rest})
    }


def _with_plain_moments(values: Mapping[str, Any]) -> dict[str, Any]:
    """Running filters keep sums of squares, as Welford's `_M`, `_S` and `_n`, or the mean of the squares."""
    plain = dict(values)
    for key, value in values.items():
        prefix = key.removesuffix("_S")
        may_be_squares = f"{prefix}_M" in values or "meansq" in key
        if not may_be_squares or (squares := _numbers(value)) is None:
            continue
        if (count := _numbers(values.get(f"{prefix}_n"))) is not None and f"{prefix}_M" in values:
            plain[f"{prefix}obs_mean"] = values[f"{prefix}_M"]
            plain[f"{prefix}obs_std"] = np.sqrt(np.abs(squares) / max(count.max() - 1, 1))
        elif "meansq" in key and (mean := _numbers(values.get(key.replace("meansq", "mean")))) is not None:
            plain[key.replace("meansq", "std")] = np.sqrt(np.maximum(squares - mean**2, 0))
    return plain


def find_moments(values: Mapping[str, Any], name: str) -> Statistics | None:
    """None if the values hold no observation statistics, and `BadInput` if they hold unusable ones."""
    values = _with_plain_moments(values)
    found = _groups(values)
    groups = {
        rest: group
        for rest, group in found.items()
        if not any(map(_OTHER.fullmatch, rest))
        if _OBSERVED & {*rest} or all(map(_NEUTRAL.fullmatch, rest))
    }
    if not groups:
        return None
    if len(groups) > 1:
        means = " and ".join(group["mean"][0] for group in groups.values())
        raise BadInput(f"{name} holds several sets of statistics ({means:.200}). {HOW_TO_SAVE}")
    ((rest, group),) = groups.items()
    actions = next((one["mean"][0] for words, one in found.items() if _OF_ACTIONS & {*words}), "")
    return replace(_assemble(values, name, rest, group), of_actions=actions)


def width_of_unnamed(content: Any) -> int | None:
    """Of two vectors that could be a mean and its spread, where nothing says what they are."""
    values = named_values(content)
    for rest, group in _groups(values).items():
        if not any(map(_OTHER.fullmatch, rest)) and _OF_ACTIONS.isdisjoint(rest):
            return group["mean"][1].size
    pair = _numbers([values["arr_0"], values["arr_1"]] if {"arr_0", "arr_1"} <= values.keys() else content)
    return pair.size // 2 if pair is not None and pair.squeeze().ndim == 2 and 2 in pair.shape else None


def _assemble(values: Mapping[str, Any], name: str, rest: tuple[str, ...], group: Group) -> Statistics:
    role = "std" if "std" in group else "var"
    key, mean = group["mean"]
    if role not in group or group[role][1].shape != mean.shape or (group[role][1] < 0).any():
        raise BadInput(f"{name} has no variance or standard deviation to go with {key}. {HOW_TO_SAVE}")
    near = {
        other: set(words)
        for other in values
        if (words := words_of(other))
        and set(words) <= {*rest, *_COUNTS, *_OBSERVED, "range", "value", "samples"}
    }

    def setting(*wanted: str) -> float | None:
        found = (_numbers(values[other]) for other, words in near.items() if not words.isdisjoint(wanted))
        return next((float(np.abs(one).max()) for one in found if one is not None and one.size <= 2), None)

    # In a training state, a bare `epsilon` is the rate of exploration.
    epsilon = setting("eps", "epsilon") or _EPSILON
    epsilon = epsilon if epsilon <= 0.01 and len(values) < 12 else _EPSILON
    clip = setting("clip") or math.inf
    spread = group[role][1]
    deviation = spread + epsilon if role == "std" else np.sqrt(spread + epsilon)
    require_finite({key: np.stack([mean, deviation])}, name)
    shape = np.atleast_1d(mean.squeeze()).shape
    return Statistics(
        name,
        {None: (mean.reshape(shape), deviation.reshape(shape))},
        # PPO's own `clip_range` is below 1.
        clip if clip >= 1 else math.inf,
        keys=(*(key for key, _ in group.values()), *(other for other in near if near[other] & _COUNTS)),
        named_for_observations=bool(_OBSERVED & {*rest}),
    )
