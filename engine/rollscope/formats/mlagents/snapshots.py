"""The policies that a run saved, in training order. One policy is often there in several files."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.checkpoints.weights import Weights, graph_weights
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.files.damage import reading
from rollscope.files.onnx_models import constants_of, read_onnx
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.tensorflow_checkpoints import read_variables
from rollscope.formats.mlagents import onnx_export, tensorflow_graph, torch_state
from rollscope.formats.mlagents.network import Actor
from rollscope.formats.mlagents.results import BehaviourRun
from rollscope.formats.mlagents.saved_files import KINDS, Saved, shards_of


@dataclass(frozen=True)
class PolicyFiles:
    step: int | None
    """None for a final export that matches no numbered checkpoint."""
    files: tuple[Saved, ...]

    @property
    def value(self) -> str:
        return "last" if self.step is None else str(self.step)


def list_policies(run: BehaviourRun, bundle: Bundle) -> list[PolicyFiles]:
    numbered: dict[int, list[Saved]] = defaultdict(list)
    finals: list[Saved] = []
    for saved in run.saved:
        step = saved.step
        if step is None and saved.kind == "torch":
            step = torch_state.read_state(saved.file).step
        elif step is None and saved.kind == "ckpt":
            step = int(_weights(saved, bundle).get("global_step", 0))
        if saved.kind != "graph":
            (finals if step is None else numbered[step]).append(saved)

    # A final export carries no step, and is out of date if training was resumed and then killed.
    unmatched: list[Saved] = []
    for final in finals:
        own = _matrices(final, bundle) if numbered else set()
        steps = (
            step
            for step in sorted(numbered, reverse=True)
            if own and own <= _matrices(numbered[step][0], bundle)
        )
        step = next(steps, None)
        (unmatched if step is None else numbered[step]).append(final)
    _require_one_policy(unmatched, bundle)
    for files in numbered.values():
        _require_one_policy([saved for saved in files if saved.kind == "ckpt"], bundle)
    groups: list[tuple[int | None, list[Saved]]] = [*sorted(numbered.items()), (None, unmatched)]
    return [
        PolicyFiles(step, tuple(sorted(files, key=lambda one: (KINDS.index(one.kind), one.step is None))))
        for step, files in groups
        if files
    ]


def _require_one_policy(files: Sequence[Saved], bundle: Bundle) -> None:
    for other in files[1:]:
        first, second = _matrices(files[0], bundle), _matrices(other, bundle)
        if first and second and first.isdisjoint(second):
            raise BadInput(f"{files[0].file} and {other.file} hold different policies. Give one of them.")


def read_first(files: Sequence[Saved], run: BehaviourRun, bundle: Bundle) -> tuple[Saved, Actor]:
    """The first of a policy's files that can be used."""
    errors = []
    for saved in files:
        try:
            return saved, _network(saved, run, bundle)
        except BadInput as error:
            errors.append(error)
    raise errors[0]


def _network(saved: Saved, run: BehaviourRun, bundle: Bundle) -> Actor:
    if saved.kind == "onnx":
        return onnx_export.read_network(saved.file)
    if saved.kind == "torch":
        return torch_state.read_network(saved.file)
    if saved.kind == "frozen":
        return tensorflow_graph.read_network(saved.file)
    graphs = [one.file for kind in ("frozen", "graph") for one in run.saved if one.kind == kind]
    if not graphs:
        for file in bundle.named("*_graph_def.pb"):
            refuse_placeholder(file)
        raise BadInput(
            f"{saved.file} holds an ML-Agents policy's weights but not its graph. Add frozen_graph_def.pb "
            "or raw_graph_def.pb from the same folder."
        )
    return tensorflow_graph.read_network(graphs[0], _weights(saved, bundle), saved.file)


def _weights(saved: Saved, bundle: Bundle) -> Weights:
    match saved.kind:
        case "onnx":
            with reading(saved.file.name):
                return graph_weights(constants_of(read_onnx(saved.file)))
        case "torch":
            return torch_state.read_state(saved.file).weights
        case "frozen":
            return tensorflow_graph.read_network(saved.file).weights
    shards = shards_of(saved.file, bundle)
    if not shards:
        stem = saved.file.name.name.removesuffix(".index")
        rename = "" if saved.file.name.suffix == ".index" else f", and rename this one to {stem}.index"
        raise BadInput(
            f"{saved.file} only lists the weights, which are in a file of the same name. "
            f"Add {stem}.data-00000-of-00001{rename}."
        )
    for shard in shards:
        refuse_placeholder(shard)
    return read_variables(saved.file, shards)


def _matrices(saved: Saved, bundle: Bundle) -> set[bytes]:
    """Digests of the weight matrices that survive the transposing and reordering of an export."""
    try:
        weights = _weights(saved, bundle).values()
    except BadInput:
        return set()
    return {
        hashlib.sha256(np.sort(matrix.astype(np.float32), axis=None).tobytes()).digest()
        for matrix in weights
        if matrix.squeeze().ndim >= 2 and matrix.size
    }
