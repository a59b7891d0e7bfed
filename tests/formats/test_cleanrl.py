"""The networks here have the layers and names of CleanRL's scripts, and torch gives the expected actions."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rollscope.checkpoints.checkpoint import find, load
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.policies.protocol import Setup, Streams
from tests import driving

X = 3 * torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
DISCRETE = spaces.Discrete(3)
BOX = spaces.Box(np.float32([-2, 0]), np.float32([2, 1]))
SCALING = {"action_scale": torch.tensor([2.0, 0.5]), "action_bias": torch.tensor([0.0, 0.5])}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stack(activation, *sizes):
    layers = [part for layer in map(nn.Linear, sizes, sizes[1:]) for part in (layer, activation())]
    for layer in layers[::2]:
        nn.init.orthogonal_(layer.weight)
    return nn.Sequential(*layers[:-1])


def convolutions():
    return [
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3, 1)),
        *(nn.ReLU(), nn.Flatten()),
    ]


def state(**parts):
    modules = nn.ModuleDict({name: part for name, part in parts.items() if isinstance(part, nn.Module)})
    return {name: part for name, part in parts.items() if name not in modules} | modules.state_dict()


def save(tmp_path, saved, script="exp", env="Task-v0"):
    folder = tmp_path / "runs" / f"{env}__{script}__1__1700000000"
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(saved, folder / f"{script}.cleanrl_model")
    return folder


def build(checkpoint, space, **options):
    return checkpoint.build(Setup(spaces.Box(-99, 99, (4,)), space, None, **options))


def actions(checkpoint, space, x=X, **options):
    return driving.first_actions(build(checkpoint, space, **options), x.numpy(), len(x))


def continuous_ppo(**more):
    mean = stack(nn.Tanh, 4, 64, 64, 2).requires_grad_(False)
    log_std = torch.tensor([[-1.0, -3.0]])
    return mean, state(critic=stack(nn.Tanh, 4, 64, 64, 1), actor_mean=mean, actor_logstd=log_std, **more)


def test_discrete_ppo(tmp_path):
    actor = stack(nn.Tanh, 4, 64, 64, 3)
    checkpoint = load(
        [save(tmp_path, state(critic=stack(nn.Tanh, 4, 64, 64, 1), actor=actor), env="Acrobot-v1")]
    )
    card = checkpoint.card
    assert (card.algorithm, card.env.id, card.env.guessed, card.warnings) == ("PPO", "Acrobot-v1", False, ())
    np.testing.assert_array_equal(actions(checkpoint, DISCRETE), actor(X).argmax(1))
    drawn = actions(checkpoint, DISCRETE, X[:1].repeat(3000, 1), stochastic=True)
    np.testing.assert_allclose(np.bincount(drawn) / 3000, actor(X[0]).softmax(0).detach(), atol=0.03)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_continuous_ppo_plays_without_its_statistics_only_when_told_to(tmp_path, device):
    mean, saved = continuous_ppo()
    with pytest.raises(BadInput, match="does not save the statistics"):
        actions(load([save(tmp_path, saved)]), BOX)
    checkpoint = load([save(tmp_path, saved)], {"normalisation": "none"})
    assert [warning.code for warning in checkpoint.card.warnings] == ["normalisation-not-saved"]
    np.testing.assert_allclose(
        actions(checkpoint, BOX, device=device), mean(X).numpy().clip(BOX.low, BOX.high), atol=1e-5
    )
    drawn = actions(checkpoint, spaces.Box(-9, 9, (2,)), X[:1].repeat(3000, 1), stochastic=True)
    np.testing.assert_allclose(drawn.std(0), np.exp([-1, -3]), rtol=0.05)


def test_continuous_ppo_with_statistics_added_by_the_user(tmp_path):
    mean, saved = continuous_ppo(obs_mean=torch.arange(4.0), obs_var=torch.tensor([0.01, 1, 4, 9]))
    checkpoint = load([save(tmp_path, saved)])
    expected = mean(((X - torch.arange(4)) / torch.tensor([0.1, 1, 2, 3])).clamp(-10, 10))
    assert checkpoint.card.warnings == ()
    np.testing.assert_allclose(actions(checkpoint, BOX), expected.numpy().clip(BOX.low, BOX.high), atol=1e-5)


def test_running_statistics_equal_gymnasiums_wrapper(tmp_path):
    mean, saved = continuous_ppo()
    policy = build(load([save(tmp_path, saved)], {"normalisation": "running"}), spaces.Box(-9, 9, (2,)))
    wrapper, memory = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), policy.start(Streams([0]))
    for row in X.numpy():
        found, memory = policy.act(row[None], None, None, memory)
        expected = mean(torch.tensor(wrapper.observation(row)).clamp(-10, 10))
        np.testing.assert_allclose(found[0], expected, atol=1e-4)


def test_dqn_is_greedy_or_explores_as_its_evaluation_does(tmp_path):
    network = stack(nn.ReLU, 4, 120, 84, 3)
    checkpoint = load([save(tmp_path, state(network=network))])
    np.testing.assert_array_equal(actions(checkpoint, DISCRETE), network(X).argmax(1))
    drawn = actions(checkpoint, DISCRETE, X[:1].repeat(4000, 1), stochastic=True)
    assert (drawn != network(X[0]).argmax().item()).mean() == pytest.approx(0.05 * 2 / 3, abs=0.01)


def test_c51_names_its_environment(tmp_path):
    network, atoms = stack(nn.ReLU, 4, 120, 84, 3 * 11), torch.linspace(-5, 5, 11)
    saved = {"model_weights": state(atoms=atoms, network=network), "args": {"env_id": "MountainCar-v0"}}
    torch.save(saved, tmp_path / "renamed")
    checkpoint = load([tmp_path / "renamed"])
    assert (checkpoint.card.algorithm, checkpoint.card.env.id) == ("C51", "MountainCar-v0")
    expected = (network(X).view(-1, 3, 11).softmax(2) * atoms).sum(2).argmax(1)
    np.testing.assert_array_equal(actions(checkpoint, DISCRETE), expected)


@pytest.mark.parametrize(("critics", "algorithm"), [(2, "TD3"), (1, "DDPG")])
def test_td3_and_ddpg(tmp_path, critics, algorithm):
    net, q = stack(nn.ReLU, 4, 32, 32, 2).requires_grad_(False), stack(nn.ReLU, 6, 32, 32, 1)
    actor = state(fc1=net[0], fc2=net[2], fc_mu=net[4], **SCALING)
    checkpoint = load([save(tmp_path, (actor, *[state(fc1=q[0], fc2=q[2], fc3=q[4])] * critics))])
    assert checkpoint.card.algorithm == algorithm
    expected = net(X).tanh() * SCALING["action_scale"] + SCALING["action_bias"]
    np.testing.assert_allclose(actions(checkpoint, BOX), expected, atol=1e-5)
    drawn = actions(checkpoint, BOX, torch.zeros(3000, 4), stochastic=True)
    np.testing.assert_allclose(drawn.std(0), [0.2, 0.05], rtol=0.05)


@pytest.mark.parametrize("stochastic", [False, True])
def test_sac(tmp_path, stochastic):
    net, spread = stack(nn.ReLU, 4, 32, 32, 2), nn.Linear(32, 2)
    saved = state(fc1=net[0], fc2=net[2], fc_mean=net[4], fc_logstd=spread, **SCALING)
    torch.save({"actor": {f"_orig_mod.{key}": value for key, value in saved.items()}}, tmp_path / "sac.pt")
    std = (-5 + 3.5 * (spread(net[:4](X)).tanh() + 1)).exp()
    noise = torch.tensor(Streams(range(len(X))).normal(2)) * stochastic
    expected = (net(X) + std * noise).tanh() * SCALING["action_scale"] + SCALING["action_bias"]
    found = actions(load([tmp_path / "sac.pt"], {"activation": "relu"}), BOX, stochastic=stochastic)
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)


def atari_agent(script):
    trunk, hidden, last = convolutions(), nn.Linear(3136, 512), nn.Linear(512, 6)
    whole = nn.Sequential(*trunk, hidden, nn.ReLU(), last)
    for layer in (*trunk[:5:2], hidden, last):
        nn.init.kaiming_normal_(layer.weight)
    return whole, {
        "dqn": state(network=whole),
        "ppo": state(network=whole[:-1], actor=last, critic=nn.Linear(512, 1)),
        "sac": state(conv=nn.Sequential(*trunk[:5]), fc1=hidden, fc_logits=last),
    }[script]


@pytest.mark.parametrize("script", ["dqn", "ppo", "sac"])
def test_atari_agents_see_the_last_four_frames(tmp_path, script):
    whole, saved = atari_agent(script)
    checkpoint = load([save(tmp_path, saved)])
    assert (checkpoint.card.algorithm, checkpoint.card.observations) == (
        script.upper(),
        Layout.box(84, 84, 1),
    )
    policy = build(checkpoint, spaces.Discrete(6))
    frames = (torch.rand(6, 8, 84, 84) < 0.05).to(torch.uint8) * 255
    memory, seen = policy.start(Streams(range(8))), set()
    for step, frame in enumerate(frames):
        found, memory = policy.act(frame[..., None].numpy(), None, None, memory)
        recent = torch.stack([frames[max(0, step - back)] for back in (3, 2, 1, 0)], 1)
        np.testing.assert_array_equal(found, whole(recent / 255).argmax(1))
        seen.update(found)
    assert len(seen) > 1


def test_an_atari_agent_plays_its_game(tmp_path, cache):
    checkpoint = load([save(tmp_path, atari_agent("dqn")[1], "dqn_atari", "PongNoFrameskip-v4")])
    (episode,) = driving.episodes(checkpoint, driving.env_spec(checkpoint), cache, 1, horizon=8)
    assert (episode.error, len(episode.rewards)) == (None, 8)


@pytest.mark.parametrize(
    ("script", "env", "expected"),
    [("dqn_atari", "ALE/Pong-v5", "ALE/Pong-v5"), ("ppo_atari_envpool", "Pong-v5", "PongNoFrameskip-v4")],
)
def test_ids_in_folder_names(tmp_path, script, env, expected):
    assert load([save(tmp_path, state(network=stack(nn.ReLU, 4, 3)), script, env)]).card.env.id == expected


def test_a_folder_of_runs_keeps_each_runs_events(tmp_path):
    for env in ("CartPole-v1", "Acrobot-v1"):
        (
            save(tmp_path, state(network=stack(nn.ReLU, 4, 8, 2)), env=env) / "events.out.tfevents.1.host"
        ).touch()
    found = find(gather([tmp_path / "runs"])).checkpoints
    assert [(one.card.env.id, len(one.bundle)) for one in found] == [("Acrobot-v1", 2), ("CartPole-v1", 2)]


def test_common_layer_names_alone_are_a_guess_or_a_plain_mlp(tmp_path):
    folder = tmp_path / "CartPole-v1-dqn-seed1"
    folder.mkdir()
    torch.save(state(network=stack(nn.ReLU, 4, 120, 84, 2)), folder / "q_network.pth")
    card = load([folder]).card
    assert ([warning.code for warning in card.warnings], card.env.id) == (["format-guessed"], "CartPole-v1")
    torch.save(state(network=stack(nn.Tanh, 4, 32, 32, 2)), tmp_path / "mine.pt")
    assert load([tmp_path / "mine.pt"]).format == "mlp"


def test_a_changed_network_is_read_as_one_s_own_and_a_jax_model_is_refused(tmp_path):
    network = nn.Sequential(nn.Linear(4, 120), nn.LayerNorm(120), nn.ReLU(), nn.Linear(120, 2))
    assert load([save(tmp_path, state(network=network))]).format == "mlp"
    changed = state(actor_mean=network) | {"actor_logstd": torch.zeros(1, 2)}
    assert "which normalises observations" in load([save(tmp_path, changed)]).card.needs[0].message
    (tmp_path / "dqn_jax.cleanrl_model").write_bytes(b"\x81\xa6params\x83\xa7Dense_0")
    with pytest.raises(BadInput, match="JAX"):
        load([tmp_path / "dqn_jax.cleanrl_model"])


@pytest.mark.parametrize("key", ["actor_logstd", "actor_mean.2.bias", "obs_var"])
def test_a_tensor_of_the_wrong_size_is_refused_before_the_run(tmp_path, key):
    _, saved = continuous_ppo(obs_mean=torch.zeros(4), obs_var=torch.ones(4))
    with pytest.raises(BadInput, match=f"not the network of CleanRL's PPO|also holds {key}|no variance"):
        load(
            [save(tmp_path, saved | {key: torch.ones(5)})], {"activation": "tanh", "head": "linear"}
        ).require_ready()
