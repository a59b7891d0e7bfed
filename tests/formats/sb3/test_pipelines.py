"""Whole episodes behind wrappers and `VecNormalize`, against the library's own stack."""

import pickle

import ale_py
import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.preprocessing import registry
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from rollscope.rollout.loop import play
from tests import driving
from tests.formats.sb3.saving import TORQUE, VECTOR, Noise, build, make_model

TIME_FEATURE = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
CNN = {"features_extractor_kwargs": {"features_dim": 16}}


def write_zoo(folder, env_id, algo="ppo", **config):
    (folder / "args.yml").write_text(yaml.safe_dump({"algo": algo, "env": env_id}))
    (folder / "config.yml").write_text(yaml.safe_dump({"policy": "MlpPolicy", "n_timesteps": 1, **config}))


def train_and_save(model, folder):
    model.learn(24).save(folder / "model.zip")
    if statistics := model.get_vec_normalize_env():
        statistics.save(folder / "stats.pkl")
        statistics.training = False


def library_actions(model, env, steps):
    env.seed(0)
    observations, actions = env.reset(), []
    for _ in range(steps):
        actions.append(model.predict(observations, deterministic=True)[0])
        observations = env.step(actions[-1])[0]
    return np.concatenate(actions)


def codes(checkpoint):
    return [notice.code for notice in checkpoint.card.warnings]


@pytest.mark.parametrize("configured", [True, False])
def test_frames_stacked_after_normalising_start_as_plain_zeros(configured, tmp_path):
    env = VecFrameStack(
        VecNormalize(make_vec_env("Pendulum-v1", wrapper_class=TimeFeatureWrapper), clip_obs=2), 3
    )
    model = make_model(PPO, env)
    train_and_save(model, tmp_path)
    if configured:
        write_zoo(tmp_path, "Pendulum-v1", env_wrapper=TIME_FEATURE, frame_stack=3, normalize=True)
    checkpoint = load([tmp_path])
    assert codes(checkpoint) == ([] if configured else ["preprocessing-inferred"])
    (episode,) = driving.episodes(
        checkpoint, driving.env_spec(checkpoint, "Pendulum-v1"), None, 1, horizon=12
    )
    np.testing.assert_allclose(episode.actions, library_actions(model, env, 12), atol=1e-4)


def test_frames_stacked_before_normalising(tmp_path):
    env = VecNormalize(VecFrameStack(make_vec_env("Pendulum-v1"), 2))
    model = make_model(PPO, env)
    train_and_save(model, tmp_path)
    checkpoint = load([tmp_path], {"frame_stack": "2"})
    (episode,) = driving.episodes(
        checkpoint, driving.env_spec(checkpoint, "Pendulum-v1"), None, 1, horizon=12
    )
    np.testing.assert_allclose(episode.actions, library_actions(model, env, 12), atol=1e-4)
    assert not codes(checkpoint)


@pytest.mark.parametrize(
    ("space", "policy", "normalising"),
    [
        (spaces.Box(0, 255, (3, 36, 40), np.uint8), "CnnPolicy", None),
        (spaces.Box(0, 255, (6, 5, 3), np.uint8), "MlpPolicy", {}),
        (spaces.Dict(a=VECTOR, b=VECTOR), "MultiInputPolicy", {"norm_obs_keys": ["b"]}),
        (spaces.Dict(a=VECTOR, b=spaces.Box(0, 255, (1, 36, 40), np.uint8)), "MultiInputPolicy", None),
        (VECTOR, "MlpPolicy", {"norm_obs": False}),
    ],
)
def test_image_orders_and_partial_normalisation(space, policy, normalising, tmp_path):
    env = DummyVecEnv([lambda: Noise(pickle.loads(pickle.dumps(space)))])
    env = env if normalising is None else VecNormalize(env, **normalising)
    model = make_model(PPO, env, policy, n_epochs=1)
    train_and_save(model, tmp_path)
    checkpoint = load([tmp_path])
    ours = registry.preprocess(Noise(space), None, checkpoint.card.preprocessing)
    assert checkpoint.card.observations == Layout.of(ours.observation_space)
    (episode,) = play([ours], build(checkpoint, ours), 0, horizon=6)
    np.testing.assert_allclose(episode.actions, library_actions(model, env, 6), atol=1e-4)


def test_values_are_in_the_units_of_the_return(tmp_path):
    model = make_model(PPO, VecNormalize(DummyVecEnv([Noise])))
    train_and_save(model, tmp_path)
    raw = np.ones((1, 4), np.float32)
    scaled = model.policy.predict_values(model.policy.obs_to_tensor(model.env.normalize_obs(raw))[0]).item()
    (value,) = build(load([tmp_path]), Noise()).diagnose(raw)["value estimate"]
    assert value == pytest.approx(model.env.unnormalize_reward(scaled), rel=1e-4)


def test_a_lone_zip_with_scaled_rewards_runs_once_the_user_says_so(tmp_path):
    make_model(PPO, VecNormalize(DummyVecEnv([Noise]), norm_obs=False)).learn(8).save(tmp_path / "model.zip")
    assert "statistics=none" in load([tmp_path]).card.blockers[0]
    answered = load([tmp_path], {"statistics": "none"})
    assert (answered.card.blockers, codes(answered)) == ([], ["statistics-skipped"])
    write_zoo(tmp_path, "Pendulum-v1", normalize="dict(norm_obs=False, norm_reward=True)")
    assert (load([tmp_path]).card.blockers, codes(load([tmp_path]))) == ([], [])


@pytest.mark.parametrize("normalised", [True, False])
def test_an_off_policy_zip_shows_normalisation_in_its_last_observations(normalised, tmp_path):
    env = DummyVecEnv([lambda: Noise(spaces.Box(-np.inf, np.inf, (4,), np.float64))])
    make_model(SAC, VecNormalize(env) if normalised else env).learn(8).save(tmp_path / "model.zip")
    assert load([tmp_path]).card.normalisation == ("statistics missing" if normalised else "none")


def test_statistics_of_another_task_are_refused(tmp_path):
    train_and_save(make_model(PPO, VecNormalize(DummyVecEnv([Noise]))), tmp_path)
    VecNormalize(make_vec_env("Pendulum-v1")).save(tmp_path / "stats.pkl")
    with pytest.raises(BadInput, match=r"stats\.pkl normalises observations of shape \(3,\)"):
        load([tmp_path]).require_ready()


def test_hindsight_replay(tmp_path):
    catalogue.match("FetchReach-v4").task.build({}, False)
    env = make_vec_env(lambda: gym.make("FetchReach-v4"))
    model = make_model(SAC, env, "MultiInputPolicy", replay_buffer_class=HerReplayBuffer)
    model.save(tmp_path / "sac_FetchReach-v4.zip")
    checkpoint = load([tmp_path])
    assert (checkpoint.card.algorithm, codes(checkpoint)) == ("SAC + HER", [])
    (episode,) = driving.episodes(checkpoint, driving.env_spec(checkpoint), None, 1, horizon=8)
    np.testing.assert_allclose(episode.actions, library_actions(model, env, 8), atol=1e-4)


@pytest.mark.parametrize("seen", [True, False])
def test_contact_forces_stay_zero_for_a_policy_that_never_saw_any(seen, tmp_path):
    high = np.r_[np.ones(27), np.full(84, float(seen))]
    env = Noise(spaces.Box(-high, high, dtype=np.float64), spaces.Box(-1, 1, (8,)))
    train_and_save(make_model(PPO, VecNormalize(DummyVecEnv([lambda: env]))), tmp_path)
    write_zoo(tmp_path, "Ant-v3", normalize=True)
    checkpoint = load([tmp_path])
    assert codes(checkpoint) == ([] if seen else ["contact-forces-zeroed"])
    ant = catalogue.make(driving.env_spec(checkpoint, use_contact_forces=True, env="Ant-v4"))
    ant.reset(seed=0)
    assert np.any([ant.step(np.zeros(8))[0][27:] for _ in range(30)]) == seen


@pytest.mark.parametrize("configured", [True, False])
def test_atari_plays_as_behind_the_librarys_wrappers(configured, tmp_path):
    gym.register_envs(ale_py)
    env = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4)
    model = make_model(DQN, env, "CnnPolicy", options=CNN)
    env.seed(0)
    # Centring the values on real screens makes the action depend on the picture.
    screens = np.concatenate([env.reset(), *(env.step([step % 4])[0].copy() for step in range(30))])
    model.q_net.q_net[-1].bias.data -= model.q_net(model.policy.obs_to_tensor(screens)[0]).mean(0).detach()
    model.save(tmp_path / "BreakoutNoFrameskip-v4.zip")
    if configured:
        wrapper = ["stable_baselines3.common.atari_wrappers.AtariWrapper"]
        write_zoo(tmp_path, "BreakoutNoFrameskip-v4", "dqn", env_wrapper=wrapper, frame_stack=4)
    checkpoint = load([tmp_path])
    assert codes(checkpoint) == ([] if configured else ["preprocessing-inferred"])
    (episode,) = driving.episodes(checkpoint, driving.env_spec(checkpoint), None, 1, horizon=80)
    assert len(set(episode.actions)) > 1
    env = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4)
    assert episode.actions.tolist() == library_actions(model, env, len(episode.actions)).tolist()
    # A lost life empties the stack, so the comparison must include one.
    assert env.unwrapped.envs[0].unwrapped.ale.lives() < 5


def test_zoos_car_racing_wrappers(tmp_path):
    wrappers = [
        {"rl_zoo3.wrappers.FrameSkip": {"skip": 2}},
        {"rl_zoo3.wrappers.YAMLCompatResizeObservation": {"shape": [64, 64]}},
        {"gymnasium.wrappers.transform_observation.GrayscaleObservation": {"keep_dim": True}},
    ]

    def wrap(env):
        skipping = gym.wrappers.RepeatAction(env, 2)
        return gym.wrappers.GrayscaleObservation(gym.wrappers.ResizeObservation(skipping, (64, 64)), True)

    env = VecFrameStack(make_vec_env("CarRacing-v3", wrapper_class=wrap, env_kwargs={"render_mode": None}), 2)
    model = make_model(PPO, env, "CnnPolicy", options=CNN)
    model.save(tmp_path / "model.zip")
    normalize = "{'norm_obs': False, 'norm_reward': True}"
    write_zoo(tmp_path, "CarRacing-v3", env_wrapper=wrappers, frame_stack=2, normalize=normalize)
    checkpoint = load([tmp_path])
    (episode,) = driving.episodes(checkpoint, driving.env_spec(checkpoint), None, 1, horizon=5)
    np.testing.assert_allclose(episode.actions, library_actions(model, env, 5), atol=1e-4)


def test_wrappers_are_dropped_warned_about_or_asked_for(tmp_path, monkeypatch):
    make_model(PPO, Noise(VECTOR, TORQUE)).save(tmp_path / "model.zip")
    wrappers = [
        "rl_zoo3.wrappers.MaskVelocityWrapper",
        "rl_zoo3.wrappers.DelayedRewardWrapper",
        "utils.wrappers.DoneOnSuccessWrapper",
        "gymnasium.wrappers.ClipReward",
        {"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 80}},
        TIME_FEATURE,
        {"lab.FrameSkip": {"skip": 3}},
    ]
    write_zoo(tmp_path, "Pendulum-v1", env_wrapper=wrappers)
    card = load([tmp_path]).card
    assert card.env.id == "PendulumNoVel-v1"
    assert card.preprocessing == (
        Step("end_on_success"),
        Step("time_feature", {"limit": 80}),
        Step("lab.FrameSkip", {"skip": 3}),
    )
    assert (codes(load([tmp_path])), card.cut) == (["wrapper-left-out"], 80)
    assert "register_wrapper('lab.FrameSkip'" in card.blockers[0]

    monkeypatch.setattr(registry, "_registered", {})
    registry.register_wrapper("lab.FrameSkip", gym.Wrapper)
    assert load([tmp_path]).card.blockers == []

    write_zoo(tmp_path, "Pendulum-v1", env_wrapper=[{TIME_FEATURE: {"speed": 2}}])
    with pytest.raises(BadInput, match="speed"):
        load([tmp_path]).require_ready()


def test_a_frame_stack_is_inferred_only_from_evidence(tmp_path):
    def stacked(algorithm, env, name="model.zip"):
        make_model(algorithm, VecFrameStack(DummyVecEnv([lambda: env]), 3)).learn(8).save(tmp_path / name)
        card = load([tmp_path / name]).card
        return next((one.value, one.likely) for one in card.settings if one.key == "frame_stack")

    unbounded = Noise(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (2,)))
    assert stacked(PPO, gym.make("CartPole-v1"))[0] == "3"
    assert stacked(PPO, gym.make("MountainCar-v0"), "MountainCar-v0.zip")[0] == "3"
    assert stacked(SAC, unbounded)[0] == "3"
    assert stacked(PPO, unbounded) == ("1", ("1", "2", "3", "6"))
