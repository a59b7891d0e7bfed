"""The policies of ML-Agents up to 0.22: `frozen_graph_def.pb`, or a graph with a `model-N.ckpt`.

The graph is followed from its `action` node, so forks with other layers, such as PPO_Transfer, need nothing
of their own.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import Weights, require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.tensorflow_graphs import read_graph
from rollscope.formats.mlagents.network import Actor, Graph, Signature, branches_from_slices
from rollscope.formats.mlagents.tensorflow_operations import slices_of
from rollscope.formats.mlagents.tensorflow_program import Program
from rollscope.policies.protocol import Streams

_CAMERA = re.compile(r"visual_observation_(\d+)")
_INPUTS = {"vector_observation", "action_masks", "recurrent_in", "prev_action", "epsilon", "sequence_length"}


def read_network(graph_file: File, restored: Weights | None = None, name: File | None = None) -> Actor:
    """`restored` are the variables of the checkpoint `name`."""
    graph, name = read_graph(graph_file), name or graph_file
    with reading(graph_file.name):
        if "action" not in graph:
            raise EOFError
        program = Program(graph, [key for key in ("action", "recurrent_out") if key in graph], name, restored)
        require_finite(program.weights, name)
        shapes = program.placeholders
        cameras = sorted(filter(_CAMERA.fullmatch, shapes), key=lambda key: int(key.rpartition("_")[2]))
        if unknown := sorted(shapes.keys() - _INPUTS - set(cameras)):
            raise BadInput(
                f"{graph_file} needs the input {unknown[0]} in order to act, which ML-Agents does not "
                "define. Convert the graph to ONNX with tf2onnx, where each input's role can be set."
            )
        discrete = "action_masks" in shapes
        size = (restored or {}).get("action_output_shape", graph["action_output_shape"].attribute("value"))
        signature = Signature(
            vector=shapes.get("vector_observation", (0,))[-1],
            others=tuple(shapes[key][1:] for key in cameras),
            continuous=0 if discrete else int(size),
            branches=_branches(program) if discrete else (),
            memory=shapes.get("recurrent_in", (0,))[-1],
            squashed=graph[program.source(("action", 0))[0]].op == "Tanh",
            raw_mean=False,
            normalised=any("running_mean" in key for key in program.weights),
        )
    return Actor(signature, program.weights, partial(_build, program, name, cameras, signature))


def _branches(program: Program) -> tuple[int, ...]:
    total, bounds = program.placeholders["action_masks"][-1], []
    for (key, _), inputs in program.inputs.items():
        if program.graph[key].op == "StridedSlice" and inputs[0] == ("action_masks", 0):
            columns = slices_of(program.graph[key], *(program.constants[one] for one in inputs[1:]))[-1]
            bounds.append(columns.indices(total)[:2])
    return branches_from_slices(bounds, total)


def _build(
    program: Program, name: File, cameras: list[str], signature: Signature, device: str, raw_mean: bool
) -> Graph:
    if device != "cpu":
        raise BadInput(
            f"{name} is a TensorFlow graph, which Rollscope runs on the CPU only. Use --device cpu."
        )

    def forward(
        vector: np.ndarray, others: list[np.ndarray], named: Weights, streams: Streams | None
    ) -> tuple[np.ndarray, Any]:
        def noise(shape: Any) -> np.ndarray:
            if len(shape) != 2 or shape[0] != len(vector):
                raise BadInput(f"{name} shares its noise across a batch. Convert it to ONNX with tf2onnx.")
            return np.zeros(shape, np.float32) if streams is None else streams.normal(shape[1])

        feed: dict[str, Any] = {"vector_observation": vector, "sequence_length": np.int32(1), **named}
        feed |= zip(cameras, others, strict=True)
        if "epsilon" in program.placeholders:
            feed["epsilon"] = noise((len(vector), signature.continuous))
        action, *memory = program.run(feed, noise)
        return action, memory[0] if memory else None

    # Nothing has checked yet that the graph's operations fit together.
    with reading(name):
        vector, *frames = (np.ones((1, *one), np.float32) for one in ((signature.vector,), *signature.others))
        forward(vector, frames, signature.first_inputs(1), None)
    return forward
