"""Networks as people write them, each held to its own forward pass in torch or NumPy."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import joblib
import msgpack
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.policies.protocol import Setup, Streams
from tests import driving

X = 2 * torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
INPUTS, BOX, THREE = spaces.Box(-99, 99, (5,)), spaces.Box(-2, 2, (2,)), spaces.Discrete(3)
L = nn.Linear


class Net(nn.Module):
    """Its layers are made in the order given, as in an `__init__`."""

    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)


class Noisy(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        for part, shape in {"weight": (outputs, inputs), "bias": (outputs,)}.items():
            setattr(self, f"{part}_mu", nn.Parameter(torch.randn(shape) / (2 if part == "weight" else 20)))
            setattr(self, f"{part}_sigma", nn.Parameter(torch.rand(shape)))
            self.register_buffer(f"{part}_epsilon", torch.randn(shape))

    def forward(self, x):
        return F.linear(x, self.weight_mu, self.bias_mu)


class Agent:
    def __init__(self, **parts):
        vars(self).update(parts)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def trained(net):
    """With no layer as torch made it."""
    for name, tensor in net.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand_like(tensor) + 0.5 if "var" in name else torch.randn_like(tensor) / 2)
    return net.eval()


def fitted(net):
    optimiser, wanted = torch.optim.Adam(net.parameters(), 0.01), X[:, :2] * X[:, 2:4].sin() + 3
    with torch.enable_grad():
        for _ in range(150):
            optimiser.zero_grad()
            F.mse_loss(net(X), wanted).backward()
            optimiser.step()
    return net


def read(tmp_path, saved, name="model", **answers):
    torch.save(saved.state_dict() if isinstance(saved, nn.Module) else saved, tmp_path / name)
    return load([tmp_path / name], {key.replace("__", "."): value for key, value in answers.items()})


def actions(checkpoint, space, inputs=X, observations=INPUTS, **options):
    policy = checkpoint.build(Setup(observations, space, None, **options))
    return driving.first_actions(policy, np.asarray(inputs), len(inputs))


def same(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4)
    assert len(np.unique(np.asarray(expected))) > 1


@pytest.mark.parametrize("std_first", [False, True])
def test_separate_layers_for_the_mean_and_the_deviation(tmp_path, std_first):
    heads = {"mean_linear": L(8, 2), "log_std_linear": L(8, 2)}
    net = trained(Net(linear1=L(5, 8), linear2=L(8, 8), **dict(sorted(heads.items(), reverse=not std_first))))
    checkpoint = read(tmp_path, net, activation="relu", head="tanh")
    hidden = F.relu(net.linear2(F.relu(net.linear1(X))))
    same(actions(checkpoint, BOX), 2 * net.mean_linear(hidden).tanh())
    noise = net.log_std_linear(hidden).clamp(-20, 2).exp() * torch.tensor(Streams(range(len(X))).normal(2))
    same(actions(checkpoint, BOX, stochastic=True), 2 * (net.mean_linear(hidden) + noise).tanh())


def test_a_deviation_that_is_not_named_as_a_logarithm_is_asked_about_for_sampling(tmp_path):
    net = trained(Net(fc=L(5, 8), mu=L(8, 2), sigma=L(8, 2)))
    checkpoint, hidden = read(tmp_path, net, activation="tanh", head="linear"), net.fc(X).tanh()
    same(actions(checkpoint, BOX), net.mu(hidden).clamp(-2, 2))
    with pytest.raises(BadInput, match="--set spread="):
        actions(checkpoint, BOX, stochastic=True)
    noise = F.softplus(net.sigma(hidden)) * torch.tensor(Streams(range(len(X))).normal(2))
    found = actions(checkpoint.answering({"spread": "softplus"}), BOX, stochastic=True)
    same(found, (net.mu(hidden) + noise).clamp(-2, 2))


def test_the_file_s_own_action_scale(tmp_path):
    net = trained(Net(l1=L(5, 8), l2=L(8, 2), action_scale=torch.ones(2), action_bias=torch.ones(2)))
    expected = net.l2(F.relu(net.l1(X))).tanh() * net.action_scale + net.action_bias
    same(actions(read(tmp_path, net, activation="relu", head="tanh"), BOX), expected.clamp(-2, 2))


@pytest.mark.parametrize("prefix", ["", "action_"])
def test_a_scale_for_means_that_share_a_layer_with_their_deviations(tmp_path, prefix):
    scale, bias = torch.tensor([0.5, 1.5]), torch.tensor([0.1, -0.2])
    net = trained(Net(l1=L(5, 8), l2=L(8, 4)))
    saved = {**net.state_dict(), f"{prefix}scale": scale, f"{prefix}bias": bias}
    checkpoint = read(tmp_path, saved, activation="relu", head="tanh_gaussian")
    same(actions(checkpoint, BOX), net.l2(F.relu(net.l1(X)))[:, :2].tanh() * scale + bias)
    assert "beta" in next(one.choices for one in checkpoint.card.settings if one.key == "head")
    del saved[f"{prefix}bias"]
    asked = read(tmp_path, saved, "other", activation="relu", head="tanh_gaussian").card.open_settings()
    assert [one.key for one in asked] == ["unused_weights"] * (not prefix)


@pytest.mark.parametrize(("prefix", "size"), [("", 1), ("input.", 1), ("input.", 2)])
def test_a_scale_that_may_be_for_observations_is_not_taken_for_the_actions(tmp_path, prefix, size):
    net = trained(Net(l1=L(5, 8), l2=L(8, 2)))
    saved = {
        **net.state_dict(),
        f"{prefix}scale": torch.full([size], 0.1),
        f"{prefix}bias": torch.zeros(size),
    }
    checkpoint = read(tmp_path, saved, activation="relu", head="tanh")
    asked = [one.key for one in checkpoint.card.open_settings()]
    assert asked == ["unused_weights"] * (not prefix or size > 1)
    checkpoint = checkpoint.answering(dict.fromkeys(asked, "ignore"))
    same(actions(checkpoint, BOX), 2 * net.l2(F.relu(net.l1(X))).tanh())


@pytest.mark.parametrize(("size", "asked"), [(2, []), (5, ["unused_weights"])])
def test_a_covariance_of_the_actions_is_not_asked_about(tmp_path, size, asked):
    net = trained(Net(l1=L(5, 8), l2=L(8, 2), covariance=torch.eye(size)))
    card = read(tmp_path, net, activation="relu", head="linear").card
    assert [one.key for one in card.open_settings()] == asked


def test_a_list_of_arrays_with_two_outputs(tmp_path):
    net = trained(Net(a=L(5, 8), b=L(8, 8), value=L(8, 1), scores=L(8, 3)))
    (tmp_path / "weights.pkl").write_bytes(pickle.dumps([one.numpy().T for one in net.state_dict().values()]))
    checkpoint = load([tmp_path / "weights.pkl"], {"activation": "relu", "head": "argmax"})
    same(actions(checkpoint, THREE), net.scores(F.relu(net.b(F.relu(net.a(X))))).argmax(1))
    # Each of two streams may have a hidden layer of its own.
    streams = Net(a=L(5, 8), b=L(8, 8), c=L(8, 8), value=L(8, 1), scores=L(8, 3)).state_dict()
    (tmp_path / "streams.pkl").write_bytes(pickle.dumps([one.numpy().T for one in streams.values()]))
    with pytest.raises(BadInput):
        load([tmp_path / "streams.pkl"])


@pytest.mark.parametrize(("name", "is_likely"), [("ppo_actor.pth", True), ("actor.pth", False)])
def test_a_policy_gradient_s_means_may_be_unsquashed(tmp_path, name, is_likely):
    card = read(tmp_path, trained(Net(l1=L(5, 8), l2=L(8, 1))), name, activation="relu").card
    (head,) = (one for one in card.settings if one.key == "head")
    assert ("linear" in head.likely) == is_likely


@pytest.mark.parametrize(
    "names",
    [
        ("fc_value", "fc_adv", "value", "adv"),
        ("V1", "A1", "V2", "A2"),
        ("A1", "V1", "A2", "V2"),
        ("stateValue1", "advantage1", "stateValue2", "advantage2"),
        ("fc2", "fc3", "fc4", "fc5"),
    ],
)
def test_dueling(tmp_path, names):
    streams = [L(8, 6), L(8, 6), L(6, 1), L(6, 3)]
    net = trained(Net(fc1=L(5, 8), **dict(zip(names, streams, strict=True))))
    hidden = F.relu(net.fc1(X))
    value, advantage = (streams[index + 2](F.relu(streams[index](hidden))) for index in (0, 1))
    expected = (value + advantage - advantage.mean(1, keepdim=True)).argmax(1)
    same(actions(read(tmp_path, net, activation="relu", head="argmax"), THREE), expected)


def test_a_value_and_the_advantages_in_one_layer(tmp_path):
    net = trained(Net(l1=L(5, 8), l2=L(8, 4)))
    settings = read(tmp_path, net, "duel_dqn", activation="relu").card.settings
    assert "dueling" in next(one.likely for one in settings if one.key == "head")
    checkpoint = read(tmp_path, net, "duel_dqn", activation="relu", head="dueling")
    same(actions(checkpoint, THREE), net.l2(F.relu(net.l1(X)))[:, 1:].argmax(1))


def test_rainbow(tmp_path):
    net = Net(feature=L(5, 8), value1=Noisy(8, 8), value2=Noisy(8, 11), adv1=Noisy(8, 8), adv2=Noisy(8, 33))
    net.register_buffer("support", torch.linspace(0, 200, 11))
    hidden = F.relu(net.feature(X))
    value = net.value2(F.relu(net.value1(hidden))).view(-1, 1, 11)
    advantage = net.adv2(F.relu(net.adv1(hidden))).view(-1, 3, 11)
    expected = ((value + advantage - advantage.mean(1, keepdim=True)).softmax(2) @ net.support).argmax(1)
    same(actions(read(tmp_path, net, activation="relu", head="c51"), THREE), expected)


@pytest.mark.parametrize(
    ("head", "values"),
    [
        ("c51", lambda x: x.softmax(2) @ torch.linspace(-10, 10, 10)),
        ("quantiles", lambda x: x.mean(2)),
        ("quantile_rows", lambda x: x.view(-1, 10, 3).mean(1)),
    ],
)
def test_distributions_of_returns(tmp_path, head, values):
    net = trained(nn.Sequential(L(5, 8), nn.ReLU(), L(8, 30)))
    checkpoint = read(tmp_path, net, activation="relu", head=head, atoms="10")
    same(actions(checkpoint, THREE), values(net(X).view(-1, 3, 10)).argmax(1))


def test_branches(tmp_path):
    net = trained(Net(fc=L(5, 8), value_head=L(8, 1), adv_heads=nn.ModuleList([L(8, 5), L(8, 5)])))
    chosen = torch.stack([head(F.relu(net.fc(X))).argmax(1) for head in net.adv_heads], 1)
    checkpoint = read(tmp_path, net, activation="relu", network="adv_heads.N")
    same(actions(checkpoint.answering({"head": "bins"}), BOX), chosen - 2)
    same(actions(checkpoint.answering({"head": "argmax"}), spaces.MultiDiscrete([5, 5])), chosen)


def test_a_beta_distribution(tmp_path):
    net = trained(Net(l1=L(5, 8), alpha_head=L(8, 2), beta_head=L(8, 2)))
    alpha, beta = (F.softplus(head(net.l1(X).tanh())) + 1 for head in (net.alpha_head, net.beta_head))
    same(actions(read(tmp_path, net, activation="tanh", head="beta"), BOX), 4 * alpha / (alpha + beta) - 2)


@pytest.mark.parametrize(("head", "second"), [("threshold", torch.gt), ("threshold_first", torch.lt)])
def test_one_output_for_two_actions(tmp_path, head, second):
    net = L(5, 1)
    same(actions(read(tmp_path, net, head=head), spaces.Discrete(2)), second(net(X).sigmoid(), 0.5)[:, 0])


@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm1d])
@pytest.mark.parametrize(
    "order", ["fc1 bn1 fc2 bn2 mu", "fc1 fc2 bn1 bn2 mu", "fc1 fc2 mu bn1 bn2", "mu fc1 bn1 fc2 bn2"]
)
def test_norms_wherever_they_were_made(tmp_path, norm, order):
    parts = {"fc1": L(5, 8), "fc2": L(8, 8), "mu": L(8, 2), "bn1": norm(8), "bn2": norm(8)}
    net = trained(Net(**{name: parts[name] for name in order.split()}))
    expected = net.mu(F.relu(net.bn2(net.fc2(F.relu(net.bn1(net.fc1(X)))))))
    order = {"norm": "before"} if norm is nn.LayerNorm else {}
    same(actions(read(tmp_path, net, activation="relu", head="tanh", **order), BOX), 2 * expected.tanh())


def test_a_batch_norm_s_means_show_that_it_follows_the_relu(tmp_path):
    net = trained(Net(bn0=nn.BatchNorm1d(5), fc1=L(5, 8), bn1=nn.BatchNorm1d(8), fc2=L(8, 2)))
    net.bn1.running_mean.abs_()
    expected = net.fc2(net.bn1(F.relu(net.fc1(net.bn0(X)))))
    same(actions(read(tmp_path, net, activation="relu", head="linear"), BOX), expected.clamp(-2, 2))


def test_a_sequential_s_numbers_place_its_norms(tmp_path):
    net = nn.Sequential(
        nn.LayerNorm(5), L(5, 8), nn.LayerNorm(8), nn.ELU(), L(8, 8), nn.ELU(), nn.LayerNorm(8), L(8, 3)
    )
    same(actions(read(tmp_path, trained(net), activation="elu", head="argmax"), THREE), net(X).argmax(1))


def test_where_a_norm_s_place_is_in_doubt_it_is_asked(tmp_path):
    net = trained(nn.Sequential(L(5, 8), nn.Dropout(), nn.LayerNorm(8), nn.ReLU(), L(8, 2)))
    checkpoint = read(tmp_path, net, activation="relu", head="linear")
    assert [one.key for one in checkpoint.card.open_settings()] == ["norm"]
    same(actions(checkpoint.answering({"norm": "before"}), BOX), net(X).clamp(-2, 2))
    net = trained(Net(fc1=L(5, 8), fc2=L(8, 8), bn1=nn.BatchNorm1d(8), fc3=L(8, 2)))
    checkpoint = read(tmp_path, net, "other", activation="relu", head="linear")
    assert [one.key for one in checkpoint.card.open_settings()] == ["norms_by"]
    expected = net.fc3(F.relu(net.fc2(F.relu(net.bn1(net.fc1(X))))))
    same(actions(checkpoint.answering({"norms_by": "number"}), BOX), expected.clamp(-2, 2))


def test_plain_values_beside_the_weights_count_too(tmp_path):
    net, moments = trained(L(5, 2)), {"mean": [3.0] * 5, "var": [9.0] * 5}
    saved = {
        "model": net.state_dict(),
        "obs_rms": moments,
        "args": {"use_state_norm": False, "max_action": 1.5},
    }
    same(actions(read(tmp_path, saved, head="tanh"), BOX), 1.5 * net(X).tanh())
    saved = {"model": net.state_dict(), "obs_min": [0.0] * 5, "obs_max": [9.0] * 5}
    assert "also holds obs_min, obs_max" in read(tmp_path, saved, "other", head="tanh").card.blockers[0]


def test_layers_that_were_never_called(tmp_path):
    used = trained(Net(fc1=L(5, 32), fc3=L(32, 32), fc4=L(32, 3)))
    net = Net(
        fc1=used.fc1, bn=nn.BatchNorm1d(32), fc2=L(32, 32), ln=nn.LayerNorm(32), fc3=used.fc3, fc4=used.fc4
    )
    checkpoint = read(tmp_path, net, activation="relu", head="argmax")
    (skip,) = checkpoint.card.open_settings()
    assert (skip.key, skip.likely[0]) == ("skip", "fc2")
    expected = net.fc4(F.relu(net.fc3(F.relu(net.fc1(X))))).argmax(1)
    same(actions(checkpoint.answering({"skip": "fc2"}), THREE), expected)


def test_an_actor_beside_a_critic_of_the_same_widths(tmp_path):
    def tower():
        return nn.Sequential(L(5, 8), nn.Tanh(), L(8, 8), nn.Tanh())

    base = Net(actor=tower(), critic=tower(), critic_linear=L(8, 1))
    net = trained(Net(base=base, dist=Net(linear=L(8, 3))))
    checkpoint = read(tmp_path, net, activation="tanh", head="argmax", after__base__actor__2="same")
    same(actions(checkpoint, THREE), net.dist.linear(base.actor(X)).argmax(1))


@pytest.mark.parametrize("memory", [nn.LSTM, nn.GRUCell])
def test_memory_is_carried_from_step_to_step(tmp_path, memory):
    net = trained(Net(fc=L(5, 8), rnn=memory(8, 6), out=L(6, 2)))
    checkpoint = read(tmp_path, net, activation="relu", head="linear", after__rnn="none")
    policy = checkpoint.build(Setup(INPUTS, BOX, None))
    state, hidden = policy.start(Streams(range(50))), None
    for x in X.view(4, 50, 5):
        found, state = policy.act(x.numpy(), None, None, state)
        if memory is nn.LSTM:
            (features,), hidden = net.rnn(F.relu(net.fc(x))[None], hidden)
        else:
            features = hidden = net.rnn(F.relu(net.fc(x)), hidden)
        same(found, net.out(features).clamp(-2, 2))


def test_an_embedding_and_plain_indices(tmp_path):
    states, space = np.arange(20), spaces.Discrete(20)
    net = trained(Net(emb=nn.Embedding(20, 4), l1=L(4, 8), l2=L(8, 3)))
    expected = net.l2(F.relu(net.l1(net.emb(torch.tensor(states))))).argmax(1)
    checkpoint = read(tmp_path, net, activation="relu", head="argmax", after__emb="none")
    same(actions(checkpoint, THREE, states, space), expected)
    net = L(1, 2)
    checkpoint = read(tmp_path, net, head="linear", observations="numbers")
    same(actions(checkpoint, BOX, states, space), net(torch.arange(20.0)[:, None]).clamp(-2, 2))


def test_observations_scaled_by_their_bounds_and_stacked(tmp_path):
    net, space = trained(L(10, 2)), spaces.Box(-8, 12, (5,))
    checkpoint = read(tmp_path, net, head="linear", observations="centred", frames="2", padding="zeros")
    policy, scaled = checkpoint.build(Setup(space, BOX, None)), ((X - 2) / 10).view(2, 100, 5)
    state = policy.start(Streams(range(100)))
    for x, frames in zip(X.view(2, 100, 5), ([0 * scaled[0], scaled[0]], list(scaled)), strict=True):
        found, state = policy.act(x.numpy(), None, None, state)
        same(found, net(torch.cat(frames, 1)).clamp(-2, 2))


@pytest.mark.parametrize(
    ("side", "convolutions", "features", "answer"),
    [
        (
            84,
            lambda: [nn.Conv2d(4, 4, 8, 4), nn.ReLU(), nn.Conv2d(4, 4, 4, 2), nn.ReLU(), nn.Conv2d(4, 4, 3)],
            196,
            "84:4-2-1",
        ),
        (
            80,
            lambda: [nn.Conv2d(4, 4, 8, 4), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 4, 2)],
            256,
            "80:4-2",
        ),
        (42, lambda: [nn.Conv2d(4, 4, 3, 2, 1), nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1)], 484, "42:2-2:padded"),
    ],
)
def test_convolutions(tmp_path, side, convolutions, features, answer):
    net = trained(nn.Sequential(*convolutions(), nn.ReLU(), nn.Flatten(), L(features, 8), nn.ReLU(), L(8, 2)))
    net[-1].weight /= 1000
    checkpoint = read(tmp_path, net, activation="relu", head="linear", pixels="0-1")
    assert checkpoint.card.open_settings()[0].likely == (answer,)
    checkpoint = checkpoint.answering({"convolutions": answer})
    assert dict(checkpoint.card.preprocessing[0].args) == {"side": side, "frames": 4}
    pictures = torch.randint(256, (3, side, side, 4), dtype=torch.uint8)
    found = actions(checkpoint, BOX, pictures, spaces.Box(0, 255, (side, side, 4), np.uint8))
    same(found, net(pictures.permute(0, 3, 1, 2) / 255).clamp(-2, 2))


def test_convolutions_that_fit_no_usual_picture_are_refused(tmp_path):
    net = nn.Sequential(nn.Conv2d(4, 4, 8, 4), nn.ReLU(), nn.Flatten(), L(4 * 3 * 7, 3))
    with pytest.raises(BadInput, match=r"84 features on no picture.*--policy"):
        _ = read(tmp_path, net).card


def test_the_networks_in_a_pickled_agent(tmp_path):
    def network():
        return trained(
            Net(body=nn.Sequential(L(5, 8), nn.LeakyReLU(), nn.Dropout(), L(8, 8), nn.ELU()), q=L(8, 3))
        )

    local = network()
    agent = Agent(target=network(), local=local, optimizer=torch.optim.Adam(local.parameters()), gamma=0.99)
    agent.memory, agent.owner = Agent(data=np.zeros((100, 5))), agent
    (tmp_path / "agent").write_bytes(pickle.dumps(agent))
    same(actions(load([tmp_path / "agent"], {"head": "argmax"}), THREE), local.q(local.body(X)).argmax(1))


def test_a_running_filter_that_was_pickled_with_its_policy(tmp_path):
    net, mean, squares = trained(Net(fc=L(5, 8), action_mean=L(8, 2))), np.arange(5.0), np.full(5, 36.0)
    net.activation = torch.tanh
    moments = Agent(clip=1.5, rs=Agent(_n=10, _M=mean, _S=squares))
    (tmp_path / "ppo.p").write_bytes(pickle.dumps((net, Net(fc=L(5, 8), value_head=L(8, 1)), moments)))
    checkpoint = load([tmp_path / "ppo.p"], {"head": "linear"})
    assert checkpoint.card.open_settings()[0].likely == ("tanh",)
    expected = net.action_mean(net.fc(((X - torch.arange(5)) / 2).clamp(-1.5, 1.5)).tanh())
    same(actions(checkpoint.answering({"activation": "tanh"}), BOX), expected.clamp(-2, 2))


def test_welford_s_sums_beside_their_deviation(tmp_path):
    net, moments = (
        trained(Net(fc=L(5, 8), out=L(8, 2))),
        {"mean": torch.arange(5.0), "std": torch.full((5,), 2.0)},
    )
    torch.save(
        {"actor": net.state_dict(), "running_stat": moments | {"M2": torch.ones(5)}}, tmp_path / "a.pt"
    )
    checkpoint = load([tmp_path / "a.pt"], {"activation": "tanh", "head": "linear"})
    same(actions(checkpoint, BOX), net.out(net.fc((X - torch.arange(5)) / 2).tanh()).clamp(-2, 2))


COPIES = (("target_params", -1), ("params", 1))


@pytest.mark.parametrize("name", ["alone.pdparams", "state.ckpt"])
def test_what_paddle_saves(name):
    folder = Path(__file__).parents[1] / "data" / "paddle"
    expected = json.loads((folder / "outputs.json").read_text())
    checkpoint = load([folder / name], {"activation": "relu", "head": "tanh", "norm": "before"})
    assert checkpoint.card.framework == "PaddlePaddle"
    same(actions(checkpoint, BOX, expected["inputs"]), np.array(expected["outputs"]))


def test_flax_s_own_serialisation(tmp_path):
    a, b, c, d = (np.random.default_rng(0).normal(size=shape) for shape in ((5, 8), (8,), (8, 2), (2,)))

    def packed(array):
        return msgpack.ExtType(1, msgpack.packb([array.shape, array.dtype.name, array.tobytes()]))

    layers = {"Dense_0": {"bias": b, "kernel": a}, "Dense_1": {"bias": d, "kernel": c}}
    (tmp_path / "checkpoint_9").write_bytes(msgpack.packb({"params": layers, "step": 9}, default=packed))
    checkpoint = load([tmp_path / "checkpoint_9"], {"activation": "tanh", "head": "linear"})
    same(actions(checkpoint, BOX), (np.tanh(X.numpy() @ a + b) @ c + d).clip(-2, 2))


@pytest.mark.parametrize(
    "write",
    [
        lambda file, a, b, c, d: pickle.dump([a, b, c, d], file),
        lambda file, a, b, c, d: pickle.dump(
            {"W1": a.T, "b1": b[:, None], "W2": c.T, "b2": d[:, None]}, file
        ),
        lambda file, a, b, c, d: np.savez(file, w1=a, w2=c, b1=b, b2=d),
        lambda file, a, b, c, d: np.savez(
            file, **{"pi/fc/w:0": a, "pi/fc/b:0": b, "pi/out/w:0": c, "pi/out/b:0": d}
        ),
        lambda file, a, b, c, d: pickle.dump(
            {"params": {"Dense_1": {"bias": d, "kernel": c}, "Dense_0": {"bias": b, "kernel": a}}}, file
        ),
        lambda file, *own: np.savez(
            file, **{f"{name}.{at}": one * sign for name, sign in COPIES for at, one in enumerate(own)}
        ),
    ],
)
def test_bare_arrays(tmp_path, write):
    a, b, c, d = (np.random.default_rng(0).normal(size=shape) for shape in ((5, 8), (8,), (8, 2), (2,)))
    with (tmp_path / "weights.npz").open("wb") as file:
        write(file, a, b, c, d)
    checkpoint = load([tmp_path / "weights.npz"], {"activation": "tanh", "head": "linear"})
    same(actions(checkpoint, BOX), (np.tanh(X.numpy() @ a + b) @ c + d).clip(-2, 2))


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_square_matrix_lies_as_the_others_do(tmp_path, is_turned):
    net = trained(nn.Sequential(L(5, 8), nn.Tanh(), L(8, 8), nn.Tanh(), L(8, 2)))
    arrays = {}
    for at, layer in enumerate(net[::2]):
        arrays |= {f"l{at}/W": layer.weight.T if is_turned else layer.weight, f"l{at}/b": layer.bias}
    np.savez(tmp_path / "model.npz", **{key: one.detach().numpy() for key, one in arrays.items()})
    same(actions(load([tmp_path], {"activation": "tanh", "head": "linear"}), BOX), net(X).clamp(-2, 2))


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_lone_matrix_is_a_linear_policy_if_its_name_says_so(tmp_path, is_turned):
    matrix = np.random.default_rng(0).normal(size=(2, 5))
    for name in ("best_weights.npy", "scores.npy"):
        np.save(tmp_path / name, matrix.T if is_turned else matrix)
    same(actions(load([tmp_path], {"head": "linear"}), BOX), (X.numpy() @ matrix.T).clip(-2, 2))


def test_augmented_random_search(tmp_path):
    matrix, mean, deviation = np.random.default_rng(0).normal(size=(2, 5)), np.arange(5.0), np.full(5, 4.0)
    np.savez(tmp_path / "lin_policy_plus.npz", np.array([matrix, mean, deviation], object))
    expected = (X.numpy() - mean) / deviation @ matrix.T
    same(actions(load([tmp_path], {"head": "linear"}), BOX), expected.clip(-2, 2))


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_training_leaves_a_trace_of_the_activation(tmp_path, activation):
    net = nn.Sequential(L(5, 64), activation(), L(64, 64), activation(), L(64, 2))
    untrained = read(tmp_path, net).card.settings[1]
    assert untrained.likely == untrained.close == ("relu", "tanh")
    assert ("tanh" in read(tmp_path, fitted(net), "trained").card.settings[1].likely) == (
        activation is nn.Tanh
    )


@pytest.mark.parametrize("is_first", [True, False])
def test_training_suggests_that_a_layer_norm_comes_before_its_relu(tmp_path, is_first):
    parts = {
        "fc1": L(5, 64),
        "ln1": nn.LayerNorm(64),
        "fc2": L(64, 64),
        "ln2": nn.LayerNorm(64),
        "fc3": L(64, 2),
    }
    modules = list(parts.values())
    for at in (3, 1):
        modules.insert(at + is_first, nn.ReLU())
    fitted(nn.Sequential(*modules))
    settings = read(tmp_path, Net(**parts), activation="relu").card.settings
    (norm,) = (one for one in settings if one.key == "norm")
    assert (norm.value, norm.unlikely) == (None, ("after",) * is_first)


def test_a_prelu_acts_where_its_sequential_has_it(tmp_path):
    net = trained(nn.Sequential(L(5, 8), nn.PReLU(8), L(8, 8), nn.PReLU(), L(8, 2)))
    checkpoint = read(tmp_path, net, head="linear")
    np.testing.assert_allclose(actions(checkpoint, BOX), net(X).clamp(-2, 2), atol=1e-5)


def test_a_prelu_that_layers_share_is_asked_about(tmp_path):
    net = trained(Net(fc1=L(5, 8), fc2=L(8, 6), act=nn.PReLU(), out=L(6, 2)))
    checkpoint = read(tmp_path, net, head="linear")
    answers = {one.key: one.likely[0] for one in checkpoint.card.open_settings()}
    assert answers == {"after.fc1": "prelu", "after.fc2": "prelu"}
    expected = net.out(net.act(net.fc2(net.act(net.fc1(X))))).clamp(-2, 2)
    np.testing.assert_allclose(actions(checkpoint.answering(answers), BOX), expected, atol=1e-5)


@pytest.mark.parametrize("is_packed", [False, True], ids=["by joblib", "in a DQN's pickle"])
def test_the_variables_of_openai_baselines(tmp_path, is_packed):
    net = trained(nn.Sequential(L(5, 8), nn.Tanh(), L(8, 3)))
    scopes = {"deepq/q_func": net, "deepq/target_q_func": trained(nn.Sequential(L(5, 8), nn.Tanh(), L(8, 3)))}
    variables = {
        f"{scope}/{layer}/{part}:0": tensor.numpy().T
        for scope, one in scopes.items()
        for layer, own in (("fully_connected", one[0]), ("fully_connected_1", one[2]))
        for part, tensor in (("weights", own.weight.data), ("biases", own.bias.data))
    }
    joblib.dump(variables, path := tmp_path / "model")
    if is_packed:
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            archive.write(path, "model")
        path.write_bytes(pickle.dumps((stream.getvalue(), {"q_func": print, "num_actions": 3})))
    same(actions(load([path], {"activation": "tanh", "head": "argmax"}), THREE), net(X).argmax(1))


def test_a_dqn_of_openai_baselines_with_a_layer_norm_and_noisy_copies(tmp_path):
    net = trained(nn.Sequential(L(5, 8), nn.LayerNorm(8), nn.ReLU(), L(8, 3)))
    net[3].bias -= net(X).mean(0)
    names = [
        f"{layer}/{part}"
        for layer in ("fully_connected", "fully_connected_1")
        for part in ("weights", "biases")
    ]
    names[2:2] = ["LayerNorm/gamma", "LayerNorm/beta"]
    variables = {"deepq/cond_4/Variable": np.zeros(())} | {
        f"deepq/{scope}/{name}": tensor.numpy().T * factor
        for scope, factor in (("adaptive_q_func", -1), ("q_func", 1))
        for name, tensor in zip(names, net.state_dict().values(), strict=True)
    }
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("model", pickle.dumps(variables))
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps((stream.getvalue(), {"q_func": print})))
    checkpoint = load([path], {"activation": "relu", "head": "argmax", "norm": "before"})
    same(actions(checkpoint, THREE), net(X).argmax(1))


def test_a_third_variant_is_no_critic(tmp_path):
    for letter in "abc":
        torch.save(
            nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2)).state_dict(), tmp_path / f"model_{letter}.pt"
        )
    assert len(find(gather([tmp_path])).checkpoints) == 3


def test_a_critic_that_is_told_from_its_actor_by_one_letter(tmp_path):
    random = np.random.default_rng(0)
    for role, outputs in (("a", 2), ("c", 1)):
        for name, shape in {"W1": (3, 5), "b1": (5,), "W2": (5, outputs), "b2": (outputs,)}.items():
            np.save(tmp_path / f"{name}_{role}.npy", random.normal(size=shape))
    np.save(tmp_path / "rms_mean.npy", np.ones(3))
    np.save(tmp_path / "rms_var.npy", np.ones(3))
    for path in (tmp_path, tmp_path / "W1_a.npy"):
        card = load([path], {"activation": "tanh", "head": "linear"}).card
        assert card.actions.width == 2 and not card.blockers and "rms_mean.npy" in card.normalisation


@pytest.mark.parametrize(("trained_columns", "expected"), [(27, "zero"), (111, "real"), (0, "real")])
def test_an_ant_that_never_felt_its_contacts_is_shown_none(tmp_path, trained_columns, expected):
    net = nn.Sequential(L(111, 256), nn.ReLU(), L(256, 8))
    net[0].weight[:, [at for at in range(trained_columns) if not 27 <= at < 33]] *= 3
    card = read(tmp_path, net, activation="relu", head="tanh").card
    assert [one.value for one in card.settings if one.key == "contact_forces"] == [expected]
    assert [one.name for one in card.preprocessing] == ["zero_contact_forces"] * (expected == "zero")
