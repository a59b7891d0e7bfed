"""Follows a TensorFlow graph back from its outputs, and runs what it finds for one step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import Weights
from rollscope.errors import BadInput
from rollscope.files.tensorflow_graphs import GraphNode
from rollscope.formats.mlagents.tensorflow_operations import Operation, operation_for

Edge = tuple[str, int]

# `dynamic_rnn` is a loop over time. Acting takes it once round, so each of its control nodes just hands on
# the input at this position.
_HANDED_ON = {
    **dict.fromkeys(
        ("Identity", "StopGradient", "ReadVariableOp", "Enter", "Merge", "Switch", "NextIteration"), 0
    ),
    "TensorArrayScatterV3": 2,
    "TensorArrayGatherV3": 2,
}
_ONLY_INPUT = {"TensorArrayReadV3": 2, "TensorArrayWriteV3": 2}
_VARIABLES = ("VariableV2", "Variable", "VarHandleOp")
_NOISE = "RandomStandardNormal"


class Program:
    """`restored` are a checkpoint's variables. They replace the graph's, frozen or not."""

    def __init__(
        self,
        graph: Mapping[str, GraphNode],
        outputs: Sequence[str],
        name: object,
        restored: Weights | None = None,
    ) -> None:
        self.graph = graph
        self._outputs = [self.source((output, 0)) for output in outputs]
        self.inputs: dict[Edge, list[Edge]] = {}
        waiting = list(self._outputs)
        while waiting:
            edge = waiting.pop()
            if edge not in self.inputs:
                self.inputs[edge] = self._sources(edge)
                waiting += self.inputs[edge]
        try:
            order = list(TopologicalSorter(self.inputs).static_order())
        except CycleError as error:
            raise ValueError("its graph has a loop that is not a recurrent layer") from error

        self.placeholders: dict[str, tuple[int, ...]] = {}
        self.constants: dict[Edge, np.ndarray] = {}
        self.weights: Weights = {}
        self._steps: list[tuple[Edge, Operation | None, list[Edge]]] = []
        for edge in order:
            self._add(edge, name, restored)

    def source(self, edge: Edge) -> Edge:
        """The node that computes a value, behind those that only hand it on."""
        for _ in range(len(self.graph)):
            node = self.graph[edge[0]]
            if node.op == "Exit":
                # What leaves the loop is what would have entered its next round.
                switch = self.graph[node.inputs[0][0]]
                edge = self.graph[switch.inputs[0][0]].inputs[1]
            elif node.op in _HANDED_ON:
                edge = node.inputs[_HANDED_ON[node.op]]
            else:
                return edge
        raise ValueError("its graph runs in a circle")

    def _sources(self, edge: Edge) -> list[Edge]:
        node = self.graph[edge[0]]
        # The list of all the parts of a split is kept under the index -1.
        if node.op == "Split" and edge[1] >= 0:
            return [(edge[0], -1)]
        inputs = [node.inputs[_ONLY_INPUT[node.op]]] if node.op in _ONLY_INPUT else node.inputs
        return [self.source(one) for one in inputs]

    def _add(self, edge: Edge, name: object, restored: Weights | None) -> None:
        key, node = edge[0], self.graph[edge[0]]
        if node.op == "Placeholder":
            self.placeholders[key] = node.attribute("shape", ())
        elif node.op in _VARIABLES or (node.op == "Const" and f"{key}/read" in self.graph):
            self.constants[edge] = self.weights[key] = _variable(key, node, name, restored)
        elif node.op == "Const":
            self.constants[edge] = node.attribute("value")
        elif node.op == "Split" and edge[1] >= 0:
            self._steps.append((edge, itemgetter(edge[1]), self.inputs[edge]))
        elif (operation := operation_for(node)) or node.op == _NOISE:
            self._steps.append((edge, operation, self.inputs[edge]))
        else:
            raise BadInput(
                f"{name} uses TensorFlow's operation {node.op} ({key}), which is not supported. "
                "Convert the graph to ONNX with tf2onnx and upload that."
            )

    def run(self, feed: Mapping[str, Any], noise: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """`noise` is given the shape that a random node asks for."""
        values: dict[Edge, Any] = {**self.constants, **{(key, 0): feed[key] for key in self.placeholders}}
        for edge, operation, inputs in self._steps:
            values[edge] = (operation or noise)(*[values[one] for one in inputs])
        return [values[edge] for edge in self._outputs]


def _variable(key: str, node: GraphNode, name: object, restored: Weights | None) -> np.ndarray:
    frozen = node.attribute("value") if node.op == "Const" else None
    if restored is None and frozen is not None:
        return frozen
    shape = node.attribute("shape", ()) if frozen is None else frozen.shape
    if restored is None or key not in restored or restored[key].shape != shape:
        raise BadInput(
            f"{name} has no weights of shape {list(shape)} for the graph's {key}. "
            "Use a model-N.ckpt together with the graph of its own run."
        )
    return restored[key]
