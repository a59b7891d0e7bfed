"""The networks that d3rlpy's factories build: encoders, and Q-functions on top of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import WeightReader
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.d3rlpy.saved import PARAMS, Config, Saved
from rollscope.policies.activations import RELU, Activation
from rollscope.policies.convolutions import Conv
from rollscope.policies.layers import Affine, Dense, Parallel, Reshape
from rollscope.policies.residual import Residual
from rollscope.policies.stages import Stage

ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "swish": "silu", "gelu": "gelu", "none": "identity"}
_FACTORIES = ("default", "vector", "pixel", "dense", "simba")
_FILTERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))


class Reader(WeightReader):
    def __init__(self, name: str, saved: Saved, config: Config) -> None:
        super().__init__(saved.weights, f"{name} is not a stock d3rlpy agent", USE_OWN_CODE)
        self.name, self.config = name, config

    def encoder(self, prefix: str, role: str) -> list[Stage]:
        """`role` is the start of its factory's name: actor, critic or imitator."""
        kind, options = self.config.part(f"{role}_encoder_factory", "encoder_factory")
        if kind not in _FACTORIES:
            raise BadInput(f"{self.name} uses the custom encoder {kind!r:.60}, which is code. {USE_OWN_CODE}")
        if kind == "simba":
            return self._simba(f"{prefix}._layers")
        # Until 2.0, layers of each kind lay in a list of their own.
        if self.has(f"{prefix}._fcs."):
            return self._listed_vector(prefix, options, kind == "dense" or bool(options.get("use_dense")))
        if self.has(f"{prefix}._convs."):
            count = len(self.numbers(f"{prefix}._convs."))
            names = [f"{prefix}.{part}.{n}" for n in range(count) for part in ("_convs", "_conv_bns")]
            names += [f"{prefix}._fc", f"{prefix}._fc_bn"]
        else:
            parts = (f"{prefix}.{part}." for part in ("_layers", "_cnn_layers", "_last_layers"))
            names = [f"{part}{number}" for part in parts for number in self.numbers(part)]
        return self._chain([name for name in names if self.has(f"{name}.")], options)

    def _chain(self, names: list[str], options: Mapping[str, Any]) -> list[Stage]:
        """An activation follows each linear layer and convolution, before its normalisers."""
        strides = [stride for _, _, stride in options.get("filters") or _FILTERS]
        stages: list[Stage] = []
        last = [name for name in names if self.dimensions(f"{name}.weight") == 2][-1:]
        if not last:
            raise self.mismatch("its encoder has no known layers")
        is_picture = False
        for name in names:
            if self.dimensions(f"{name}.weight") == 4:
                stages += [Conv(self.dense(name, 4), (strides.pop(0),) * 2), *self._activation(options)]
                is_picture = True
            elif self.dimensions(f"{name}.weight") == 2:
                stages += [
                    *[Reshape()] * is_picture,
                    self.dense(name),
                    *self._activation(options, name in last),
                ]
                is_picture = False
            else:
                norm: Any = self.layer(name)
                stages.append(
                    Affine(norm.scale[:, None, None], norm.offset[:, None, None]) if is_picture else norm
                )
        return stages

    def _listed_vector(self, prefix: str, options: Mapping[str, Any], is_dense: bool) -> list[Stage]:
        stages: list[Stage] = []
        numbers, norms = self.numbers(f"{prefix}._fcs."), []
        for number in numbers:
            stages = [Parallel([stages, []])] if is_dense and number else stages
            norms = [self.layer(f"{prefix}._bns.{number}")] if self.has(f"{prefix}._bns.") else []
            activation = self._activation(options, number == numbers[-1])
            stages = [*stages, self.dense(f"{prefix}._fcs.{number}"), *activation, *norms]
        # These releases apply the last batch normalisation twice.
        return [*stages, *norms]

    def _simba(self, name: str) -> list[Stage]:
        first, *blocks, last = (f"{name}.{number}" for number in self.numbers(f"{name}."))
        middle = [Residual(self.sequential(f"{block}._layers", [RELU])) for block in blocks]
        return [self.dense(first), *middle, self.layer_norm(last)]

    def _activation(self, options: Mapping[str, Any], is_last: bool = False) -> list[Stage]:
        if is_last and options.get("exclude_last_activation"):
            return []
        name = (is_last and options.get("last_activation")) or options.get("activation", "relu")
        if name not in ACTIVATIONS:
            raise self.mismatch(f"the activation {name!r:.40} is not supported")
        return [Activation(ACTIVATIONS[name])]

    def require_sizes(self) -> None:
        """A `params.json` from another training seldom has the sizes of these weights."""
        shape, actions = self.config.observation_shape, self.config.actions
        layers = [value for key, value in self.taken.items() if value.ndim > 1 and key.endswith(".weight")]
        # A network may take an action, or a latent one of twice the size, beside the observation.
        takes = {shape[0] + extra * actions for extra in range(3)}
        gives = {actions, actions * self.config.part("q_func_factory")[1].get("n_quantiles", 1)}
        if takes.isdisjoint(one.shape[1] for one in layers) or gives.isdisjoint(map(len, layers)):
            raise BadInput(
                f"{self.name} does not have the sizes in {PARAMS}. Add the one from its own training."
            )

    def network(self, module: str, role: str) -> list[Stage]:
        return [*self.encoder(f"{module}._encoder", role), self.dense(f"{module}._fc")]

    def q_functions(self, values: int) -> list[list[Stage]]:
        """Each gives so many expected returns. The mean of quantiles goes into the last layer."""
        kind, options = self.config.part("q_func_factory")
        if kind not in ("none", "mean", "qr", "iqn"):
            raise self.mismatch(f"the Q-function {kind!r:.40} is not supported")
        networks = []
        for module in (f"q_funcs.{number}" for number in self.numbers("q_funcs.")):
            last = self.dense(f"{module}._fc")
            assert last.bias is not None
            if last.outputs != values * (options["n_quantiles"] if kind == "qr" else 1):
                raise self.mismatch(f"its Q-function has {last.outputs} outputs")
            weight = last.weight.reshape(values, -1, last.inputs).mean(1)
            if kind == "iqn":
                weight = weight * self._mean_embedding(module, options["n_greedy_quantiles"])
            head = Dense(weight, last.bias.reshape(values, -1).mean(1))
            networks.append([*self.encoder(f"{module}._encoder", "critic"), head])
        return networks

    def _mean_embedding(self, module: str, quantiles: int) -> np.ndarray:
        """Of IQN's quantiles, which are evenly spaced outside training."""
        embed = self.dense(f"{module}._embed")
        if not 0 < quantiles <= 10_000:
            raise self.mismatch(f"it has {quantiles} quantiles")
        waves = np.cos(np.pi * np.outer(np.linspace(0, 1, quantiles), np.arange(1, embed.inputs + 1)))
        return np.maximum(waves @ embed.weight.T + embed.bias, 0).mean(0)
