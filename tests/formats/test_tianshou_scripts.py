"""Tianshou's agents beside scripts that would build them, against the actions that Tianshou itself gave."""

import zipfile
from io import BytesIO

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rollscope.checkpoints.checkpoint import load
from tests.driving import first_actions
from tests.formats.test_tianshou import DATA, FILES, TORQUE, build

SCRIPT = """
import os, torch, tianshou as ts
from torch import nn
from tianshou.policy import DDPGPolicy, PGPolicy, PPOPolicy, SACPolicy, TD3Policy
from tianshou.utils.net.common import DataParallelNet, Net
from tianshou.utils.net.continuous import Actor, ActorProb, Critic

def train(args, env, given=None):
    args.max_action = env.action_space.high[0]
    if given:
        args.unbounded = False
    net = Net(args.state_shape, hidden_sizes=args.sizes{net})
    actor = {actor}.to(args.device)
    net = Net(args.state_shape, args.action_shape, concat=True, activation=nn.SiLU)
    critic = Critic(net)
    policy = {policy}
    folder = os.path.join(args.logdir, f"{{args.task}}_{{args.seed}}", "{folder}")

    def save_best_fn(policy):
        torch.save(policy.state_dict(), os.path.join(folder, "policy.pth"))
"""
SPACE = "action_space=env.action_space"
SAC = {"actor": "ActorProb(net, 2, unbounded=True)", "policy": f"SACPolicy(actor, a, b, c, d, e, {SPACE})"}
AGENTS = {
    "sac": SAC,
    "td3": {
        "actor": "DataParallelNet(Actor(net, 2, max_action=args.max_action))",
        "policy": f"TD3Policy(actor=actor, {SPACE})",
    },
    "ddpg": {"actor": "Actor(net, 2)", "policy": f"DDPGPolicy(actor, {SPACE}, action_scaling=False)"},
    "ppo-bounded": {
        "actor": "ActorProb(preprocess_net=net, max_action=args.max_action)",
        "policy": f"PPOPolicy(actor, critic, optim, dist, {SPACE})",
    },
    "reinforce": {
        "net": ", activation=torch.nn.Tanh",
        "actor": "ActorProb(net, 2, unbounded=True)",
        "policy": f"PGPolicy(actor, {SPACE}, action_bound_method='tanh')",
    },
    "dqn": {"net": ", activation=nn.ELU", "actor": "net", "policy": "ts.policy.DQNPolicy(model=actor)"},
}


def write(root, name="train.py", folder="run", net="", **parts):
    (root / name).write_text(SCRIPT.format(folder=folder, net=net, **parts))


def project(root, agent):
    """The agent's file, deep in a checkout, and what Tianshou did with it."""
    version = next(name for name in FILES if name.endswith(f"/{agent}/policy.pth")).partition("/")[0]
    path = root / "a/b/c/log/Task_0/run/policy.pth"
    path.parent.mkdir(parents=True)
    (root / ".git").mkdir()
    with zipfile.ZipFile(DATA / f"{version}.zip") as archive:
        path.write_bytes(archive.read(f"{agent}/policy.pth"))
        return path, np.load(BytesIO(archive.read(f"{agent}/reference.npz")))


def actions(path, did):
    space = TORQUE if did["best"].ndim == 2 else spaces.Discrete(5)
    return first_actions(build(load([path]), did["observations"], space), did["observations"], 24)


def still_open(path):
    return {one.key for one in load([path]).card.open_settings("scaled")}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_script_leaves_no_question(tmp_path, agent):
    path, did = project(tmp_path, agent)
    write(tmp_path, **AGENTS[agent])
    write(tmp_path, "other.py", "another", **{**AGENTS[agent], "net": ", activation=nn.GELU"})
    np.testing.assert_allclose(actions(path, did), did["best"], atol=1e-4)


def test_without_an_action_space_nothing_is_scaled(tmp_path):
    path, did = project(tmp_path, "sac")
    write(tmp_path, **{**SAC, "policy": "SACPolicy(actor, a, b, c, d, e, tau=0.1)"})
    unscaled = 2 * (did["best"] - TORQUE.low) / (TORQUE.high - TORQUE.low) - 1
    np.testing.assert_allclose(actions(path, did), unscaled, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"net": ", activation=given"}, "activation"),
        ({"net": ", activation=nn.Tanh if args.smooth else nn.ReLU"}, "activation"),
        ({"net": ", activation=nn.LeakyReLU, act_args=(0.3,)"}, "activation"),
        ({"net": ", **given"}, "activation"),
        ({"actor": "ActorProb(net, 2, (), 1, 'cpu', True)"}, "unbounded"),
        ({"actor": "ActorProb(net, 2, unbounded=args.unbounded)"}, "unbounded"),
        ({"actor": "OwnActor(net)"}, "activation"),
        ({"actor": "ActorProb(net, 2, max_action=0.5 * env.action_space.high[0])"}, "max_action"),
        ({"policy": f"{SAC['policy']}; policy.action_scaling = False"}, "action_scaling"),
        ({"policy": "SACPolicy(actor, **given)"}, "action_scaling"),
        ({"policy": "SACPolicy(actor, action_range=[-2, 2])"}, "action_scaling"),
        ({"policy": f"OwnSACPolicy(actor, {SPACE})"}, "action_scaling"),
        ({"policy": f"{SAC['policy']}; env = ts.env.VectorEnvNormObs(env)"}, "activation"),
        ({"folder": "another"}, "activation"),
    ],
)
def test_what_the_script_does_not_show_stays_open(tmp_path, change, key):
    path, _ = project(tmp_path, "sac")
    write(tmp_path, **{**SAC, **change})
    assert key in still_open(path)


def test_scripts_that_may_both_have_saved_it_settle_what_they_agree_on(tmp_path):
    path, _ = project(tmp_path, "sac")
    write(tmp_path, **SAC)
    write(tmp_path, "old.py", **{**SAC, "policy": "SACPolicy(actor)"})
    write(tmp_path, "td3.py", **AGENTS["td3"], net=", activation=nn.Tanh")
    assert still_open(path) == {"action_scaling"}


def test_a_wrapper_in_another_module_calls_for_a_trial(tmp_path):
    path, _ = project(tmp_path, "sac")
    write(tmp_path, **{**SAC, "policy": f"{SAC['policy']}; from making import make"})
    (tmp_path / "making.py").write_text("def make(): return gym.wrappers.RecordVideo(gym.make('Task'))")
    assert not still_open(path)
    (tmp_path / "making.py").write_text("class Scaled(gym.ObservationWrapper): ...")
    assert "activation" in still_open(path)


def test_weights_that_were_trained_with_relu_overrule_an_edited_script(tmp_path):
    path, _ = project(tmp_path, "sac")
    write(tmp_path, **SAC, net=", activation=nn.Tanh")
    assert not still_open(path)
    saved = torch.load(path)
    for number, inputs in ((0, 4), (2, 64)):
        name = f"actor.preprocess.model.model.{number}"
        saved |= {f"{name}.weight": torch.ones(64, inputs), f"{name}.bias": torch.zeros(64)}
    torch.save(saved | {f"actor.{part}.model.0.weight": torch.ones(2, 64) for part in ("mu", "sigma")}, path)
    assert "activation" in still_open(path)
