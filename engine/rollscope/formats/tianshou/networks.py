"""The layers of Tianshou's own networks: `Net`, `Recurrent`, the Atari network, and the MLPs behind them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import WeightReader
from rollscope.errors import USE_OWN_CODE
from rollscope.formats.tianshou.saved import Saved
from rollscope.policies.activations import NAMES, RELU, Activation
from rollscope.policies.backend import Backend
from rollscope.policies.convolutions import NatureConvolutions
from rollscope.policies.layers import Dense, Divide
from rollscope.policies.stages import Forward, Stage

_WITH_WEIGHTS = ("Linear", "Conv2d", "LSTM", "LayerNorm", "BatchNorm1d", "Sequential", "Flatten")
_ENDINGS = ("linear", "activation", "softmax")
_PIXELS = ("0-255", "0-1")


@dataclass(frozen=True)
class Trunk:
    layers: list[Stage]
    """Up to the last weights. Whether an activation follows depends on what comes next."""
    takes: tuple[int, ...]
    """A width, or a screen's side and frames."""
    activation: Activation = RELU
    is_open: bool = True
    """Whether the last layer may be a hidden one."""


@dataclass(frozen=True)
class _Softmax:
    def build(self, on: Backend) -> Forward:
        return lambda x, _: on.softmax(x)


class Reader(WeightReader):
    def __init__(self, name: str, saved: Saved, questions: Questions) -> None:
        super().__init__(saved.weights, f"{name} is not made of Tianshou's own networks", USE_OWN_CODE)
        self.saved, self.questions = saved, questions
        for path, module in saved.modules.items():
            if not module.name.startswith(("tianshou.", "torch.nn.")) and path.startswith(saved.root):
                raise self.mismatch(f"{path[:-1]:.80} is a {module.name:.120}")

    def trunk(self, prefix: str) -> Trunk:
        if self.has(f"{prefix}module.net."):
            return self._screens(f"{prefix}module.net", is_scaled=True)
        if self.has(f"{prefix}net."):
            return self._screens(f"{prefix}net", is_scaled=False)
        if self.has(f"{prefix}nn."):
            first = self.dense(f"{prefix}fc1")
            layers = [first, *self.recurrent(f"{prefix}nn"), self.dense(f"{prefix}fc2")]
            return Trunk([*layers], (first.inputs,), is_open=False)
        name = f"{prefix}model.model"
        activation = self.recorded_activation(name) or self._ask_activation()
        return Trunk(self.sequential(name, [activation]), (self.dense(f"{name}.0").inputs,), activation)

    def ending(self, trunk: Trunk, seems_linear: bool) -> list[Stage]:
        """A `Net` that got an `action_shape` ends in a linear layer, and any other in its activation."""
        if not trunk.is_open:
            return []
        net = self.saved.modules.get(f"{self.saved.root}preprocess.")
        chain = self.saved.modules.get(f"{self.saved.root}preprocess.model.model.")
        if net and chain:
            is_linear = [*chain.attributes["_modules"].values()][-1].short_name.endswith("Linear")
            last = [] if is_linear else [trunk.activation]
            return [*last, *[_Softmax()] * bool(net.attributes.get("softmax"))]
        if len(trunk.takes) > 1:
            return [RELU]
        help = "How the Net before the head ends. It is linear if it was given an action_shape."
        ask = partial(self.questions.ask, "net_ending", help, _ENDINGS)
        if seems_linear:
            ending = ask(likely=["linear"], unlikely=["activation", "softmax"])
        else:
            ending = ask(default="activation", unlikely=["linear"])
        return [trunk.activation] if ending == "activation" else [_Softmax()] if ending == "softmax" else []

    def head(self, name: str, activation: Activation = RELU) -> list[Stage]:
        """An `MLP`, or a plain `Sequential` as the Atari networks have."""
        name = f"{name}.model" if self.has(f"{name}.model.") else name
        return self.sequential(name, [self.recorded_activation(name) or activation])

    def recorded_activation(self, name: str) -> Activation | None:
        """That of a pickled `Sequential`. A state_dict has none."""
        if f"{name}." not in self.saved.modules:
            return None
        children = self.saved.modules[f"{name}."].attributes["_modules"].values()
        others = [one for one in children if one.short_name not in (*_WITH_WEIGHTS, "NoisyLinear")]
        kinds = {one.short_name.lower() for one in others} or {"relu"}
        defaults = {"negative_slope": 0.01, "alpha": 1.0, "approximate": "none", "beta": 1}
        is_usual = all(
            one.attributes.get(key, value) == value for one in others for key, value in defaults.items()
        )
        if len(kinds) > 1 or not kinds <= {*NAMES} or not is_usual:
            raise self.mismatch(f"the activations in {name} are not one known kind with its usual parameters")
        return Activation(*kinds)

    def _ask_activation(self) -> Activation:
        # The examples use tanh for the on-policy algorithms, wherever actions are continuous.
        likely = ["tanh", "relu"] if self.saved.names("sigma_param") else ["relu"]
        unlikely = [name for name in ("tanh", "elu", "leakyrelu", "silu") if name not in likely]
        help = "A state_dict does not name the activation of its Net. Tianshou's default is relu."
        return Activation(
            self.questions.ask("activation", help, NAMES, likely=likely, unlikely=unlikely) or "relu"
        )

    def _screens(self, name: str, is_scaled: bool) -> Trunk:
        # With linear layers behind them, the convolutions lie in a `Sequential` of their own.
        inner = f"{name}.0" if self.has(f"{name}.0.0.") else name
        kernels = [self.dense(f"{inner}.{number}", 4) for number in (0, 2, 4)]
        if not is_scaled and not self.saved.modules:
            help = "The range in which the network takes pixels. Of Tianshou's examples, only PPO's uses 0-1."
            is_scaled = self.questions.ask("pixels", help, _PIXELS, likely=_PIXELS) == "0-1"
        layers: list[Stage] = [*[Divide(255)] * is_scaled, NatureConvolutions(kernels)]
        linear = [
            self.dense(f"{name}.{n}")
            for n in self.numbers(f"{name}.")
            if self.dimensions(f"{name}.{n}.weight") == 2
        ]
        if linear and math.isqrt(linear[0].inputs // kernels[-1].outputs) != 7:
            raise self.mismatch("its screens are not 84 × 84")
        for dense in linear:
            layers += [RELU, dense] if isinstance(layers[-1], Dense) else [dense]
        return Trunk(layers, (84, kernels[0].inputs), is_open=len(linear) == 1)


def outputs_of(layers: list[Stage]) -> int:
    return next((layer.outputs for layer in reversed(layers) if isinstance(layer, Dense)), 0)
