"""The settings of a Ray 1.x checkpoint without its trial's params, as far as its weights show them."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

from rollscope.checkpoints.card import Doubt, Need
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import Weights
from rollscope.errors import BadInput, Notice
from rollscope.formats.rllib.recognition import algorithm_of, is_supported, recognise
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.policies.activations import NAMES

_ADD = "Add the params.pkl (or params.json) of its trial."
ASSUMED = Doubt("The checkpoint came without its settings, so RLlib's defaults were assumed.", _ADD)
_NOTICE = Notice(
    "params-missing",
    f"The checkpoint came without its settings, so any env_config or horizon of training is unknown. {_ADD}",
)
_TARGET_COPY = re.compile(r"/fc_(\d+|out)_\d+/")


def with_settings(saved: SavedPolicy, questions: Questions) -> SavedPolicy:
    """Convolutions and memories keep too much in their settings, and eager TensorFlow saves no names."""
    if not is_supported(algorithm_of(saved, "")):
        return saved
    if not isinstance(saved.weights, dict):
        return _lacking(saved)
    try:
        plain = _configured(saved, saved.weights, "tanh")
        network = recognise(plain, algorithm_of(plain, ""))
    except BadInput:
        return _lacking(saved)
    if network.memory or any(network.visions):
        return _lacking(saved)
    is_soft = network.family == "sac"
    usual, other = ("relu", "tanh") if is_soft else ("tanh", "relu")
    help = f"The model's fcnet_activation, which only the trial's params hold. RLlib's default is {usual}."
    activation = questions.ask(
        "activation", help, NAMES, likely=[usual], unlikely=[other, "elu", "silu"], close=[other]
    )
    saved = replace(_configured(saved, saved.weights, activation or usual), warnings=(_NOTICE,))
    if network.family == "dqn":
        return saved
    answers = ("on", "off") if is_soft or not saved.before_1_5 else ("off", "on")
    help = f"Whether actions were stretched from [-1, 1] to their bounds. Its Ray's default is {answers[0]}."
    answer = questions.ask(
        "normalize_actions", help, answers, needed_for="scaled", likely=answers[:1], unlikely=answers[1:]
    )
    return replace(saved, config={**saved.config, "normalize_actions": (answer or answers[0]) == "on"})


def _lacking(saved: SavedPolicy) -> SavedPolicy:
    return replace(saved, needs=(Need("params", f"{saved.file} holds weights but no settings. {_ADD}"),))


def _configured(saved: SavedPolicy, weights: Weights, activation: str) -> SavedPolicy:
    """The readers hold every name and shape to these settings. Those for torch need no sizes."""
    acting = list(takewhile(lambda key: not _TARGET_COPY.search(key), weights))
    kernels = {
        key.split("/")[-2]: weights[key].shape[-1]
        for key in acting
        if key.endswith("/kernel") and weights[key].ndim
    }

    def sizes(pattern: str) -> list[int]:
        return [size for name, size in kernels.items() if re.fullmatch(pattern, name)]

    hiddens, heads = sizes(r"hidden_\d"), sizes(r"dense(_\d+)?")
    model: dict[str, Any] = {"fcnet_activation": activation}
    if kernels:
        # In front of a Q-network's own hidden layers, `fc_out` is a hidden one too.
        model["fcnet_hiddens"] = sizes(r"(fc|action)_\d+") + sizes("fc_out") * bool(hiddens)
        model["free_log_std"] = any(key.endswith("/log_std") for key in acting)
    config: dict[str, Any] = {}
    if any(key.endswith("log_alpha") or key.startswith("action_model.") for key in weights):
        config = {"policy_model": model}
    elif hiddens or saved.epsilon is not None or any(key.startswith("advantage_module.") for key in weights):
        # The state's value has one output for each atom. The best action does not depend on their range.
        values = [
            *heads[1:],
            *(
                one.size
                for key, one in weights.items()
                if re.search(r"\.V\..*b(ias)?$", key) and "sigma" not in key
            ),
        ]
        config = {"hiddens": hiddens, "dueling": bool(values), "num_atoms": values[-1] if values else 1}
    return replace(saved, config={**config, **saved.config}, model={**model, **saved.model})
