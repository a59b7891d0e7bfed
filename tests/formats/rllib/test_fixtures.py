"""Trained checkpoints against RLlib's own logits and returns."""

import json
import subprocess
import sys

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spec import Step
from rollscope.policies.memory import LSTM
from rollscope.policies.protocol import Streams
from tests import driving

CONTROL = [
    "ray2.0-framestack-torch",
    "ray2.0-framestack-tf",
    "ray2.0-lstm-torch",
    "ray2.0-lstm-tf",
    "ray2.0-attention-torch",
    "ray2.9-meanstd",
    "ray-current-rlmodule/cartpole",
    "ray-current-rlmodule/pendulum",
]
ATARI = "ray1-multiagent-atari"


def replayed(checkpoint, reference, cache):
    """The logits and actions on RLlib's own observations, step by step."""
    policy = driving.build(checkpoint, driving.env_spec(checkpoint), cache)
    logits, actions = [], []
    for episode in (0, 1):
        rows = np.flatnonzero(reference["episode"] == episode)
        listening, acting = policy.start(Streams([0])), policy.start(Streams([0]))
        past = np.zeros_like(reference["actions"][:1]), np.zeros(1)
        for row in rows[:, None]:
            logits.append(policy.outputs(reference["observations"][row], *past, listening)[0])
            actions.append(policy.act(reference["observations"][row], *past, acting)[0][0])
            past = reference["actions"][row], reference["rewards"][row]
    return np.array(logits), np.array(actions)


@pytest.mark.parametrize("name", [*CONTROL, ATARI])
def test_logits_and_actions_match_at_every_step(fixtures, cache, name):
    reference = dict(np.load(fixtures / "rllib" / name / "reference.npz"))
    logits, actions = replayed(load([fixtures / "rllib" / name]), reference, cache)
    np.testing.assert_allclose(logits, reference["action_dist_inputs"], rtol=0, atol=2e-5)
    np.testing.assert_allclose(actions, reference["actions"], rtol=0, atol=2e-5)


@pytest.mark.parametrize("name", CONTROL)
def test_returns_match_episode_by_episode(fixtures, cache, name):
    expected = json.loads((fixtures / "rllib" / name / "reference.json").read_text())["returns"][
        "per_episode"
    ]
    checkpoint = load([fixtures / "rllib" / name])
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint), cache, 100)
    returns = np.array([episode.rewards.sum() for episode in played])
    # Rounding can flip a close decision, after which an episode goes its own way.
    assert np.sum(np.abs(returns - expected) < 0.01) >= 97


@pytest.mark.parametrize(
    ("answers", "key"),
    [
        ({"policy": "policy_second_0"}, "action_dist_inputs_policy_second_0"),
        ({"checkpoint": "2"}, "action_dist_inputs_checkpoint_2"),
    ],
)
def test_the_other_policy_and_the_earlier_checkpoint(fixtures, cache, answers, key):
    reference = dict(np.load(fixtures / "rllib" / ATARI / "reference.npz"))
    logits, _ = replayed(load([fixtures / "rllib" / ATARI], answers), reference, cache)
    np.testing.assert_allclose(logits, reference[key], rtol=0, atol=2e-5)
    assert np.abs(logits - reference["action_dist_inputs"]).max() > 1e-3


def test_ray_1_feeds_the_previous_action_back_as_a_number(fixtures, cache):
    import torch

    reference = np.load(fixtures / "rllib" / ATARI / "reference.npz")
    checkpoint = load([fixtures / "rllib" / ATARI])
    policy = driving.build(checkpoint, driving.env_spec(checkpoint), cache)
    state = policy.start(Streams([0]))
    inputs = [reference[f"probe_{name}"][None] for name in ("observation", "prev_action", "prev_reward")]
    policy.outputs(*inputs, state)
    (lstm,) = (stage for stage in state.memory if isinstance(stage, LSTM))
    state.memory[lstm] = tuple(torch.tensor(part)[None] for part in reference["probe_state"])
    np.testing.assert_allclose(
        policy.outputs(*inputs, state)[0], reference["probe_action_dist_inputs"], atol=2e-5
    )


def test_the_multi_agent_card(fixtures):
    card = load([fixtures / "rllib" / ATARI]).card
    policy = next(setting for setting in card.settings if setting.key == "policy")
    assert (policy.value, policy.choices) == ("policy_first_0", ("policy_first_0", "policy_second_0"))
    assert (card.algorithm, card.env.id, card.env.args, card.step) == ("PPO", "PongNoFrameskip-v4", {}, 4000)
    assert card.preprocessing == (Step("supersuit", {"frame_stack": 4, "color_reduction": True}),)
    assert [(one.value, one.step) for one in card.snapshots] == [("2", 800), ("10", 4000)]


@pytest.mark.parametrize("name", CONTROL)
def test_cards_agree_with_the_training_runs(fixtures, name):
    reference = json.loads((fixtures / "rllib" / name / "reference.json").read_text())
    card = load([fixtures / "rllib" / name]).card
    assert (card.algorithm, card.step) == (reference["algorithm"], reference["timesteps_trained"])
    assert card.env.id == reference["env_id"].rpartition(".")[2]
    assert (card.normalisation != "none") == ("meanstd" in name)
    assert not card.warnings and not card.blockers and not card.env.guessed


def test_reading_imports_no_framework(fixtures):
    script = (
        "import sys; from rollscope.checkpoints.checkpoint import load; load(sys.argv[1:]).card; "
        "print(*{'torch', 'ray', 'tensorflow', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, fixtures / "rllib" / ATARI]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == ""
