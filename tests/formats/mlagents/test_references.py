"""Against what ML-Agents 1.1.0 and 0.18.0 computed for the trained runs."""

import json

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.policies.memory import LSTM
from rollscope.policies.protocol import Setup, Streams
from rollscope.rollout.loop import play
from tests.driving import build, episodes, first_actions

CONTINUOUS = [
    *(f"ppo_normal_s{seed}" for seed in range(5)),
    *("ppo_rich1_s0", "ppo_long-n_s0", "sac_normal_s0", "sac_rich1_s0"),
]
TORCH_FILES = ["", "Simple.onnx", "Simple/checkpoint.pt"]
TENSORFLOW_FILES = ["", "Simple", "Simple/frozen_graph_def.pb", "Simple/model-64026.ckpt.index"]
FEEDFORWARD = [
    *((run, file) for run in CONTINUOUS for file in TORCH_FILES),
    *(("tf_ppo_normal_s0", file) for file in TENSORFLOW_FILES),
]


@pytest.fixture
def runs(fixtures):
    return fixtures / "mlagents"


def spec_of(folder):
    trained = json.loads((folder / "reference.json").read_text())["environment"]
    return EnvSpec("PointGoal-v0", {"obs": trained["obs_spec_type"], "discrete": trained["discrete"]})


@pytest.mark.parametrize(("run", "file"), FEEDFORWARD)
def test_deterministic_and_sampled_actions(runs, cache, run, file):
    want, checkpoint = np.load(runs / run / "reference.npz"), load([runs / run / file])
    policy = build(checkpoint, spec_of(runs / run), cache)
    np.testing.assert_allclose(first_actions(policy, want["obs"], 32), want["action"], atol=3e-6)

    sample = want["mu"] + want["sigma"] * Streams(range(32)).normal(2)
    expected = np.tanh(sample) if run.startswith("sac") else np.clip(sample, -3, 3) / 3
    policy = build(checkpoint, spec_of(runs / run), cache, stochastic=True)
    np.testing.assert_allclose(first_actions(policy, want["obs"], 32), expected, atol=3e-6)


@pytest.mark.parametrize("file", TORCH_FILES)
def test_sac_can_squash_its_mean(runs, cache, file):
    want = np.load(runs / "sac_normal_s0" / "reference.npz")
    policy = build(load([runs / "sac_normal_s0" / file], {"mean": "tanh"}), EnvSpec("PointGoal-v0"), cache)
    np.testing.assert_allclose(first_actions(policy, want["obs"], 32), np.tanh(want["mu"]), atol=3e-6)


@pytest.mark.parametrize("file", TORCH_FILES)
def test_memory(runs, cache, file):
    want = np.load(runs / "ppo_lstm_s0" / "reference.npz")
    policy = build(load([runs / "ppo_lstm_s0" / file]), EnvSpec("PointGoal-v0"), cache)
    state = policy.start(Streams(range(32)))
    before, after = want["recurrent_in"][:, 0], want["recurrent_out"][:, 0]
    assert not before[:16].any()
    first, state = policy.act(want["obs"], None, None, state)
    np.testing.assert_allclose(first[:16], want["action"][:16], atol=3e-6)

    # An LSTM keeps its two halves apart. A graph keeps them as one, among its other inputs.
    ((stage, kept),) = state.memory.items()
    state.memory[stage] = np.hsplit(before, 2) if isinstance(stage, LSTM) else kept | {"recurrent_in": before}
    actions, state = policy.act(want["obs"], None, None, state)
    np.testing.assert_allclose(actions, want["action"], atol=3e-6)
    kept = state.memory[stage]
    np.testing.assert_allclose(
        np.hstack(kept) if isinstance(stage, LSTM) else kept["recurrent_in"], after, atol=3e-6
    )


@pytest.mark.parametrize("file", TORCH_FILES)
def test_masks_come_from_the_observation(runs, cache, file):
    want = np.load(runs / "ppo_discrete_s0" / "reference.npz")
    checkpoint = load([runs / "ppo_discrete_s0" / file], {"masks": "observation"})
    space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(4), state=gym.spaces.Box(-1, 1, (4,)))
    policy = checkpoint.build(Setup(space, gym.spaces.MultiDiscrete([2, 2]), cache))
    observations = {"state": want["obs"], "action_mask": want["action_masks"].astype(np.int8)}
    np.testing.assert_array_equal(first_actions(policy, observations, 32), want["action"])
    with pytest.raises(BadInput, match="Set masks=none"):
        checkpoint.build(Setup(gym.spaces.Box(-1, 1, (8,)), gym.spaces.MultiDiscrete([2, 2]), cache))


@pytest.mark.parametrize("file", TORCH_FILES)
def test_discrete_probabilities(runs, cache, monkeypatch, file):
    want, drawn_from = np.load(runs / "ppo_discrete_s0" / "reference.npz"), []
    monkeypatch.setattr(Streams, "categorical", lambda _, logits: drawn_from.append(logits) or np.zeros(32))
    checkpoint = load([runs / "ppo_discrete_s0" / file], {"masks": "observation"})
    space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(4), state=gym.spaces.Box(-1, 1, (4,)))
    policy = checkpoint.build(Setup(space, gym.spaces.MultiDiscrete([2, 2]), cache, stochastic=True))
    first_actions(policy, {"state": want["obs"], "action_mask": want["action_masks"]}, 32)
    weights = np.exp(np.stack(drawn_from, axis=1).astype(float))
    np.testing.assert_allclose(
        (weights / weights.sum(2, keepdims=True)).reshape(32, 4), want["probs"], atol=2e-6
    )


class Staged(gym.Wrapper):
    def __init__(self, env, **options):
        super().__init__(env)
        self.options = options

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options=self.options)


@pytest.mark.parametrize("run", [*CONTINUOUS, "ppo_lstm_s0", "ppo_discrete_s0", "tf_ppo_normal_s0"])
def test_the_recorded_evaluation_is_repeated(runs, cache, run):
    want, spec = np.load(runs / run / "reference.npz"), spec_of(runs / run)
    setups = zip(want["eval_start"], want["eval_goal"], strict=True)
    envs = [Staged(catalogue.make(spec), start=start, goal=goal) for start, goal in setups]
    played = play(envs, build(load([runs / run]), spec, cache), 0, horizon=500)
    assert [one.flags[-1] for one in played] == want["eval_success"].tolist()
    # The noise that long-n observed was not recorded.
    if "long" not in run:
        assert [len(one.rewards) for one in played] == want["eval_length"].tolist()


def test_three_seeds_succeed_and_two_fail(runs, cache):
    rates = [
        np.mean([one.flags[-1] for one in episodes(load([folder]), spec_of(folder), cache, 50)])
        for folder in sorted(runs.glob("ppo_normal_s?"))
    ]
    assert rates[1] == rates[3] == rates[4] == 1
    assert rates[0] < 0.25 and rates[2] < 0.25


@pytest.mark.parametrize("run", ["ppo_discrete_s0", "ppo_lstm_s0", "sac_rich1_s0", "tf_ppo_normal_s0"])
def test_sampled_episodes_depend_on_their_seed_alone(runs, cache, run):
    def actions(count, seed, file="", **options):
        played = episodes(load([runs / run / file]), spec_of(runs / run), cache, count, seed=seed, **options)
        return np.concatenate([one.actions for one in played[-3:]])

    sampled = actions(6, 0, stochastic=True)
    np.testing.assert_array_equal(sampled, actions(6, 0, stochastic=True))
    other_file = "Simple/model-64026.ckpt.index" if run.startswith("tf") else "Simple/checkpoint.pt"
    np.testing.assert_allclose(sampled, actions(3, 3, other_file, stochastic=True), atol=1e-4)
    assert not np.array_equal(sampled, actions(6, 0))
