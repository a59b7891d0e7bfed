"""Named weights, made uniform whichever wrapper, device or precision saved them, and their reader."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.records import Record
from rollscope.policies.layers import Dense, LayerNorm, batch_norm
from rollscope.policies.memory import GRU, LSTM
from rollscope.policies.stages import Stage, Stages

Weights: TypeAlias = dict[str, np.ndarray]

# DataParallel and torch.compile put these in front of the names of what they wrap.
_WRAPPED = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_MOST_ENTRIES = 100_000


def named_values(value: Any, depth: int = 6, *, in_objects: bool = True) -> dict[str, Any]:
    """The leaves of nested dictionaries and pickled objects, under dotted names."""

    def leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
        if in_objects and isinstance(value, np.ndarray) and value.dtype.hasobject and value.size == 1:
            value = value.item()
        if in_objects and isinstance(value, Record):
            value = {**value.attributes, **value.items} or value
        nested = (dict, Record) if in_objects else dict
        if isinstance(value, list | tuple) and value and isinstance(value[0], nested):
            value = dict(enumerate(value))
        if isinstance(value, dict) and (value or in_objects) and depth and "param_groups" not in value:
            for key, part in value.items():
                yield from leaves(part, f"{path}{key!s:.200}.", depth - 1)
        else:
            yield path.removesuffix("."), value

    return dict(islice(leaves(value, "", depth), _MOST_ENTRIES))


def as_weights(state: Mapping[Any, Any]) -> Weights:
    """The numeric arrays of a state_dict, without wrapper prefixes and in at least single precision."""
    return {
        _WRAPPED.sub("", key): value.astype(np.float32) if value.dtype == np.float16 else value
        for key, value in state.items()
        if isinstance(key, str) and isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    }


def graph_weights(constants: Weights) -> Weights:
    """A graph's constants, without its shapes, indices and lone numbers."""
    return {name: value for name, value in constants.items() if value.dtype.kind == "f" and value.ndim}


def under(weights: Weights, prefix: str) -> Weights:
    """The weights whose names start with `prefix`, named by the rest."""
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def require_finite(weights: Weights, name: object) -> None:
    for key, value in weights.items():
        if not np.isfinite(value).all():
            raise BadInput(
                f"{name} has NaN or infinite values in {key}: training diverged before it was saved. "
                "Use an earlier checkpoint."
            )


def count(weights: Weights) -> int:
    return sum(value.size for value in weights.values())


def list_shapes(weights: Weights, most: int = 12) -> str:
    """For messages about a network that was not recognised."""
    shown = [f"{key} {list(value.shape)}" for key, value in list(weights.items())[:most]]
    return ", ".join(shown) + (f" and {len(weights) - most} more" if len(weights) > most else "")


class Mismatch(BadInput):
    """The weights are not those of the network that they were read as."""


class WeightReader:
    """Hands out weights as layers. `finish` refuses what nothing asked for, since that would be skipped.

    An error goes on from `refusal` ("x.pt is not a PPO agent") to its cause and `way_out`. Without a
    refusal it is the cause alone, for a format that tries several readings and words its own.
    """

    def __init__(self, weights: Weights, refusal: str = "", way_out: str = USE_OWN_CODE) -> None:
        self.weights, self._refusal, self._way_out = weights, refusal, way_out
        self.taken: Weights = {}

    def mismatch(self, cause: str) -> Mismatch:
        return Mismatch(f"{self._refusal}: {cause}. {self._way_out}" if self._refusal else cause)

    def has(self, prefix: str) -> bool:
        return any(key.startswith(prefix) for key in self.weights)

    def numbers(self, prefix: str) -> list[int]:
        """Those of the numbered modules whose names start with `prefix`."""
        found = (re.match(rf"{re.escape(prefix)}(\d+)\.", key) for key in self.weights)
        return sorted({int(one[1]) for one in found if one})

    def dimensions(self, key: str) -> int:
        return self.weights[key].ndim if key in self.weights else 0

    def take(self, key: str) -> np.ndarray:
        if key not in self.weights:
            raise self.mismatch(f"it lacks {key}")
        return self.taken.setdefault(key, self.weights[key])

    def optional(self, key: str) -> np.ndarray | None:
        return self.take(key) if key in self.weights else None

    def dense(self, name: str, dimensions: int = 2) -> Dense:
        """A linear layer or, with 4 dimensions, a convolution's kernel."""
        prefix = f"{name}." if name else ""
        weight, bias = self.take(f"{prefix}weight"), self.optional(f"{prefix}bias")
        if weight.ndim != dimensions or (bias is not None and bias.shape != weight.shape[:1]):
            raise self.mismatch(f"{name} is another kind of layer")
        return Dense(weight, bias)

    def layer_norm(self, name: str, epsilon: float = 1e-5) -> LayerNorm:
        return LayerNorm(self.take(f"{name}.weight"), self.take(f"{name}.bias"), epsilon)

    def layer(self, name: str, epsilon: float = 1e-5) -> Stage:
        """A `Linear`, a `LayerNorm` or a `BatchNorm1d`, whichever its weights show."""
        if self.has(f"{name}.running_mean"):
            self.optional(f"{name}.num_batches_tracked")
            affine = [
                self.take(f"{name}.{part}") for part in ("weight", "bias") if self.has(f"{name}.weight")
            ]
            weight, bias = affine or (1, 0)
            moments = self.take(f"{name}.running_mean"), self.take(f"{name}.running_var")
            return batch_norm(weight, bias, *moments, epsilon)
        return self.layer_norm(name, epsilon) if self.dimensions(f"{name}.weight") == 1 else self.dense(name)

    def sequential(self, name: str, activation: Stages, epsilon: float = 1e-5) -> list[Stage]:
        """A `Sequential` up to its last weights, or a lone layer. A skipped number is an activation."""
        numbers = self.numbers(f"{name}.")
        if not numbers:
            return [self.layer(name, epsilon)]
        stages: list[Stage] = []
        for before, number in zip([-1, *numbers], numbers, strict=False):
            layer, skipped = self.layer(f"{name}.{number}", epsilon), number - before - 1
            adjoins = bool(stages) and isinstance(stages[-1], Dense) and isinstance(layer, Dense)
            if skipped > bool(stages) or (adjoins and activation and not skipped):
                raise self.mismatch(f"its weights do not show what comes before {name}.{number}")
            stages += [*activation, layer] if skipped else [layer]
        return stages

    def recurrent(self, name: str) -> list[LSTM | GRU]:
        """The layers of an `nn.LSTM` or an `nn.GRU`, and none if there is no such module."""
        layers: list[LSTM | GRU] = []
        while self.has(f"{name}.weight_ih_l{len(layers)}"):
            new, old = (
                Dense(self.take(f"{name}.weight_{end}"), self.optional(f"{name}.bias_{end}"))
                for end in (f"ih_l{len(layers)}", f"hh_l{len(layers)}")
            )
            if old.weight.ndim != 2 or old.outputs not in (3 * old.inputs, 4 * old.inputs):
                raise self.mismatch(f"{name} is neither an LSTM nor a GRU")
            if old.outputs == 4 * old.inputs and new.bias is not None and old.bias is not None:
                new, old = Dense(new.weight, new.bias + old.bias), Dense(old.weight)
            layers.append((LSTM if old.outputs == 4 * old.inputs else GRU)(new, old))
        return layers

    def finish(self, not_acting: str | None = None) -> int:
        """How many numbers were taken. The pattern `not_acting` finds the names of all the others."""
        for key in self.weights:
            if key not in self.taken and not (not_acting and re.search(not_acting, key)):
                raise self.mismatch(f"{key} has no place in it")
        return count(self.taken)
