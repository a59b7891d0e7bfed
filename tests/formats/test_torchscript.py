import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.formats.torchscript import FORMAT
from rollscope.policies.protocol import Setup, Streams

pytestmark = pytest.mark.filterwarnings("ignore")
X = 2 * torch.randn(7, 5, generator=torch.Generator().manual_seed(0))
PICTURES = torch.randint(256, (3, 3, 42, 42), generator=torch.Generator().manual_seed(0)).float()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def save(folder, module, how="script", example=X[:1], name="policy"):
    module = module.eval().requires_grad_(False)
    if how == "pickle":
        torch.save(module, folder / name)
        return folder / name
    program = (
        torch.jit.script(module) if how == "script" else torch.jit.trace(module, example, check_trace=False)
    )
    torch.jit.save(torch.jit.freeze(program) if how == "freeze" else program, folder / name)
    return folder / name


def play(path, *steps, space=None, device="cpu", **answers):
    """The actions at each step, for a batch of episodes."""
    checkpoint = load([path], answers)
    assert checkpoint.format == "torchscript"
    steps = [np.moveaxis(x.numpy(), 1, -1) for x in steps]
    actions = checkpoint.card.actions
    space = space or (spaces.Box(-np.inf, np.inf, actions.sizes) if actions else spaces.Discrete(2))
    policy = checkpoint.build(Setup(spaces.Box(-999, 999, steps[0].shape[1:]), space, None, device))
    state = policy.start(Streams(range(len(steps[0]))))
    return np.array([policy.act(x, None, None, state)[0] for x in steps])


def one_by_one(module, inputs):
    return np.array([module(x[None].clone()).numpy().ravel() for x in inputs])


def trained(norm):
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return norm


def every_activation():
    activations = [
        nn.ReLU(inplace=True), nn.Tanh(), nn.ELU(0.7), nn.LeakyReLU(0.3), nn.SiLU(), nn.GELU(), nn.SELU(),
        nn.GELU("tanh"), nn.CELU(2.0), nn.Mish(), nn.Softplus(2.0), nn.Softsign(), nn.PReLU(5),
        nn.Hardtanh(-0.2, 3.0), nn.Hardswish(), nn.ReLU6(), nn.Dropout(), nn.LayerNorm(5),
        trained(nn.BatchNorm1d(5)), nn.LogSoftmax(1),
    ]  # fmt: skip
    layers = [nn.Linear(5, 5) for _ in activations]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, 1.4)
    return nn.Sequential(*map(nn.Sequential, layers, activations), nn.Linear(5, 2, bias=False))


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 4, 5, stride=2, padding=1), trained(nn.BatchNorm2d(4)), nn.ReLU(), nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(4, 4, (2, 3), padding="same"), nn.GroupNorm(2, 4), nn.AvgPool2d(2, 1, 1, False, False),
        nn.Flatten(), nn.Linear(4 * 11 * 11, 3),
    )  # fmt: skip


@pytest.mark.parametrize("how", ["script", "trace", "freeze", "pickle"])
def test_standard_modules(tmp_path, how):
    net = every_activation()
    path = save(tmp_path, net, how)
    assert np.ptp(net(X).numpy(), axis=0).min() > 0.02
    for device in ("cpu", "cpu:0"):
        np.testing.assert_allclose(play(path, X, head="linear", device=device)[0], net(X), atol=1e-4)


@pytest.mark.parametrize("how", ["script", "trace", "pickle"])
def test_convolutions(tmp_path, how):
    net = convolutions()
    actions = play(save(tmp_path, net, how, PICTURES[:1]), PICTURES, head="linear", pixels="0-255")
    np.testing.assert_allclose(actions[0], net(PICTURES), atol=1e-4)


class Pixels(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d((3, 2)), nn.Flatten(), nn.Linear(12, 2)
        )

    def forward(self, x):
        return self.layers(x.permute(0, 3, 1, 2) / 255.0)


def test_a_picture_of_any_size_is_asked_for(tmp_path):
    net = Pixels()
    path = save(tmp_path, net)
    assert "3x84x84" in load([path]).card.open_settings()[0].likely
    actions = play(path, PICTURES, head="linear", input="3x42x42")
    np.testing.assert_allclose(actions[0], net(PICTURES.permute(0, 2, 3, 1)), atol=1e-5)


class Wired(nn.Module):
    """It means one observation at a time, and changes a view in place."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.rand(5))
        self.register_buffer("order", torch.tensor([3, 0, 4, 1, 1]))
        self.left, self.right, self.value = nn.Linear(2, 4), nn.Linear(3, 4), nn.Linear(8, 1)
        self.weight = nn.Parameter(torch.randn(8, 3))

    def forward(self, x, deterministic: bool = True):
        x = ((x - self.mean) / (self.mean + 1).sqrt()).clamp(-2, 2)
        x[:, 1:3] *= 2
        x = (x[:, self.order] + torch.arange(5)).flip([1]).roll(2, 1) / x.std(dim=1, keepdim=True)
        x[:, self.order[:2]] = -x[:, :2]
        parts = [functional.relu(self.left(x[:, :2])), self.right(x[:, 2:])]
        hidden = functional.normalize(torch.cat(parts, dim=-1).view(1, -1))
        for _ in range(2):
            hidden = hidden + torch.where(hidden > 0, hidden, 1 - hidden.exp())
        advantage = hidden @ self.weight
        if not deterministic:
            advantage = advantage + torch.randn_like(advantage)
        return 2 * torch.tanh(self.value(hidden) + advantage - advantage.mean())


@pytest.mark.parametrize("how", ["script", "trace"])
def test_each_episode_is_computed_alone(tmp_path, how):
    net = Wired()
    path = save(tmp_path, net, how)
    np.testing.assert_allclose(play(path, X)[0], one_by_one(net, X), atol=1e-5)
    assert load([path]).card.normalisation == "inside the network"


def test_a_network_without_a_batch_axis(tmp_path):
    net = nn.Sequential(nn.Linear(5, 3), nn.Softmax(dim=0))
    actions = play(save(tmp_path, net, "pickle"), X, space=spaces.Discrete(3))
    assert actions[0].tolist() == [net(x).argmax().item() for x in X]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru, self.head = nn.LSTM(5, 4, 2), nn.GRU(4, 3, batch_first=True), nn.Linear(3, 2)
        for name, shape in (("hidden", (2, 1, 4)), ("cell", (2, 1, 4)), ("last", (1, 1, 3))):
            self.register_buffer(name, torch.ones(shape))

    def forward(self, x):
        x, (hidden, cell) = self.lstm(x.unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = hidden
        self.cell[:] = cell
        x, last = self.gru(x, self.last)
        self.last = last
        return self.head(x.squeeze(0))

    @torch.jit.export
    def reset(self):
        self.hidden[:] = 0.0
        self.cell.zero_()
        self.last = torch.zeros_like(self.last)


def test_buffers_are_each_episodes_memory(tmp_path):
    net, steps = Recurrent(), [X, X.flip(0), -X]
    actions = play(save(tmp_path, net), *steps, head="linear")
    for episode in range(len(X)):
        net.reset()
        np.testing.assert_allclose(
            actions[:, episode], one_by_one(net, [x[episode] for x in steps]), atol=1e-5
        )


class Several(nn.Module):
    def __init__(self, kind: str):
        super().__init__()
        self.kind, self.first, self.second, self.value = (
            kind,
            nn.Linear(5, 3),
            nn.Linear(5, 3),
            nn.Linear(5, 1),
        )

    def forward(self, x):
        first = self.first(x)
        if self.kind == "critic":
            return first.softmax(-1), self.value(x).erf()
        if self.kind == "sample":
            return first + torch.randn_like(first), self.value(x)
        if self.kind == "branch":
            return (first if x.sum() > 0 else -first), self.value(x)
        return first, self.second(x)


def test_the_output_that_acts(tmp_path):
    net = Several("critic")
    assert play(save(tmp_path, net), X, space=spaces.Discrete(3))[0].tolist() == net(X)[0].argmax(1).tolist()
    net = Several("two")
    path = save(tmp_path, net, name="two")
    assert [(one.key, one.likely) for one in load([path]).card.open_settings()] == [("output", ("0", "1"))]
    np.testing.assert_allclose(play(path, X, output="1", head="linear")[0], net(X)[1], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "cause"), [("sample", "the operation randn_like"), ("branch", "a condition")]
)
def test_what_is_not_translated_is_named(tmp_path, kind, cause):
    with pytest.raises(BadInput, match=f"{cause}.*--policy"):
        play(save(tmp_path, Several(kind)), X)


class Exported(nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


@pytest.mark.parametrize(
    ("env", "algorithm"), [("CartPole-v1", "PPO"), ("Pendulum-v1", "PPO"), ("Pendulum-v1", "SAC")]
)
def test_the_recipe_of_stable_baselines3(tmp_path, env, algorithm):
    import stable_baselines3

    env = gym.make(env)
    model = getattr(stable_baselines3, algorithm)("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0)
    x = X[:, : env.observation_space.shape[0]]
    traced = torch.jit.trace(Exported(model.policy if algorithm == "PPO" else model.actor).eval(), x[:1])
    torch.jit.save(torch.jit.optimize_for_inference(torch.jit.freeze(traced)), tmp_path / "traced.pt")
    expected = model.predict(x.numpy(), deterministic=True)[0]
    np.testing.assert_allclose(
        play(tmp_path / "traced.pt", x, space=env.action_space)[0], expected, atol=1e-5
    )


def test_a_traced_function_with_its_weights_as_constants(tmp_path):
    nets = [nn.Linear(5, 4).requires_grad_(False) for _ in range(2)]

    def best(x):
        x = x - torch.tensor(np.arange(5), dtype=torch.float32) * torch.linspace(0, 1, 5)
        return torch.cat([net(x).view(1, x.shape[0], 4) for net in nets]).mean(dim=0).argmax(dim=1)

    torch.jit.trace(best, X[:1]).save(str(tmp_path / "policy.pt"))
    assert play(tmp_path / "policy.pt", X, space=spaces.Discrete(4))[0].tolist() == best(X).tolist()


def test_several_choices_at_once(tmp_path):
    net = nn.Linear(5, 6).requires_grad_(False)

    def best(x):
        return net(x).view(-1, 2, 3).argmax(-1)

    torch.jit.trace(best, X[:1]).save(str(tmp_path / "policy.pt"))
    assert play(tmp_path / "policy.pt", X, space=spaces.MultiDiscrete([3, 3]))[0].tolist() == best(X).tolist()


def test_only_standard_modules_are_claimed_and_a_critic_is_no_checkpoint(tmp_path):
    save(tmp_path, nn.Sequential(nn.Linear(5, 2)), "pickle", name="actor.pt")
    save(tmp_path, nn.Sequential(nn.Linear(5, 1)), "pickle", name="critic.pt")
    assert load([tmp_path]).path.endswith("actor.pt")
    own = save(tmp_path, nn.Sequential(nn.Linear(5, 5), Wired()), "pickle")
    assert FORMAT.find(gather([own])) == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return __import__('pathlib').Path({marker!r}).touch()", "__import__"),
        ("return torch.save(input, {marker!r})", "the operation save"),
        ("return ops.custom.launch(input)", "ops.custom.launch"),
        ("import os", "Import"),
        ("while True:\n      pass", "steps"),
        ("return (self).forward(input)", "calls inside one another"),
        ("return torch.add(input, torch.zeros([100000, 100000]))", "numbers in a tensor"),
        ("return torch.__contains__(range(10000000000), -1)", "entries"),
        ("a = 3\n    while True:\n      a = torch.mul(a, a)", "bits"),
        ("a = [1]\n    while True:\n      a = torch.add(a, a)", "entries"),
    ],
)
def test_code_is_never_run_and_has_limits(tmp_path, body, cause):
    marker, changed = tmp_path / "marker", tmp_path / "changed.pt"
    with zipfile.ZipFile(save(tmp_path, nn.Linear(5, 2))) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            code = body.format(marker=str(marker)).encode()
            new.writestr(name, old.read(name).replace(b"return torch.linear(input, weight, bias)", code))
    with pytest.raises(BadInput, match=f"{cause}.*--policy"):
        load([changed]).require_ready()
    assert not marker.exists()
