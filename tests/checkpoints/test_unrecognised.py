import gzip
import io
import pickle
import re
import zipfile
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
import safetensors.numpy
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.checkpoints.registry import formats
from rollscope.checkpoints.unrecognised import explain_unrecognised
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import gather

DATA = Path(__file__).parents[1] / "data" / "mlagents"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
HTML = b"\n\n<!DOCTYPE html>\n<html><title>404</title></html>"


def written(write, *args, **kwargs):
    stream = io.BytesIO()
    write(stream, *args, **kwargs)
    return stream.getvalue()


def by_torch(value, **options):
    return written(lambda stream: torch.save(value, stream, **options))


def zipped(members):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)

    return written(write)


def optimiser():
    network = nn.Linear(3, 2)
    adam = torch.optim.Adam(network.parameters())
    network(torch.ones(3)).sum().backward()
    adam.step()
    return adam.state_dict()


def scripted():
    return written(lambda stream: torch.jit.save(torch.jit.trace(nn.Linear(3, 2), torch.ones(3)), stream))


def buffer():
    return pickle.dumps(ReplayBuffer(10, gym.spaces.Box(-1, 1, (3,)), gym.spaces.Discrete(2)))


def statistics():
    return pickle.dumps(VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])))


GRU = nn.GRU(3, 5).state_dict()
BROKEN = {
    "empty": ("model.zip", lambda: b"", "is empty"),
    "zeros": ("model.pt", lambda: bytes(9000), "nothing but zeros"),
    "lfs": ("model.zip", lambda: LFS, "Git LFS pointer.*git lfs pull"),
    "html": ("model.pt", lambda: HTML, "web page"),
    "zip": ("model.zip", lambda: zipped({"data": bytes(900)})[:500], "zip archive that is cut off"),
    "torch": ("model.pt", lambda: by_torch(GRU)[:900], "torch file that is cut off"),
    "legacy": ("model.pt", lambda: by_torch(GRU, _use_new_zipfile_serialization=False)[:900], "cut off"),
    "pickle": ("model.pkl", lambda: pickle.dumps(np.ones(99))[:300], "cut off"),
    "onnx": (
        "model.onnx",
        lambda: (DATA / "tf_sac" / "Simple.onnx").read_bytes()[:2000],
        "ONNX model that is cut",
    ),
    "gzip": ("model.pkl.gz", lambda: gzip.compress(pickle.dumps([1])), "Decompress it"),
    "rar": ("run.rar", lambda: b"Rar!\x1a\x07\x01\x00", "RAR archive.*Unpack"),
    "7z": ("run", lambda: b"7z\xbc\xaf\x27\x1c\x00\x04", "7z archive.*Unpack"),
}
SOUND = {
    "optimiser": ("policy.optimizer.pth", lambda: by_torch(optimiser()), "optimiser's state"),
    "nested optimiser": ("x.pt", lambda: by_torch({"epoch": 3, "adam": optimiser()}), "optimiser's state"),
    "buffer": ("x.pkl", buffer, "replay buffer"),
    "experience": (
        "x.npz",
        lambda: written(np.savez, obs=np.ones(3), actions=np.ones(3)),
        "recorded experience",
    ),
    "statistics": ("x.pkl", statistics, "VecNormalize statistics"),
    "torchscript": ("x.pt", scripted, "TorchScript"),
    "module": ("x.pt", lambda: by_torch(nn.GRU(3, 5)), r"whole pickled network \(torch.nn.modules.rnn.GRU\)"),
    "weights": ("x.pt", lambda: by_torch({"net": GRU, "adam": optimiser()}), r"net.weight_ih_l0 \[15, 3\]"),
    "safetensors": ("x", lambda: safetensors.numpy.save({"table": np.ones((7, 2, 2))}), r"table \[7, 2, 2\]"),
    "array": ("q.npy", lambda: written(np.save, np.ones((16, 4))), r"one array of shape \[16, 4\]"),
    "flax pickle": (
        "x.pkl",
        lambda: pickle.dumps({"params": {"Dense_0": {"kernel": np.ones((2, 2))}}}),
        "JAX",
    ),
    "flax": ("checkpoint_10", lambda: b"\x81\xa6params\x81\xa7Dense_0", "JAX"),
    "keras": (
        "x.keras",
        lambda: zipped({"config.json": "{}", "model.weights.h5": b"\x89HDF\r\n\x1a\n"}),
        "Keras",
    ),
    "tensorflow": (
        "policy.ckpt.index",
        (DATA / "tf_transfer/Simple/policy.ckpt.index").read_bytes,
        "TensorFlow",
    ),
    "yaml": ("config.yml", lambda: b"policy: MlpPolicy\n", "settings"),
    "json": ("params", lambda: b'\xef\xbb\xbf{"lr": 0.1}', "settings"),
    "table": ("log", lambda: b"step;return\r\n1;2,5\r\n", "table"),
    "picture": (
        "x.pt",
        lambda: imageio.imwrite("<bytes>", np.zeros((2, 2), np.uint8), extension=".png"),
        "picture",
    ),
    "video": ("x", lambda: b"\x00\x00\x00\x20ftypisom", "video"),
    "python": ("train.txt", lambda: b'"""Trains."""\nimport torch\n', "Python source"),
    "text": ("notes", lambda: b"Remember the seeds.", "plain text"),
    "noise": ("x.bin", lambda: np.random.default_rng(0).bytes(999), "no kind"),
}

NO_POLICY = ("optimiser", "nested optimiser", "buffer", "experience", "statistics", "picture", "video")


def explain(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return explain_unrecognised(gather([folder / name for name in files] or [folder]), formats())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("case", [*BROKEN, *SOUND])
def test_a_file_is_named_with_what_it_seems_to_be(tmp_path, case):
    name, make, expected = (BROKEN | SOUND)[case]
    message = explain(tmp_path, {name: make()})
    assert name in message.splitlines()[0]
    assert re.search(expected, message.splitlines()[0])
    assert ("Rollscope reads: Stable-Baselines3, " in message) == (case in SOUND)
    assert message.endswith(USE_OWN_CODE) == (case in SOUND and case not in NO_POLICY)


@pytest.mark.parametrize("case", BROKEN)
def test_no_format_claims_a_broken_file(tmp_path, case):
    name, make, expected = BROKEN[case]
    (tmp_path / name).write_bytes(make())
    with pytest.raises(BadInput, match="cut off" if "cut" in expected else expected):
        load([tmp_path / name]).require_ready()


def test_an_empty_folder(tmp_path):
    with pytest.raises(BadInput, match="no files here"):
        load([tmp_path])


def test_the_likeliest_checkpoint_is_the_one_explained(tmp_path):
    clutter = {".gitkeep": b"", "report.html": HTML, "config.yml": b"a: 1", "train.py": b"import os"}
    assert "config.yml holds settings" in explain(tmp_path, clutter)
    assert "net.pt holds weights" in explain(tmp_path, {**clutter, "net.pt": by_torch(GRU)})
    message = explain(tmp_path, {**clutter, "net.pt": by_torch(GRU), "model.zip": LFS})
    assert message.startswith("None of the 6 files") and "model.zip is a Git LFS pointer" in message
