"""A pickled `nn.Sequential`, whose classes settle what it computes if all of them are torch's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rollscope.files.records import Record
from rollscope.formats.torchscript.operations import OPERATIONS
from rollscope.policies.traced_layers import activate
from rollscope.policies.tracing import Tensor

_CONVOLUTION = "weight bias stride padding dilation groups"
_BATCH_NORM = "batch_norm weight bias running_mean running_var training momentum eps"
# Each module's operation, then the attributes that it passes to that.
_MODULES = {
    **{name: name.lower() for name in ("ReLU", "ReLU6", "Tanh", "Sigmoid", "SiLU", "SELU", "Mish")},
    **dict.fromkeys(("Identity", "Dropout", "Dropout1d", "Dropout2d", "AlphaDropout"), "alias"),
    "AdaptiveAvgPool2d": "adaptive_avg_pool2d output_size",
    "AvgPool2d": "avg_pool2d kernel_size stride padding ceil_mode count_include_pad divisor_override",
    "BatchNorm1d": _BATCH_NORM,
    "BatchNorm2d": _BATCH_NORM,
    "CELU": "celu alpha",
    "Conv1d": f"conv1d {_CONVOLUTION}",
    "Conv2d": f"conv2d {_CONVOLUTION}",
    "ELU": "elu alpha",
    "Flatten": "flatten start_dim end_dim",
    "GELU": "gelu approximate",
    "GroupNorm": "group_norm num_groups weight bias eps",
    "Hardsigmoid": "hardsigmoid",
    "Hardswish": "hardswish",
    "Hardtanh": "hardtanh min_val max_val",
    "LayerNorm": "layer_norm normalized_shape weight bias eps",
    "LeakyReLU": "leaky_relu negative_slope",
    "Linear": "linear weight bias",
    "LogSoftmax": "log_softmax dim",
    "MaxPool2d": "max_pool2d kernel_size stride padding dilation ceil_mode",
    "PReLU": "prelu weight",
    "Softmax": "softmax dim",
    "Softplus": "softplus beta threshold",
    "Softsign": "softsign",
    "Unflatten": "unflatten dim unflattened_size",
}
_MOST_MODULES = 1000


def standard_layers(saved: Any) -> list[Record]:
    """The modules in the order in which they are applied. It is empty unless all of them are known."""
    layers, pending = list[Record](), [saved]
    for _ in range(_MOST_MODULES):
        if not pending:
            return layers if any("weight" in dict(_attributes(layer)) for layer in layers) else []
        module = pending.pop()
        if not isinstance(module, Record) or not module.name.startswith("torch.nn.modules."):
            break
        state = module.attributes
        is_plain = not (state.get("_forward_hooks") or state.get("_forward_pre_hooks") or "forward" in state)
        if is_plain and module.short_name == "Sequential":
            pending += reversed(state["_modules"].values())
        elif is_plain and module.short_name in _MODULES and state.get("padding_mode", "zeros") == "zeros":
            layers.append(module)
        else:
            break
    return []


def _attributes(module: Record) -> Iterator[tuple[str, Any]]:
    state = module.attributes
    for part in (state, state.get("_buffers", {}), state.get("_parameters", {})):
        yield from part.items()


def apply_layers(layers: list[Record], x: Tensor) -> Tensor:
    """As in evaluation mode."""
    for layer in layers:
        name, *keys = _MODULES[layer.short_name].split()
        state = {**dict(_attributes(layer)), "training": False}
        if "softmax" in name and state.get("dim") is None:
            state["dim"] = 0 if len(x.shape) in (1, 3) else 1
        args = [x.tracer.tensor(one) if isinstance(one, np.ndarray) else one for one in map(state.get, keys)]
        x = activate(x, name) if name == "softsign" else OPERATIONS[name](x, *args)
    return x
