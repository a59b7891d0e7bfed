"""Models whose weights lie in other files. torch's own such exports are among rsl_rl's tests."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box
from onnx import TensorProto, helper, numpy_helper

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of, gather
from rollscope.jobs.planning import Request
from rollscope.policies.protocol import Setup
from tests.driving import first_actions
from tests.working import bits, start

pytest_plugins = ["tests.working"]
SEEN = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def save(path, seed=0, **options):
    """Two layers for Pendulum, and what they give."""
    rng = np.random.default_rng(seed)
    weights = {"first": rng.normal(size=(3, 8)), "second": rng.normal(size=(8, 1)) / 4}
    nodes = [
        helper.make_node("MatMul", ["obs", "first"], ["sum"]),
        helper.make_node("Tanh", ["sum"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["action"]),
    ]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
        for name, width in (("obs", 3), ("action", 1))
    ]
    tensors = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "policy", *ports, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(exist_ok=True)
    options = {"save_as_external_data": True, "location": f"{path.name}.data", "size_threshold": 0, **options}
    onnx.save(model, path, **options)
    return np.tanh(SEEN @ weights["first"]) @ weights["second"]


def restate(path, **stated):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = stated.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def check(checkpoint, expected):
    setup = Setup(Box(-9, 9, (3,)), Box(-99, 99, (1,)), Path())
    actions = first_actions(checkpoint.answering({"bounds": "clip"}).build(setup), SEEN, len(SEEN))
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_the_data_comes_along_however_the_model_is_named(tmp_path):
    model = tmp_path / "run" / "policy.onnx"
    expected = save(model)
    archive = shutil.make_archive(tmp_path / "packed", "zip", model.parent)
    for paths in ([model], [model, f"{model}.data"], [model.parent], [archive]):
        check(load(paths), expected)


def test_a_renamed_pair_keeps_its_own_weights(tmp_path):
    first = save(tmp_path / "policy.onnx")
    for suffix in (".onnx", ".onnx.data"):
        (tmp_path / f"policy{suffix}").rename(tmp_path / f"first{suffix}")
    second = save(tmp_path / "policy.onnx", seed=1)
    check(load([tmp_path / "first.onnx"]), first)
    for checkpoint, expected in zip(find(gather([tmp_path])).checkpoints, (first, second), strict=True):
        check(checkpoint, expected)


def test_each_tensor_may_have_a_file_of_its_own(tmp_path):
    expected = save(tmp_path / "policy.onnx", all_tensors_to_one_file=False)
    check(load([tmp_path]), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "keeps its weights in policy.onnx.data. Add that file"),
        (b"\1" * 100, "has 100 bytes, but policy.onnx needs 128"),
        (b"version https://git-lfs.github.com/spec/v1\n" + b"0" * 85, "Git LFS pointer"),
    ],
)
def test_missing_data_is_a_need(tmp_path, content, message):
    save(tmp_path / "policy.onnx")
    data = tmp_path / "policy.onnx.data"
    data.write_bytes(content) if content else data.unlink()
    (need,) = load([tmp_path / "policy.onnx"]).card.needs
    assert message in need.message


def test_data_of_a_larger_model_is_not_taken_unasked(tmp_path):
    expected, data = save(tmp_path / "policy.onnx"), tmp_path / "policy.onnx.data"
    data.write_bytes(data.read_bytes() + b"more")
    assert "another export" in load([tmp_path]).card.blockers[0]
    check(load([tmp_path], {"data_file": "use"}), expected)


@pytest.mark.parametrize("location", ["../other.data", "{folder}/other.data", "..\\other.data", "notes.txt"])
def test_a_location_reaches_nothing_outside_the_checkpoint(tmp_path, location, monkeypatch):
    model = tmp_path / "run" / "policy.onnx"
    save(model)
    shutil.copy(f"{model}.data", model.with_name("notes.txt"))
    Path(f"{model}.data").rename(tmp_path / "other.data")
    restate(model, location=location.format(folder=tmp_path))
    monkeypatch.chdir(model.parent)
    checkpoint = load([model])
    assert [file.name.name for file in checkpoint.bundle] == ["policy.onnx"]
    with pytest.raises(BadInput, match="Add that file"):
        check(checkpoint, None)


@pytest.mark.parametrize("stated", [{"offset": "-4"}, {"length": str(2**40)}, {"length": "many"}])
def test_a_damaged_place_is_refused(tmp_path, stated):
    save(tmp_path / "policy.onnx")
    restate(tmp_path / "policy.onnx", **stated)
    with pytest.raises(BadInput, match="cannot be read"):
        load([tmp_path]).card  # noqa: B018


def test_a_small_file_cannot_stand_for_many_weights(tmp_path):
    save(tmp_path / "policy.onnx")
    model = onnx.load(tmp_path / "policy.onnx", load_external_data=False)
    model.graph.initializer.extend([model.graph.initializer[0]] * 100)
    (tmp_path / "policy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match="the same external data"):
        load([tmp_path]).card  # noqa: B018


@pytest.mark.parametrize("order", [("policy.onnx", "policy.onnx.data"), ("policy.onnx.data", "policy.onnx")])
def test_files_dropped_one_after_the_other_serve_one_model(tmp_path, inline, order):
    library = inline.library
    for seed in range(2):
        folder = tmp_path / str(seed)
        expected = save(folder / "policy.onnx", seed)
        for name in order:
            library.add_files({name: folder / name})
        entry = library.entries()[0]
        shutil.rmtree(folder)
        check(library.checkpoint(entry.id), expected)
    assert len(library.entries()) == 2 and not library.shared_files()


def test_data_goes_to_the_card_on_show(tmp_path, inline):
    library, expected, ids = inline.library, [], []
    for name in "ab":
        expected.append(save(tmp_path / name / "policy.onnx", ord(name)))
        model = onnx.load(tmp_path / name / "policy.onnx", load_external_data=False)
        model.doc_string = name
        (tmp_path / name / "policy.onnx").write_bytes(model.SerializeToString())
        ids.append(library.add_files({"policy.onnx": tmp_path / name / "policy.onnx"}).entries[0].id)
    library.add_files({"policy.onnx.data": tmp_path / "a" / "policy.onnx.data"}, waiting=ids[0])
    assert library.get(ids[1]).card.needs
    library.attach(ids[1], bundle_of({"policy.onnx.data": tmp_path / "b" / "policy.onnx.data"}))
    for id, actions in zip(ids, expected, strict=True):
        check(library.checkpoint(id), actions)


def test_workers_play_it_like_the_same_model_in_one_file(tmp_path, workspace):
    played = []
    for name, is_external in (("apart.onnx", True), ("whole.onnx", False)):
        save(tmp_path / name, save_as_external_data=is_external)
        run = start(
            workspace, load([tmp_path / name], {"bounds": "clip"}), Request("Pendulum-v1", episodes=2)
        )
        workspace.jobs.play(run.id)
        played.append(bits(workspace, run))
    assert len(played[0]) == 2 and played[0] == played[1]
