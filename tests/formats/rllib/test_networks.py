"""Small checkpoints from many versions of Ray, against what that Ray's own sampler did with them."""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array
from scipy import special, stats

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.policies.backend import TorchBackend
from rollscope.policies.protocol import Setup, Streams
from tests.data.rllib import toy

DATA = Path(toy.__file__).parent
REFERENCE = {
    f"{path.parent.name}/{name}": case
    for path in sorted(DATA.glob("*/reference.json"))
    for name, case in json.loads(path.read_text()).items()
}
REFUSED = {
    "ray-1.0.1/dqn-dueling-atoms-torch": "depend on the batch",
    "ray-2.0.1/attention-tf2": "does not save the gates",
    "ray-2.0.1/ddpg-torch": "trained with DDPG",
    "ray-2.0.1/matrix-torch": "did not save the layers",
    "ray-2.0.1/mixed-torch": "did not save the layers",
    "ray-2.35.0/vision": "settings this version of Ray did not save",
    "ray-2.9.3/module-tf2": "TensorFlow RLModule",
}


def build(name, **options):
    env = toy.Toy(REFERENCE[name])
    checkpoint = load([DATA / f"{name}.zip"], {"policy": "p1"} if name.endswith("two-policies") else {})
    return env, checkpoint.build(Setup(env.observation_space, env.action_space, Path(), **options))


def batch(env, observations):
    return concatenate(
        env.observation_space, observations, create_empty_array(env.observation_space, len(observations))
    )


def check_episode(name):
    """The episode runs in row 0. Row 1 plays another, which must not leak into it."""
    case, (env, policy) = REFERENCE[name], build(name)
    listening, acting = policy.start(Streams([0, 1])), policy.start(Streams([0, 1]))
    actions, rewards = np.zeros((2, *env.action_space.shape)), np.zeros(2)
    observation, random = env.reset()[0], np.random.RandomState(5)
    for outputs, action in zip(case["outputs"], case["actions"], strict=True):
        seen = batch(env, [observation, toy.draw(env.observation_space, random)])
        listening.chosen = acting.chosen
        np.testing.assert_allclose(policy.outputs(seen, actions, rewards, listening)[0], outputs, atol=2e-5)
        actions, acting = policy.act(seen, actions, rewards, acting)
        np.testing.assert_allclose(actions[0], action, atol=2e-5)
        observation, reward, *_ = env.step(action)
        rewards = np.array([reward, 1.0])


@pytest.mark.parametrize("name", sorted(REFERENCE.keys() - REFUSED.keys()))
def test_outputs_and_actions_match_rllib(name):
    assert np.std(REFERENCE[name]["outputs"], axis=0).max() > 1e-3
    check_episode(name)


@pytest.mark.parametrize(
    "kind", ["attention-torch", "lstm-torque-torch", "dqn-dueling-atoms-tf2", "shared-torch", "frames-torch"]
)
def test_the_backend_for_gpus_gives_the_same(kind, monkeypatch):
    monkeypatch.setattr("rollscope.policies.network.backend_for", lambda *_, **__: TorchBackend("cpu"))
    check_episode(f"ray-2.0.1/{kind}")


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_what_cannot_be_reproduced_is_refused(name, cause):
    with pytest.raises(BadInput, match=f"{cause}.*register_format"):
        load([DATA / f"{name}.zip"]).require_ready()


def first_samples(name, seeds=range(3000)):
    env, policy = build(name, stochastic=True)
    seen, count = batch(env, [env.reset()[0]] * len(seeds)), len(seeds)
    past = np.zeros((count, *env.action_space.shape)), np.zeros(count)
    return policy.act(seen, *past, policy.start(Streams(seeds)))[0], np.array(REFERENCE[name]["outputs"][0])


@pytest.mark.parametrize("name", ["ray-2.0.1/ppo-torch", "ray-2.61.0/sac-discrete"])
def test_sampled_choices_follow_the_softmax(name):
    actions, logits = first_samples(name)
    assert stats.chisquare(np.bincount(actions, minlength=3), special.softmax(logits) * 3000).pvalue > 1e-3
    assert np.array_equal(first_samples(name, range(40, 60))[0], actions[40:60])


@pytest.mark.parametrize(
    ("name", "squash"),
    [
        ("ray-2.0.1/free-log-std-tf2", np.asarray),
        ("ray-2.0.1/sac-torch", np.tanh),
        ("ray-2.61.0/sac", np.tanh),
    ],
)
def test_sampled_torques_follow_the_gaussian(name, squash):
    actions, (*mean, first, second) = first_samples(name)
    space, levels = toy.space("torque"), np.linspace(0.1, 0.9, 9)[:, None]
    unit = squash(stats.norm.ppf(levels, mean, np.exp([first, second]))).clip(-1, 1)
    expected = space.low + (unit + 1) / 2 * (space.high - space.low)
    assert np.all((actions[:, None] < expected - 1e-6).mean(axis=0) < levels + 0.03)
    assert np.all((actions[:, None] <= expected + 1e-6).mean(axis=0) > levels - 0.03)


def test_a_sampling_q_network_is_epsilon_greedy():
    actions, values = first_samples("ray-2.61.0/dqn-dueling")
    # RLlib's schedule ends at 0.05, and a third of the random actions are the greedy one.
    assert stats.binomtest(int(np.sum(actions != values.argmax())), 3000, 0.05 * 2 / 3).pvalue > 1e-3


def test_noisy_layers_carry_a_warning():
    for framework in ("torch", "tf"):
        card = load([DATA / f"ray-2.0.1/dqn-noisy-{framework}.zip"]).card
        assert [notice.code for notice in card.warnings] == ["noise-removed"]


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("ray-1.0.1/sac-tf2", "SAC"),
        ("ray-1.0.1/dqn-dueling-tf2", "DQN"),
        ("ray-1.0.1/ppo-tf2", "PPO or similar"),
        ("ray-1.13.0/ppo-tf2", "PPO"),
        ("ray-2.0.1/impala-torch", "IMPALA"),
        ("ray-2.0.1/pg-torch", "PG"),
        ("ray-2.0.1/dqn-headless-torch", "DQN"),
        ("ray-2.61.0/appo", "APPO"),
    ],
)
def test_the_algorithm_is_named(name, algorithm):
    assert load([DATA / f"{name}.zip"]).card.algorithm == algorithm


def test_an_environment_that_does_not_fit_is_refused_where_no_spaces_were_saved():
    checkpoint = load([DATA / "ray-1.0.1/ppo-torch.zip"])
    with pytest.raises(BadInput, match="3 outputs, and these actions take 5"):
        checkpoint.build(Setup(toy.space("box"), toy.space("multi"), Path()))
