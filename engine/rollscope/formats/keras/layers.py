"""What Keras's layers compute, under the names that Keras 1, 2 and 3 give them and their settings."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from rollscope.policies import traced_layers as layers
from rollscope.policies.traced_layers import Margins, Pair, activate, axis_of, pair, reduce
from rollscope.policies.tracing import Tensor, Untranslatable

Config = Mapping[str, Any]
Weights = Sequence[np.ndarray]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{
        name: functools.partial(activate, name=name)
        for name in (
            "relu",
            "relu6",
            "tanh",
            "sigmoid",
            "elu",
            "selu",
            "softplus",
            "softsign",
            "silu",
            "gelu",
            "mish",
        )
    },
    "linear": lambda x: x,
    "swish": lambda x: activate(x, "silu"),
    "leaky_relu": lambda x: activate(x, "tf_leaky_relu"),
    "exponential": lambda x: x.tracer.apply("exp", x),
    "softmax": layers.softmax,
    "log_softmax": layers.log_softmax,
}
_ONLY_IN_TRAINING = re.compile(
    r"(Spatial|Gaussian|Alpha)?Dropout([123]D)?|GaussianNoise|ActivityRegularization"
)
_POOLING = re.compile(r"(Global)?(Max|Average)Pooling([12])D")
_MERGES = {
    "Add": "add", "Subtract": "subtract", "Multiply": "multiply", "Maximum": "maximum", "Minimum": "minimum",
    "Average": "add", "Concatenate": "",
}  # fmt: skip
_OLD_MERGES = {"sum": "Add", "mul": "Multiply", "max": "Maximum", "ave": "Average", "concat": "Concatenate"}


def apply_layer(kind: str, config: Config, weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
    if kind == "Merge":
        kind = _OLD_MERGES.get(config["mode"], kind)
    if kind in _MERGES:
        return _merge(kind, config, inputs)
    if len(inputs) != 1:
        raise Untranslatable(f"the layer {kind:.40} with {len(inputs)} inputs")
    (x,) = inputs
    if kind in ("InputLayer", "Identity") or _ONLY_IN_TRAINING.fullmatch(kind):
        return x
    if match := _POOLING.fullmatch(kind):
        return _pool(x, config, "max" if match[2] == "Max" else "avg", is_global=bool(match[1]))
    if kind not in _LAYERS:
        raise Untranslatable(f"the layer {kind:.40}")
    return _LAYERS[kind](x, config, weights)


def activation(x: Tensor, named: Any) -> Tensor:
    if isinstance(named, dict):
        if isinstance(named["config"], dict):
            return apply_layer(named["class_name"], named["config"], (), [x])
        named = named["config"]
    if (name := str(named or "linear").removesuffix("_v2")) not in _ACTIVATIONS:
        raise Untranslatable(f"the activation {name:.40}")
    return _ACTIVATIONS[name](x)


def _setting(config: Config, *keys: str, default: Any = None) -> Any:
    return next((config[key] for key in keys if config.get(key) is not None), default)


def _taken(weights: Weights, *are_there: bool) -> list[Any]:
    """All of a layer's weights, with None for those that it does without."""
    if len(weights) != sum(are_there):
        raise Untranslatable(f"a layer with {len(weights)} saved weights in place of {sum(are_there)}")
    remaining = iter(weights)
    if any(one.dtype == np.int8 for one in weights):
        raise Untranslatable("quantised weights")
    return [next(remaining) if is_there else None for is_there in are_there]


def _merge(kind: str, config: Config, inputs: Sequence[Tensor]) -> Tensor:
    if kind == "Concatenate":
        return layers.concatenate(inputs, _setting(config, "axis", "concat_axis", default=-1))
    rank = max(len(one.shape) for one in inputs)
    aligned = [one.reshape(*(1,) * (rank - len(one.shape)), *one.shape) for one in inputs]
    merged = functools.reduce(functools.partial(inputs[0].tracer.apply, _MERGES[kind]), aligned)
    return merged / len(inputs) if kind == "Average" else merged


def _dense(x: Tensor, config: Config, weights: Weights) -> Tensor:
    kernel, bias = _taken(weights, True, bool(_setting(config, "use_bias", "bias", default=True)))
    return activation(layers.dense(x, kernel.T, bias), config.get("activation"))


def _is_channels_first(config: Config) -> bool:
    return _setting(config, "data_format", "dim_ordering") in ("channels_first", "th")


def _on_picture(x: Tensor, config: Config, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """`layer` takes [batch, channels, height, width]. A sequence is a picture of one column."""
    is_last = not _is_channels_first(config)
    y = x.view(lambda places: np.moveaxis(places, -1, 1)) if is_last else x
    y = layer(y.reshape(*y.shape, 1)) if len(x.shape) == 3 else layer(y)
    y = y.reshape(*y.shape[: len(x.shape)])
    return y.view(lambda places: np.moveaxis(places, 1, -1)) if is_last else y


def _margins(x: Tensor, config: Config, window: Sequence[int], stride: Pair) -> Margins:
    padding = _setting(config, "padding", "border_mode", default="valid")
    if padding not in ("valid", "same"):
        raise Untranslatable(f"the padding {padding!s:.40}")
    above, left = (
        max((length - 1) // step * step + width - length, 0) * (padding == "same")
        for length, width, step in zip(x.shape[-2:], window, stride, strict=True)
    )
    return (above // 2, above - above // 2), (left // 2, left - left // 2)


def _convolution(x: Tensor, config: Config, weights: Weights) -> Tensor:
    kernel, bias = _taken(weights, True, bool(_setting(config, "use_bias", "bias", default=True)))
    if pair(config.get("dilation_rate", 1)) != (1, 1) or config.get("groups", 1) != 1:
        raise Untranslatable("a dilated or grouped convolution")
    if config.get("dim_ordering") == "th":
        raise Untranslatable("a convolution of Keras 1 whose backend is not recorded")
    kernel = (kernel[:, None] if kernel.ndim == 3 else kernel).transpose(3, 2, 0, 1)
    stride = pair(_setting(config, "strides", "subsample", default=1))
    y = _on_picture(
        x,
        config,
        lambda x: layers.convolve(x, kernel, bias, stride, _margins(x, config, kernel.shape[2:], stride)),
    )
    return activation(y, config.get("activation"))


def _pool(x: Tensor, config: Config, kind: Literal["max", "avg"], is_global: bool) -> Tensor:
    if is_global:
        axes = range(2, len(x.shape)) if _is_channels_first(config) else range(1, len(x.shape) - 1)
        return reduce(x, "max" if kind == "max" else "mean", axes, bool(config.get("keepdims")))
    stride, (height, width) = pair(_setting(config, "strides", "pool_size")), pair(config["pool_size"])
    window = height, width if len(x.shape) == 4 else 1
    return _on_picture(
        x, config, lambda x: layers.pool(x, kind, window, stride, _margins(x, config, window, stride), False)
    )


def _zero_padding(x: Tensor, config: Config, _: Weights) -> Tensor:
    above, left = map(pair, config["padding"])
    return _on_picture(x, config, lambda x: layers.pad(x, (above, left)))


def _flatten(x: Tensor, config: Config, _: Weights) -> Tensor:
    is_moved = _is_channels_first(config) and len(x.shape) > 2
    return (x.view(lambda places: np.moveaxis(places, 1, -1)) if is_moved else x).reshape(1, -1)


def _on_axes(x: Tensor, config: Config, arrays: Sequence[Any]) -> tuple[list[int], list[Any]]:
    """A normalising layer's axes, and its arrays shaped to lie along those."""
    listed = config.get("axis", -1)
    axes = [axis_of(x, axis) for axis in ([listed] if isinstance(listed, int) else listed or ())]
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    return axes, [one if one is None or np.size(one) == 1 else np.reshape(one, shape) for one in arrays]


def _batch_norm(x: Tensor, config: Config, weights: Weights) -> Tensor:
    if config.get("mode"):
        raise Untranslatable("batch normalisation with the statistics of each batch")
    taken = _taken(weights, config.get("scale", True), config.get("center", True), True, True)
    _, (scale, offset, mean, variance) = _on_axes(x, config, taken)
    return layers.affine((x - mean) / np.sqrt(variance + config["epsilon"]), scale, offset)


def _layer_norm(x: Tensor, config: Config, weights: Weights) -> Tensor:
    if config.get("rms_scaling"):
        raise Untranslatable("layer normalisation with rms_scaling")
    axes, affine = _on_axes(x, config, _taken(weights, config.get("scale", True), config.get("center", True)))
    return layers.affine(layers.standardise(x, axes, config["epsilon"]), *affine)


def _normalisation(x: Tensor, config: Config, weights: Weights) -> Tensor:
    given = [plain(config.get(key)) for key in ("mean", "variance")]
    _, (mean, variance) = _on_axes(x, config, _taken(weights[:2], True, True) if given[0] is None else given)
    deviation = np.maximum(np.sqrt(variance), 1e-7)
    return x * deviation + mean if config.get("invert") else (x - mean) / deviation


def _relu(x: Tensor, config: Config, _: Weights) -> Tensor:
    slope, threshold = plain(config.get("negative_slope")) or 0, plain(config.get("threshold")) or 0
    if slope or threshold:
        y = x.tracer.apply("where", x.tracer.apply("greater", x, threshold), x, (x - threshold) * slope)
    else:
        y = activate(x, "relu")
    return layers.clip(y, None, plain(config.get("max_value")))


def _embedding(x: Tensor, config: Config, weights: Weights) -> Tensor:
    (table,) = _taken(weights, True)
    return layers.dense(layers.one_hot(x, len(table)), table.T)


def _lstm(x: Tensor, config: Config, weights: Weights) -> Tensor:
    """Over the frames of one input."""
    if any(config.get(key) for key in ("stateful", "go_backwards", "return_state", "time_major")):
        raise Untranslatable("an LSTM that is stateful, reversed or returns its state")
    kernel, recurrent, bias = _taken(weights, True, True, config.get("use_bias", True))
    projected, gate = layers.dense(x, kernel.T, bias), config["recurrent_activation"]
    cell = x.tracer.tensor(np.zeros((1, 1, len(recurrent))))
    outputs = [cell]
    for step in range(x.shape[1]):
        sums = projected.view(lambda places, step=step: places[:, step : step + 1])  # type: ignore[misc]
        admit, keep, candidate, emit = layers.gates(sums + layers.dense(outputs[-1], recurrent.T), 4)
        cell = activation(keep, gate) * cell + activation(admit, gate) * activation(
            candidate, config["activation"]
        )
        outputs.append(activation(emit, gate) * activation(cell, config["activation"]))
    return (
        layers.concatenate(outputs[1:], 1) if config.get("return_sequences") else outputs[-1].reshape(1, -1)
    )


def plain(value: Any) -> Any:
    """Without the wrappers in which Keras writes arrays, tuples and slices as JSON."""
    if isinstance(value, list):
        return [plain(part) for part in value]
    match value:
        case {"class_name": "__numpy__" | "__tensor__" | "__tuple__", "config": {"value": inner}}:
            return plain(inner)
        case {"class_name": "__tuple__" | "TensorShape", "items": inner} | {
            "type": "ndarray",
            "value": inner,
        }:
            return plain(inner)
        case {"class_name": "__slice__", "config": inner}:
            return plain(inner)
        case {"start": start, "stop": stop, "step": step}:
            return slice(start, stop, step)
        case {"class_name": "__ellipsis__"}:
            return ...
        case dict():
            return {key: plain(part) for key, part in value.items()}
    return value


_LAYERS: dict[str, Callable[[Tensor, Config, Weights], Tensor]] = {
    **dict.fromkeys(("Conv1D", "Conv2D", "Convolution2D"), _convolution),
    **dict.fromkeys(("BatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2"), _batch_norm),
    "Activation": lambda x, config, _: activation(x, config["activation"]),
    "Dense": _dense,
    "ELU": lambda x, config, _: layers.elu(x, config["alpha"]),
    "Embedding": _embedding,
    "Flatten": _flatten,
    "LayerNormalization": _layer_norm,
    "LeakyReLU": lambda x, config, _: layers.above_zero(x, x * _setting(config, "negative_slope", "alpha")),
    "LSTM": _lstm,
    "Normalization": _normalisation,
    "Permute": lambda x, config, _: x.permute(0, *config["dims"]),
    "PReLU": lambda x, _, weights: layers.above_zero(x, x * _taken(weights, True)[0]),
    "ReLU": _relu,
    "Rescaling": lambda x, config, _: layers.affine(x, config["scale"], config.get("offset") or None),
    "Reshape": lambda x, config, _: x.reshape(1, *config["target_shape"]),
    "Softmax": lambda x, config, _: layers.softmax(x, *np.ravel(config.get("axis", -1)).tolist()),
    "ZeroPadding2D": _zero_padding,
}
