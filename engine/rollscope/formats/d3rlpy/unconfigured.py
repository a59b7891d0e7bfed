"""The configuration of weights that came without their `params.json`, as far as they show it."""

from __future__ import annotations

import re

from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import WeightReader, Weights
from rollscope.formats.d3rlpy.encoders import ACTIVATIONS
from rollscope.formats.d3rlpy.saved import Config


def ask_config(weights: Weights, questions: Questions) -> Config | None:
    """None where the numbers in `params.json` are needed."""
    named = WeightReader(weights)
    algorithms = _algorithms(named)
    module = next(name for name in ("policy", "imitator", "q_funcs.0") if named.has(f"{name}."))
    firsts = [key for key in weights if re.fullmatch(rf"{module}\._encoder\._(layers|fcs)\.0\.weight", key)]
    if not algorithms or not firsts or named.has(f"{module}._embed."):
        return None
    algorithm = algorithms[0]
    if len(algorithms) > 1:
        help = "Without params.json, the weights fit several algorithms."
        algorithm = questions.ask("algorithm", help, algorithms, likely=algorithms) or algorithm
    help = "Without params.json, the encoder's activation is unknown. d3rlpy's default is relu."
    activation = questions.ask(
        "activation", help, list(ACTIVATIONS), likely=["relu"], unlikely=["tanh", "swish"]
    )
    help = (
        "Without params.json, the scalers are unknown. Add that file if training scaled the observations. "
        "Otherwise it scaled nothing, or only the actions, to their bounds."
    )
    choices = ["none"] if algorithm.startswith(("Discrete", "DQN")) else ["none", "actions"]
    scalers = questions.ask("scalers", help, choices, likely=choices)
    kind = "simba" if named.has(f"{module}._encoder._layers.1._layers.") else "vector"
    params = {
        "encoder_factory": {"type": kind, "params": {"activation": activation or "relu"}},
        "action_scaler": {"type": "bounds", "params": {}} if scalers == "actions" else None,
    }
    head = weights.get(f"{module}._fc.weight", weights.get(f"{module}._mu.weight"))
    assert head is not None
    return Config(algorithm.lower(), weights[firsts[0]].shape[1:], len(head), params)


def _algorithms(named: WeightReader) -> list[str]:
    """Each stands for all that act as it does."""
    if named.has("vae_decoder.") or (named.has("imitator.") and named.has("q_funcs.")):
        return []
    if named.has("imitator."):
        return ["BC"] if named.has("imitator._mu.") else ["BC", "DiscreteBC"]
    if not named.has("policy."):
        return ["DQN"]
    if named.has("policy._fc."):
        return ["DiscreteSAC" if named.has("log_temp.") else "DDPG"]
    if named.dimensions("policy._logstd"):
        return ["IQL" if named.has("value_func.") else "AWAC"]
    return ["SAC"] if named.has("log_temp.") else []
