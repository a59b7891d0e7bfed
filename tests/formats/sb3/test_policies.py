"""Each algorithm, space and option against the real library's `predict`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from scipy import stats
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.policies.backend import TorchBackend
from rollscope.policies.protocol import Streams
from tests.driving import first_actions
from tests.formats.sb3.saving import TORQUE, VECTOR, Noise, build, make_model, sample

OLD = Path(__file__).parents[2] / "data" / "sb3"
CHOICE = spaces.Discrete(5)
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
FLOAT_IMAGE = spaces.Box(0, 1, (2, 36, 36))
MIXED = spaces.Dict([("z", VECTOR), ("camera", IMAGE), ("mode", spaces.Discrete(3))])
CNN = {"features_extractor_kwargs": {"features_dim": 8}}
COMBINED = {"features_extractor_kwargs": {"cnn_output_dim": 8}}
UNSHARED = {"share_features_extractor": False}


def case(algorithm, observations=VECTOR, actions=TORQUE, policy="MlpPolicy", sde=False, **options):
    return algorithm, Noise(observations, actions), policy, {"use_sde": True} if sde else {}, options


CASES = {
    "ppo": case(PPO),
    "ppo-branches": case(PPO, actions=spaces.MultiDiscrete([3, 2, 4])),
    "ppo-switches": case(PPO, spaces.MultiBinary((2, 3)), spaces.MultiBinary(4)),
    "ppo-matrices": case(PPO, spaces.Box(-1, 1, (2, 3)), spaces.Box(-1, 1, (2, 2))),
    "ppo-no-hidden-layer": case(PPO, net_arch=[]),
    "ppo-gelu": case(PPO, net_arch={"pi": [7], "vf": [3, 3]}, activation_fn=nn.GELU),
    "ppo-sde-squashed": case(PPO, sde=True, squash_output=True, full_std=False, log_std_init=-2),
    "ppo-cnn": case(PPO, IMAGE, CHOICE, "CnnPolicy", **CNN),
    "ppo-cnn-unshared": case(PPO, IMAGE, TORQUE, "CnnPolicy", **CNN, **UNSHARED),
    "ppo-cnn-unscaled": case(PPO, FLOAT_IMAGE, TORQUE, "CnnPolicy", normalize_images=False, **CNN),
    "ppo-flat-image": case(PPO, spaces.Box(0, 255, (6, 5, 3), np.uint8)),
    "ppo-dict": case(PPO, MIXED, TORQUE, "MultiInputPolicy", **COMBINED),
    "a2c-one-hot": case(A2C, spaces.Discrete(7), CHOICE),
    "a2c-sde": case(A2C, sde=True, use_expln=True, activation_fn=nn.LeakyReLU),
    "trpo": case(TRPO, spaces.MultiDiscrete([3, 4]), CHOICE, activation_fn=nn.ELU),
    "ars": case(ARS),
    "ars-linear": case(ARS, policy="LinearPolicy"),
    "ars-discrete": case(ARS, actions=CHOICE, with_bias=False),
    "dqn": case(DQN, actions=CHOICE),
    "dqn-cnn": case(DQN, IMAGE, CHOICE, "CnnPolicy", **CNN),
    "qrdqn": case(QRDQN, actions=CHOICE, n_quantiles=7),
    "sac": case(SAC, activation_fn=nn.SiLU),
    "sac-sde": case(SAC, sde=True, clip_mean=0.5, use_expln=True, log_std_init=-1),
    "sac-sde-unclipped": case(SAC, sde=True, clip_mean=0.0),
    "sac-dict": case(SAC, MIXED, TORQUE, "MultiInputPolicy", **COMBINED),
    "tqc": case(TQC, n_quantiles=4),
    "crossq": case(CrossQ),
    "td3": case(TD3),
    "td3-cnn-shared": case(TD3, IMAGE, TORQUE, "CnnPolicy", share_features_extractor=True, **CNN),
    "ddpg": case(DDPG),
}
RECURRENT = {
    "own-critic": case(RecurrentPPO, policy="MlpLstmPolicy", n_lstm_layers=2),
    "shared": case(RecurrentPPO, policy="MlpLstmPolicy", shared_lstm=True, enable_critic_lstm=False),
    "no-bias": case(RecurrentPPO, policy="MlpLstmPolicy", lstm_kwargs={"bias": False}, net_arch=[]),
    "cnn": case(RecurrentPPO, IMAGE, TORQUE, "CnnLstmPolicy", enable_critic_lstm=False, **CNN),
    "dict": case(RecurrentPPO, MIXED, CHOICE, "MultiInputLstmPolicy", **COMBINED),
}


def saved(entry, folder, **extra):
    algorithm, env, policy, settings, options = entry
    model = make_model(algorithm, env, policy, options={**options, **extra}, **settings)
    model.save(folder / "model.zip")
    return model, load([folder / "model.zip"]), env


def library_values(model, observations):
    tensors = model.policy.obs_to_tensor(observations)[0]
    with torch.no_grad():
        if isinstance(model, DQN):
            return model.q_net(tensors).amax(1)
        if isinstance(model, QRDQN):
            return model.quantile_net(tensors).mean(1).amax(1)
        if not hasattr(model, "critic"):
            return model.policy.predict_values(tensors)[:, 0]
        values = model.critic(tensors, model.policy._predict(tensors, deterministic=True))
        return values.mean((1, 2)) if isinstance(model, TQC) else torch.cat(values, 1).amin(1)


@pytest.mark.parametrize("name", CASES)
def test_actions_and_values_match(name, tmp_path):
    model, checkpoint, env = saved(CASES[name], tmp_path)
    assert checkpoint.card.algorithm.replace("-", "") == type(model).__name__
    observations = sample(env.observation_space, 32)
    expected = model.predict(observations, deterministic=True)[0]
    policy = build(checkpoint, env)
    np.testing.assert_allclose(first_actions(policy, observations, 32), expected, atol=1e-4)
    if isinstance(model, ARS):
        assert checkpoint.card.diagnostics is None and not hasattr(policy, "diagnose")
    else:
        values = policy.diagnose(observations)[checkpoint.card.diagnostics]
        np.testing.assert_allclose(values, library_values(model, observations), atol=1e-4)


@pytest.mark.parametrize("name", RECURRENT)
def test_an_lstm_carries_its_state(name, tmp_path):
    model, checkpoint, env = saved(RECURRENT[name], tmp_path, lstm_hidden_size=5)
    policy = build(checkpoint, env)
    ours, theirs = policy.start(Streams(range(3))), None
    for step in range(6):
        observations = sample(env.observation_space, 3, step)
        expected, theirs = model.predict(observations, theirs, deterministic=True)
        actions, ours = policy.act(observations, None, None, ours)
        np.testing.assert_allclose(actions, expected, atol=1e-4)

    episode = sample(env.observation_space, 6)
    blank = (torch.zeros(model.policy.lstm_hidden_state_shape),) * 2
    with torch.no_grad():
        values = model.policy.predict_values(model.policy.obs_to_tensor(episode)[0], blank, torch.zeros(6))
    np.testing.assert_allclose(policy.diagnose(episode)["value estimate"], values[:, 0], atol=1e-4)


@pytest.mark.parametrize(
    "name",
    ["ppo", "ppo-branches", "ppo-switches", "ppo-sde-squashed", "a2c-sde", "a2c-one-hot", "sac", "sac-sde"],
)
def test_samples_follow_the_librarys_distribution(name, tmp_path):
    model, checkpoint, env = saved(CASES[name], tmp_path)
    count = 3000
    observations = sample(env.observation_space, 1).repeat(count, axis=0)
    if model.use_sde:
        model.policy.reset_noise(count)
    expected = model.predict(observations)[0].reshape(count, -1)
    policy = build(checkpoint, env, stochastic=True)
    drawn = first_actions(policy, observations, count)
    assert np.array_equal(drawn, first_actions(policy, observations, count))
    assert expected.std(axis=0).max() > 0.01
    assert stats.ks_2samp(drawn.reshape(count, -1).round(4), expected.round(4)).pvalue.min() > 1e-3


def test_a_q_network_samples_at_its_last_exploration_rate(tmp_path):
    env = Noise(actions=CHOICE)
    model = make_model(DQN, env)
    model.exploration_rate = 0.5
    model.save(tmp_path / "model.zip")
    observations = sample(VECTOR, 2000)
    drawn = first_actions(build(load([tmp_path]), env, stochastic=True), observations, 2000)
    assert (drawn != model.predict(observations, deterministic=True)[0]).mean() == pytest.approx(
        0.4, abs=0.04
    )


@pytest.mark.parametrize(("period", "changes"), [(-1, []), (3, [3, 6])])
def test_gsde_noise_is_redrawn_as_in_training(period, changes, tmp_path):
    make_model(SAC, use_sde=True, sde_sample_freq=period).save(tmp_path / "model.zip")
    policy = build(load([tmp_path]), Noise(), stochastic=True)
    state, actions = policy.start(Streams([0])), []
    for _ in range(7):
        action, state = policy.act(sample(VECTOR, 1), None, None, state)
        actions.append(action)
    assert [step for step in range(1, 7) if (actions[step] != actions[step - 1]).any()] == changes


@pytest.mark.parametrize("name", ["shared-layers", "ppo-sde-net", "sac-sde-net"])
def test_options_that_the_library_has_removed(name):
    reference, checkpoint = np.load(OLD / "reference.npz"), load([OLD / f"{name}.zip"])
    env, observations = Noise(actions=spaces.Box(-2, 2, (1,))), reference["observations"]
    np.testing.assert_allclose(
        first_actions(build(checkpoint, env), observations, 8), reference[name], atol=1e-5
    )
    drawn = first_actions(build(checkpoint, env, stochastic=True), observations[:1].repeat(4000, 0), 4000)
    assert drawn.std() == pytest.approx(reference[f"{name}.deviation"], rel=0.06)


@pytest.mark.parametrize("name", ["ppo", "a2c-one-hot", "sac", "sac-sde", "crossq", "qrdqn"])
def test_the_torch_backend_samples_the_same(name, tmp_path, monkeypatch):
    _, checkpoint, env = saved(CASES[name], tmp_path)
    observations = sample(env.observation_space, 16)
    expected = first_actions(build(checkpoint, env, stochastic=True), observations, 16)
    monkeypatch.setattr("rollscope.policies.network.backend_for", lambda device, **_: TorchBackend(device))
    actions = first_actions(build(checkpoint, env, stochastic=True), observations, 16)
    np.testing.assert_allclose(actions, expected, atol=1e-4)


def test_another_range_of_actions_needs_a_decision(tmp_path):
    model, checkpoint, _ = saved(case(SAC, actions=spaces.Box(-1, 1, (1,))), tmp_path)
    env, observations = Noise(actions=spaces.Box(0, 4, (1,))), sample(VECTOR, 8)
    with pytest.raises(BadInput, match="action_bounds=rescale"):
        build(checkpoint, env)
    own = model.predict(observations, deterministic=True)[0]
    for answer, expected in (("keep", own), ("rescale", 2 * own + 2)):
        policy = build(checkpoint.answering({"action_bounds": answer}), env)
        np.testing.assert_allclose(first_actions(policy, observations, 8), expected, atol=1e-5)


def test_custom_code_is_refused_by_name(tmp_path):
    class Doubling(FlattenExtractor):
        def forward(self, observations):
            return 2 * observations

    class Contrary(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return -super()._predict(observation, deterministic)

    class ReLU(nn.ReLU):
        pass

    for model, cause in [
        (make_model(PPO, options={"features_extractor_class": Doubling}), "feature extractor .*Doubling"),
        (make_model(PPO, policy=Contrary), "custom policy .*Contrary"),
        (make_model(PPO, options={"activation_fn": ReLU}), "custom activation .*ReLU"),
    ]:
        model.save(tmp_path / "model.zip")
        with pytest.raises(BadInput, match=f"{cause}.*--trust.*--policy"):
            load([tmp_path]).require_ready()


def test_layers_added_after_construction_are_refused(tmp_path):
    model = make_model(PPO)
    model.policy.mlp_extractor.policy_net.append(nn.LayerNorm(6))
    model.save(tmp_path / "model.zip")
    with pytest.raises(BadInput, match=r"not a stock PPO policy: .*policy_net\.4 is another kind"):
        load([tmp_path]).require_ready()
