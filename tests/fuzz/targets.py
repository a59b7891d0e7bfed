"""What is fuzzed. A target reads the folder into which an input was written."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from rollscope.analysis.json_output import checkpoint_document, run_document
from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import load
from rollscope.curves import find_curves
from rollscope.errors import BadInput
from rollscope.files import arrays, limits, onnx_models, pickles, signatures, tensorflow_checkpoints
from rollscope.files.bundle import gather
from rollscope.files.damage import reading
from rollscope.files.safetensor_files import is_safetensors, read_safetensors
from rollscope.files.tensorflow_graphs import read_graph
from rollscope.files.text import read_json, read_yaml
from rollscope.store.serialise import from_json, to_json
from rollscope.workspace.importing import import_runs
from rollscope.workspace.workspace import Workspace
from tests.fuzz import script_seeds, seeds


@dataclass(frozen=True)
class Target:
    seeds: Callable[[], list[dict[str, bytes]]]
    read: Callable[[Path], None]
    watched: tuple[str, ...]
    """The files and folders of the engine whose lines guide the search."""


def _try_all(files, *readers):
    """Gives every file to every reader, and raises a refusal if none of them took any."""
    refusal, taken = BadInput("There are no files."), False
    for file in files:
        for read in readers:
            try:
                read(file)
                taken = True
            except BadInput as error:
                refusal = error
    if not taken:
        raise refusal


def _recognise(file):
    signatures.kind_of(file)
    onnx_models.is_cut_off_onnx(file)
    checks = (pickles.is_pickle, pickles.is_torch_file, arrays.is_npy, arrays.is_npz, is_safetensors)
    for check in (*checks, onnx_models.is_onnx, tensorflow_checkpoints.is_index):
        check(file)
    pickles.mentions(file, "a")


def read_archives(folder):
    _try_all(gather([folder]), _recognise)


def read_pickles(folder):
    _try_all(gather([folder]), pickles.read_pickle)


def read_arrays(folder):
    _try_all(gather([folder]), arrays.read_npy, arrays.read_npz, read_safetensors)


def read_text(folder):
    bundle = gather([folder])
    _try_all(bundle, _recognise)
    curves = find_curves(bundle).curves
    for curve in curves:
        assert len(curve.steps) == len(curve.values) > 0
        assert np.isfinite(curve.values).all() and (np.diff(curve.steps, prepend=0) >= 0).all()
    if not curves:
        _try_all(bundle, read_json, read_yaml)


def _read_onnx(file):
    model = onnx_models.read_onnx(file)
    # As in the formats, which look into a model while they are reading it.
    with reading(file.name):
        onnx_models.inputs_of(model)
        onnx_models.constants_of(model)
        names = [port.name for port in onnx_models.outputs_of(model)]
        for name in names:
            onnx_models.last_operation(model, name)
        for node in onnx_models.cut_to(model, names).graph.node:
            onnx_models.attributes_of(node)


def _read_graph(file):
    with reading(file.name):
        for node in read_graph(file).values():
            for key in node.stored:
                node.attribute(key)


def read_graphs(folder):
    bundle = gather([folder])

    def read(file):
        _recognise(file)
        if tensorflow_checkpoints.is_index(file):
            shards = [one for one in bundle if one.name.stem == file.name.stem and one != file]
            tensorflow_checkpoints.read_variables(file, shards)
        else:
            (_read_onnx if file.head(1) == b"\x08" else _read_graph)(file)

    _try_all(bundle, read)


def read_runs(folder):
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch, inline=True) as workspace:
        runs = import_runs(workspace, next(path for path in folder.rglob("*") if path.is_file())).runs
        assert workspace.store.runs.batches()
        workspace.store.library.entries()
        for run in runs:
            result = workspace.results.get(run)
            json.dumps(run_document(result), allow_nan=False)
            for seed in result.showcase().values():
                workspace.store.episodes.get(run.id, seed)
                workspace.recorder.stored_video(run, seed)
                workspace.recorder.stored_diagnostics(run, seed)


def read_card(folder):
    """The card is printed and stored as a user's would be, then again with its questions answered."""
    checkpoint = load([folder])
    for _ in range(3):
        card = checkpoint.card
        json.dumps(checkpoint_document(checkpoint), ensure_ascii=False).encode()
        from_json(to_json(card), Card)
        answers = {one.key: one.choices[-1] for one in card.settings if one.value is None and one.choices}
        if not answers:
            break
        checkpoint = checkpoint.answering(answers)


def read_scripted(folder):
    """With less time than the product gives, so that an overrun shows a step that no budget counts."""
    with patch.multiple(limits, SCRIPTS_CPU_SECONDS=1, LOOP_CPU_SECONDS=2):
        read_card(folder)


TARGETS = {
    "archives": Target(seeds.archives, read_archives, ("files",)),
    "pickles": Target(seeds.pickles, read_pickles, ("files",)),
    "arrays": Target(seeds.arrays, read_arrays, ("files",)),
    "text": Target(seeds.text, read_text, ("files", "curves")),
    "graphs": Target(seeds.graphs, read_graphs, ("files",)),
    "runs": Target(seeds.runs, read_runs, ("exports", "analysis", "stats", "envs/success")),
    "sb3-rllib-gp": Target(seeds.sb3_rllib_gp, read_card, ("formats", "files/damage")),
    "other-formats": Target(seeds.other_formats, read_card, ("formats", "files/damage")),
    "own-weights": Target(seeds.own_weights, read_card, ("formats/mlp", "checkpoints/heads")),
    "libraries": Target(seeds.libraries, read_card, ("formats",)),
    "q-tables": Target(seeds.q_tables, read_card, ("formats/q_table",)),
    "keras": Target(seeds.keras, read_card, ("formats/keras", "files/hdf5", "policies/trac")),
    "torchscript": Target(seeds.torchscript, read_card, ("formats/torchscript", "policies/trac")),
    "companions": Target(seeds.companions, read_card, ("formats/statistics", "formats/settings")),
    "scripts": Target(
        script_seeds.projects,
        read_scripted,
        ("formats/mlp/loops", "formats/mlp/scripts", "policies/programs", "checkpoints/arguments"),
    ),
    "baselines": Target(
        seeds.openai_baselines, read_card, ("formats/mlp", "files/unpickler", "files/tensorflow")
    ),
}
