"""Real torch exports, against the torch modules that they came from."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from onnx import TensorProto, helper
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.policies.protocol import Setup, Streams
from tests.driving import episodes

pytestmark = pytest.mark.filterwarnings("ignore")
VECTOR, ACTIONS = Box(-9, 9, (4,)), Box(-9, 9, (3,))
SEEN = np.random.default_rng(0).normal(size=(4, 7, 4)).astype(np.float32)


class Net(nn.Module):
    """A module whose forward pass is `function(layer, *inputs)`."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, nn.Linear(4, 3) if layer is None else layer

    def forward(self, *inputs):
        return self.function(self.layer, *inputs)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def export(tmp_path):
    def export(module, shapes, inputs=None, outputs=None, free=None, dynamo=False, **options):
        path = tmp_path / "policy.onnx"
        examples = tuple(torch.zeros(shape) if isinstance(shape, tuple) else shape for shape in shapes)
        options = {"input_names": inputs, "output_names": outputs, "external_data": False, **options}
        torch.onnx.export(module, examples, path, dynamo=dynamo, dynamic_axes=free, verbose=False, **options)
        return path

    return export


def drive(path, steps=SEEN, answers=None, sees=VECTOR, does=ACTIONS, seeds=range(7), clip=True, **options):
    """With `clip`, an output that the graph leaves unbounded is the action."""
    checkpoint = load([path], answers)
    card = checkpoint.card
    if clip and "bounds" in [one.key for one in card.open_settings("continuous")]:
        checkpoint = checkpoint.answering({"bounds": "clip"})
    assert checkpoint.format == "onnx"
    policy = checkpoint.build(Setup(sees, does, path.parent, **options))
    assert card.observations is None or card.observations.fits(Layout.of(sees))
    assert card.actions is None or card.actions.fits(Layout.of(does))
    state, actions = policy.start(Streams(seeds)), [np.zeros((len(seeds), *does.shape), does.dtype)]
    for step, observations in enumerate(steps):
        chosen, state = policy.act(observations, actions[-1], np.full(len(seeds), float(step)), state)
        actions.append(chosen)
    return np.stack(actions[1:])


def computed(module, observations=SEEN):
    return module(torch.from_numpy(observations)).detach().numpy()


def codes(path, answers=None):
    return [notice.code for notice in load([path], answers).card.warnings]


def test_the_manuals_example(tmp_path, monkeypatch, cache):
    page = (Path(__file__).parents[2] / "docs" / "formats" / "onnx.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    checkpoint = load([tmp_path / "policy.onnx"])
    assert (checkpoint.card.parameters, checkpoint.card.warnings) == (4 * 64 + 64 + 64 * 2 + 2, ())
    for episode in episodes(checkpoint, EnvSpec("CartPole-v1"), cache, 3):
        env = gym.make("CartPole-v1")
        observation, _ = env.reset(seed=episode.seed)
        for action in episode.actions:
            assert action == computed(names["policy"], observation).argmax()
            observation, *_ = env.step(action)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "env_id", "asked"),
    [
        ("PPO", "CartPole-v1", {}),
        ("PPO", "Pendulum-v1", {"output": "first", "bounds": "clip"}),
        ("SAC", "Pendulum-v1", {"bounds": "rescale"}),
    ],
)
def test_stable_baselines_documented_export(export, monkeypatch, algorithm, env_id, asked, dynamo):
    # torch.export cannot trace a distribution's checks of its arguments.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", not dynamo)
    model = getattr(sb3, algorithm)("MlpPolicy", env_id, seed=0, device="cpu")
    head = model.actor.mu if algorithm == "SAC" else model.policy.action_net
    # Large enough to reach the bounds.
    nn.init.normal_(head.weight, std=0.7)
    wrapped = Net(
        lambda net, x: net(x, deterministic=True), model.actor if algorithm == "SAC" else model.policy
    )
    width = model.observation_space.shape[0]
    path = export(wrapped, [(1, width)], ["input"], dynamo=dynamo, opset_version=18 if dynamo else 17)
    steps = SEEN[..., :width]
    expected = [model.predict(observations, deterministic=True)[0] for observations in steps]
    spaces, answers = {"sees": model.observation_space, "does": model.action_space}, {}
    for key, answer in asked.items():
        with pytest.raises(BadInput, match=f"Set {key}"):
            drive(path, steps, answers, clip=False, **spaces)
        answers[key] = onnx.load(path).graph.output[0].name if answer == "first" else answer
    actions = drive(path, steps, answers, clip=False, **spaces)
    np.testing.assert_allclose(actions, expected, atol=2e-5)
    assert len(np.unique(expected)) > 1
    assert load([path], answers).card.actions == (Layout.discrete(2) if "Cart" in env_id else Layout.flat(1))


@pytest.mark.parametrize(
    ("shape", "free", "function"),
    [
        ((1, 4), None, None),
        ((3, 4), None, None),
        ((4,), None, None),
        ((1, 1, 4), None, None),
        ((1, 4), {"x": {0: "n"}}, None),
        ((1, 4), {"x": {0: "n"}}, lambda layer, x: layer(x.reshape(1, 4))),
        ((1, 4), {"x": {0: "n"}}, lambda layer, x: layer(x.cumsum(0))),
    ],
    ids=["one", "three", "unbatched", "time", "free", "free in name", "mixing rows"],
)
def test_batch_sizes(export, shape, free, function):
    net = Net(function or (lambda layer, x: layer(x)))
    np.testing.assert_allclose(drive(export(net, [shape], ["x"], free=free)), computed(net.layer), atol=1e-6)


def test_a_matrix_observation_without_a_batch_axis(export):
    net = Net(lambda layer, x: layer(x.flatten()))
    actions = drive(
        export(net, [(2, 2)]), SEEN.reshape(4, 7, 2, 2), {"batch_axis": "none"}, Box(-9, 9, (2, 2))
    )
    np.testing.assert_allclose(actions, computed(net.layer), atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "outputs", "batch"),
    [
        (["obs", "h0", "c0"], ["action", "cn", "hn"], None),
        (["state", "h_in", "c_in"], ["y", "c_out", "h_out"], 1),
        (["obs", "state_in_0", "state_in_1"], ["y", "state_out_1", "state_out_0"], 2),
        (["obs", "memory_a", "memory_b"], ["y", "second", "first"], 1),
    ],
)
def test_recurrent_state(export, inputs, outputs, batch):
    def step(lstm, x, h, c):
        y, (h, c) = lstm(x[None], (h, c))
        return y[0], c, h

    net, rows = Net(step, nn.LSTM(4, 3, num_layers=2)), batch or 1
    free = None if batch else {"obs": {0: "batch"}, "h0": {1: "batch"}, "c0": {1: "batch"}}
    path = export(net, [(rows, 4), (2, rows, 3), (2, rows, 3)], inputs, outputs, free)
    answers = {}
    if "first" in outputs:
        # In order, each state would be fed by the other's output.
        with pytest.raises(BadInput, match=r"Set input\.memory_a"):
            drive(path)
        answers = {"input.memory_a": "state:first", "input.memory_b": "state:second"}
    found = drive(path, answers=answers)
    np.testing.assert_allclose(found, net.layer(torch.from_numpy(SEEN))[0].detach(), atol=1e-6)
    assert codes(path, answers) == []


def test_histories_starts_and_roles_that_must_be_set(export):
    net = Net(lambda layer, x, a, r, first, mask: (layer(x) + a + r[:, None] + 2 * first[:, None]) * mask)
    names = ["obs", "prev_action", "prev_reward", "episode_start", "mask"]
    path = export(net, [(1, 4), (1, 3), (1,), torch.zeros(1, dtype=torch.bool), (1, 1)], names)
    with pytest.raises(BadInput, match=r"Set input\.mask"):
        drive(path)
    with pytest.raises(BadInput, match="cannot be 'twos'"):
        drive(path, answers={"input.mask": "twos"})
    expected = np.cumsum(computed(net.layer) + np.array([2, 1, 2, 3])[:, None, None], axis=0)
    actions = drive(path, answers={"input.mask": "ones"}, does=Box(-99, 99, (3,)))
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_dictionary_observations(export):
    space = Dict(achieved_goal=Box(-9, 9, (1,)), goal=Box(-9, 9, (1,)), observation=Box(-9, 9, (2,)))
    steps = [{"achieved_goal": x[:, :1], "goal": x[:, 1:2], "observation": x[:, 2:]} for x in SEEN]
    net = Net(lambda layer, o, g, a: layer(torch.cat([a, g, o], 1)))
    shapes, expected = [(1, 2), (1, 1), (1, 1)], computed(net.layer)
    path = export(net, shapes, ["observation", "goal", "obs.achieved_goal"])
    np.testing.assert_allclose(drive(path, steps, sees=space), expected, atol=1e-6)
    with pytest.raises(BadInput, match="gives one Box"):
        drive(path)

    path = export(net, shapes, ["x", "y", "z"])
    with pytest.raises(BadInput, match=r"input\.y=observation:KEY"):
        drive(path, steps, sees=space)
    answers = {"input.y": "observation:goal", "input.z": "observation:achieved_goal"}
    np.testing.assert_allclose(drive(path, steps, answers, space), expected, atol=1e-6)

    path = export(net.layer, [(1, 4)], ["observation"])
    np.testing.assert_allclose(drive(path, steps, sees=space), expected, atol=1e-6)


def test_discrete_observations_as_an_index_or_one_hot(export):
    steps, table, layer = np.array([[0, 1, 2, 3, 0, 1, 2]]), nn.Embedding(4, 3), nn.Linear(4, 3)
    path = export(table, [torch.zeros(1, dtype=torch.long)], ["s"], free={"s": {0: "n"}})
    np.testing.assert_allclose(drive(path, steps, sees=Discrete(4)), computed(table, steps))
    actions = drive(export(layer, [(1, 4)]), steps, sees=Discrete(4))
    np.testing.assert_allclose(actions, computed(layer, np.eye(4, dtype=np.float32)[steps]), atol=1e-6)


def test_images_are_turned_and_their_range_is_never_assumed(export):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 7, 16, 20, 3), np.uint8)
    space, conv = Box(0, 255, (16, 20, 3), np.uint8), nn.Sequential(nn.Conv2d(3, 3, (16, 20)), nn.Flatten())
    expected = computed(conv, (pixels[0].transpose(0, 3, 1, 2) / 255).astype(np.float32))[None]
    path = export(conv, [(1, 3, 16, 20)])
    with pytest.raises(BadInput, match="Set pixels"):
        drive(path, pixels, sees=space)
    np.testing.assert_allclose(drive(path, pixels, {"pixels": "0-1"}, space), expected, atol=1e-5)
    path = export(Net(lambda layer, x: layer(x.float() / 255), conv), [(1, 3, 16, 20)])
    np.testing.assert_allclose(drive(path, pixels, sees=space), expected, atol=1e-5)
    with pytest.raises(BadInput, match="does not fit"):
        drive(path, pixels, sees=Box(0, 255, (20, 16, 3), np.uint8))


@pytest.mark.parametrize("wrappers", ["sb3", "rllib"])
def test_an_atari_policy_gets_its_wrappers(export, cache, wrappers):
    conv = nn.Sequential(nn.Conv2d(4, 6, 84), nn.Flatten())
    path = export(Net(lambda layer, x: layer(x / 255), conv), [(1, 4, 84, 84)])
    assert "Set atari" in load([path]).card.blockers[0]
    checkpoint = load([path], {"atari": wrappers})
    spec = EnvSpec("PongNoFrameskip-v4", {}, checkpoint.card.preprocessing)
    (episode,) = episodes(checkpoint, spec, cache, 1, horizon=3)
    assert (episode.error, len(episode.actions)) == (None, 3)


def test_bounds(export):
    layer, space = nn.Linear(4, 3), Box(0, 0.5, (3,))
    raw, path = computed(layer), export(layer, [(1, 4)])
    with pytest.raises(BadInput, match="Set bounds"):
        drive(path, does=Box(-1, 1, (3,)), clip=False)
    np.testing.assert_allclose(
        drive(path, answers={"bounds": "clip"}, does=space), raw.clip(0, 0.5), atol=1e-6
    )
    squashed = (np.tanh(raw) + 1) / 4
    np.testing.assert_allclose(drive(path, answers={"bounds": "tanh"}, does=space), squashed, atol=1e-6)
    path = export(nn.Sequential(layer, nn.Tanh()), [(1, 4)])
    np.testing.assert_allclose(drive(path, does=Box(-1, 1, (3,)), clip=False), np.tanh(raw), atol=1e-6)
    with pytest.raises(BadInput, match="Set bounds"):
        drive(path, does=space)
    np.testing.assert_allclose(drive(path, answers={"bounds": "rescale"}, does=space), squashed, atol=1e-6)
    clipped = drive(path, answers={"bounds": "clip"}, does=space)
    np.testing.assert_allclose(clipped, np.tanh(raw).clip(0, 0.5), atol=1e-6)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("bound", "low", "high"),
    [
        (lambda y: 2 * y.tanh() + 1, -1, 3),
        (lambda y: y.clamp(-2, 2), -2, 2),
        (lambda y: 1 - 3 * y.sigmoid(), -2, 1),
        (lambda y: y.tanh() * torch.ones(3) + torch.zeros(3), -1, 1),
        (lambda y: y.clamp(-torch.full((3,), 0.4), torch.full((3,), 0.4)), -0.4, 0.4),
    ],
)
def test_a_graph_s_own_range_serves_only_where_it_is_the_environment_s(export, bound, low, high, dynamo):
    net = Net(lambda layer, x: bound(layer(x)))
    path, expected = export(net, [(1, 4)], dynamo=dynamo), computed(net)
    np.testing.assert_allclose(drive(path, does=Box(low, high, (3,)), clip=False), expected, atol=1e-6)
    with pytest.raises(BadInput, match="Set bounds"):
        drive(path, clip=False)
    stretched = 18 * (expected - low) / (high - low) - 9
    np.testing.assert_allclose(drive(path, answers={"bounds": "rescale"}), stretched, atol=1e-4)


def test_scores_for_each_kind_of_discrete_space(export):
    layer = nn.Linear(4, 5)
    scores, path = computed(layer), export(layer, [(1, 4)], outputs=["logits"])
    np.testing.assert_array_equal(drive(path, does=Discrete(5, start=2)), scores.argmax(2) + 2)
    branches = np.stack([scores[..., :2].argmax(2), scores[..., 2:].argmax(2)], 2)
    np.testing.assert_array_equal(drive(path, does=MultiDiscrete([2, 3])), branches)
    np.testing.assert_array_equal(drive(path, does=MultiBinary(5)), scores > 0)
    for space in (Discrete(4), Box(-1, 1, (5,))):
        with pytest.raises(BadInput, match="does not fit the actions"):
            drive(path, does=space)


def test_an_index_outside_the_action_space_stops_the_run(export):
    path = export(Net(lambda layer, x: layer(x).argmax(1) + 3), [(1, 4)])
    with pytest.raises(BadInput, match="not one of the environment's actions"):
        drive(path, does=Discrete(3))


def test_an_unclear_output_is_asked_for(export):
    net = Net(lambda layer, x: (layer(x) * 2, layer(x)))
    path = export(net, [(1, 4)], outputs=["a", "b"])
    with pytest.raises(BadInput, match="Set output to one of: a, b"):
        drive(path)
    np.testing.assert_allclose(drive(path, answers={"output": "b"}), computed(net.layer), atol=1e-6)


@pytest.mark.parametrize(
    ("function", "name", "dynamo"),
    [
        (lambda layer, x: layer(x), "logits", False),
        (lambda layer, x: layer(x).softmax(1), "y", False),
        (lambda layer, x: torch.multinomial(layer(x).softmax(1), 1), "y", False),
        (lambda layer, x: torch.multinomial(layer(x).softmax(1), 1), "y", True),
    ],
)
def test_discrete_samples_follow_the_softmax_and_the_seed(export, function, name, dynamo):
    net, steps = Net(function), np.tile(2 * SEEN[0, 0], (1, 3000, 1))
    path = export(net, [(1, 4)], outputs=[name], dynamo=dynamo)
    sampled = drive(path, steps, does=Discrete(3), seeds=range(3000), stochastic=True)[0]
    chances = torch.tensor(computed(net.layer, steps[0, 0])).softmax(0).numpy()
    np.testing.assert_allclose(np.bincount(sampled) / 3000, chances, atol=0.03)
    again = drive(path, steps[:, :50], does=Discrete(3), seeds=range(50, 100), stochastic=True)[0]
    np.testing.assert_array_equal(again, sampled[50:100])
    assert (drive(path, steps[:, :7], does=Discrete(3)) == chances.argmax()).all()


@pytest.mark.parametrize(
    ("function", "answers", "options"),
    [
        (lambda layer, x: torch.cat([layer(x), layer(x) * 0 - 1], 1), {"head": "gaussian"}, {}),
        (lambda layer, x: layer(x) + torch.randn_like(layer(x)) / np.e, {}, {"free": {"x": {0: "n"}}}),
        (lambda layer, x: layer(x) + torch.randn(3) / np.e, {}, {"free": {"x": {0: "n"}}}),
        (lambda layer, x: layer(x) + torch.randn_like(layer(x)) / np.e, {}, {"dynamo": True}),
    ],
)
def test_gaussian_samples_use_the_episodes_stream(export, function, answers, options):
    net = Net(function)
    path, mean, streams = export(net, [(1, 4)], ["x"], **options), computed(net.layer), Streams(range(7))
    np.testing.assert_allclose(drive(path, answers=answers), mean, atol=1e-6)
    expected = mean + np.stack([streams.normal(3) for _ in SEEN]) / np.e
    np.testing.assert_allclose(drive(path, answers=answers, stochastic=True), expected, atol=1e-6)


def test_sampling_is_refused_without_a_distribution(export):
    for space in (ACTIONS, Discrete(3)):
        with pytest.raises(BadInput, match="nothing to sample from"):
            drive(export(nn.Linear(4, 3), [(1, 4)]), does=space, stochastic=True)


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="it can use a GPU"
)
def test_a_gpu_is_never_silently_replaced(export):
    with pytest.raises(BadInput, match=r"cannot run on cuda:0.*--device cpu"):
        drive(export(nn.Linear(4, 3), [(1, 4)]), device="cuda:0")


def test_half_precision_a_missing_extension_and_an_id_in_the_path(export, tmp_path):
    layer = nn.Linear(4, 2)
    expected = computed(layer)
    path = export(layer.half(), [torch.zeros(1, 4).half()]).rename(tmp_path / "dqn-CartPole-v1 (2)")
    np.testing.assert_allclose(drive(path, does=Box(-9, 9, (2,))), expected, atol=5e-3)
    assert load([path]).card.env.id == "CartPole-v1"


def test_a_sequence_without_state_is_asked_about(export):
    path = export(nn.Linear(4, 3), [(1, 5, 4)], ["x"], free={"x": {0: "batch", 1: "time"}})
    assert "Set sequence to one of: one_step" in load([path]).card.blockers[0]
    assert codes(path) == ["onnx-time-axis"] and not load([path], {"sequence": "one_step"}).card.blockers


def test_unusable_exports_are_refused_with_the_reason(export):
    training = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    with pytest.raises(BadInput, match="training mode"):
        drive(export(nn.Sequential(nn.Linear(4, 3), nn.Dropout()), [(1, 4)], **training))

    diverged = nn.Linear(4, 3)
    nn.init.constant_(diverged.bias, np.nan)
    with pytest.raises(BadInput, match="NaN"):
        drive(export(diverged, [(1, 4)]))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (helper.make_node("Run", ["x"], ["inner"], domain="my.ops"), "custom operator my.ops::Run"),
        (helper.make_node("RandomNormalLike", ["x"], ["inner"]), "inside a loop, branch or function"),
        (helper.make_node("Unheard", ["x"], ["inner"]), "onnxruntime cannot load"),
        (
            helper.make_node(
                "Constant", [], ["inner"], value=TensorProto(data_location=TensorProto.EXTERNAL)
            ),
            "external data",
        ),
    ],
)
def test_a_branch_hides_nothing(tmp_path, node, message):
    x, y, inner = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in ("x", "y", "inner")
    )
    branch = helper.make_graph([node], "branch", [], [inner])
    choice = helper.make_node("If", ["always"], ["y"], then_branch=branch, else_branch=branch)
    graph = helper.make_graph(
        [choice], "main", [x], [y], [helper.make_tensor("always", TensorProto.BOOL, [], [1])]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "m"
    )
    with pytest.raises(BadInput, match=message):
        drive(tmp_path / "m", does=VECTOR)
