import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.files.hdf5 import read_layers
from rollscope.files.tensorflow_graphs import parse
from rollscope.formats.keras import FORMAT
from rollscope.policies.protocol import Setup
from tests import driving

DATA = Path(__file__).parents[1] / "data" / "keras"
OPEN = spaces.Box(-np.inf, np.inf, (2,))
LINEAR = {"head": "linear"}


@pytest.fixture(scope="module", params=["keras2", "keras3"])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    zipfile.ZipFile(DATA / f"{request.param}.zip").extractall(folder)
    return folder


def reference(folder, name):
    arrays = json.loads((folder / "reference.json").read_text())
    return np.float32(arrays[f"{name}_inputs"]), arrays[name]


def actions(path, inputs, space=OPEN, **answers):
    checkpoint = load([path], answers)
    assert checkpoint.format == "keras"
    policy = checkpoint.build(Setup(spaces.Box(-999, 999, inputs.shape[1:]), space, None))
    return driving.first_actions(policy, inputs, len(inputs))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("sequential", LINEAR),
        ("pictures", LINEAR),
        ("dueling", {**LINEAR, "lambda_dueling": "mean"}),
        ("scaled", {"lambda_scale": "2"}),
    ],
)
def test_outputs_are_those_of_keras(saved, name, answers, suffix):
    inputs, outputs = reference(saved, name)
    inputs = inputs.transpose(0, 2, 3, 1) if name == "pictures" else inputs
    assert np.ptp(outputs, axis=0).min() > 0.01
    np.testing.assert_allclose(actions(saved / f"{name}{suffix}", inputs, **answers), outputs, atol=5e-5)


@pytest.mark.parametrize("saved", ["keras2"], indirect=True)
@pytest.mark.parametrize("name", ["sequential", "pictures", "scaled"])
def test_a_saved_model_s_folder_or_its_graph_s_file(saved, name):
    inputs, outputs = reference(saved, name)
    inputs = inputs.transpose(0, 2, 3, 1) if name == "pictures" else inputs
    answers = {"lambda_scale": "2"} if name == "scaled" else LINEAR
    for path in (saved / f"{name}_folder", saved / f"{name}_folder" / "saved_model.pb"):
        np.testing.assert_allclose(actions(path, inputs, **answers), outputs, atol=5e-5)


@pytest.mark.parametrize("saved", ["keras2"], indirect=True)
def test_a_saved_model_from_before_its_description_had_a_file(saved, tmp_path):
    folder = shutil.copytree(saved / "sequential_folder", tmp_path / "actor")
    graph, metadata = folder / "saved_model.pb", folder / "keras_metadata.pb"
    model = parse("SavedModel", graph.read_bytes())
    model.graphs[0].objects.nodes[0].user.metadata = (
        parse("Metadata", metadata.read_bytes()).nodes[0].metadata
    )
    graph.write_bytes(model.SerializeToString())
    metadata.unlink()
    inputs, outputs = reference(saved, "sequential")
    np.testing.assert_allclose(actions(folder, inputs, **LINEAR), outputs, atol=5e-5)


def test_a_graph_with_shared_layers_operations_and_a_critic(saved):
    inputs, outputs = reference(saved, "wired")
    for path in saved.glob("wired.*"):
        np.testing.assert_allclose(actions(path, inputs), outputs, atol=1e-5)


def test_a_lambda_is_a_question(saved):
    (question,) = load([saved / "scaled.h5"]).card.open_settings()
    assert (question.key, question.likely) == ("lambda_scale", ("bounds",))
    inputs, outputs = reference(saved, "scaled")
    played = actions(saved / "scaled.h5", inputs, spaces.Box(-2, 2, (2,)), lambda_scale="bounds")
    np.testing.assert_allclose(played, outputs, atol=1e-5)


def test_a_lambda_that_is_subtracted_is_the_advantages_mean(tmp_path):
    def layer(kind, name, *sources, **config):
        inbound = [[[one, 0, 0, {}] for one in sources]] if sources else []
        return {
            "class_name": kind,
            "name": name,
            "config": {"name": name, **config},
            "inbound_nodes": inbound,
        }

    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, 2]),
        layer("Dense", "dense_1", "x", activation="linear"),
        layer("Lambda", "mean", "dense_1"),
        layer("Subtract", "q", "dense_1", "mean"),
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["q", 0, 0]]}
    with h5py.File(path := keras_1(tmp_path / "model.h5"), "a") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": config})
    three = spaces.Box(-np.inf, np.inf, (3,))
    played = actions(path, np.float32([[1, 3]]), three, lambda_dueling="mean", **LINEAR)
    np.testing.assert_allclose(played, [[-0.5, 1.5, -1]])


def test_weights_beside_their_architecture(saved):
    inputs, outputs = reference(saved, "plain")
    played = actions(saved / "plain.weights.h5", inputs, pixels="0-255", **LINEAR)
    np.testing.assert_allclose(played, outputs, rtol=1e-4, atol=1e-4)
    assert FORMAT.find(gather([saved / "plain.weights.h5"])) == []


def test_an_architecture_with_a_value_of_the_wrong_kind_is_refused(saved, tmp_path):
    architecture = json.loads((saved / "plain.json").read_text())
    architecture["config"]["layers"][-3] |= {"name": "flat", "config": "text"}
    (tmp_path / "plain.json").write_text(json.dumps(architecture))
    with pytest.raises(BadInput, match="cannot be translated"):
        _ = load([shutil.copy(saved / "plain.weights.h5", tmp_path)]).card


@pytest.mark.parametrize("name", ["plain.h5", "plain.weights.h5"])
def test_weights_alone_make_a_torch_state_dict(saved, name):
    net = nn.Sequential(
        nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(32, 3), nn.Linear(3, 2)
    )
    keys = [key for key in net.state_dict() if "tracked" not in key]
    weights = read_layers(gather([saved / name]).files[0])
    assert [key.rpartition(".")[2] for key in weights] == [key.rpartition(".")[2] for key in keys]
    net.load_state_dict(dict(zip(keys, map(torch.tensor, weights.values()), strict=True)), strict=False)
    inputs, outputs = reference(saved, "plain")
    played = net.eval()(torch.tensor(inputs).permute(0, 3, 1, 2)).detach()
    np.testing.assert_allclose(played, outputs, rtol=1e-4, atol=1e-4)


def test_an_actor_beside_its_critic_and_target(saved, tmp_path):
    for name in ("Actor", "Critic", "target_actor"):
        shutil.copy(saved / "sequential.keras", tmp_path / f"ppo_{name}")
    assert load([tmp_path]).path.endswith("ppo_Actor")


def keras_1(path, *more):
    """As Keras 1 wrote a model: a list of layers, and weights named after theirs."""
    dense = {"name": "dense_1", "batch_input_shape": [None, 2], "activation": "softmax", "bias": True}
    layers = [{"class_name": "Dense", "config": dense}, *({"class_name": one, "config": {}} for one in more)]
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = np.bytes_(json.dumps({"class_name": "Sequential", "config": layers}))
        file.create_group("model_weights").attrs["layer_names"] = np.array([b"dense_1"])
        file["model_weights/dense_1/dense_1_W"] = np.float32([[1, 0, 0], [0, 1, 0]])
        file["model_weights/dense_1/dense_1_b"] = np.float32([0, 0, 0.5])
        file["model_weights/dense_1"].attrs["weight_names"] = np.array([b"dense_1_W", b"dense_1_b"])
    return path


def test_keras_1_and_a_softmax_that_settles_the_head(tmp_path):
    assert actions(keras_1(tmp_path / "old"), np.eye(3, 2), spaces.Discrete(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("layer", "cause"), [("NoisyDense", "the layer NoisyDense"), ("Lambda", "the Lambda")]
)
def test_what_is_not_translated_is_named(tmp_path, layer, cause):
    with pytest.raises(BadInput, match=f"{cause}.*--policy"):
        load([keras_1(tmp_path / "model.h5", layer)]).require_ready()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("link", "link"),
        ("external", "another file"),
        ("virtual", "another file"),
        ("filter", "plugin"),
        ("vast", "larger"),
    ],
)
def test_hdf5_never_leaves_its_file(tmp_path, kind, cause):
    other, path = str(keras_1(tmp_path / "other.h5")), keras_1(tmp_path / "model.h5")
    with h5py.File(path, "a") as file:
        if kind == "link":
            file["more"] = h5py.ExternalLink(other, "/")
        elif kind == "external":
            file.create_dataset("more", (4,), "f4", external=[(other, 0, 16)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout((3,), "f4")
            layout[:] = h5py.VirtualSource(other, "model_weights/dense_1/dense_1_b", (3,))
            file.create_virtual_dataset("more", layout)
        elif kind == "filter":
            file.create_dataset("more", (4,), "f4", compression=32001, allow_unknown_filter=True)
        else:
            file.create_dataset("more", (2**20, 2**20), "f4", chunks=(1, 1024))
    with pytest.raises(BadInput, match=cause):
        read_layers(gather([path]).files[0])


def test_a_file_that_ends_the_reading_process_spares_the_next(tmp_path):
    cut, sound = keras_1(tmp_path / "cut.h5"), keras_1(tmp_path / "sound.h5")
    cut.write_bytes(cut.read_bytes()[:2000])
    with pytest.raises(BadInput, match="cut off or damaged"):
        read_layers(gather([cut]).files[0])
    assert list(read_layers(gather([sound]).files[0])) == ["dense_1.weight", "dense_1.bias"]
