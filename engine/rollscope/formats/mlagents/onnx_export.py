"""The `.onnx` files that ML-Agents exports for Unity, from TensorFlow and from torch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.checkpoints.weights import Weights, graph_weights, require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.onnx_models import (
    Port,
    attributes_of,
    constants_of,
    cut_to,
    inputs_of,
    last_operation,
    outputs_of,
    read_onnx,
)
from rollscope.formats.mlagents.network import Actor, Graph, Signature, branches_from_slices
from rollscope.policies.onnx_runner import OnnxRunner
from rollscope.policies.protocol import Streams

if TYPE_CHECKING:
    from onnx import ModelProto

_SENSOR = re.compile(r"(vector_observation|visual_observation_|obs_)(\d*)")
_OTHER_INPUTS = {"action_masks", "recurrent_in", "prev_action", "epsilon", "sequence_length"}


@dataclass(frozen=True)
class _Wiring:
    """The graph's own names. Exports from TensorFlow end each in `:0`."""

    vectors: tuple[tuple[str, slice], ...]
    others: tuple[str, ...]
    channels_first: bool
    shuffled: frozenset[str]
    """Lists of entities that the graph expects in the order in which Barracuda hands them over."""
    inputs: dict[str, str]
    sampled: str | None
    mean: str | None
    logits: tuple[str, ...]
    memory: str | None


def read_network(file: File) -> Actor:
    model = read_onnx(file)
    with reading(file.name):
        inputs = {port.name.removesuffix(":0"): port for port in inputs_of(model)}
        outputs = {port.name.removesuffix(":0"): port.name for port in outputs_of(model)}
        if "memories" in inputs or ("recurrent_in" in inputs and "recurrent_out" not in outputs):
            raise BadInput(
                f"{file} takes a memory but gives none back, as exports of ML-Agents 0.21 to 0.24 do. "
                "Add the .pt file of the same run."
            )
        if unknown := [name for name in inputs if name not in _OTHER_INPUTS and not _SENSOR.fullmatch(name)]:
            raise BadInput(f"{file} has the input {unknown[0]}, which ML-Agents does not define. Remove it.")
        wiring = _wire(model, inputs, outputs)
        wanted = [name for name in (wiring.sampled, wiring.mean, *wiring.logits, wiring.memory) if name]
        if not wiring.sampled and not wiring.logits:
            raise ValueError("it has no action among its outputs")
        weights = graph_weights(constants_of(cut_to(model, wanted)))
        require_finite(weights, file)
        signature = _signature(model, inputs, outputs, wiring)
    return Actor(signature, weights, partial(_build, model, file, wiring, signature))


def _row_shape(port: Port) -> tuple[int, ...]:
    return tuple(int(size) for size in port.shape[1:])


def _wire(model: ModelProto, inputs: dict[str, Port], outputs: dict[str, str]) -> _Wiring:
    numbered = [(match, port) for name, port in inputs.items() if (match := _SENSOR.fullmatch(name))]
    sensors = [
        port for _, port in sorted(numbered, key=lambda one: (one[0][1] == "obs_", int(one[0][2] or 0)))
    ]
    vectors, start = [], 0
    for port in (port for port in sensors if len(port.shape) == 2):
        vectors.append((port.name, slice(start, start := start + _row_shape(port)[0])))

    # Before 0.23 there is one output, `action`, which for discrete actions holds log-probabilities.
    discrete, continuous = outputs.get("discrete_actions"), outputs.get("continuous_actions")
    if not discrete and not continuous:
        discrete, continuous = (
            (outputs["action"], None) if "action_masks" in inputs else (None, outputs["action"])
        )
    # From 0.26 the graph samples, branch by branch, and what it samples from is taken instead.
    sampled_from = [node.input[0] for node in model.graph.node if node.op_type == "Multinomial"]
    return _Wiring(
        tuple(vectors),
        tuple(port.name for port in sensors if len(port.shape) != 2),
        channels_first=not outputs["version_number"].endswith(":0"),
        shuffled=frozenset(node.input[0] for node in model.graph.node if node.op_type == "Transpose"),
        inputs={name: port.name for name, port in inputs.items()},
        sampled=continuous,
        mean=outputs.get("deterministic_continuous_actions"),
        logits=tuple(sampled_from or [discrete]) if discrete else (),
        memory=outputs.get("recurrent_out"),
    )


def _signature(
    model: ModelProto, inputs: dict[str, Port], outputs: dict[str, str], wiring: _Wiring
) -> Signature:
    constants = constants_of(model)
    shapes = {port.name: _row_shape(port) for port in inputs.values() if port.name in wiring.others}
    continuous, squashed, branches = 0, False, tuple[int, ...]()
    if wiring.sampled:
        size = outputs.get("continuous_action_output_shape") or outputs["action_output_shape"]
        source = None if size in constants else last_operation(model, size)
        continuous = int(constants[source.input[0] if source and source.input else size].item())
        last = last_operation(model, wiring.sampled)
        squashed = last is not None and last.op_type == "Tanh"
    if wiring.logits:
        masks = inputs["action_masks"]
        branches = branches_from_slices(_slices(model, masks.name, constants), _row_shape(masks)[-1])
    return Signature(
        vector=wiring.vectors[-1][1].stop if wiring.vectors else 0,
        others=tuple(
            (*shape[1:], shape[0]) if len(shape) == 3 and wiring.channels_first else shape
            for shape in (shapes[name] for name in wiring.others)
        ),
        continuous=continuous,
        branches=branches,
        memory=_row_shape(inputs["recurrent_in"])[-1] if wiring.memory else 0,
        squashed=squashed,
        raw_mean=wiring.mean is not None,
        normalised=any(
            node.op_type == "Sub" and any(node.input[0] == name for name, _ in wiring.vectors)
            for node in model.graph.node
        )
        or any("running_mean" in name for name in constants),
    )


def _slices(model: ModelProto, value: str, constants: Weights) -> Iterator[tuple[int, int]]:
    """The ranges of columns that the graph takes from a matrix."""
    aliases = {value}
    for node in model.graph.node:
        if node.op_type == "Slice" and node.input[0] in aliases:
            # Opset 10 moved the bounds from attributes to inputs.
            bounds = zip(("starts", "ends", "axes"), node.input[1:], strict=False)
            given = attributes_of(node) | {key: constants[name].tolist() for key, name in bounds if name}
            axes = list(given.get("axes", range(len(given["starts"]))))
            if 1 in axes:
                yield given["starts"][axes.index(1)], given["ends"][axes.index(1)]
            else:
                aliases.add(node.output[0])


def _arranged(sensor: np.ndarray, name: str, wiring: _Wiring) -> np.ndarray:
    if sensor.ndim == 3 and name in wiring.shuffled:
        # The inverse of the transpose and reshape with which the graph begins.
        count, entities, width = sensor.shape
        return sensor.reshape(count, width, entities).swapaxes(1, 2)
    return np.moveaxis(sensor, 3, 1) if sensor.ndim == 4 and wiring.channels_first else sensor


def _build(
    model: ModelProto, file: File, wiring: _Wiring, signature: Signature, device: str, raw_mean: bool
) -> Graph:
    action = wiring.mean if raw_mean else wiring.sampled
    wanted = [name for name in (action, *wiring.logits, wiring.memory) if name]
    names = wiring.inputs
    one_step = {names["sequence_length"]: 1.0} if "sequence_length" in names else {}
    runner = OnnxRunner(model, file, device, wanted, fixed=one_step)

    def forward(
        vector: np.ndarray, others: list[np.ndarray], named: Weights, streams: Streams | None
    ) -> tuple[np.ndarray, Any]:
        feed = {name: vector[:, columns] for name, columns in wiring.vectors}
        feed |= {names[key]: value for key, value in named.items() if key in names}
        for name, sensor in zip(wiring.others, others, strict=True):
            feed[name] = _arranged(sensor, name, wiring)
        if "epsilon" in names:
            count, width = len(vector), signature.continuous
            feed[names["epsilon"]] = np.zeros((count, width)) if streams is None else streams.normal(width)
        results, _ = runner.run(feed, len(vector), streams, [])
        memory = results.pop() if wiring.memory else None
        return results[0] if len(results) == 1 else np.concatenate(results, axis=1), memory

    return forward
