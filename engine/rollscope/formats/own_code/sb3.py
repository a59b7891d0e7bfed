"""`--trust` for the Stable-Baselines3 models that cannot be read as data, such as those with custom classes.

The library loads the zip and predicts. Its statistics and wrappers are applied as for any other zip.
"""

from __future__ import annotations

import inspect
import io
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.permission import TRUSTED
from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.reading import read_settings
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.checkpoints.weights import WeightReader
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.text import read_json
from rollscope.formats.own_code.frameworks import LOADED_BY, framework, trusting
from rollscope.formats.sb3 import FORMAT as AS_DATA
from rollscope.formats.sb3 import policy_models
from rollscope.formats.sb3.format import choose_model, settle_surroundings
from rollscope.formats.sb3.masks import ask_if_masked, behind_mask
from rollscope.formats.sb3.model import Family, SavedModel, model_from
from rollscope.formats.sb3.observations import Part, parts_of
from rollscope.formats.sb3.policy import _fit_bounds
from rollscope.formats.sb3.policy_files import read_policy_file
from rollscope.formats.sb3.runs import Zip, policy_files_in, zips_in
from rollscope.formats.sb3.statistics import moments_for
from rollscope.policies.backend import HOST
from rollscope.policies.live import LivePolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import build

# A zip does not name its algorithm. Each is told by attributes of its own, the more particular first.
_ALGORITHMS: tuple[tuple[set[str], str, Family], ...] = (
    ({"n_delta"}, "ARS", "search"),
    ({"exploration_fraction", "n_quantiles"}, "QRDQN", "q-network"),
    ({"exploration_fraction"}, "DQN", "q-network"),
    ({"top_quantiles_to_drop_per_net"}, "TQC", "soft-actor"),
    ({"target_entropy", "policy_delay"}, "CrossQ", "soft-actor"),
    ({"target_entropy"}, "SAC", "soft-actor"),
    ({"policy_delay"}, "TD3", "deterministic-actor"),
    ({"cg_max_steps"}, "TRPO", "actor-critic"),
    ({"clip_range"}, "PPO", "actor-critic"),
    (set(), "A2C", "actor-critic"),
)
_CONTRIB = ("ARS", "QRDQN", "TQC", "CrossQ", "TRPO", "RecurrentPPO", "MaskablePPO")
# The classes that load what `policy.save()` wrote.
_POLICIES = {
    "actor-critic": "stable_baselines3.common.policies.ActorCriticPolicy",
    "SAC": "stable_baselines3.sac.policies.SACPolicy",
    "TD3 or DDPG": "stable_baselines3.td3.policies.TD3Policy",
    "DQN": "stable_baselines3.dqn.policies.DQNPolicy",
    "TQC": "sb3_contrib.tqc.policies.TQCPolicy",
    "CrossQ": "sb3_contrib.crossq.policies.CrossQPolicy",
    "QR-DQN": "sb3_contrib.qrdqn.policies.QRDQNPolicy",
    "ARS": "sb3_contrib.ars.policies.ARSPolicy",
    "RecurrentPPO": "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy",
    "MaskablePPO": "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy",
}
# Only training needs these. Schedules are pickled functions, which another Python cannot load.
_FOR_TRAINING: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "exploration_schedule"), 0.0),
    **dict.fromkeys(("_last_obs", "_last_original_obs", "_last_lstm_states", "action_noise")),
    **dict.fromkeys(("clip_range_vf", "replay_buffer_class", "rollout_buffer_class", "tensorboard_log")),
    **{"replay_buffer_kwargs": {}, "rollout_buffer_kwargs": {}, "buffer_size": 1, "seed": None, "verbose": 0},
}


class TrustedStableBaselines3(Format):
    name, title, upload, extras = f"{TRUSTED}sb3", AS_DATA.title, "", "own"

    def find(self, bundle: Bundle) -> list[Found]:
        try:
            runs = AS_DATA.find(bundle)
        except BadInput:
            return []
        return [run for run in runs if _needs_library(bundle.only(run.files))]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saved, snapshots = choose_model(bundle, questions)
        model = _described(saved)
        parts, zoo = parts_of(model), read_settings(bundle, saved.path, questions)
        card, statistics, bounds = settle_surroundings(bundle, saved, model, parts, zoo, questions)
        loader = LOADED_BY, f"{library_for(bundle)}, which runs the file's code"
        card = replace(card, details=(loader,), snapshots=snapshots, workload="python")
        card = behind_mask(card, model) if ask_if_masked(model, questions) else card
        return Reading(card, partial(_build, bundle, saved, model, parts, statistics, bounds))


def _needs_library(run: Bundle) -> bool:
    """Whether its model is refused as data, although the library has what it needs."""
    try:
        AS_DATA.read(run, Questions())
    except BadInput:
        return bool(zips_in(run)) or all(_is_saved_policy(one) for one in policy_files_in(run))
    return False


def is_stock(bundle: Bundle, file: File) -> bool:
    """Whether a pickled module is a policy of the library's own, which is read as data with its wrappers."""
    alone = bundle.only([file])
    with suppress(BadInput):
        return bool(policy_files_in(alone) and AS_DATA.read(alone, Questions()))
    return False


def _is_saved_policy(saved: Zip) -> bool:
    """By `policy.save()`: neither a whole pickled policy, nor weights alone."""
    with suppress(BadInput):
        file = read_policy_file(saved.weights)
        return bool(file and file.settings and not file.classes)
    return False


def library_for(run: Bundle) -> str:
    """The module that loads the run's models."""
    saved = (zips_in(run) or policy_files_in(run))[0]
    return _class_of(saved, _described(saved))[0].partition(".")[0]


def _class_of(saved: Zip, model: SavedModel) -> tuple[str, str]:
    """The module and the name of the class whose `load` takes the file."""
    if saved.is_policy_file:
        module, _, name = _POLICIES[model.algorithm].rpartition(".")
        return module, name
    library = "sb3_contrib" if model.algorithm in _CONTRIB else "stable_baselines3"
    return "sbx" if saved.is_sbx else library, model.algorithm


def _algorithm(data: Mapping[str, Any], is_sbx: bool) -> tuple[str, Family]:
    name, family = next(one[1:] for one in _ALGORITHMS if one[0] <= data.keys())
    origin = f"{data['policy_class'].get('__module__')} {data.get('rollout_buffer_class')}"
    if is_sbx:
        # Its SAC delays the policy too.
        return "SAC" if name == "CrossQ" and ".crossq." not in origin else name, family
    return (
        "RecurrentPPO" if ".recurrent." in origin else "MaskablePPO" if ".maskable." in origin else name,
        family,
    )


def _described(saved: Zip) -> SavedModel:
    """All but the network, which stays the library's business."""
    name = saved.title
    if saved.is_policy_file and (file := read_policy_file(saved.weights)):
        family, algorithm = policy_models._kind(WeightReader(file.weights), file)
        observations, actions = (
            rebuild_space(file.settings[key], name) for key in ("observation_space", "action_space")
        )
        return SavedModel(name, family, algorithm, "", "", observations, actions, {}, {})
    data = read_json(saved.data)
    algorithm, family = _algorithm(data, saved.is_sbx)
    return replace(model_from(data, name, family, algorithm, "", "", {}), algorithm=algorithm)


def _build(
    bundle: Bundle,
    saved: Zip,
    model: SavedModel,
    parts: Sequence[Part],
    statistics: Statistics | None,
    bounds: str,
    setup: Setup,
) -> Policy:
    fitted = build(_fit_bounds(model, setup.action_space, bounds), HOST)
    module, name = _class_of(saved, model)
    loader = getattr(framework(module), name)
    with trusting(model.name, Path(bundle.origin, saved.path).parent):
        if saved.is_policy_file:
            loaded = loader.load(str(saved.weights.location), setup.device)
        else:
            loaded = _load(loader, _packed(bundle, saved), model, setup.device)
    if _takes_mask(loaded) and model.algorithm != "MaskablePPO":
        raise BadInput(f"{model.name} takes masks of actions in a way of its own. {USE_OWN_CODE}")
    return LivePolicy(_Agent(loaded, parts, statistics, fitted), setup)


def _takes_mask(loaded: Any) -> bool:
    return "action_masks" in inspect.signature(getattr(loaded, "policy", loaded).predict).parameters


def _packed(bundle: Bundle, saved: Zip) -> io.BytesIO:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in bundle:
            if file.name.parent == saved.path:
                archive.writestr(file.name.name, file.read())
    packed.seek(0)
    return packed


def _load(algorithm: Any, packed: io.BytesIO, model: SavedModel, device: str) -> Any:
    # The spaces as Rollscope read them, since an old zip's are Gym's.
    own = {"observation_space": model.observation_space, "action_space": model.action_space}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return algorithm.load(packed, device=device, custom_objects={**_FOR_TRAINING, **own})
        finally:
            # The library goes on without what it cannot unpickle, which would build another network.
            for message in (str(one.message) for one in caught):
                if lost := re.match(
                    r"Could not deserialize object (policy_\w+)\..*Exception:(.*)", message, re.S
                ):
                    raise ValueError(f"its {lost[1]} cannot be unpickled: {lost[2]}")


class _Agent:
    """Does what `VecNormalize` did in training, in front of the model's `predict`."""

    def __init__(self, model: Any, parts: Sequence[Part], statistics: Statistics | None, fitted: Any) -> None:
        self._model, self._fitted, self._step = model, fitted, 0
        self._clip = statistics.clip if statistics else np.inf
        self._parts = [(part, statistics and moments_for(statistics, part)) for part in parts]

    def predict(
        self,
        observation: Any,
        state: Any,
        episode_start: np.ndarray,
        deterministic: bool,
        action_masks: Any = None,
    ) -> Any:
        self._step = 0 if episode_start[0] else self._step + 1
        parts = {part.key: self._seen(part.of(observation), part, moments) for part, moments in self._parts}
        masks = {} if action_masks is None else {"action_masks": action_masks}
        action, state = self._model.predict(
            parts.get(None, parts), state, episode_start, deterministic, **masks
        )
        return self._fitted(np.reshape(action, (1, -1)), None), state

    def _seen(self, value: Any, part: Part, moments: Any) -> np.ndarray:
        if moments:
            mean, deviation, frames = moments
            value = ((value - mean) / deviation).clip(-self._clip, self._clip).astype(np.float32)
            # Frames that were stacked after normalising are zeros before the episode's start.
            value[..., : value.shape[-1] // frames * max(frames - self._step - 1, 0)] = 0
        return np.moveaxis(value, -1, 0) if part.transposed else np.asarray(value)
