"""Whole policies in their environments."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.formats.tdmpc2.tasks import MT30, MT80, discount_for
from rollscope.policies.protocol import Setup, Streams
from tests.driving import build, env_spec, episodes, first_actions

DATA = Path(__file__).parents[2] / "data/tdmpc2"


@pytest.fixture
def folder(fixtures):
    return fixtures / "tdmpc2/cartpole-balance"


def setup_for(cache, observations, low, high, actions, **options):
    seen = gym.spaces.Box(-np.inf, np.inf, (observations,))
    return Setup(seen, gym.spaces.Box(low, high, (actions,)), cache, env_id="Mine-v0", **options)


def test_the_prior_earns_upstreams_returns(folder, cache):
    checkpoint = load([folder], {"planner": "off"})
    expected = json.loads((folder / "reference.json").read_text())["returns"]["policy_prior"]["returns"]
    played = episodes(checkpoint, env_spec(checkpoint), cache, 3)
    np.testing.assert_allclose([episode.rewards.sum() for episode in played], expected[:3], atol=0.05)


@pytest.mark.slow
def test_the_cheap_planner_mends_the_priors_worst_episode(folder, cache):
    checkpoint = load([folder], {"planner": "cheap"})
    (episode,) = episodes(checkpoint, env_spec(checkpoint), cache, 1, seed=8)
    assert episode.rewards.sum() > 950  # the prior earns 919 from this start, and doing nothing 706


def test_planning_repeats_for_a_seed_and_starts_cold_in_each_episode(folder, cache):
    checkpoint = load([folder], {"planner": "cheap"})
    policy, observations = build(checkpoint, env_spec(checkpoint), cache), np.float32([[0, 1, 0, 0, 0]] * 2)
    first, state = policy.act(observations, None, None, policy.start(Streams([0, 1])))
    assert first[0] != first[1]
    np.testing.assert_array_equal(first_actions(policy, observations, 2), first)

    def second_action(forget):
        _, state = policy.act(observations, None, None, policy.start(Streams([0, 1])))
        return policy.act(observations, None, None, replace(state, mean=None) if forget else state)[1].mean

    assert state.mean.abs().sum() > 0
    assert not torch.equal(second_action(forget=True), second_action(forget=False))


@pytest.mark.parametrize("stochastic", [False, True])
def test_the_action_is_an_elites_unless_exploration_is_asked_for(folder, cache, stochastic):
    checkpoint = load([folder], {"planner": "cheap"})
    policy = build(checkpoint, env_spec(checkpoint), cache, stochastic=stochastic)
    observations = np.float32([[0, 1, 0, 0, 0]] * 40)
    plan = policy.planner.plan(observations, None, policy.planner.draw(Streams(range(40))))
    taken = plan.first_actions.numpy()[..., 0] == first_actions(policy, observations, 40)
    assert taken.any(axis=1).all() != stochastic
    assert stochastic or len(set(taken.argmax(axis=1))) > 4


def test_a_stochastic_prior_samples_from_its_own_stream(folder, cache):
    reference = np.load(folder / "reference.npz")
    checkpoint = load([folder], {"planner": "off"})
    policy = build(checkpoint, env_spec(checkpoint), cache, stochastic=True)
    noise = Streams(range(16)).normal(1) * np.exp(reference["pi_log_std"])
    expected = np.tanh(np.arctanh(reference["pi_mean"].astype(float)) + noise)
    np.testing.assert_allclose(first_actions(policy, reference["obs"], 16), expected, atol=1e-5)


def test_the_value_estimate_is_the_discounted_reward_of_balancing(folder, cache):
    checkpoint, reference = load([folder]), np.load(folder / "reference.npz")
    values = build(checkpoint, env_spec(checkpoint), cache).diagnose(reference["obs"])["value estimate"]
    np.testing.assert_allclose(values, reference["q"].mean(axis=0), rtol=0.05)


@pytest.mark.parametrize("name", ["mt30-untrained", "mt30-untrained-layout-2023-10"])
def test_the_task_follows_from_the_environment(fixtures, cache, name):
    folder = fixtures / "tdmpc2" / name
    reference, described = (
        np.load(folder / "reference.npz"),
        json.loads((folder / "reference.json").read_text()),
    )
    assert list(MT30) == described["tasks"]
    checkpoint = load([folder], {"planner": "off"})
    assert (checkpoint.card.env, checkpoint.card.blockers) == (None, [])
    for row, task in enumerate(reference["task"]):
        width, actions = described["obs_dims"][task], described["action_dims"][task]
        setup = replace(setup_for(cache, width, -1, 1, actions), env_id=MT30[task])
        action = first_actions(checkpoint.build(setup), reference["obs"][row : row + 1, :width], 1)
        np.testing.assert_allclose(action[0], reference["pi_mean"][row, :actions], atol=1e-5)


def test_the_environment_follows_from_the_task(cache):
    checkpoint = load([DATA / "mt80.pt"], {"task": "cup-catch", "planner": "cheap"})
    (episode,) = episodes(checkpoint, env_spec(checkpoint), cache, 1, horizon=3)
    assert (episode.error, episode.actions.shape) == (None, (3, 2))
    assert (MT80[30], MT80[65], MT80[79]) == ("mw-assembly", "mw-reach", "mw-hand-insert")


@pytest.mark.parametrize(
    ("answers", "env", "message"),
    [
        ({}, "fish-upright", "not trained on fish-upright"),
        ({"task": "walker-run"}, "walker-walk", "contradicts the environment"),
        ({"task": "walker-run"}, "CartPole-v1", "does not fit CartPole-v1"),
        ({"task": "walker-run"}, "pointmass-easy", "does not fit pointmass-easy"),
        ({"task": "cheetah-jump"}, "cheetah-jump", "defines for itself"),
    ],
)
def test_a_task_that_cannot_be_meant_is_refused(fixtures, cache, answers, env, message):
    with pytest.raises(BadInput, match=message):
        build(load([fixtures / "tdmpc2/mt30-untrained"], answers), EnvSpec(env), cache)


def test_other_action_ranges_are_asked_about(cache):
    def act(answer, low, high):
        checkpoint = load([DATA / "episodic.pt"], {"planner": "off", "action_range": answer})
        return first_actions(checkpoint.build(setup_for(cache, 17, low, high, 6)), np.ones((1, 17)), 1)

    unit = act("auto", -1, 1)
    np.testing.assert_array_equal(act("keep", -2, 2), unit)
    np.testing.assert_allclose(act("rescale", 0, 4), 2 + 2 * unit)
    with pytest.raises(BadInput, match="action_range=rescale"):
        act("auto", -2, 2)


@pytest.mark.parametrize(
    ("env", "length", "discount"),
    [
        ("dog-run", 500, 0.99),
        ("mw-push", 100, 0.95),
        ("Mine", 50, 0.95),
        ("Mine", 2000, 0.995),
        ("Walker2d-v4", 1000, 0.99),
    ],
)
def test_the_discount_follows_the_episode_length(env, length, discount):
    assert discount_for(env, length) == pytest.approx(discount)


def test_an_endless_environment_needs_a_discount(cache):
    checkpoint, setup = load([DATA / "episodic.pt"]), setup_for(cache, 17, -1, 1, 6)
    with pytest.raises(BadInput, match="--set discount="):
        checkpoint.build(setup)
    assert first_actions(
        checkpoint.answering({"discount": "0.9"}).build(setup), np.ones((1, 17)), 1
    ).shape == (1, 6)


@pytest.mark.parametrize("planner", ["cheap", "off"])
def test_pixel_policies_shift_their_view_by_the_episodes_stream(cache, planner):
    seen = gym.spaces.Box(0, 255, (9, 64, 64), np.uint8)
    setup = Setup(seen, gym.spaces.Box(-1, 1, (1,)), cache, env_horizon=500)
    policy = load([DATA / "pixels.pt"], {"planner": planner}).build(setup)
    pictures = np.load(DATA / "pixels.npz")["plan_obs"][[0] * 6]
    actions = first_actions(policy, pictures, 6)
    np.testing.assert_array_equal(first_actions(policy, pictures, 6), actions)
    assert len(np.unique(actions)) > 1
