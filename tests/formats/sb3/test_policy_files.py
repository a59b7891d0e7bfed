"""Policies that were saved without their algorithm, against the library's `predict`."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from rollscope.checkpoints.checkpoint import find, gather_with_companions, load
from rollscope.errors import BadInput
from tests import driving
from tests.driving import first_actions
from tests.formats.sb3.saving import Noise, build, make_model, sample
from tests.formats.sb3.test_pipelines import codes, library_actions
from tests.formats.sb3.test_policies import CASES, CHOICE, OLD, RECURRENT

WAYS = {
    "save": lambda policy, path: policy.save(path),
    "whole": torch.save,
    "state_dict": lambda policy, path: torch.save(policy.state_dict(), path),
    "nested": lambda policy, path: torch.save({"policy": policy.state_dict(), "epoch": 3}, path),
}
# What a state_dict leaves open, for the cases that have none of the library's defaults.
ANSWERS = {
    "ppo-gelu": {"activation": "gelu"},
    "ppo-sde-squashed": {"activation": "tanh", "squash_output": "on"},
    "sac": {"activation": "silu"},
    "trpo": {"activation": "elu"},
}
NAMES = [
    *("ppo-branches", "ppo-switches", "ppo-no-hidden-layer", "ppo-gelu", "ppo-sde-squashed", "ppo-cnn"),
    *("trpo", "dqn", "qrdqn", "sac", "sac-sde-unclipped", "tqc", "crossq", "td3", "recurrent"),
]


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * observations


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return -super()._predict(observation, deterministic)


def made(name):
    algorithm, env, policy, settings, options = {**CASES, "recurrent": RECURRENT["shared"]}[name]
    return make_model(algorithm, env, policy, options=options, **settings), env


def require_same_actions(checkpoint, model, env):
    observations = sample(env.observation_space, 16)
    expected = model.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(first_actions(build(checkpoint, env), observations, 16), expected, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_every_way_of_saving_gives_the_librarys_actions(name, tmp_path):
    model, env = made(name)
    for way, save in WAYS.items():
        save(model.policy, tmp_path / way)
        checkpoint = load([tmp_path / way])
        usual = {one.key: one.likely[0] for one in checkpoint.card.open_settings()}
        assert checkpoint.format == "sb3" and not (usual and way in ("save", "whole"))
        require_same_actions(checkpoint.answering(usual and ANSWERS.get(name, usual)), model, env)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("ppo-dict", ""),
        ("sac-sde", ""),
        ("sac-sde", "actor"),
        ("td3", "actor"),
        ("dqn-cnn", "q_net"),
        ("ars", ""),
    ],
)
def test_options_and_single_networks(name, part, tmp_path):
    model, env = made(name)
    for way in ("save", "whole"):
        WAYS[way](getattr(model.policy, part, model.policy), tmp_path / way)
        answers = {"squash_output": "on"} if (name, way) == ("ars", "save") else {}
        require_same_actions(load([tmp_path / way], answers), model, env)


@pytest.mark.parametrize("name", ["bc-whole.pt", "bc-save.pt", "bc-state.pt", "generator.zip"])
def test_imitations_policy_and_normaliser(name):
    reference = np.load(OLD / "imitation" / "reference.npz")
    checkpoint = load([OLD / "imitation" / name], {"activation": "tanh"} if "state" in name else {})
    assert not codes(checkpoint)
    policy = build(checkpoint, Noise(spaces.Box(-8, 8, (3,)), spaces.Box(-2, 2, (1,))))
    actions = first_actions(policy, reference["observations"], 16)
    np.testing.assert_allclose(actions, reference[name.partition("-")[0]], atol=1e-5)


def test_statistics_beside_a_policy_or_inside_its_file(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    model = make_model(PPO, env).learn(24)
    env.training = False
    model.policy.save(tmp_path / "policy.pt")
    assert codes(load([tmp_path])) == ["statistics-unknown"]
    model.save(tmp_path / "model.zip")
    with pytest.raises(BadInput, match=r"Add its vecnormalize\.pkl"):
        load([tmp_path / "policy.pt"]).require_ready()
    env.save(tmp_path / "vecnormalize.pkl")
    assert len(find(gather_with_companions([tmp_path])).checkpoints) == 2
    moments = {"obs_mean": env.obs_rms.mean, "obs_var": env.obs_rms.var}
    torch.save({"policy": model.policy.state_dict(), **moments}, tmp_path / "both")
    # With its optimiser's state.
    torch.save(model.policy, tmp_path / "whole.pt")
    for name, answers in (
        ("whole.pt", {"statistics": "vecnormalize.pkl"}),
        ("policy.pt", {"statistics": "vecnormalize.pkl"}),
        ("both", {"activation": "tanh"}),
    ):
        checkpoint = load([tmp_path / name], answers)
        (episode,) = driving.episodes(
            checkpoint, driving.env_spec(checkpoint, "Pendulum-v1"), None, 1, horizon=8
        )
        np.testing.assert_allclose(episode.actions, library_actions(model, env, 8), atol=1e-4)


def test_what_is_not_stock_is_refused(tmp_path):
    extended, squeezed = make_model(PPO).policy, make_model(PPO).policy
    extended.mlp_extractor.policy_net[1] = nn.ELU()
    squeezed.mlp_extractor.policy_net[1] = nn.ReLU()
    doubling = make_model(PPO, options={"features_extractor_class": Doubling}).policy
    for policy, way, cause in [
        (doubling, "save", "feature extractor .*Doubling"),
        (doubling, "whole", "feature extractor .*Doubling"),
        (make_model(PPO, policy=Contrary).policy, "whole", "custom policy .*Contrary"),
        (extended, "whole", "ELU"),
        (squeezed, "whole", "ReLU"),
    ]:
        WAYS[way](policy, tmp_path / "policy")
        with pytest.raises(BadInput, match=f"{cause}.*--policy"):
            load([tmp_path]).require_ready()


def test_a_state_dict_of_logits_does_not_act_in_a_box(tmp_path):
    WAYS["state_dict"](make_model(PPO, Noise(actions=CHOICE)).policy, tmp_path / "policy.pth")
    with pytest.raises(BadInput, match="cannot act in Box"):
        build(load([tmp_path], {"activation": "tanh"}), Noise(actions=spaces.Box(-1, 1, (5,))))
