"""Models in a project that is laid out as Spinning Up, against the same classes in torch."""

import pickle
import sys
from functools import partial
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.policies.protocol import Setup
from tests.driving import first_actions

CORE = """
import torch
from torch import nn
from torch.distributions import Categorical, Normal

def chain(widths, activation):
    parts = []
    for place in range(len(widths) - 1):
        after = activation if place < len(widths) - 2 else nn.Identity
        parts += [nn.Linear(widths[place], widths[place + 1]), after()]
    return nn.Sequential(*parts)

class Chooser(nn.Module):
    def __init__(self, widths, activation):
        super().__init__()
        self.logits_net = chain(widths, activation)

    def _distribution(self, obs):
        return Categorical(logits=self.logits_net(obs))

class Steerer(nn.Module):
    def __init__(self, widths, activation):
        super().__init__()
        self.log_std = nn.Parameter(torch.zeros(1))
        self.mu_net = chain(widths, activation)

    def _distribution(self, obs):
        return Normal(self.mu_net(obs), self.log_std.exp())

class MLPActorCritic(nn.Module):
    def __init__(self, inputs, outputs, is_box, activation):
        super().__init__()
        if is_box:
            self.pi = Steerer([inputs, 8, 8, outputs], activation)
        else:
            self.pi = Chooser([inputs, 8, 8, outputs], activation)
        self.v = chain([inputs, 8, 1], activation)

    def step(self, obs):
        return self.pi._distribution(obs).sample().numpy()
"""
TRAIN = """
import core

def train(env, logger, actor_critic=core.MLPActorCritic, **options):
    ac = actor_critic(**options)
    logger.setup_pytorch_saver(ac)
    o = env.reset()
    while True:
        a = ac.step(torch.as_tensor(o))
        o, r, d, _ = env.step(a)
"""


def save(folder, env, activation=nn.Tanh):
    core = ModuleType("core")
    exec(CORE, vars(core))
    torch.manual_seed(0)
    is_box = bool(env.action_space.shape)
    model = core.MLPActorCritic(env.observation_space.shape[0], 2 - is_box, is_box, activation)
    for weight in model.parameters():
        weight.data *= 4
    path = folder / "data/run/pyt_save/model.pt"
    path.parent.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "core", core)
        torch.save(model, path)
    (folder / "data/run/vars.pkl").write_bytes(pickle.dumps({"env": env}))
    for name, text in {"core.py": CORE, "ppo.py": TRAIN, "README.md": ""}.items():
        (folder / name).write_text(text)
    return path, model


@pytest.fixture
def project(tmp_path):
    return partial(save, tmp_path)


@pytest.mark.parametrize(("task", "activation"), [("CartPole-v1", nn.Tanh), ("Pendulum-v1", nn.ReLU)])
def test_an_untrained_model_needs_no_trial(project, tmp_path, task, activation):
    path, model = project(env := gym.make(task), activation)
    seen = 3 * torch.randn(40, *env.observation_space.shape)
    expected = model.pi._distribution(seen).mode.detach().numpy()
    for given in (path, tmp_path):
        policy = load([given]).build(Setup(env.observation_space, env.action_space, tmp_path))
        np.testing.assert_allclose(first_actions(policy, seen.numpy(), 40), expected, atol=1e-3)
    assert len(np.unique(expected)) > 1


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("core.py", "self.mu_net(obs)", "self.mu_net(obs / 10)"),
        ("core.py", "self.mu_net(obs)", "2 * torch.tanh(self.mu_net(obs))"),
        ("core.py", ".sample().numpy()", ".sample().numpy() * 2"),
        ("core.py", "MLPActorCritic", "Renamed"),
        ("ppo.py", "as_tensor(o)", "as_tensor(normalize(o))"),
        ("ppo.py", "env.step(a)", "env.step(2 * a)"),
        ("ppo.py", "env.step(a)", "env.step(np.clip(a, -1, 1))"),
    ],
)
def test_a_fork_that_does_more_is_left_to_a_trial(project, tmp_path, name, old, new):
    path, _ = project(gym.make("Pendulum-v1"))
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    assert load([path]).format == "mlp"


def test_so_is_a_wrapped_environment(project):
    path, _ = project(gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")))
    assert load([path]).format == "mlp"
