"""What a library's weights leave open without their configuration: the activation, and the actions' scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from rollscope.checkpoints.card import Doubt
from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.policies.activations import NAMES, Activation, activation_name
from rollscope.policies.distributions import bounds, stretch
from rollscope.policies.layers import Affine, Dense
from rollscope.policies.memory import GRU, LSTM
from rollscope.policies.recurrence import Elman
from rollscope.policies.stages import Stages, walk

HEADS = ("linear", "rescale", "tanh", "tanh_unscaled")
HEAD_HELP = (
    "How the outputs become actions: as they are (linear), stretched from [-1, 1] to the action bounds "
    "(rescale), squashed and then stretched (tanh), or only squashed (tanh_unscaled)."
)
AS_SAVED = Doubt(
    "The checkpoint does not record the wrappers around training's environment, and the activation or the "
    "head may differ from training's.",
    "Check the settings against the training script, and add its configuration if there is one.",
)
_RARER = ("selu", "leakyrelu", "silu", "gelu", "mish", "sigmoid", "softplus")


def ask_activations(
    questions: Questions, count: int, likely: Sequence[str], stated: Sequence[str] = (), origin: str = ""
) -> list[Activation]:
    """So many, in order. `stated` is one name for all of them, or one for each. Open, they are stand-ins."""
    if not count:
        return []
    names = [activation_name(name) for name in stated]
    answer = questions.ask(
        "activation",
        "The weights do not show the hidden layers' activation. Give one, or one for each with commas.",
        NAMES,
        default=",".join(names if len(set(names)) > 1 else names[:1]) or None,
        origin=origin,
        free=True,
        likely=() if stated else likely,
        unlikely=() if stated else [name for name in _RARER if name not in likely],
    )
    names = [activation_name(name.strip()) for name in (answer or likely[0]).split(",")]
    if len(names) not in (1, count):
        raise BadInput(f"activation has {len(names)} names, but the network has {count}. Give 1 or {count}.")
    return [Activation(name) for name in names * (count // len(names))]


def stretched(space: Space[Any]) -> Affine:
    """From [-1, 1] to the action bounds."""
    low, high = bounds(space)
    if not np.isfinite([low, high]).all():
        raise BadInput(f"Actions cannot be stretched to {space}. Set head to linear or tanh_unscaled.")
    return stretch(low, high)


def describe_layers(inputs: int, layers: Stages) -> tuple[str, str]:
    """A row of the card."""
    parts, inner = [f"{inputs} inputs"], set()
    for stage in walk(layers):
        if isinstance(stage, LSTM | GRU | Elman):
            parts.append(f"{type(stage).__name__} {stage.from_hidden.inputs}")
            inner |= {id(stage.from_input), id(stage.from_hidden)}
        elif isinstance(stage, Dense) and id(stage) not in inner:
            parts.append(str(stage.outputs))
    return "Layers", " → ".join(parts)
