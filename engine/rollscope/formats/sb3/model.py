"""One saved model: the JSON file `data` and the weights in `policy.pth`."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.checkpoints.statistics.files import Offer
from rollscope.checkpoints.weights import Weights, as_weights, require_finite
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.pickles import read_pickle, unpickle
from rollscope.files.records import Global
from rollscope.files.text import read_json
from rollscope.formats.sb3.runs import Zip
from rollscope.policies.activations import activation_name

Family = Literal["actor-critic", "soft-actor", "deterministic-actor", "q-network", "search"]

# By the module of the policy's class. Before 0.7, PPO and A2C kept their policy in `ppo.policies`.
_POLICIES: dict[str, tuple[Family, str]] = {
    "stable_baselines3.common.policies": ("actor-critic", "A2C"),
    "stable_baselines3.ppo.policies": ("actor-critic", "A2C"),
    "stable_baselines3.sac.policies": ("soft-actor", "SAC"),
    "stable_baselines3.td3.policies": ("deterministic-actor", "TD3"),
    "stable_baselines3.dqn.policies": ("q-network", "DQN"),
    "sb3_contrib.common.recurrent.policies": ("actor-critic", "RecurrentPPO"),
    "sb3_contrib.common.maskable.policies": ("actor-critic", "MaskablePPO"),
    "sb3_contrib.tqc.policies": ("soft-actor", "TQC"),
    "sb3_contrib.crossq.policies": ("soft-actor", "CrossQ"),
    "sb3_contrib.qrdqn.policies": ("q-network", "QR-DQN"),
    "sb3_contrib.ars.policies": ("search", "ARS"),
}
# imitation's policies only fix the sizes of their layers.
_SUBCLASSES = {
    "imitation.policies.base.FeedForward32Policy": "stable_baselines3.common.policies.ActorCriticPolicy",
    "imitation.policies.base.SAC1024Policy": "stable_baselines3.sac.policies.SACPolicy",
}
_EXTRACTORS = re.compile(
    r"stable_baselines3\.common\.\w+\.(FlattenExtractor|NatureCNN|CombinedExtractor)"
    r"|imitation\.policies\.base\.NormalizeFeaturesExtractor"
)
_NORMALISERS = re.compile(
    r"imitation\.util\.networks\.(Running|EMA)Norm|torch\.nn\.[\w.]+\.(BatchNorm1d|LayerNorm)"
)


@dataclass(frozen=True)
class SavedModel:
    name: str
    family: Family
    algorithm: str
    policy_class: str
    activation: str
    observation_space: Space[Any]
    """As the network sees it: stacked, and with images channel-first."""
    action_space: Space[Any]
    weights: Weights
    data: Mapping[str, Any]
    """The algorithm's attributes. What JSON could not hold is still encoded."""
    last_observation: Any = None
    """The last batch that the policy saw in training, or None."""
    last_raw_observation: Any = None
    """A batch from before `VecNormalize`, or None."""
    has_spaces: bool = True
    """False for a state_dict, whose spaces only stand in for the environment's."""
    statistics: Offer | None = None
    """Those that lie in the file of the weights."""

    @property
    def options(self) -> Mapping[str, Any]:
        """`policy_kwargs`. Beside the pickle, the file has each entry as JSON or else as its `str`."""
        return self.data.get("policy_kwargs") or {}

    def episode_returns(self) -> list[float]:
        """Of the last episodes of training, oldest first. There are none without a `Monitor` wrapper."""
        return [float(episode["r"]) for episode in _decode(self.data.get("ep_info_buffer"), self.name) or ()]

    @property
    def is_sbx(self) -> bool:
        return self.policy_class.startswith("sbx.")

    @property
    def off_policy(self) -> bool:
        return self.family not in ("actor-critic", "search")

    @property
    def joins_goal(self) -> bool:
        """Until 1.1, HER fed a plain network the observation followed by the desired goal."""
        return "model_class" in self.data and not isinstance(self.observation_space, spaces.Dict)


def read_model(saved: Zip) -> SavedModel:
    name = saved.title
    data = read_json(saved.data)
    policy_class = _policy_class(data["policy_class"], name)
    family, algorithm = _POLICIES[policy_class.rpartition(".")[0]]
    options = data.get("policy_kwargs") or {}
    require_stock(options, name)
    weights = as_weights(read_pickle(saved.weights))
    require_finite(weights, name)
    return model_from(
        data, name, family, algorithm, policy_class, activation_of(options, family, name), weights
    )


def model_from(
    data: Mapping[str, Any],
    name: str,
    family: Family,
    algorithm: str,
    policy_class: str,
    activation: str,
    weights: Weights,
) -> SavedModel:
    return SavedModel(
        name,
        family,
        _algorithm(algorithm, data),
        policy_class,
        activation,
        rebuild_space(_decode(data["observation_space"], name), name),
        rebuild_space(_decode(data["action_space"], name), name),
        weights,
        data,
        _observations(data.get("_last_obs"), name),
        _observations(data.get("_last_original_obs"), name),
    )


def _decode(entry: Any, name: str) -> Any:
    if isinstance(entry, dict) and ":serialized:" in entry:
        return unpickle(base64.b64decode(entry[":serialized:"]), name)
    return entry


def _observations(entry: Any, name: str) -> Any:
    batch = _decode(entry, name)
    return batch if isinstance(batch, np.ndarray | dict) else None


def _policy_class(entry: Mapping[str, Any], name: str) -> str:
    value = _decode(entry, name)
    if isinstance(value, Global):
        dotted = value.name
    else:
        # cloudpickle stored the class itself; its methods are listed as "<function Name.method at …>".
        method = re.search(r"<function ([\w.<>]+)\.\w+ at ", str(list(entry.values())))
        dotted = f"{entry.get('__module__', '__main__')}.{method[1] if method else '(unnamed)'}"
    return require_stock_policy(dotted, name)


def require_stock_policy(dotted: str, name: str) -> str:
    """The library's own class that acts as this one does."""
    stock = _SUBCLASSES.get(dotted, dotted)
    if stock.rpartition(".")[0] not in _POLICIES:
        raise custom_code(name, "policy", dotted)
    return stock


def custom_code(name: str, kind: str, dotted: str, library: str = "Stable-Baselines3") -> BadInput:
    trust = f"If you trust the file, let an installed {library} load it (--trust). {USE_OWN_CODE}"
    return BadInput(
        f"{name} uses the custom {kind} {dotted:.120}, and Rollscope runs no code unasked. {trust}"
    )


def _class_name(text: Any) -> str:
    return str(text).removeprefix("<class '").removesuffix("'>")


def require_stock(options: Mapping[str, Any], name: str) -> None:
    """Refuses a feature extractor whose computation is not known."""
    extractor = options.get("features_extractor_class")
    if extractor is not None and not _EXTRACTORS.fullmatch(_class_name(extractor)):
        raise custom_code(name, "feature extractor", _class_name(extractor))
    inner = re.search(
        r"'normalize_class': (?:<class )?'?([^',}]+)", str(options.get("features_extractor_kwargs"))
    )
    if inner and not _NORMALISERS.fullmatch(inner[1]):
        raise custom_code(name, "normaliser", inner[1])


def activation_of(options: Mapping[str, Any], family: Family, name: str) -> str:
    if "activation_fn" not in options:
        return "tanh" if family == "actor-critic" else "relu"
    dotted = _class_name(options["activation_fn"])
    if not re.fullmatch(r"torch\.nn\.modules\.\w+\.\w+", dotted):
        raise custom_code(name, "activation", dotted)
    return activation_name(dotted.rpartition(".")[2])


def _algorithm(by_policy: str, data: Mapping[str, Any]) -> str:
    """The file does not name its algorithm, but each has attributes of its own."""
    algorithm = by_policy
    if by_policy == "A2C":
        algorithm = "TRPO" if "cg_max_steps" in data else "PPO" if "clip_range" in data else "A2C"
    elif by_policy == "TD3" and data.get("policy_delay") == 1 and not data.get("target_noise_clip"):
        algorithm = "DDPG"
    buffer = data.get("replay_buffer_class")
    hindsight = "model_class" in data or (
        isinstance(buffer, dict) and ".her." in str(buffer.get("__module__"))
    )
    return f"{algorithm} + HER" if hindsight else algorithm
