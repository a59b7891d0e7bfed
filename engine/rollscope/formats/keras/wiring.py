"""Follows a model's configuration from its input to its outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rollscope.checkpoints.traced import Output, Program
from rollscope.formats.keras.lambdas import Lambdas
from rollscope.formats.keras.layers import apply_layer, plain
from rollscope.formats.keras.operations import apply_operation, is_operation
from rollscope.formats.keras.saved import MODELS, Layer, Model, layers_of, name_of
from rollscope.policies.tracing import Budget, Shape, Tensor, Tracer, Untranslatable

Result = Tensor | Untranslatable
Reference = tuple[str, int, int]
"""A layer's name, which of its calls, and which of that call's results."""


class _OtherInput(Untranslatable):
    pass


def trace(model: Model, lambdas: Lambdas) -> Program:
    """The observation is the first input that gives an output by itself. Training may have had more."""
    shapes, programs, budget = _input_shapes(model.config, model), [], Budget()
    for chosen, shape in enumerate(shapes):
        tracer = Tracer(shape, budget)
        other = _OtherInput("several inputs, as a critic does")
        inputs: list[Result] = [tracer.input if place == chosen else other for place in range(len(shapes))]
        programs.append(Program.of(tracer, _Wiring(model, tracer, lambdas).model(model.config, inputs, ())))
        if any(isinstance(one, Output) for one in programs[-1].outputs.values()):
            return programs[-1]
    return programs[0]


def _input_shapes(layer: Layer, model: Model) -> list[Shape]:
    config = plain(layer["config"]) if layer["class_name"] not in MODELS else layer["config"]
    if layer["class_name"] in MODELS[1:]:
        by_name = {name_of(one): one for one in layers_of(layer)}
        return [_input_shapes(by_name[name], model)[0] for name, _, _ in _references(config["input_layers"])]
    keys = ("batch_input_shape", "batch_shape", "build_input_shape")
    shapes = [config.get(key) for key in keys if isinstance(config, dict)]
    for shape in plain([*shapes, (layer.get("build_config") or {}).get("input_shape")]):
        if shape and len(shape) > 1 and all(isinstance(size, int) for size in shape[1:]):
            return [(1, *shape[1:])]
    if layer["class_name"] == "Sequential":
        return _input_shapes(layers_of(layer)[0], model)
    if layer["class_name"] == "Dense" and model.weights.get(id(layer)):
        return [(1, len(model.weights[id(layer)][0]))]
    raise Untranslatable("an input of no fixed size")


def _reference(value: Any) -> Reference | None:
    match value:
        case [str(name), int(call), int(place), *_] if name != "_CONSTANT_VALUE":
            return name, call, place
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _reference(history)
    return None


def _references(value: Any) -> Iterator[Reference]:
    if reference := _reference(value):
        yield reference
        value = value[3:] if isinstance(value, list) else ()
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _references(part)


def _arguments(call: Any) -> tuple[list[Any], dict[str, Any]]:
    """Keras 3 writes a call's arguments as they are. Before, each tensor came with the keywords."""
    if isinstance(call, dict) and "args" in call:
        return call["args"], call.get("kwargs", {})
    parts = list(call.values()) if isinstance(call, dict) else [call] if isinstance(call[0], str) else call
    args = [part[2] if part[0] == "_CONSTANT_VALUE" else part[:3] for part in parts]
    return args, parts[0][3] if len(parts[0]) > 3 else {}


def _flat(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in _flat(part)] if isinstance(value, list) else [value]


class _Wiring:
    def __init__(self, model: Model, tracer: Tracer, lambdas: Lambdas) -> None:
        self._model, self._tracer, self._lambdas = model, tracer, lambdas

    def model(self, model: Layer, inputs: Sequence[Result], followers: Sequence[str]) -> dict[str, Result]:
        layers = layers_of(model)
        if model["class_name"] == "Sequential":
            for at, layer in enumerate(layers):
                after = [one["class_name"] for one in layers[at + 1 : at + 2]] or followers
                inputs = self._layer(layer, list(inputs), {}, after)
            return {str(at): one for at, one in enumerate(inputs)}

        config, by_name = model["config"], {name_of(layer): layer for layer in layers}
        outputs = list(_references(config["output_layers"]))
        uses = [(one, kind) for one in outputs for kind in followers or [""]]
        uses += [
            (one, layer["class_name"]) for layer in layers for one in _references(layer["inbound_nodes"])
        ]
        users: dict[str, list[tuple[int, str]]] = {}
        for (name, call, _), kind in uses:
            users.setdefault(name, []).append((call, kind))
        names = [name for name, _, _ in _references(config["input_layers"])]
        done = {(name, 0): [one] for name, one in zip(names, inputs, strict=True)}

        def resolve(value: Any) -> Any:
            self._tracer.budget.spend()
            if (reference := _reference(value)) is None:
                return [resolve(part) for part in value] if isinstance(value, list) else value
            name, call, place = reference
            if (name, call) not in done:
                # Some releases count a nested model's own wiring as its first call.
                first = min(one for one, _ in users[name])
                args, keywords = _arguments(plain(by_name[name]["inbound_nodes"][call - first]))
                after = [kind for one, kind in users[name] if one == call and kind]
                keywords = {key: resolve(one) for key, one in keywords.items()}
                done[name, call] = self._layer(by_name[name], resolve(args), keywords, after)
            results = done[name, call]
            return (
                results[0] if isinstance(results[0], Untranslatable) and len(results) == 1 else results[place]
            )

        are_distinct = len({name for name, _, _ in outputs}) == len(outputs)
        return {one[0] if are_distinct else str(at): resolve(list(one)) for at, one in enumerate(outputs)}

    def _layer(
        self, layer: Layer, args: list[Any], keywords: Mapping[str, Any], followers: Sequence[str]
    ) -> list[Result]:
        kind, inputs = layer["class_name"], _flat(args)
        self._tracer.budget.spend()
        if kind in MODELS:
            return list(self.model(layer, inputs, followers).values())
        computed = [one for one in inputs if not isinstance(one, _OtherInput)]
        if kind == "Multiply" and not followers and (len(inputs), len(computed)) == (2, 1):
            # The other input picks the value of the action that was taken. It is all ones for acting.
            return computed
        try:
            for one in (*inputs, *keywords.values()):
                if isinstance(one, Untranslatable):
                    raise Untranslatable(*one.args)
            config = plain(layer["config"])
            if is_operation(layer):
                return [apply_operation(self._tracer, kind, config, args, keywords)]
            if "keras" not in (layer.get("module") or "keras") or ">" in (layer.get("registered_name") or ""):
                raise Untranslatable(f"the custom layer {kind:.40}")
            if keywords.get("training") is True and kind != "Dense":
                raise Untranslatable(f"the layer {kind:.40} in training mode")
            if kind == "Lambda":
                return [self._lambdas.apply(config, inputs, followers)]
            weights = self._model.weights.get(id(layer), [])
            if self._model.flips_kernels and kind.startswith("Conv") and weights:
                weights = [np.flip(weights[0], tuple(range(weights[0].ndim - 2))), *weights[1:]]
            return [apply_layer(kind, config, weights, inputs)]
        except Untranslatable as cause:
            return [cause]
