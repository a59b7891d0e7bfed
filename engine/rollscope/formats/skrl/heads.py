"""From a model's outputs to the environment's actions."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from gymnasium import Space, spaces

from rollscope.checkpoints.actors import HEAD_HELP, HEADS, stretched
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.run_folders import Config
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.skrl.definitions import Definition
from rollscope.formats.skrl.models import Model
from rollscope.policies.activations import TANH
from rollscope.policies.distributions import Gaussian, bounds, categorical, from_first_action
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.stages import Stage, Stages

_DISCRETE = ("argmax", "branches")
_HALVED = ("gaussian", "tanh_gaussian")
_SQUASHED = ("tanh", "tanh_unscaled", "tanh_gaussian")
_HELP = (
    f"{HEAD_HELP} They may also be scores of one choice (argmax) or of several (branches), or means followed "
    "by log standard deviations (gaussian, tanh_gaussian)."
)


@dataclass(frozen=True)
class Head:
    name: str
    model: Model
    scale: float
    limits: Clip
    """Of the log standard deviation."""
    takes_values: bool

    @property
    def actions(self) -> Layout:
        width = self.model.outputs
        if self.name in _DISCRETE:
            return Layout.discrete(width) if self.name == "argmax" else Layout.flat(width)
        return Layout.box(width // 2 if self.name in _HALVED else width)

    def stages(self, space: Space[Any]) -> Stages:
        scale = [Affine(self.scale, 0)] if self.scale != 1 else []
        if self.name in _DISCRETE:
            if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                raise BadInput(
                    f"head={self.name} makes choices, but the actions are {space}. Set another head."
                )
            return [*scale, categorical(space, samples=not self.takes_values), *from_first_action(space)]
        mean: list[Stage] = [TANH] if self.name in _SQUASHED else []
        mean += [stretched(space)] if self.name in ("tanh", "rescale", "tanh_gaussian") else []
        clip, log_std = Clip(*bounds(space)), self.model.log_std
        if self.name in _HALVED:
            return [Gaussian("outputs", [self.limits]), *mean, *scale, clip]
        # skrl's models squash and scale the mean, and the noise comes after that.
        noise = [Gaussian("layers", [self.limits])] if self.model.deviation else []
        if log_std is not None:
            noise = [Gaussian(log_std.clip(self.limits.low, self.limits.high))]
        return [*mean, *scale, *noise, clip]


def ask_head(
    model: Model,
    modules: Collection[str],
    config: Config,
    definition: Definition | None,
    questions: Questions,
) -> Head | None:
    """`config` is the model's own. None while the head is open."""
    has_spread = model.log_std is not None or model.deviation is not None
    halved = _HALVED if model.outputs % 2 == 0 and not has_spread else ()
    choices: tuple[str, ...] = (*HEADS, *halved)
    likely: tuple[str, ...] = ("linear", "tanh")
    default, origin = None, config.origin
    if "q_network" in modules:
        choices, default, origin = _DISCRETE[:1], "argmax", "the agent's modules"
    elif "target_policy" in modules:
        choices, likely = HEADS, ("tanh", "linear")
    elif "critic_1" in modules and not has_spread:
        likely = ("tanh_gaussian", "tanh") if halved else ("tanh",)
    elif not has_spread:
        choices, likely = (*_DISCRETE, *choices), ("argmax", *likely, *halved)
        # Such an agent's Gaussian would need a standard deviation.
        if "value" in modules and not config:
            default, origin = "argmax", "the lack of a standard deviation"
    if definition and "q_network" not in modules:
        kind, ending = str(config.get("class")).lower(), definition.activations[-1]
        if "categorical" in kind and ending in ("identity", "softmax"):
            default = "branches" if "multi" in kind else "argmax"
        elif "categorical" not in kind and ending in ("identity", "tanh"):
            default = "linear" if ending == "identity" else "tanh_unscaled"
        else:
            raise BadInput(
                f"{config.origin} ends the model in {ending:.40}, which is not read. {USE_OWN_CODE}"
            )
    is_settled = bool(definition) or len(choices) == 1
    name = questions.ask(
        "head",
        HEAD_HELP if choices == HEADS else _HELP,
        choices,
        default=default,
        origin=origin,
        likely=() if is_settled else likely,
        unlikely=() if is_settled else [one for one in choices if one not in likely],
        # Stronger actions than training's often help, so a modest gain does not show that it had them.
        close=() if is_settled else ["tanh_unscaled"],
    )
    scale = definition.scale if definition else 1.0
    if name not in _DISCRETE:
        help = "The factor by which the model multiplies its outputs, after the head."
        scale = questions.number("scale", help, scale, 1e-9, 1e9, config.origin or "default")
    is_clipped = config.get("clip_log_std", default=True)
    low, high = float(config.get("min_log_std", default=-20)), float(config.get("max_log_std", default=2))
    limits = Clip(low, high) if is_clipped else Clip(-math.inf, math.inf)
    return Head(name, model, scale, limits, "q_network" in modules) if name else None
