import json
import pickle
import sys
import types

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.policies.protocol import Setup
from tests import driving

OBSERVATIONS = np.random.default_rng(0).normal(size=(6, 11))


class FCNetwork(nn.Module):
    __module__ = "mjrl.utils.fc_network"

    def forward(self, x):
        x = (x - self.in_shift) / (self.in_scale + 1e-8)
        for layer in self.fc_layers[:-1]:
            x = self.nonlinearity(layer(x))
        return self.fc_layers[-1](x) * self.out_scale + self.out_shift


class MLP:
    __module__ = "mjrl.policies.gaussian_mlp"

    def __init__(self, hidden=(8, 5), nonlinearity=torch.tanh):
        self.model, sizes = FCNetwork(), (11, *hidden, 3)
        self.model.fc_layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        self.model.nonlinearity = nonlinearity
        self.model.in_shift, self.model.in_scale = torch.randn(11), torch.rand(11) + 0.5
        self.model.out_shift, self.model.out_scale = torch.randn(3), torch.rand(3) + 0.5
        self.log_std_val = np.array([-1.0, -2.0, 0.0])


class LinearPolicy(MLP):
    __module__ = "mjrl.policies.gaussian_linear"


class MPCActor:
    __module__ = "mjrl.policies.mpc_actor"


@pytest.fixture(autouse=True)
def stand_in_for_mjrl(monkeypatch):
    """Lets pickle write and read the classes above under mjrl's names."""
    torch.manual_seed(0)
    monkeypatch.setitem(sys.modules, "mjrl", types.ModuleType("mjrl"))
    for cls in (FCNetwork, MLP, LinearPolicy, MPCActor):
        monkeypatch.setitem(sys.modules, cls.__module__, types.SimpleNamespace(**{cls.__name__: cls}))


def dump(policy, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(policy))
    return path


def actions(checkpoint, observations=OBSERVATIONS, bound=np.inf, **options):
    space = spaces.Box(-bound, bound, checkpoint.card.actions.sizes, np.float64)
    policy = checkpoint.build(Setup(spaces.Box(-9, 9, observations.shape[1:]), space, None, **options))
    return driving.first_actions(policy, observations, len(observations))


def means(policy, observations=OBSERVATIONS):
    return policy.model(torch.tensor(observations).float()).detach().numpy()


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
@pytest.mark.parametrize("make", [MLP, lambda: MLP((7,) * 11, torch.relu), lambda: LinearPolicy(())])
def test_actions_agree_with_torch(tmp_path, make, device):
    policy = make()
    checkpoint = load([dump(policy, tmp_path / "policy (2)")])
    np.testing.assert_allclose(actions(checkpoint, device=device), means(policy), atol=1e-5)
    np.testing.assert_allclose(actions(checkpoint, bound=0.5), means(policy).clip(-0.5, 0.5), atol=1e-5)


def test_samples_have_the_policys_spread(tmp_path):
    policy, rows = MLP(), np.zeros((3000, 11))
    noise = actions(load([dump(policy, tmp_path / "p.pickle")]), rows, stochastic=True) - means(policy, rows)
    np.testing.assert_allclose(np.sqrt((noise**2).mean(0)), np.exp([-1, -2, 0]), rtol=0.05)


def test_a_job_is_one_checkpoint_with_its_iterations(tmp_path):
    job = tmp_path / "job"
    policies = {name: MLP() for name in ("policy_5", "policy_20", "policy_100", "best_policy")}
    for name, policy in policies.items():
        dump(policy, job / "iterations" / f"{name}.pickle")
    dump({"coefficients": np.zeros(3)}, job / "iterations" / "baseline_5.pickle")
    (job / "job_config.json").write_text(json.dumps({"env": "Hopper-v3"}))

    checkpoint = load([job])
    assert (checkpoint.path, checkpoint.card.env.id, checkpoint.card.env.guessed) == (
        "job",
        "Hopper-v3",
        False,
    )
    assert [snapshot.value for snapshot in checkpoint.card.snapshots] == ["5", "20", "100"]
    for answer, name in (("last", "policy_100"), ("best", "best_policy"), ("20", "policy_20")):
        found = actions(checkpoint.answering({"checkpoint": answer}))
        np.testing.assert_allclose(found, means(policies[name]), atol=1e-5)
    assert load([job / "iterations" / "policy_5.pickle"]).card.env.id == "Hopper-v3"


def test_other_and_diverged_policies_are_refused(tmp_path):
    with pytest.raises(BadInput, match="holds a MPCActor"):
        _ = load([dump(MPCActor(), tmp_path / "mpc.pickle")]).card
    policy = MLP()
    policy.model.in_scale[0] = np.nan
    with pytest.raises(BadInput, match=r"NaN.*in_scale"):
        _ = load([dump(policy, tmp_path / "nan.pickle")]).card


def test_the_two_dapg_policies_are_two_checkpoints(fixtures):
    found = find(gather([fixtures / "dapg"])).checkpoints
    assert [one.card.env.id for one in found] == ["AdroitHandDoor-v1", "AdroitHandHammer-v1"]


@pytest.mark.parametrize("task", ["door", "hammer"])
def test_dapg_policies_succeed(fixtures, cache, task):
    checkpoint = load([fixtures / "dapg" / f"{task}-v0.pickle"])
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint), cache, 4)
    assert all(episode.flags[-1] for episode in played)
