"""A stack of convolutions, each followed by an activation, as in the Nature network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from rollscope.policies.activations import activation
from rollscope.policies.backend import Backend, Layer
from rollscope.policies.layers import chain, convolution

# The weight [out, in, height, width], the bias and the stride.
Convolution: TypeAlias = tuple[np.ndarray, np.ndarray | None, int]


def convolutions(backend: Backend, layers: Sequence[Convolution], between: str = "relu") -> Layer:
    """On [batch, channels, height, width], unpadded. Any activation but ReLU needs torch."""
    if backend.xp is np and between == "relu":
        return _fused(backend, layers)
    return chain(*(f for one in layers for f in (convolution(backend, *one), activation(backend, between))))


def _fused(backend: Backend, layers: Sequence[Convolution]) -> Layer:
    """One call of ONNX Runtime, which for a single picture takes under half of torch's time."""
    from onnx import TensorProto, helper, numpy_helper

    from rollscope.policies.onnx_runner import open_session

    nodes, constants = [], []
    for depth, (weight, bias, stride) in enumerate(layers):
        arrays = {f"weight{depth}": weight, f"bias{depth}": np.zeros(len(weight)) if bias is None else bias}
        constants += [numpy_helper.from_array(backend.put(array), name) for name, array in arrays.items()]
        nodes += [
            helper.make_node("Conv", [f"x{depth}", *arrays], [f"sum{depth}"], strides=[stride, stride]),
            helper.make_node("Relu", [f"sum{depth}"], [f"x{depth + 1}"]),
        ]
    shape = ("batch", layers[0][0].shape[1], "height", "width")
    pictures = helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)
    features = helper.make_tensor_value_info(f"x{len(layers)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "convolutions", [pictures], [features], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    run = open_session(model, "the policy's convolutions", "cpu").run
    return lambda x: run(None, {"x0": x})[0]
