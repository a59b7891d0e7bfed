"""Decides which algorithm and which stock network a policy has, or refuses it."""

from __future__ import annotations

import re
from dataclasses import replace

from gymnasium import spaces

from rollscope.checkpoints.weights import Mismatch, list_shapes
from rollscope.errors import BadInput
from rollscope.formats.rllib.keras_models import read_keras, read_keras_frame_stack
from rollscope.formats.rllib.network import Family, StockModel, actor_model_of
from rollscope.formats.rllib.rl_modules import is_rl_module, read_rl_module
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name
from rollscope.formats.rllib.torch_models import read_torch, read_torch_frame_stack
from rollscope.policies.layers import Dense

_FAMILIES: dict[str, Family | None] = {
    **dict.fromkeys(("APPO", "DDPPO", "PPO", "IMPALA", "A2C", "A3C", "PG", "MARWIL", "BC"), "actor-critic"),
    **dict.fromkeys(("ApexDQN", "APEX", "R2D2", "SimpleQ", "DQN"), "dqn"),
    **dict.fromkeys(("SAC", "CQL"), "sac"),
    **dict.fromkeys(("DDPG", "TD3", "RNNSAC", "QMix", "SlateQ", "Dreamer", "AlphaZero", "CRR", "TQC"), None),
}
_OLD_NAMES = {"AsyncPPO": "APPO", "Impala": "IMPALA", "VTrace": "IMPALA", "APEX_DDPG": "DDPG", "QMIX": "QMix"}
_ANY_NAME = re.compile("|".join(sorted([*_FAMILIES, *_OLD_NAMES], key=len, reverse=True)))
_TELLING_SETTINGS = {
    "APPO": ("use_kl_loss",),
    "IMPALA": ("vtrace",),
    "PPO": ("sgd_minibatch_size", "kl_coeff", "clip_param", "vf_clip_param"),
    "SAC": ("Q_model", "policy_model", "initial_alpha"),
    "DQN": ("dueling", "hiddens", "double_q", "num_atoms"),
}


def algorithm_of(saved: SavedPolicy, trial_name: str) -> str | None:
    """By its class. Ray 1.x may not save one, but Tune starts a trial's name with it."""
    if saved.algorithm:
        found = _ANY_NAME.search(saved.algorithm.rpartition(".")[2])
        return _OLD_NAMES.get(found[0], found[0]) if found else None
    if (found := _ANY_NAME.match(trial_name)) and trial_name[found.end() :].startswith(("_", "Trainer_")):
        return _OLD_NAMES.get(found[0], found[0])
    return next((name for name, keys in _TELLING_SETTINGS.items() if saved.config.keys() & keys), None)


def is_supported(algorithm: str | None) -> bool:
    """One without a name is judged by its weights."""
    return not algorithm or _FAMILIES.get(algorithm) is not None


def recognise(saved: SavedPolicy, algorithm: str | None) -> StockModel:
    family = _FAMILIES.get(algorithm or "")
    if not is_supported(algorithm):
        raise _refusal(saved, f"was trained with {algorithm}, whose policies are not supported")
    for key in ("custom_action_dist", "custom_preprocessor"):
        if saved.model.get(key):
            raise _refusal(saved, f"uses the {key} {class_name(saved.model[key])}, which is not in it")
    if saved.config.get("observation_fn") or as_dict(saved.config.get("multiagent")).get("observation_fn"):
        raise _refusal(saved, "was trained behind an observation_fn, whose code is never run")
    custom = _custom_model(saved)
    try:
        network = _frame_stack(saved) if custom else _stock(saved, family)
    except Mismatch as problem:
        if custom:
            cause = f"uses the custom model {custom}, whose code is not in the checkpoint"
        else:
            cause = f"cannot be run as one of RLlib's stock networks: {problem}"
        raise _refusal(saved, cause) from problem
    # Without hidden layers of its own, a Q-network has the weights of an actor.
    return replace(network, family="dqn") if family == "dqn" and network.family == "actor-critic" else network


def _custom_model(saved: SavedPolicy) -> str | None:
    if custom := saved.model.get("custom_model") or actor_model_of(saved).get("custom_model"):
        return class_name(custom) or "without a name"
    spec = as_dict(saved.config.get("_rl_module_spec") or saved.config.get("rl_module_spec"))
    classes = (
        saved.module_class,
        class_name(spec.get("module_class")),
        class_name(spec.get("catalog_class")),
    )
    own = classes[:1] if saved.module_class else classes
    return next((name for name in own if name and not name.startswith("ray.rllib.algorithms.")), None)


def _stock(saved: SavedPolicy, family: Family | None) -> StockModel:
    weights = saved.weights
    if isinstance(weights, dict) and not any(key.endswith("/kernel") for key in weights):
        is_module = saved.module_class or is_rl_module(weights)
        return read_rl_module(saved, weights) if is_module else read_torch(saved, weights)
    if saved.config.get("_enable_new_api_stack") or saved.config.get("_enable_rl_module_api"):
        raise Mismatch("it is a TensorFlow RLModule, and only torch ones are read")
    if family and saved.algorithm:
        return read_keras(saved, ["actor-critic" if "SimpleQ" in saved.algorithm else family])
    families: list[Family] = ["actor-critic", "dqn", "sac"]
    return read_keras(saved, sorted(families, key=lambda one: one != family))


def _frame_stack(saved: SavedPolicy) -> StockModel:
    """RLlib's example of a custom model. It is registered under any name, so its shapes must prove it."""
    settings = as_dict(saved.model.get("custom_model_config"))
    if saved.module_class or settings.keys() - {"num_frames"}:
        raise Mismatch
    if isinstance(saved.weights, dict) and "layer1._model.0.weight" in saved.weights:
        network = read_torch_frame_stack(saved, saved.weights)
    else:
        network = read_keras_frame_stack(saved)
    layers = (stage for stage in (*network.encoder, *network.head) if isinstance(stage, Dense))
    (first, inputs), second, (actions, last) = (layer.weight.shape for layer in layers)
    seen, rest = divmod(inputs, settings.get("num_frames", 3) or 1)
    fits = saved.observation_space is None or seen == spaces.flatdim(saved.observation_space) + actions + 1
    is_discrete = saved.action_space is None or saved.action_space == spaces.Discrete(actions)
    if rest or seen <= actions + 1 or not fits or not is_discrete or second != (last, first):
        raise Mismatch
    if not settings and "frame" not in str(saved.model.get("custom_model")).lower():
        raise Mismatch
    return network


def _refusal(saved: SavedPolicy, cause: str) -> BadInput:
    return BadInput(
        f"{saved.file} {cause}. Its weights are {list_shapes(saved.named_weights)}. To run it, register "
        "your own format with rollscope.register_format in a --plugin (see docs/plugins.md), "
        "or export the policy to ONNX."
    )
