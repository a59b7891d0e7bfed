"""Whether a graph normalises its observations itself, so that statistics must not be applied twice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rollscope.checkpoints.format import Fit, Inputs
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.checkpoints.weights import Weights
from rollscope.files.bundle import File
from rollscope.files.onnx_models import Port

if TYPE_CHECKING:
    from onnx import ModelProto

_LAYERS = {"Gemm", "MatMul", "Conv", "LSTM", "GRU", "RNN", "Einsum"}
_ARITHMETIC = {"Sub", "Add", "Div", "Mul", "BatchNormalization", "Scaler"}


def inputs_taken(model: ModelProto, file: File, constants: Weights, observed: Sequence[Port]) -> Inputs:
    reached, scales = {port.name for port in observed}, False
    functions = {function.name for function in model.functions}
    for node in model.graph.node:
        # Only what happens before the first layer.
        if node.op_type not in (*_LAYERS, "Shape") and not reached.isdisjoint(node.input):
            reached.update(node.output)
            scales |= node.op_type in _ARITHMETIC or node.op_type in functions

    def fit(statistics: Statistics) -> Fit:
        means = [mean.ravel() for mean, _ in statistics.moments.values()]
        is_inside = any(
            value.size == mean.size
            and mean.any()
            and np.allclose(np.abs(value.ravel()), np.abs(mean), 1e-4, 1e-7)
            for value in constants.values()
            for mean in means
        )
        return "inside" if is_inside and scales else "ask" if scales else "apply"

    return Inputs(file, fit, normalises_itself=scales)
