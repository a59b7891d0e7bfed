"""Against small policies that older releases exported, with what those releases computed for them."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.mlagents import tensorflow_graph
from rollscope.policies.backend import TorchBackend
from rollscope.policies.protocol import Setup, Streams

DATA = Path(__file__).parents[2] / "data" / "mlagents"
FROZEN = "Simple/frozen_graph_def.pb"
BOX_2 = Layout.box(2)


def space_of(layout):
    match layout.kind:
        case "tuple":
            return gym.spaces.Tuple([space_of(part) for _, part in layout.parts])
        case "discrete":
            return gym.spaces.Discrete(*layout.sizes)
        case "multi_discrete":
            return gym.spaces.MultiDiscrete(layout.sizes)
    return gym.spaces.Box(-9, 9, layout.sizes)


def drive(checkpoint, steps, streams=None, **options):
    card = checkpoint.card
    policy = checkpoint.build(Setup(space_of(card.observations), space_of(card.actions), DATA, **options))
    state, actions = policy.start(streams or Streams(range(4))), []
    for observations in steps:
        chosen, state = policy.act(observations, None, None, state)
        actions.append(chosen.reshape(4, -1))
    return np.stack(actions)


class Recorded(Streams):
    def __init__(self, noise):
        super().__init__(range(4))
        self.noise = iter(noise)

    def normal(self, *shape):
        return next(self.noise)


@pytest.mark.parametrize(
    ("run", "file", "actions"),
    [
        *(("tf_transfer", file, BOX_2) for file in ("", "Simple", FROZEN, "Simple/model-1000.ckpt.index")),
        *((run, file, BOX_2) for run in ("tf_sac", "tf_memory") for file in (FROZEN, "Simple.onnx")),
        ("tf_epsilon", FROZEN, BOX_2),
        *(("tf_discrete", file, Layout.multi_discrete(2, 3)) for file in (FROZEN, "Simple.onnx")),
        *(("tf_discrete_memory", file, Layout.multi_discrete(3, 2)) for file in ("", FROZEN, "Simple.onnx")),
        ("tf_camera", FROZEN, Layout.discrete(3)),
    ],
)
def test_tensorflow_era(run, file, actions):
    want, checkpoint = np.load(DATA / run / "expected.npz"), load([DATA / run / file])
    assert checkpoint.card.actions == actions
    assert (checkpoint.card.normalisation != "none") == (
        run in ("tf_transfer", "tf_sac", "tf_discrete_memory")
    )
    np.testing.assert_allclose(drive(checkpoint, want["observations"]), want["action"], atol=1e-5)
    if "noise" in want:
        sampled = drive(checkpoint, want["observations"], Recorded(want["noise"]), stochastic=True)
        np.testing.assert_allclose(sampled, want["sampled"], atol=1e-5)


@pytest.mark.parametrize("run", ["tf_discrete", "tf_discrete_memory", "tf_camera"])
def test_tensorflow_log_probabilities(run):
    want = np.load(DATA / run / "expected.npz")
    network = tensorflow_graph.read_network(load([DATA / run]).bundle.named("frozen*")[0])
    forward, branches = network.network("cpu", False), network.signature.branches
    memory, previous = np.zeros((4, network.signature.memory), np.float32), np.zeros((4, len(branches)))
    for seen, logits, chosen in zip(
        want["observations"], want["log_probabilities"], want["action"], strict=True
    ):
        cameras = [seen] if seen.ndim == 4 else []
        named = {"action_masks": np.ones_like(logits), "recurrent_in": memory, "prev_action": previous}
        found, memory = forward(seen, cameras, named, None)
        np.testing.assert_allclose(found, logits, atol=2e-5)
        previous = chosen


@pytest.mark.parametrize(
    ("path", "answers"),
    [
        ("tf_transfer/Simple", {"checkpoint": "900"}),
        ("tf_transfer/Simple/model-900.ckpt.index", {}),
        ("tf_transfer/Simple/model-900.ckpt.data-00000-of-00001", {}),
        ("tf_discrete_memory", {"checkpoint": "900"}),
    ],
)
def test_an_earlier_tensorflow_checkpoint(path, answers):
    want, checkpoint = np.load(DATA / path.split("/")[0] / "expected.npz"), load([DATA / path], answers)
    assert checkpoint.card.step == 900
    np.testing.assert_allclose(
        drive(checkpoint, want["earlier_observations"]), want["earlier_action"], atol=1e-5
    )


def test_a_bare_transfer_folder_is_described():
    card = load([DATA / "tf_transfer" / "Simple"]).card
    assert (card.algorithm, card.step, card.warnings) == ("PPO_Transfer", 1000, ())
    assert [snapshot.value for snapshot in card.snapshots] == ["900", "1000"]
    assert (card.env.id, card.env.guessed, dict(card.env.args)) == ("PointGoal-v0", True, {})


def torch_steps(want):
    sensors = [want[key] for key in sorted(want) if key.startswith("sensor")]
    return list(zip(*sensors, strict=True)) if sensors[0].ndim != 3 else np.concatenate(sensors, axis=2)


UNUSABLE = {
    ("torch_0.28_attention", "checkpoint.pt"): r"\.onnx file",
    ("torch_0.23_memory", "Agent.onnx"): r"\.pt file",
    ("torch_0.28_camera", "checkpoint.pt"): r"\.onnx file",
}


@pytest.mark.parametrize("file", ["", "Agent.onnx", "checkpoint.pt"])
@pytest.mark.parametrize(
    ("run", "actions"),
    [
        ("torch_0.22_continuous", BOX_2),
        ("torch_0.22_discrete", Layout.multi_discrete(2, 3)),
        ("torch_0.23_sac", BOX_2),
        ("torch_0.23_memory", BOX_2),
        ("torch_0.25_hybrid_memory", Layout.box(4)),
        ("torch_0.28_hybrid_memory", Layout.box(4)),
        ("torch_0.28_one_branch", Layout.discrete(2)),
        ("torch_0.28_camera", BOX_2),
        ("torch_0.28_attention", BOX_2),
    ],
)
def test_torch_era(run, actions, file):
    want, checkpoint = np.load(DATA / run / "expected.npz"), load([DATA / run / file])
    if (run, file) in UNUSABLE:
        with pytest.raises(BadInput, match=f"Add the {UNUSABLE[run, file]} of the same run"):
            checkpoint.require_ready()
        return
    card = checkpoint.card
    assert (card.actions, card.snapshots, card.env) == (actions, (), None)
    assert (card.normalisation == "none") == ("one_branch" in run)
    assert [notice.code for notice in card.warnings] == ["hybrid-actions"] * ("hybrid" in run)
    np.testing.assert_allclose(drive(checkpoint, torch_steps(want)), want["action"], atol=1e-5)


@pytest.mark.parametrize("run", ["torch_0.23_sac", "torch_0.25_hybrid_memory", "torch_0.28_hybrid_memory"])
def test_every_backend_samples_alike(run, monkeypatch):
    steps = torch_steps(np.load(DATA / run / "expected.npz"))
    exported = drive(load([DATA / run / "Agent.onnx"]), steps, stochastic=True)
    rebuilt = drive(load([DATA / run / "checkpoint.pt"]), steps, stochastic=True)
    np.testing.assert_allclose(exported, rebuilt, atol=1e-5)
    # What a GPU would run, on torch's CPU device.
    monkeypatch.setattr("rollscope.policies.network.backend_for", lambda *_, **__: TorchBackend("cpu"))
    np.testing.assert_allclose(
        exported, drive(load([DATA / run]), steps, stochastic=True, device="cuda:0"), atol=1e-5
    )


def test_a_camera_takes_bytes_as_fractions():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 4, 20, 24, 1), np.uint8)
    checkpoint, vector = load([DATA / "torch_0.28_camera"]), np.zeros((4, 2), np.float32)
    as_bytes, as_floats = (
        drive(checkpoint, [(one, vector) for one in form]) for form in (pixels, pixels / 255)
    )
    np.testing.assert_allclose(as_bytes, as_floats, atol=1e-6)


def test_a_tensorflow_graph_refuses_a_gpu():
    with pytest.raises(BadInput, match="--device cpu"):
        drive(load([DATA / "tf_sac" / FROZEN]), [], device="cuda:0")
