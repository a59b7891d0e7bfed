"""MaskablePPO's episodes against the library's, with each way in which an environment gives its mask."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker

import rollscope
from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.plugins import loading
from rollscope.recording.replay import replay
from tests import driving
from tests.formats.sb3.saving import Noise, make_model
from tests.working import start

pytest_plugins = ["tests.working"]


@pytest.fixture
def cards(registries):
    loading.load_plugins([str(Path(__file__).with_name("cards.py"))])


def library_episode(model, env, seed, steps=20):
    observation, actions = env.reset(seed=seed)[0], []
    for _ in range(steps):
        actions.append(model.predict(observation, action_masks=get_action_masks(env), deterministic=True)[0])
        observation, _, ended, *_ = env.step(actions[-1].tolist())
        if ended:
            break
    return np.array(actions)


def require_same_episodes(checkpoint, model, env, spec):
    for episode in driving.episodes(checkpoint, spec, None, 4, horizon=20):
        assert episode.error is None
        np.testing.assert_array_equal(episode.actions, library_episode(model, env, episode.seed))


def test_the_mask_in_taxis_info(tmp_path):
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    env = ActionMasker(gym.make(taxi), lambda env: env.unwrapped.action_mask(env.unwrapped.s))
    model = make_model(MaskablePPO, env)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    torch.save(model.policy.state_dict(), tmp_path / "bare.pt")
    for name in ("model.zip", "policy.pt", "bare.pt"):
        answers = {"activation": "tanh", "action_mask": "on"} if name == "bare.pt" else {}
        checkpoint = load([tmp_path / name], answers)
        require_same_episodes(checkpoint, model, env, driving.env_spec(checkpoint, taxi))


def test_a_wrappers_mask_of_switches(tmp_path, registries):
    def make():
        return ActionMasker(
            Noise(spaces.Box(-5, 5, (4,)), spaces.MultiBinary(3)), lambda _: np.array([1, 0, 0, 1, 1, 1])
        )

    rollscope.register_env("Switches", make)
    model = make_model(MaskablePPO, make())
    model.save(tmp_path / "model.zip")
    checkpoint = load([tmp_path])
    require_same_episodes(checkpoint, model, make(), driving.env_spec(checkpoint, "Switches"))


def test_several_choices_in_workers_and_in_a_replay(cards, workspace, tmp_path):
    env = catalogue.make(EnvSpec("Cards", {"hands": 2}))
    model = make_model(MaskablePPO, env, "MultiInputPolicy")
    model.save(tmp_path / "model.zip")
    checkpoint = load([tmp_path / "model.zip"])
    run = start(workspace, checkpoint, Request("Cards", {"hands": 2}, episodes=4, horizon=9))
    workspace.jobs.play(run.id)
    returns = workspace.store.episodes.outcomes(run.id).returns
    assert returns.tolist() == [library_episode(model, env, seed).sum() for seed in range(4)]

    (episode,) = driving.episodes(checkpoint, run.spec.env, None, 1, horizon=9, stochastic=True)
    for observations in replay(catalogue.make(run.spec.env), episode):
        values = driving.build(checkpoint, run.spec.env, None).diagnose(observations)["value estimate"]
        expected = model.policy.predict_values(model.policy.obs_to_tensor(observations["observation"])[0])
        assert values == pytest.approx(expected.item(), abs=1e-5)


def test_the_baselines_keep_to_the_mask(cards):
    random, zero = (load([f"baseline:{kind}"], {"action_mask": "on"}) for kind in ("random", "zero"))
    spec = driving.env_spec(random, "Cards")
    # A control episode has the run's preprocessing, and a baseline that was told nothing.
    played = driving.episodes(load(["baseline:random"]), spec, None, 300, horizon=9)
    assert np.mean([episode.total_reward for episode in played]) == pytest.approx(3 * 2, abs=0.3)
    assert driving.episodes(zero, spec, None, 1, horizon=9)[0].actions.tolist() == [0, 1, 2]


def test_an_environment_without_a_mask_stops_the_run(inline, tmp_path):
    make_model(MaskablePPO, gym.make("CartPole-v1")).save(tmp_path / "model.zip")
    checkpoint = load([tmp_path / "model.zip"])
    with pytest.raises(BadInput, match=r"no action_masks\(\).*action_mask=off"):
        start(inline, checkpoint, Request("CartPole-v1"))
    run = start(inline, checkpoint.answering({"action_mask": "off"}), Request("CartPole-v1", episodes=2))
    inline.jobs.play(run.id)
    assert inline.store.episodes.outcomes(run.id).ok.all()
