import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import save_file
from torch import nn

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.formats.mlp import FORMAT
from rollscope.policies.protocol import Setup, Streams
from tests import driving

X = 3 * torch.randn(30, 5, generator=torch.Generator().manual_seed(0))
BOX = spaces.Box(np.float32([-2, 0]), np.float32([2, 0.5]))
OPEN = spaces.Box(-np.inf, np.inf, (2,))
LINEAR = {"activation": "tanh", "head": "linear"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(*sizes, activation=nn.Tanh):
    layers = [part for layer in map(nn.Linear, sizes, sizes[1:]) for part in (layer, activation())]
    for layer in layers[::2]:
        nn.init.orthogonal_(layer.weight)
    return nn.Sequential(*layers[:-1]).requires_grad_(False)


def state(**modules):
    return nn.ModuleDict(modules).state_dict()


def save(tmp_path, saved, name="policy.pt"):
    (save_file if name.endswith("safetensors") else torch.save)(saved, tmp_path / name)
    return tmp_path / name


def actions(checkpoint, space=OPEN, **options):
    policy = checkpoint.build(Setup(spaces.Box(-99, 99, (5,)), space, None, **options))
    return driving.first_actions(policy, X.numpy(), len(X))


def test_activation_and_head_are_asked_for(tmp_path):
    checkpoint = load([save(tmp_path, mlp(4, 8, 2).state_dict(), "dqn-CartPole-v1.pt")])
    assert [one.key for one in checkpoint.card.open_settings()] == ["activation", "head"]
    with pytest.raises(BadInput, match=r"Set activation.*Set head"):
        actions(checkpoint)
    card = checkpoint.answering({"activation": "LeakyReLU", "head": "argmax"}).card
    assert (card.blockers, card.env.id, card.env.guessed, card.parameters) == ([], "CartPole-v1", True, 58)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.ELU, nn.SiLU])
def test_activations(tmp_path, activation, device):
    net = mlp(5, 8, 8, 2, activation=activation)
    checkpoint = load(
        [save(tmp_path, net.state_dict())], {"activation": activation.__name__, "head": "linear"}
    )
    np.testing.assert_allclose(actions(checkpoint, device=device), net(X), atol=1e-5)


def stretch(values):
    return BOX.low + (np.tanh(values) + 1) / 2 * (BOX.high - BOX.low)


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize(
    ("head", "outputs", "squash"),
    [
        ("linear", 2, np.asarray),
        ("tanh", 2, stretch),
        ("tanh_unscaled", 2, np.tanh),
        ("gaussian", 4, np.asarray),
        ("tanh_gaussian", 4, stretch),
    ],
)
def test_continuous_heads(tmp_path, head, outputs, squash, stochastic):
    net, log_std = mlp(5, 8, outputs), torch.tensor([-1.0, 0.5])
    saved = net.state_dict() | ({"log_std": log_std} if outputs == 2 else {})
    checkpoint = load([save(tmp_path, saved)], {"activation": "tanh", "head": head})
    std = (log_std if outputs == 2 else net(X)[:, 2:]).exp().numpy()
    expected = squash(net(X)[:, :2].numpy() + stochastic * std * Streams(range(len(X))).normal(2))
    found = actions(checkpoint, BOX, stochastic=stochastic)
    np.testing.assert_allclose(found, expected.clip(BOX.low, BOX.high), atol=1e-5)


def test_a_linear_policy_crosses_the_frozen_lake(tmp_path, cache):
    down, right, table = 1, 2, torch.zeros(4, 16)
    for square, move in {0: down, 4: down, 8: right, 9: down, 13: right, 14: right}.items():
        table[move, square] = 1
    checkpoint = load([save(tmp_path, {"weight": table})], {"head": "argmax"})
    (episode,) = driving.episodes(
        checkpoint, driving.env_spec(checkpoint, "FrozenLake-v1", is_slippery=False), cache, 1
    )
    assert episode.rewards.tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("name", ["policy.pt", "policy.safetensors"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_many_layers_in_any_precision(tmp_path, name, dtype):
    net = mlp(5, *[6] * 7, 2).to(dtype)
    saved = {
        f"module._orig_mod.{key}": value.contiguous() for key, value in reversed(net.state_dict().items())
    }
    renamed = save(tmp_path, saved, name).rename(tmp_path / "modèle (2)")
    np.testing.assert_allclose(actions(load([renamed], LINEAR)), net.float()(X), atol=1e-5)


def test_safetensors_are_ordered_by_shape_only_where_that_is_certain(tmp_path):
    net = mlp(5, 8, 8, 8, 2)
    saved = state(input=net[0], hidden1=net[2], hidden2=net[4], action=net[6])
    np.testing.assert_allclose(
        actions(load([save(tmp_path, saved, "a.safetensors")], LINEAR)), net(X), atol=1e-5
    )
    saved = state(input=net[0], middle=net[2], late=net[4], action=net[6])
    np.testing.assert_allclose(actions(load([save(tmp_path, saved)], LINEAR)), net(X), atol=1e-5)
    assert FORMAT.find(gather([save(tmp_path, saved, "b.safetensors")])) == []


def optimiser_state():
    net = mlp(5, 8, 2).requires_grad_()
    optimiser = torch.optim.Adam(net.named_parameters())
    net(X).sum().backward()
    optimiser.step()
    return optimiser.state_dict()


@pytest.mark.parametrize(
    "pack",
    [
        lambda net: {
            "model": net.state_dict(),
            "optimizer": optimiser_state(),
            "epoch": 3,
            "loss": torch.tensor(1.0),
        },
        lambda net: {
            "actor": net.state_dict(),
            "actor_target": mlp(5, 8, 2).state_dict(),
            "critic": mlp(7, 8, 1).state_dict(),
        },
        lambda net: {"state_dict": state(pi=net, v=mlp(5, 8, 1)), "config": {"normalize": False}},
        lambda net: state(trunk=net[0], policy=net[2], value=nn.Linear(8, 1)),
        lambda net: state(fc=net[0], q_values=net[2]),
    ],
)
def test_the_policy_among_the_rest_of_a_training_state(tmp_path, pack):
    net = mlp(5, 8, 2)
    np.testing.assert_allclose(actions(load([save(tmp_path, pack(net))], LINEAR)), net(X), atol=1e-5)


def test_an_old_copy_acts_only_if_it_is_chosen(tmp_path):
    new, old = mlp(5, 8, 2), mlp(5, 8, 2)
    checkpoint = load([save(tmp_path, state(policy_old=old, policy=new))], LINEAR)
    np.testing.assert_allclose(actions(checkpoint), new(X), atol=1e-5)
    np.testing.assert_allclose(actions(checkpoint.answering({"network": "policy_old"})), old(X), atol=1e-5)


def test_of_two_possible_policies_the_user_chooses(tmp_path):
    second = mlp(5, 8, 2)
    checkpoint = load([save(tmp_path, state(first=mlp(5, 8, 2), second=second))], LINEAR)
    assert "Set network to one of: first, second" in checkpoint.card.blockers[0]
    np.testing.assert_allclose(actions(checkpoint.answering({"network": "second"})), second(X), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        optimiser_state,
        lambda: state(critic=mlp(7, 8, 1)),
        lambda: {"model": mlp(5, 8, 2).state_dict(), "obs_rms": {"histogram": [0.0] * 5}},
        lambda: {"observations": torch.zeros(9, 5), "rewards": torch.zeros(9)},
        lambda: state(
            mlp_extractor=nn.ModuleDict({"policy_net": nn.Linear(5, 8)}), action_net=nn.Linear(8, 2)
        ),
    ],
)
def test_what_is_no_network_of_known_layers_is_left_alone(tmp_path, make):
    assert FORMAT.find(gather([save(tmp_path, make())])) == []


@pytest.mark.parametrize("layer", [nn.RMSNorm(8), nn.MultiheadAttention(8, 2), nn.Conv1d(1, 8, 3)])
def test_a_layer_of_another_kind_is_refused_by_its_name(tmp_path, layer):
    with pytest.raises(BadInput, match=r"has odd\.\w*weight, of a kind of layer that is not read.*--policy"):
        load([save(tmp_path, state(first=nn.Linear(5, 8), odd=layer, last=nn.Linear(8, 2)))])


@pytest.mark.parametrize("extra", [{"shift": torch.zeros(5)}, {"model.gain": torch.ones(1)}])
def test_a_tensor_that_may_act_is_not_ignored_unasked(tmp_path, extra):
    net = mlp(5, 8, 2)
    saved = {"model": net.state_dict(), "scores": torch.zeros(8), **extra}
    checkpoint = load([save(tmp_path, saved)], LINEAR)
    (blocker,) = checkpoint.card.blockers
    assert f"also holds {next(iter(extra))}." in blocker
    np.testing.assert_allclose(actions(checkpoint.answering({"unused_weights": "ignore"})), net(X), atol=1e-5)


def test_no_other_frameworks_file_is_claimed(fixtures):
    frameworks = [folder for folder in fixtures.iterdir() if folder.name != "own-scripts"]
    assert [str(one.path) for one in FORMAT.find(gather(frameworks))] == []


def test_numbered_files_are_snapshots_and_a_critic_is_no_policy(tmp_path):
    nets = {step: mlp(5, 8, 2) for step in (900, 1000)}
    for step, net in nets.items():
        save(tmp_path, net.state_dict(), f"actor_step_{step}.pt")
    for name in ("critic.pt", "q1.pt"):
        save(tmp_path, mlp(7, 8, 1).state_dict(), name)
    checkpoint = load([tmp_path], LINEAR)
    np.testing.assert_allclose(actions(checkpoint), nets[1000](X), atol=1e-5)
    np.testing.assert_allclose(actions(checkpoint.answering({"checkpoint": "900"})), nets[900](X), atol=1e-5)
    save(tmp_path, mlp(5, 8, 2).state_dict(), "actor_seed_1.pt")
    assert len(find(gather([tmp_path])).checkpoints) == 2


def test_nan_weights_are_named(tmp_path):
    net = mlp(5, 8, 2)
    net[2].bias[0] = np.nan
    with pytest.raises(BadInput, match=r"NaN.*2\.bias"):
        _ = load([save(tmp_path, net.state_dict())]).card
