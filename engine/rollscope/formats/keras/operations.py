"""Arithmetic on a model's tensors, such as `outputs * 2`, which Keras saves as layers of their own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollscope.formats.keras.layers import Config, activation
from rollscope.policies import traced_layers as layers
from rollscope.policies.tracing import Tensor, Tracer, Untranslatable

_OF_TWO = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")},
    **dict.fromkeys(("truediv", "truedivide", "realdiv"), "divide"),
    "sub": "subtract",
    "mul": "multiply",
    "pow": "power",
}
_OF_ONE = ("exp", "log", "sqrt", "abs")
_REDUCTIONS = ("mean", "sum", "max", "min")
_ACTIVATIONS = ("relu", "tanh", "sigmoid", "softplus", "elu", "selu", "silu")


def is_operation(layer: Mapping[str, Any]) -> bool:
    is_of_tensorflow = layer["class_name"] in ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
    # In an `.h5` file, Keras 3 leaves out the module. Every layer says whether it is trainable.
    is_new = any(isinstance(call, dict) and "args" in call for call in layer.get("inbound_nodes", ()))
    is_bare = is_new and "module" not in layer and "trainable" not in layer["config"]
    return is_of_tensorflow or is_bare or ".ops." in str(layer.get("module"))


def apply_operation(
    tracer: Tracer, kind: str, config: Config, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Tensor:
    args = list(args)
    if kind == "TensorFlowOpLayer":
        kind, keeps = config["node_def"]["op"], config["node_def"].get("attr", {}).get("keep_dims", {})
        keywords = {"keepdims": keeps.get("b", False)}
        for place, constant in sorted((int(key), one) for key, one in config["constants"].items()):
            args.insert(place, constant)
    kind = config.get("function", kind).rpartition(".")[2]
    name = re.sub(r"^reduce|v2$", "", kind.lower().replace("_", ""))
    given = {**config, **keywords}
    x, *rest = [*args, *(keywords[key] for key in ("x", "y", "x1", "x2", "slice_spec") if key in keywords)]
    if name in ("concat", "concatenate"):
        return layers.concatenate(x if isinstance(x, list) else args, given.get("axis", 0))
    x = tracer.tensor(x)
    if name in _OF_TWO:
        return tracer.apply(_OF_TWO[name], x, *rest)
    if name in _OF_ONE:
        return tracer.apply(name, x)
    if name in _ACTIVATIONS and not any(given.get(key) for key in ("alpha", "max_value", "threshold")):
        return activation(x, name)
    if name in _REDUCTIONS:
        given |= dict(zip(("axis", "keepdims"), rest, strict=False))
        return layers.reduce(
            x, name, given.get("axis"), bool(given.get("keepdims") or given.get("keep_dims"))
        )
    match name:
        case "negative" | "neg":
            return x * -1
        case "square":
            return x * x
        case "softmax":
            return layers.softmax(x, -1 if given.get("axis") is None else given["axis"])
        case "clipbyvalue" | "clip":
            limits = (given.get(f"clip_value_{end}", given.get(f"x_{end}")) for end in ("min", "max"))
            return layers.clip(x, *(rest or limits))
        case "getitem":
            index = rest[0] if isinstance(rest[0], list) else rest
            if all(part is None or part is ... or isinstance(part, int | slice) for part in index):
                return x.view(lambda places: places[tuple(index)])
        case "expanddims":
            return x.view(lambda places: np.expand_dims(places, rest[0] if rest else given["axis"]))
        case "identity" | "stopgradient" | "converttotensor":
            return x
        case "cast" if "float" in str(given.get("dtype")):
            return x
    raise Untranslatable(f"the operation {kind:.40}")
