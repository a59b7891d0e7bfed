"""Turns the random nodes of an ONNX graph into inputs, so that a run's seed decides what they give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from rollscope.errors import BadInput
from rollscope.files.onnx_models import attributes_of, constants_of, nodes_within
from rollscope.policies.protocol import Streams

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

RANDOM = {
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
}
_FIRST_OPSET_WITH_CAST_LIKE = 15


@dataclass(frozen=True)
class Noise:
    """An input that stands for a random node. It takes one number, or as many as `shape_output` says."""

    input: str
    shape_output: str
    kind: Literal["normal", "uniform", "gumbel"]
    offset: float = 0.0
    scale: float = 1.0

    @property
    def centre(self) -> np.ndarray:
        """The value that leaves a Gaussian's mean, or a categorical distribution's likeliest choice."""
        return np.array(self.offset + self.scale * (0.5 if self.kind == "uniform" else 0), np.float32)

    def draw(self, streams: Streams, count: int) -> np.ndarray:
        values = streams.normal(count) if self.kind == "normal" else streams.uniform(count)
        if self.kind == "gumbel":
            values = -np.log(-np.log(np.maximum(values, 1e-300)))
        return (self.offset + self.scale * values).astype(np.float32)


def expose_noise(model: ModelProto, name: object) -> list[Noise]:
    """Rewrites the model in place. Randomness that cannot be replaced is refused."""
    from onnx import TensorProto, helper

    opset = max((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0)
    noises, nodes = [], []
    for node in model.graph.node:
        if node.op_type in RANDOM:
            noise, replacement = _replace(node, opset, name)
            noises.append(noise)
            nodes += replacement
            model.graph.input.append(helper.make_tensor_value_info(noise.input, TensorProto.FLOAT, None))
            model.graph.output.add(name=noise.shape_output)
        else:
            nodes.append(node)
    if noises:
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
    _refuse_other_randomness(model, name)
    return noises


def _refuse_other_randomness(model: ModelProto, name: object) -> None:
    for node in nodes_within(model):
        if node.op_type in RANDOM:
            raise BadInput(
                f"{name} draws random numbers inside a loop, branch or function, where a seed cannot decide "
                "them. Export its logits or its mean action instead."
            )
        dropping = node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]
        switch = constants_of(model).get(node.input[2]) if dropping else None
        if (dropping and (switch is None or switch.any())) or (
            node.op_type == "BatchNormalization" and attributes_of(node).get("training_mode")
        ):
            raise BadInput(
                f"{name} was exported in training mode, with {node.op_type} switched on. "
                "Call .eval() on the network and export it again."
            )


def _replace(node: NodeProto, opset: int, name: object) -> tuple[Noise, list[NodeProto]]:
    from onnx import TensorProto, numpy_helper
    from onnx.helper import make_node

    given, result = attributes_of(node), node.output[0]
    fed, shape, typed, spread, mixed, best = (
        f"{result}/{part}" for part in ("noise", "shape", "typed", "spread", "mixed", "best")
    )
    if node.input:
        nodes = [make_node("Shape", [node.input[0]], [shape])]
    else:
        sizes = numpy_helper.from_array(np.array(given["shape"], np.int64))
        nodes = [make_node("Constant", [], [shape], value=sizes)]
    own_type = given.get("dtype") if node.op_type.startswith("Random") else None
    if node.input and not own_type and opset >= _FIRST_OPSET_WITH_CAST_LIKE:
        nodes.append(make_node("CastLike", [fed, node.input[0]], [typed]))
    else:
        nodes.append(make_node("Cast", [fed], [typed], to=own_type or TensorProto.FLOAT))
    nodes.append(make_node("Expand", [typed, shape], [spread]))

    if node.op_type == "Multinomial":
        if given.get("sample_size", 1) != 1:
            raise BadInput(f"{name} samples several actions at once. Export its logits instead.")
        # The largest of logits plus Gumbel noise is a draw from their softmax.
        return Noise(fed, shape, "gumbel"), [
            *nodes,
            make_node("Add", [node.input[0], spread], [mixed]),
            make_node("ArgMax", [mixed], [best], axis=1, keepdims=1),
            make_node("Cast", [best], [result], to=given.get("dtype", TensorProto.INT32)),
        ]
    if node.op_type == "Bernoulli":
        nodes.append(make_node("Less", [spread, node.input[0]], [mixed]))
        if "dtype" in given:
            return Noise(fed, shape, "uniform"), [
                *nodes,
                make_node("Cast", [mixed], [result], to=given["dtype"]),
            ]
        return Noise(fed, shape, "uniform"), [*nodes, make_node("CastLike", [mixed, node.input[0]], [result])]
    nodes.append(make_node("Identity", [spread], [result]))
    if node.op_type.startswith("RandomNormal"):
        return Noise(fed, shape, "normal", given.get("mean", 0.0), given.get("scale", 1.0)), nodes
    low = given.get("low", 0.0)
    return Noise(fed, shape, "uniform", low, given.get("high", 1.0) - low), nodes
