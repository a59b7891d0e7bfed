"""Files laid out as Stable-Baselines 2 saved them, held to its policies' arithmetic in NumPy."""

import base64
import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from tests.formats.test_own_networks import BOX, INPUTS, THREE, X, actions

OBSERVATIONS = X.numpy()


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) / 2 for shape in shapes]


def layers(*sizes):
    return arrays(*(shape for size in sizes for shape in (size, size[1:])))


def settings(space, **more):
    own = {"policy": "Custom", "observation_space": INPUTS, "action_space": space}
    return {**own, "n_envs": 1, "_vectorize_action": False, **more}


def pickled(path, data, parameters):
    path.write_bytes(pickle.dumps((data, parameters)))
    return path


def test_an_actor_critic_without_names_acts_with_the_statistics_of_its_own_folder(tmp_path):
    p = [*layers((5, 8), (5, 8), (8, 8), (8, 8), (8, 1), (8, 2)), *arrays((1, 2)), *layers((8, 2))]
    for name, mean in (("Task-v0", 1.0), ("Other-v0", 5.0)):
        (tmp_path / name).mkdir()
        moments = {"mean": np.full(5, mean), "var": np.full(5, 4.0)}
        (tmp_path / name / "obs_rms.pkl").write_bytes(pickle.dumps(moments))
        pickled(tmp_path / f"{name}.pkl", settings(BOX), p)
    mean = np.tanh(np.tanh((OBSERVATIONS - 1) / 2 @ p[0] + p[1]) @ p[4] + p[5]) @ p[10] + p[11]
    checkpoint = load([tmp_path / "Task-v0.pkl"], {"activation": "tanh"})
    np.testing.assert_allclose(actions(checkpoint, BOX), mean.clip(-2, 2), atol=1e-5)


def test_a_q_network_alone_is_asked_about_and_keeps_its_layer_norm(tmp_path):
    p = arrays((), (5, 8), (8,), (8,), (8,), (8, 3), (3,), (5, 8), (8,))
    path = pickled(tmp_path / "dqn.pkl", settings(THREE, prioritized_replay=False), p)
    checkpoint = load([path], {"activation": "relu"})
    assert [one.key for one in checkpoint.card.open_settings()] == ["observations"]
    h = OBSERVATIONS @ p[1] + p[2]
    h = (h - h.mean(1, keepdims=True)) / h.std(1, keepdims=True) * p[4] + p[3]
    chosen = actions(checkpoint.answering({"observations": "raw"}), THREE)
    np.testing.assert_array_equal(chosen, (h.clip(0) @ p[5] + p[6]).argmax(1))


def test_a_zip_of_sac_is_squashed_and_stretched(tmp_path):
    p, stream = layers((5, 8), (8, 2), (8, 2), (5, 8)), io.BytesIO()
    names = [f"model/{index}:0" for index in range(len(p))]
    np.savez(stream, **dict(zip(names, p, strict=True)))
    data = settings(BOX, target_entropy=-2)
    for key in ("observation_space", "action_space"):
        data[key] = {":serialized:": base64.b64encode(pickle.dumps(data[key])).decode()}
    data["policy"] = {
        ":serialized:": base64.b64encode(b"cstable_baselines.sac.policies\nMlpPolicy\n.").decode()
    }
    with zipfile.ZipFile(tmp_path / "sac.zip", "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("parameters", stream.getvalue())
        archive.writestr("parameter_list", json.dumps(names))
    expected = 2 * np.tanh((OBSERVATIONS @ p[0] + p[1]).clip(0) @ p[2] + p[3])
    checkpoint = load([tmp_path / "sac.zip"], {"observations": "raw"})
    np.testing.assert_allclose(actions(checkpoint, BOX), expected, atol=1e-5)


def test_convolutions_are_refused(tmp_path):
    with pytest.raises(BadInput, match="only MLP policies"):
        load([pickled(tmp_path / "cnn.pkl", settings(THREE), arrays((8, 8, 4, 32)))]).require_ready()
