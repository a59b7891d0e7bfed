"""Tianshou's files against the actions that Tianshou itself gave. `tests/data/tianshou/make.py` made both."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.archives import member_names
from rollscope.policies.protocol import Setup, Streams
from tests.driving import first_actions

DATA = Path(__file__).parents[1] / "data" / "tianshou"
FILES = [
    f"{archive.stem}/{name}"
    for archive in sorted(DATA.glob("*.zip"))
    for name in member_names(archive)
    if not name.endswith(".npz")
]
TORQUE = spaces.Box(np.float32([-2, 0]), np.float32([2, 0.5]))
# Where an agent departs from the likeliest answer.
ANSWERS = {
    "dqn": {"activation": "elu"},
    "dueling": {"activation": "tanh", "dueling_activation": "relu"},
    "ppo-bounded": {"activation": "relu", "unbounded": "off", "max_action": "bound"},
    "fqf": {"net_ending": "activation"},
    "reinforce": {"action_bound_method": "tanh"},
    "ddpg": {"max_action": "1", "action_scaling": "off", "action_bound_method": "clip"},
}


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tianshou")
    for archive in DATA.glob("*.zip"):
        shutil.unpack_archive(archive, folder / archive.stem)
    return folder


def likeliest(checkpoint):
    return checkpoint.answering({one.key: one.likely[0] for one in checkpoint.card.open_settings("scaled")})


def build(checkpoint, observations, actions, **options):
    return checkpoint.build(Setup(spaces.Box(-9, 255, observations.shape[1:]), actions, None, **options))


@pytest.mark.parametrize("name", FILES)
def test_actions_match(agents, name):
    path = agents / name
    checkpoint, did = load([path]), np.load(path.with_name("reference.npz"))
    assert checkpoint.format == "tianshou"
    if path.name != "whole.pt":
        checkpoint = likeliest(checkpoint.answering(ANSWERS.get(path.parent.name, {})))
    observations, expected = did["observations"], did["best"]
    observations = observations[:, 0, :, :, None] if observations.ndim == 4 else observations
    space = TORQUE if expected.ndim == 2 else spaces.Discrete(5)
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(
        first_actions(build(checkpoint, observations, space), observations, 24), expected, atol=1e-4
    )
    if "sampled" in did:
        policy = build(checkpoint, observations, space, stochastic=True)
        drawn = first_actions(policy, observations[:1].repeat(1000, 0), 1000)
        assert np.min(stats.ks_2samp(drawn.round(3), did["sampled"].round(3)).pvalue) > 1e-3


def test_the_scale_is_asked_only_where_the_bounds_are_not_one(agents):
    checkpoint, batch = (
        load([agents / "0.5.1" / "td3" / "policy.pth"], {"activation": "relu"}),
        np.ones((1, 4)),
    )
    assert np.abs(first_actions(build(checkpoint, batch, spaces.Box(-1, 1, (2,))), batch, 1)).max() <= 1
    with pytest.raises(BadInput, match="Set max_action"):
        build(checkpoint, batch, TORQUE)


@pytest.mark.parametrize(("name", "space"), [("a2c", spaces.Discrete(5)), ("td3", TORQUE), ("sac", TORQUE)])
def test_an_actor_without_its_critics(agents, name, space, tmp_path):
    folder = agents / "2.1.0" / name
    saved, did = torch.load(folder / "policy.pth"), np.load(folder / "reference.npz")
    actor = {
        key.removeprefix("policy.actor."): saved[key] for key in saved if key.startswith("policy.actor.")
    }
    torch.save(actor, tmp_path / "actor")
    policy = build(likeliest(load([tmp_path])), did["observations"], space)
    np.testing.assert_allclose(first_actions(policy, did["observations"], 24), did["best"], atol=1e-4)


def test_networks_that_were_wrapped_for_several_gpus(agents, tmp_path):
    saved, did = torch.load(agents / "2.1.0/a2c/policy.pth"), np.load(agents / "2.1.0/a2c/reference.npz")
    torch.save(
        {re.sub(r"(actor|critic)\.", r"\1.net.module.", key): saved[key] for key in saved}, tmp_path / "p"
    )
    checkpoint = load([tmp_path], {"activation": "relu"})
    assert checkpoint.card.actions.kind == "discrete"
    policy = build(checkpoint, did["observations"], spaces.Discrete(5))
    assert first_actions(policy, did["observations"], 24).tolist() == did["best"].tolist()


def test_the_atari_network_sees_its_last_four_screens(tmp_path):
    torch.manual_seed(0)
    sizes = ((4, 3, 8, 4), (3, 3, 4, 2), (3, 2, 3, 1))
    seeing = nn.Sequential(*(part for one in sizes for part in (nn.Conv2d(*one), nn.ReLU())), nn.Flatten())
    net = nn.Sequential(seeing, nn.Linear(98, 32), nn.ReLU(), nn.Linear(32, 6, bias=False))
    weights = net.state_dict()
    torch.save(
        {f"{part}.net.{key}": weights[key] for part in ("model", "model_old") for key in weights},
        tmp_path / "p",
    )
    screens = (
        np.random.default_rng(0).integers(0, 256, (3, 32, 7, 7, 1), np.uint8).repeat(12, 2).repeat(12, 3)
    )
    policy = build(load([tmp_path], {"pixels": "0-255"}), screens[0], spaces.Discrete(6))
    state = policy.start(Streams(range(32)))
    actions = [policy.act(screen, None, None, state)[0] for screen in screens][-1]
    expected = net(torch.tensor(screens[[0, 0, 1, 2], ..., 0].swapaxes(0, 1)).float()).argmax(1)
    assert actions.tolist() == expected.tolist() and len(set(actions)) > 1


def test_other_networks_are_refused_or_left_to_other_formats(agents, tmp_path):
    saved = torch.load(agents / "0.5.1" / "td3" / "policy.pth")
    torch.save({**saved, "vae.decoder.model.0.weight": torch.ones(2, 4)}, tmp_path / "bcq")
    with pytest.raises(BadInput, match=r"vae\.decoder.* has no place.*--policy"):
        load([tmp_path / "bcq"]).require_ready()
    own = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).state_dict()
    torch.save(
        {f"{part}.net.{key}": own[key] for part in ("model", "model_old") for key in own}, tmp_path / "own"
    )
    assert load([tmp_path / "own"]).format == "mlp"
