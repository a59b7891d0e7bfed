import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from checkpoints.recipes import demonstrate_pendulum, train_gp
from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from tests import driving
from tests.formats.gp.gpytorch_models import predictive, setup_for, steps

EXAMPLE = Path(__file__).parents[3] / "checkpoints" / "gp-pendulum"


def controller_return(seed):
    env = gym.make("Pendulum-v1")
    observation, total = env.reset(seed=seed)[0], 0.0
    for _ in range(200):
        observation, reward, *_ = env.step(demonstrate_pendulum.controller(observation))
        total += reward
    return total


def test_the_example_needs_nothing_typed_and_plays_like_its_controller(cache):
    checkpoint = load([EXAMPLE])
    card = checkpoint.card
    assert (card.blockers, card.warnings, card.env.id, card.env.guessed) == ([], (), "Pendulum-v1", False)
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint), cache, 20)
    assert np.mean([one.rewards.sum() - controller_return(one.seed) for one in played]) > -25


def test_the_examples_demonstrations_are_the_controllers():
    saved = np.load(EXAMPLE / "demonstrations.npz")
    actions = [demonstrate_pendulum.controller(row) for row in saved["observations"].reshape(-1, 3)]
    np.testing.assert_allclose(actions, saved["actions"].reshape(-1, 1), atol=1e-5)


def test_the_recipe_saves_a_gp_that_learned_and_that_gpytorch_agrees_with(tmp_path, monkeypatch):
    x, y = steps(260)
    # Only the first input matters, which training can tell by the lengthscales alone.
    y = np.sin(2 * x[:, :1] + np.arange(3))
    np.savez(tmp_path / "demos.npz", observations=x[:200], actions=y[:200])
    options = ["--kernel", "matern32", "--rank", "2", "--updates", "50", "--batch", "48"]
    monkeypatch.setattr(sys, "argv", ["train_gp.py", str(tmp_path / "demos.npz"), *options])
    train_gp.main()
    means = load([tmp_path]).build(setup_for(tmp_path)).mean(x[200:])

    model = train_gp.MultitaskGP(4, 3, "matern32", 2)
    model.load_state_dict(torch.load(tmp_path / "gp_policy_matern32_rank2.pt"))
    model.double().set_train_data(torch.tensor(x[:200]), torch.tensor(y[:200]), strict=False)
    np.testing.assert_allclose(means, predictive(model.eval(), x[200:]).mean, atol=1e-6)
    first, *others = model.covar_module.data_covar_module.lengthscale[0].tolist()
    assert min(others) > 2 * first


@pytest.mark.parametrize("code", [0xD800, 0xFE000031])
def test_text_that_holds_no_characters_is_refused(tmp_path, code):
    folder = shutil.copytree(EXAMPLE, tmp_path / "run")
    saved = dict(np.load(folder / "demonstrations.npz"))
    saved["env_id"] = np.array([*map(ord, "Pendulum-v"), code], np.uint32).view("U11").reshape(())
    np.savez(folder / "demonstrations.npz", **saved)
    with pytest.raises(BadInput, match="its text is damaged"):
        load([folder]).require_ready()
