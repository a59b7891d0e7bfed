"""From the trunk's features to the environment's actions, as the players of rl_games do it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from rollscope.checkpoints.actors import HEAD_HELP, HEADS, stretched
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.run_folders import Config
from rollscope.checkpoints.weights import WeightReader
from rollscope.envs.spaces import Layout
from rollscope.formats.rl_games.trunks import activation_of
from rollscope.policies.activations import TANH, Activation, activation_name
from rollscope.policies.distributions import Categorical, Gaussian, bounds, from_first_action, stretch
from rollscope.policies.layers import Clip, Dense
from rollscope.policies.stages import Stages

_NETWORK = "a2c_network."


@dataclass(frozen=True)
class Head:
    actions: Layout
    layers: Stages
    distribution: Stages
    is_stretched: bool = False
    deviation: Stages | None = None
    cannot_sample: str = ""
    """Why not, following the file's name."""

    def to_environment(self, space: Space[Any]) -> Stages:
        if self.actions.kind != "box":
            return from_first_action(space)
        return [*([stretched(space)] if self.is_stretched else []), Clip(*bounds(space))]


def a2c_head(named: WeightReader, config: Config, questions: Questions) -> Head:
    if named.has(f"{_NETWORK}logits.weight"):
        logits = named.dense(f"{_NETWORK}logits")
        return Head(Layout.discrete(logits.outputs), [logits], [Categorical()])
    if branches := [named.dense(f"{_NETWORK}logits.{one}") for one in named.numbers(f"{_NETWORK}logits.")]:
        sizes = [branch.outputs for branch in branches]
        return Head(Layout.multi_discrete(*sizes), [Dense.beside(*branches)], [Categorical(sizes)])

    space, mean = config.part("network", "space", "continuous"), named.dense(f"{_NETWORK}mu")
    ending, stated = activation_name(activation_of(space.get("mu_activation"))), None
    if config:
        choices = ("tanh_unscaled", "tanh") if ending == "tanh" else ("linear", "rescale")
        stated = choices[bool(config.get("config", "clip_actions", default=True))]
    name = questions.ask(
        "head",
        HEAD_HELP,
        HEADS,
        default=stated,
        origin=config.origin,
        likely=() if config else ["rescale"],
        unlikely=() if config else ["tanh", "linear"],
    )
    is_squashed = name in ("tanh", "tanh_unscaled")
    last = TANH if is_squashed else Activation("identity" if ending == "tanh" else ending)
    is_computed = named.has(f"{_NETWORK}sigma.weight")
    deviation = [named.dense(f"{_NETWORK}sigma")] if is_computed else None
    gaussian = Gaussian("layers" if is_computed else named.take(f"{_NETWORK}sigma"))
    is_usual = not config or (
        config.get("model", "name") not in ("continuous_a2c", "continuous_a2c_tanh")
        and activation_of(space.get("sigma_activation")) == "identity"
        and not any(space.get(key) for key in ("min_sigma", "logstd_bounds"))
        and space.get("sigma_parametrization", default="exp") == "exp"
    )
    problem = "" if is_usual else "does not keep its noise as a plain log standard deviation."
    return Head(
        Layout.box(mean.outputs), [mean, last], [gaussian], name in ("rescale", "tanh"), deviation, problem
    )


def sac_head(named: WeightReader, saved: Mapping[str, Any], config: Config, questions: Questions) -> Head:
    last = named.dense(f"trunk.{named.numbers('trunk.')[-1]}")
    # Releases that count `steps` are older than the stretching.
    is_old = "steps" in saved
    name = questions.ask(
        "head",
        "Whether the squashed actions are stretched to the action bounds (tanh), as from rl_games 1.6.5 "
        "on, or not (tanh_unscaled).",
        HEADS[2:],
        default="tanh_unscaled" if is_old else None,
        origin="the checkpoint's release",
        needed_for="scaled",
        likely=() if is_old else HEADS[2:],
        # Stronger actions than training's often help, so a modest gain does not show that it had them.
        close=() if is_old else ["tanh_unscaled"],
    )
    low, high = np.array(config.get("network", "log_std_bounds", default=(-5, 2)), np.float32)
    limit = questions.ask(
        "log_std",
        f"How the log standard deviation is held between {low:g} and {high:g}: by tanh, as from rl_games "
        "1.6.5 on, or by clipping.",
        ("tanh", "clip"),
        default="clip" if is_old else None,
        origin="the checkpoint's release",
        needed_for="sampled",
    )
    gaussian = Gaussian("outputs", [Clip(low, high)] if limit == "clip" else [TANH, stretch(low, high)])
    return Head(Layout.box(last.outputs // 2), [last], [gaussian, TANH], name == "tanh")
