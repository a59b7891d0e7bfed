"""The RL Zoo agents against the actions and returns of Stable-Baselines3 itself."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.errors import BadInput
from tests import driving

NORMALISED = [
    "a2c-Pendulum-v1",
    "ars-Hopper-v3",
    "ppo-Acrobot-v1",
    "trpo-Acrobot-v1",
    "trpo-Hopper-v3",
    "tqc-FetchReach-v1",
]
PLAIN = [
    "ddpg-Pendulum-v1",
    "dqn-Acrobot-v1",
    "ppo-CartPole-v1",
    "ppo-LunarLander-v2",
    "qrdqn-CartPole-v1",
    "sac-HalfCheetah-v3",
    "sac-Pendulum-v1",
]


@pytest.mark.parametrize("name", NORMALISED + PLAIN)
def test_actions_and_returns_match_the_library(name, fixtures, cache):
    folder = fixtures / "sb3" / name
    checkpoint = load([folder])
    card, expected = checkpoint.card, json.loads((folder / "reference.json").read_text())
    assert card.algorithm.lower().replace("-", "").startswith(name.split("-")[0])
    assert (checkpoint.path, card.blockers, card.warnings) == (name, [], ())
    assert catalogue.match(card.env.id).task.id == expected["env"] and not card.env.guessed
    assert not checkpoint.bundle.named("reference.*") and checkpoint.bundle.named("evaluations.npz")

    reference = dict(np.load(folder / "reference.npz"))
    actions = reference.pop("actions")
    observations = reference.get("observations", {key.partition(".")[2]: v for key, v in reference.items()})
    spec = driving.env_spec(checkpoint)
    ours = driving.first_actions(driving.build(checkpoint, spec, cache), observations, len(actions))
    np.testing.assert_allclose(ours, actions, atol=1e-4)

    returns = [episode.rewards.sum() for episode in driving.episodes(checkpoint, spec, cache, 3)]
    # Rounding grows in the chaotic tasks.
    np.testing.assert_allclose(returns, expected["returns"][:3], rtol=0.05 if "-v3" in name else 1e-3)


@pytest.mark.parametrize("name", NORMALISED + PLAIN)
def test_a_zip_alone_shows_whether_statistics_are_missing(name, fixtures, tmp_path):
    (saved,) = (fixtures / "sb3" / name).glob("*.zip")
    checkpoint = load([shutil.copy(saved, tmp_path)])
    assert (checkpoint.card.env.id, checkpoint.card.env.guessed) == (saved.stem, True)
    if name in PLAIN:
        assert checkpoint.card.blockers == []
    else:
        with pytest.raises(BadInput, match=r"normalised observations\. Add its vecnormalize\.pkl"):
            checkpoint.require_ready()


def test_a_zip_in_its_folder_brings_its_companions(fixtures):
    folder = fixtures / "sb3" / "tqc-FetchReach-v1"
    whole = load([folder]).card
    assert whole.unused == ("reference.json", "reference.npz")
    assert load([folder / "FetchReach-v1.zip"]).card == replace(whole, unused=())


def test_a_frame_stack_and_missing_statistics_need_only_the_zip(fixtures):
    folder = fixtures / "own-scripts"
    checkpoint = load([folder / "sac-frame-stack" / "model.zip"])
    expected = json.loads((folder / "sac-frame-stack" / "reference.json").read_text())["returns"]
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint, "Pendulum-v1"), None, 10)
    np.testing.assert_allclose([episode.total_reward for episode in played], expected, atol=0.01)
    assert load([folder / "sac-statistics-missing" / "model.zip"]).card.needs
