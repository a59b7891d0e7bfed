"""The numbers that can be followed through an episode, by name: of its observations, and of its `info`."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.facts.keys import key_of
from rollscope.envs.facts.naming import Unprocessed
from rollscope.envs.facts.vocabulary import Names
from rollscope.envs.success import FLAG_KEYS
from rollscope.rollout.observations import Observations, leaves_of

MOST_FOLLOWED = 64
"""Of an observation without names. Its other entries are facts only at the start."""
_LARGEST_PART = 1024
"""A larger part of an observation is taken for a picture."""
_LONGEST_ARRAY, _DEEPEST = 16, 2
# The success flag is kept apart. The others are added by wrappers, and `episode` holds the time of day.
_NO_FACTS = frozenset(
    [*FLAG_KEYS, "TimeLimit.truncated", "episode", "terminal_observation", "action_mask", "action_masks"]
)
_SCALARS = frozenset([bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64])


def is_plain(info: Any) -> bool:
    return type(info) is dict and _SCALARS.issuperset(map(type, info.values()))


def numbers_in(info: Any, prefix: str = "", depth: int = 0) -> dict[str, float]:
    """Short arrays and inner dictionaries give `goal[0]` and `rewards.speed`. Texts are left out."""
    found: dict[str, float] = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        name = f"{prefix}{key}"
        if type(value) in _SCALARS:
            found[name] = float(value)
        elif key in _NO_FACTS or isinstance(value, str):
            continue
        elif isinstance(value, Mapping):
            found |= numbers_in(value, f"{name}.", depth + 1) if depth < _DEEPEST else {}
        elif len(entries := _entries(value)) == 1:
            found[name] = entries[0]
        else:
            found |= {f"{name}[{index}]": entry for index, entry in enumerate(entries)}
    return found


def _entries(value: Any) -> list[float]:
    if isinstance(value, Real):
        return [float(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.ravel().astype(float).tolist() if value.size <= _LONGEST_ARRAY else []
    if isinstance(value, list | tuple):
        is_short = len(value) <= _LONGEST_ARRAY and all(isinstance(one, Real | np.bool_) for one in value)
        return list(map(float, value)) if is_short else []
    # A tensor.
    if not hasattr(value, "tolist") or np.prod(getattr(value, "shape", np.inf)) > _LONGEST_ARRAY:
        return []
    return _entries(np.ravel(value.tolist()).tolist())


class Signals:
    """Of some environments that play side by side, whose observations the loop writes to `observations`."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]], observations: Observations, names: Names) -> None:
        self.names, self._derived = names, names.derived
        self._beneath = [one for env in envs if (one := Unprocessed.within(env))]
        if self._beneath:
            observations = Observations(self._beneath[0].observation_space, len(envs))
        self._writers = observations.writers
        leaves = (leaf[: len(envs)].reshape(len(envs), -1) for _, leaf in leaves_of(observations.batch))
        self.parts = [one for one in leaves if one.dtype.kind in "biuf" and one.shape[1] <= _LARGEST_PART]
        """Views [rows, width], which always hold the latest observations."""
        width = sum(part.shape[1] for part in self.parts)
        named = {key_of(name): index for index, name in enumerate(names.observations[:width]) if name}
        unnamed = (
            {} if names.observations or self._derived else {f"obs[{index}]": index for index in range(width)}
        )
        self._columns = list((named or unnamed).values())
        self.keys = [*(named or unnamed), *map(key_of, self._derived)]
        self.followed = min(width, MOST_FOLLOWED) if unnamed else len(self.keys)
        """How many of the first keys are followed after the start."""
        self.has_no_facts = (_NO_FACTS | names.ignored).issuperset
        """A quick look at an `info`."""

    def catch_up(self, rows: Sequence[int], failed: Container[int] = ()) -> None:
        """After these rows were reset or stepped."""
        if self._beneath:
            for row in rows:
                if row not in failed:
                    self._writers[row](self._beneath[row].latest)

    def of(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """From the parts [..., width] of observations, the values [..., keys]."""
        flat = np.concatenate(parts, axis=-1, dtype=np.float64)
        if not self._derived and self._columns == list(range(flat.shape[-1])):
            return flat
        rows = flat.reshape(-1, flat.shape[-1])
        with np.errstate(all="ignore"):
            derived = [derive(rows) for derive in self._derived.values()]
        return np.column_stack([rows[:, self._columns], *derived]).reshape(*flat.shape[:-1], -1)

    def keeps(self, key: object) -> bool:
        """Whether this key of an `info` is a fact."""
        return key not in _NO_FACTS and str(key).partition("[")[0] not in self.names.ignored
