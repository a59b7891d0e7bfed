"""rsl_rl's distributions. Those without parameters of their own leave no trace in the weights."""

from __future__ import annotations

import math

import numpy as np

from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.run_folders import Config
from rollscope.errors import BadInput
from rollscope.formats.rsl_rl.actor import WAY_OUT, Actor
from rollscope.policies.activations import TANH
from rollscope.policies.decoding import BetaMean, Logarithm
from rollscope.policies.distributions import Gaussian, stretch
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.stages import Stages

_WITHOUT_PARAMETERS = {"HeteroscedasticGaussianDistribution": "gaussian", "BetaDistribution": "beta"}
_KNOWN = ("", "GaussianDistribution", "SquashedGaussianDistribution", *_WITHOUT_PARAMETERS)


def read_distribution(actor: Actor, section: Config, questions: Questions) -> tuple[int, Stages]:
    """How many actions there are, and the stages that make them of the outputs."""
    named, config, half = actor.named, section.part("distribution_cfg"), actor.outputs // 2
    name = str(config.get("class_name", default="")).replace(":", ".").rpartition(".")[2]
    if name not in _KNOWN:
        raise BadInput(f"{config.origin} names the distribution {name:.80}, not one of rsl_rl's. {WAY_OUT}")
    if named.has("distribution.range_scale"):
        limits = np.log(_range(config, "std_range", math.exp(-5), math.exp(2)).clip(1e-6))
        scale, offset = (named.take(f"distribution.range_{part}") for part in ("scale", "offset"))
        return half, [Gaussian("outputs", [TANH, stretch(*limits)]), TANH, Affine(scale, offset)]
    limits = _range(config, "std_range", 1e-6, 1e6).clip(1e-6)
    for key in ("std", "distribution.std_param", "log_std", "distribution.log_std_param"):
        if (spread := named.optional(key)) is not None:
            if spread.size not in (1, actor.outputs):
                raise named.mismatch(f"{key} does not fit its {actor.outputs} outputs")
            return actor.outputs, [
                Gaussian(np.log((np.exp(spread) if "log" in key else spread).clip(*limits)))
            ]

    kind = _ask_kind(actor, section, name, questions)
    if kind == "none":
        return actor.outputs, []
    if kind == "beta":
        low, high = _range(config, "action_range", -1, 1)
        return half, [BetaMean(), Affine(high - low, low)]
    form = questions.ask(
        "std_type",
        "Whether the second half of the outputs is the standard deviations (scalar) or their logarithms.",
        ("scalar", "log"),
        default=config.get("std_type", default=section.get("noise_std_type", default="scalar"))
        if section
        else None,
        origin=section.origin,
        needed_for="sampled",
    )
    return half, [
        Gaussian("outputs", [Clip(*np.log(limits))] if form == "log" else [Clip(*limits), Logarithm()])
    ]


def _ask_kind(actor: Actor, section: Config, name: str, questions: Questions) -> str | None:
    stated = None
    if actor.outputs % 2:
        return "none"
    if section:
        stated = "gaussian" if section.get("state_dependent_std") else _WITHOUT_PARAMETERS.get(name, "none")
    help = (
        "The checkpoint holds no standard deviations. Its outputs may be means and deviations (gaussian), "
        "the two parameters of Beta distributions (beta), or the actions themselves (none)."
    )
    choices = ("gaussian", "none") if actor.is_before_4 else ("gaussian", "beta", "none")
    return questions.ask(
        "distribution", help, choices, default=stated, origin=section.origin, likely=() if stated else choices
    )


def _range(config: Config, key: str, low: float, high: float) -> np.ndarray:
    return np.array(config.get(key, default=(low, high)), np.float32).reshape(2)
