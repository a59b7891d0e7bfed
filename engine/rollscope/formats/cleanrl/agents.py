"""Recognises each script's network by the names of its layers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from rollscope.checkpoints.weights import Mismatch, WeightReader, Weights, under
from rollscope.policies.layers import Dense

Output = Literal["logits", "gaussian", "values", "distributions", "squashed", "deterministic"]

STATISTICS = ("obs_mean", "obs_var")
_ATARI_WIDTHS = (32, 64, 64, 512)
_WIDTHS = {
    "gaussian": (64, 64),
    "distributions": (120, 84),
    "squashed": (256, 256),
    "deterministic": (256, 256),
}
_ATARI_KERNELS = [(8, 8), (4, 4), (3, 3)]


@dataclass(frozen=True)
class _Script:
    algorithm: str
    output: Output
    activation: str
    modules: tuple[str, ...]
    """The layers, or the Sequentials of them, from the observation to the output."""
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    stock_widths: tuple[int, ...] | None = None
    """Set where the names are so common that they alone do not point to CleanRL."""


_SCALING = ("action_scale", "action_bias")
_SCRIPTS = (
    _Script("PPO", "gaussian", "tanh", ("actor_mean",), ("actor_logstd",), STATISTICS),
    _Script("PPO", "logits", "relu", ("network", "actor"), stock_widths=_ATARI_WIDTHS),
    _Script("PPO", "logits", "tanh", ("actor",), stock_widths=(64, 64)),
    _Script("C51", "distributions", "relu", ("network",), ("atoms",)),
    _Script("DQN", "values", "relu", ("network",), stock_widths=(120, 84)),
    _Script(
        "SAC",
        "squashed",
        "relu",
        ("fc1", "fc2", "fc_mean"),
        ("fc_logstd.weight", "fc_logstd.bias", *_SCALING),
    ),
    _Script("SAC", "logits", "relu", ("conv", "fc1", "fc_logits"), stock_widths=_ATARI_WIDTHS),
    _Script("TD3 or DDPG", "deterministic", "relu", ("fc1", "fc2", "fc_mu"), _SCALING),
)


@dataclass(frozen=True)
class Agent:
    algorithm: str
    output: Output
    activation: str
    convolutions: tuple[Dense, ...]
    layers: tuple[Dense, ...]
    extras: Weights
    """What the script keeps beside its layers, such as `actor_logstd`."""
    weights: Weights = field(repr=False)
    """All that acting uses."""
    certain: bool
    """Whether the names could hardly come from another program."""
    stock: bool
    """Whether it is certain, or has the script's own widths."""
    altered: bool
    """Whether it has other widths than the script, so that its activation may be another too."""

    @property
    def actions(self) -> int:
        return self.layers[-1].outputs // (self.extras["atoms"].size if "atoms" in self.extras else 1)


def recognise(weights: Weights) -> Agent | None:
    """The agent at the top of the file or one level down, as in TD3's tuple and C51's dictionary."""
    prefixes = dict.fromkeys(["", *(f"{key.partition('.')[0]}." for key in weights)])
    for prefix in prefixes:
        state = under(weights, prefix)
        for script in _SCRIPTS:
            with suppress(Mismatch):
                return _as_script(script, WeightReader(state))
    return None


def _as_script(script: _Script, named: WeightReader) -> Agent:
    names = []
    for module in script.modules:
        places = [f"{module}.{number}" for number in named.numbers(f"{module}.")]
        names += places or [module]
    stack = [named.dense(name, 4 if named.dimensions(f"{name}.weight") == 4 else 2) for name in names]
    convolutions = [layer for layer in stack if layer.weight.ndim == 4]
    layers = stack[len(convolutions) :]
    extras = {key: named.take(key) for key in (*script.required, *filter(named.has, script.optional))}
    named.finish(r"^critic\.")
    # PPO always has a critic, the others never. Only the Atari scripts put a module before their logits.
    if (
        named.has("critic.") != (script.algorithm == "PPO")
        or (script.output == "logits" and bool(convolutions) != (len(script.modules) > 1))
        or not _shapes_fit(convolutions, layers, extras)
    ):
        raise Mismatch
    certain = script.stock_widths is None
    widths = tuple(layer.outputs for layer in stack[:-1])
    return Agent(
        script.algorithm,
        script.output,
        script.activation,
        tuple(convolutions),
        tuple(layers),
        extras,
        named.taken,
        certain,
        certain or widths in (script.stock_widths, _ATARI_WIDTHS),
        widths not in (script.stock_widths or _WIDTHS[script.output], _ATARI_WIDTHS),
    )


def _shapes_fit(convolutions: Sequence[Dense], layers: Sequence[Dense], extras: Weights) -> bool:
    if not layers or any(one.weight.ndim != 2 for one in layers):
        return False
    if any(one.bias is None for one in (*convolutions, *layers)):
        return False
    if any(
        after.inputs != before.outputs for run in (convolutions, layers) for before, after in pairwise(run)
    ):
        return False
    first, last = layers[0].weight, layers[-1].weight
    if convolutions and not (
        [one.weight.shape[2:] for one in convolutions] == _ATARI_KERNELS
        and first.shape[1] == convolutions[-1].outputs * 7 * 7
    ):
        return False
    if "atoms" in extras:
        return extras["atoms"].ndim == 1 and len(last) % max(1, extras["atoms"].size) == 0
    shapes = {"fc_logstd.weight": [last.shape], "fc_logstd.bias": [(len(last),)]}
    widths = {key: first.shape[1] if key in STATISTICS else len(last) for key in extras}
    return all(extras[key].shape in shapes.get(key, [(width,), (1, width)]) for key, width in widths.items())
