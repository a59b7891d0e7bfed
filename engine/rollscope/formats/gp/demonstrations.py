"""The (observation, action) pairs that an exact GP is conditioned on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.errors import BadInput
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle

_OBSERVATIONS = ("observations", "observation", "obs", "states")
_ACTIONS = ("actions", "action", "acts")
# Other formats' files, and the answers that lie beside test checkpoints.
_NEVER = ("reference.*", "*replay_buffer*")
# Unpickling is the slow part of finding and reading, and both ask for the same files.
_REMEMBERED = 4
_recent: dict[str, Demonstrations] = {}

Entries = tuple[tuple[str, int], ...]
"""Keys with their widths, in the order of saving."""


@dataclass(frozen=True)
class Demonstrations:
    observations: np.ndarray
    """[steps, inputs]"""
    actions: np.ndarray
    """[steps, actions]"""
    trajectories: int | None
    """None where the file does not separate them."""
    env_id: str | None = None
    joined: Entries = ()
    """The entries of dictionary observations, where there are several. Their columns are sorted by key."""

    @property
    def sizes(self) -> tuple[int, int]:
        return self.observations.shape[1], self.actions.shape[1]

    @property
    def summary(self) -> str:
        steps = f"{len(self.actions):,} steps, {self.sizes[0]} → {self.sizes[1]}"
        if self.trajectories is None:
            return steps
        return f"{self.trajectories:,} {'trajectory' if self.trajectories == 1 else 'trajectories'}, {steps}"


def read_demonstrations(file: File) -> Demonstrations | None:
    """None for a file that holds something else; `BadInput` for demonstrations that cannot be used."""
    if any(file.name.match(pattern) for pattern in _NEVER) or not _may_hold_them(file):
        return None
    digest = file.sha256()
    found = _recent.get(digest)
    if found is None:
        saved = read_npz(file) if is_npz(file) else read_npy(file) if is_npy(file) else read_pickle(file)
        with reading(file.name):
            found = _parse(saved, file)
        if found is not None:
            if len(_recent) >= _REMEMBERED:
                _recent.clear()
            _recent[digest] = found
    return found


def _may_hold_them(file: File) -> bool:
    if is_npz(file):
        return True
    pickled = b"'|O'" in file.head(128) if is_npy(file) else is_pickle(file) or is_torch_file(file)
    return pickled and mentions(file, "obs", "states", "actions", within=1 << 16)


def _parse(saved: Any, file: File) -> Demonstrations | None:
    env_id = None
    if isinstance(saved, np.ndarray):
        saved = saved.tolist()
    if isinstance(saved, dict):
        if "env_id" in saved:
            name = np.asarray(saved["env_id"]).item()
            env_id = name.decode() if isinstance(name, bytes) else str(name)
        paths = _split(saved)
    else:
        paths = [_pair(path) for path in saved] if isinstance(saved, list | tuple) else []
    if not paths or any(path is None for path in paths):
        return None

    inputs, outputs = [], []
    joined: Entries = ()
    for observations, actions in filter(None, paths):
        if len(actions) == 0:
            continue
        states, joined = _states(observations)
        # Some recorders keep the observation that follows the last action.
        if len(states) not in (len(actions), len(actions) + 1):
            raise BadInput(
                f"{file} has a trajectory with {len(states):,} observations but {len(actions):,} actions. "
                "Save one action for each observation."
            )
        inputs.append(states[: len(actions)])
        outputs.append(_table(actions))
    if not inputs:
        raise BadInput(f"{file} holds no steps. Add the demonstrations that the GP was trained on.")
    x, y = np.concatenate(inputs), np.concatenate(outputs)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise BadInput(
            f"{file} has NaN or infinite values. Add the demonstrations that the GP was trained on."
        )
    undivided = isinstance(saved, dict) and len(inputs) == 1
    return Demonstrations(x, y, None if undivided else len(inputs), env_id, joined)


def _pair(path: Any) -> tuple[Any, Any] | None:
    if not isinstance(path, dict):
        return None
    observations, actions = (
        next((path[key] for key in keys if key in path), None) for keys in (_OBSERVATIONS, _ACTIONS)
    )
    if isinstance(observations, np.ndarray) and observations.ndim == 0:
        observations = observations.item()
    sequence = list | tuple | np.ndarray
    usable = isinstance(observations, sequence | dict) and isinstance(actions, sequence)
    return (observations, actions) if usable else None


def _split(saved: dict[Any, Any]) -> list[tuple[Any, Any] | None]:
    """A dictionary holds all steps, a row for each trajectory, or trajectories under names of its own."""
    if (pair := _pair(saved)) is None:
        values = [value.tolist() if _is_objects(value) else value for value in saved.values()]
        lists = [value if isinstance(value, list | tuple) else [value] for value in values]
        return [path for paths in lists for path in map(_pair, paths) if path]
    observations, actions = pair
    if len(actions) and np.ndim(actions[0]) == 2 and not isinstance(observations, dict):
        return list(zip(observations, actions, strict=True))
    return [pair]


def _is_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject


def _states(observations: Any) -> tuple[np.ndarray, Entries]:
    if not isinstance(observations, dict):
        if not (len(observations) and isinstance(observations[0], dict)):
            return _table(observations), ()
        observations = {key: [step[key] for step in observations] for key in observations[0]}
    # N-PPAC trains on this entry alone. Other dictionaries are flattened as Gymnasium does it.
    keys = ["state_observation"] if "state_observation" in observations else sorted(observations)
    tables = {key: _table(observations[key]) for key in keys}
    entries = tuple((str(key), tables[key].shape[1]) for key in observations) if len(keys) > 1 else ()
    return np.hstack(list(tables.values())), entries


def _table(rows: Any) -> np.ndarray:
    return np.array(rows.tolist() if _is_objects(rows) else rows, np.float64).reshape(len(rows), -1)
