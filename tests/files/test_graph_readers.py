"""The readers of TensorFlow and ONNX files, against TensorFlow's own listing and on damaged copies."""

import json
from pathlib import Path, PurePosixPath

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import find
from rollscope.errors import BadInput
from rollscope.files.bundle import File, bundle_of
from rollscope.files.onnx_models import is_cut_off_onnx, is_onnx
from rollscope.files.tensorflow_checkpoints import read_variables
from rollscope.files.tensorflow_graphs import read_graph

DATA = Path(__file__).parents[1] / "data" / "mlagents"


def file(path):
    return File(PurePosixPath(path.name), path)


def test_a_checkpoint_and_its_frozen_graph_hold_what_tensorflow_listed(fixtures):
    run = fixtures / "mlagents" / "tf_ppo_normal_s0"
    listed, folder = json.loads((run / "reference.json").read_text()), run / "Simple"
    shards = [file(path) for path in folder.glob("model-64026.ckpt.data-*")]
    variables = read_variables(file(folder / "model-64026.ckpt.index"), shards)
    assert {name: list(variables[name].shape) for name in listed["checkpoint_variables"]} == listed[
        "checkpoint_variables"
    ]
    assert variables["global_step"] == listed["final_step"]

    graph = read_graph(file(folder / "frozen_graph_def.pb"))
    assert sorted({node.op for node in graph.values()}) == listed["frozen_graph"]["operators"]
    constants = listed["frozen_graph"]["constants"]
    assert {name: graph[name].attribute("value") for name in constants} == constants
    np.testing.assert_array_equal(graph["policy/mu/kernel"].attribute("value"), variables["policy/mu/kernel"])


def test_cut_off_weights_are_noticed(tmp_path):
    folder = DATA / "tf_transfer" / "Simple"
    (tmp_path / "short").write_bytes((folder / "model-900.ckpt.data-00000-of-00001").read_bytes()[:-1])
    with pytest.raises(BadInput, match="short is cut off"):
        read_variables(file(folder / "model-900.ckpt.index"), [file(tmp_path / "short")])


def test_no_beginning_of_an_onnx_model_passes_for_a_whole_one(tmp_path):
    whole, path = (DATA / "torch_0.28_one_branch" / "Agent.onnx").read_bytes(), tmp_path / "model"
    for length in range(30, len(whole) + 1):
        path.write_bytes(whole[:length])
        assert is_onnx(file(path)) == (length == len(whole)) != is_cut_off_onnx(file(path))


@pytest.mark.parametrize(
    "names",
    [
        ["tf_discrete_memory/Simple/frozen_graph_def.pb"],
        [
            "tf_transfer/Simple/model-900.ckpt.index",
            "tf_transfer/Simple/model-900.ckpt.data-00000-of-00001",
            "tf_transfer/Simple/raw_graph_def.pb",
        ],
        ["torch_0.28_hybrid_memory/Agent.onnx"],
    ],
)
def test_changed_bytes_give_a_card_or_a_message(tmp_path, names):
    rng, original, refused = np.random.default_rng(0), (DATA / names[0]).read_bytes(), 0
    named = {Path(name).name: DATA / name for name in names} | {Path(names[0]).name: tmp_path / "changed"}
    for _ in range(60):
        changed = np.frombuffer(original, np.uint8).copy()
        changed[rng.integers(len(changed), size=2)] = rng.integers(256, size=2)
        (tmp_path / "changed").write_bytes(changed.tobytes())
        try:
            find(bundle_of(named)).checkpoints[0].require_ready()
        except BadInput:
            refused += 1
    assert 0 < refused < 60
