"""What `model.save` wrote: a pickle until 2.6, and a zip since."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.errors import BadInput
from rollscope.files.arrays import read_npz
from rollscope.files.bundle import Bundle, File
from rollscope.files.pickles import is_pickle, mentions, read_pickle, unpickle
from rollscope.files.records import Global
from rollscope.files.text import read_json

_PARTS = ("data", "parameters", "parameter_list")
_KEYS = ("policy", "policy_kwargs", "observation_space", "action_space")


@dataclass(frozen=True)
class Saved:
    settings: dict[str, Any]
    arrays: list[np.ndarray]
    """In the order in which TensorFlow made them."""
    names: list[str]
    """Empty before 2.5."""

    @property
    def policy(self) -> str:
        """The class's dotted name, unless it was defined in the script and so pickled whole."""
        policy = self.settings["policy"]
        return policy.name if isinstance(policy, Global) else ""


def files_of(file: File, bundle: Bundle) -> tuple[File, ...]:
    """Those of the model that begins with this file, if one does."""
    if file.name.name == "data":
        parts = [bundle.get(file.name.with_name(name)) for name in _PARTS]
        return tuple(filter(None, parts)) if all(parts) else ()
    try:
        words = ("observation_space", "action_space", "n_envs", "_vectorize_action", "policy")
        return (
            (file,) if is_pickle(file) and all(mentions(file, one, within=1 << 17) for one in words) else ()
        )
    except BadInput:
        return ()


def read_saved(files: tuple[File, ...]) -> Saved:
    if len(files) == 1:
        settings, parameters = read_pickle(files[0])
    else:
        settings, arrays = read_json(files[0]), read_npz(files[1])
        parameters = {name: arrays[name] for name in read_json(files[2])}
        for key in (*_KEYS, "observation_range"):
            if isinstance(entry := settings.get(key), dict) and ":serialized:" in entry:
                settings[key] = unpickle(base64.b64decode(entry[":serialized:"]), files[0])
    if isinstance(parameters, dict):
        return Saved(settings, list(map(np.asarray, parameters.values())), list(parameters))
    return Saved(settings, list(map(np.asarray, parameters)), [])
