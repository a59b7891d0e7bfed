"""Every torch path on the `meta` device, which stands for a GPU: what lies where, and what crosses."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.formats.gp import posterior
from rollscope.policies.protocol import Setup, Streams
from tests.driving import env_spec, space_of
from tests.formats.gp.gpytorch_models import Independent, Multitask, Variational, save, setup_for, steps

DATA = Path(__file__).parents[1] / "data"
ROWS = 3


class Crossings(TorchFunctionMode):
    """Counts transfers, and refuses what CUDA refuses but `meta` lets pass: arguments on two devices."""

    def __init__(self):
        super().__init__()
        self.count = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        given = tree_leaves((args, kwargs))
        on_device = any(isinstance(one, torch.Tensor) and one.is_meta for one in given)
        if function is torch.Tensor.cpu and on_device:
            self.count["down"] += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        on_host = [one for one in given if isinstance(one, torch.Tensor | np.ndarray) and one.ndim]
        on_host = [one for one in on_host if not getattr(one, "is_meta", False)]
        assert not (on_device and on_host), f"{function} mixes devices"
        result = function(*args, **(kwargs or {}))
        if getattr(result, "is_meta", False) and (on_host or function in (torch.tensor, torch.as_tensor)):
            self.count["up"] += 1
        return result


def crossings(checkpoint, observations, actions, cache, stochastic=False):
    """Up and down, in a step after the first."""
    with Crossings() as seen:
        policy = checkpoint.build(Setup(observations, actions, cache, "meta", stochastic, env_horizon=500))
        batch, state = create_empty_array(observations, ROWS), policy.start(Streams(range(ROWS)))
        for _ in range(2):
            seen.count.clear()
            chosen, state = policy.act(batch, create_empty_array(actions, ROWS), np.zeros(ROWS), state)
    assert isinstance(chosen, np.ndarray) and len(chosen) == ROWS
    return seen.count["up"], seen.count["down"]


def by_card(checkpoint, cache, **options):
    card = checkpoint.card
    return crossings(checkpoint, space_of(card.observations), space_of(card.actions), cache, **options)


def test_the_check_notices_a_weight_left_behind():
    with Crossings(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize("kind", [Multitask, Independent, Variational])
def test_gaussian_processes(tmp_path, monkeypatch, kind, stochastic):
    # A solve reads its residuals, and `meta` has no numbers. The solver has a placement test of its own.
    monkeypatch.setattr(posterior, "solve_shifted", lambda kernel, shifts, targets, progress: targets)
    data, setup = None if kind is Variational else steps(), setup_for(tmp_path)
    checkpoint = load([save(tmp_path / "run", kind(data), data)], {} if data else {"noise": "0.01"})
    found = crossings(checkpoint, setup.observation_space, setup.action_space, tmp_path, stochastic)
    assert found == (1, 1)


@pytest.mark.parametrize("planner", ["cheap", "off"])
@pytest.mark.parametrize("name", ["pixels", "episodic"])
def test_tdmpc2(tmp_path, name, planner):
    assert by_card(load([DATA / f"tdmpc2/{name}.pt"], {"planner": planner}), tmp_path) == (1, 1)


@pytest.mark.parametrize("name", ["vision", "vision-lstm", "lstm", "layer-norm", "dqn-dueling-atoms", "sac"])
def test_rllib_modules(tmp_path, name):
    assert by_card(load([DATA / f"rllib/ray-2.61.0/{name}.zip"]), tmp_path) == (1, 1)


@pytest.mark.parametrize("run", ["torch_0.23_sac", "torch_0.23_memory"])
def test_mlagents(tmp_path, run):
    assert by_card(load([DATA / "mlagents" / run / "checkpoint.pt"]), tmp_path) == (1, 1)


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("sb3/ppo-CartPole-v1", 1),
        ("sb3/sac-Pendulum-v1", 1),
        ("sb3/qrdqn-CartPole-v1", 1),
        ("rllib/ray2.0-framestack-torch", 1),
        ("dapg/door-v0.pickle", 1),
        # One for each key of the observation.
        ("sb3/tqc-FetchReach-v1", 3),
        # The previous action and reward join after the encoder.
        ("rllib/ray2.0-attention-torch", 2),
        ("rllib/ray2.0-lstm-tf", 2),
    ],
)
def test_real_checkpoints(fixtures, tmp_path, path, sent):
    checkpoint = load([fixtures / path])
    env = catalogue.make(env_spec(checkpoint))
    assert crossings(checkpoint, env.observation_space, env.action_space, tmp_path) == (sent, 1)


@pytest.mark.parametrize(
    ("policy", "module", "algorithm"),
    [("CnnPolicy", "stable_baselines3", "PPO"), ("CnnLstmPolicy", "sb3_contrib", "RecurrentPPO")],
)
def test_sb3_convolutions(tmp_path, policy, module, algorithm):
    from stable_baselines3.common.envs import FakeImageEnv

    env = FakeImageEnv(screen_height=36, screen_width=36)
    getattr(pytest.importorskip(module), algorithm)(policy, env, n_steps=128).save(tmp_path / "model.zip")
    assert crossings(load([tmp_path / "model.zip"]), env.observation_space, env.action_space, tmp_path) == (
        1,
        1,
    )


def test_a_cleanrl_atari_agent(tmp_path):
    layers = (nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3), nn.Linear(3136, 512))
    named = dict(zip((0, 2, 4, 7, 9), (*layers, nn.Linear(512, 4)), strict=True))
    state = {
        f"network.{at}.{key}": value for at, one in named.items() for key, value in one.state_dict().items()
    }
    torch.save(state, tmp_path / "dqn_atari.cleanrl_model")
    frames = spaces.Box(0, 255, (84, 84, 1), np.uint8)
    assert crossings(load([tmp_path / "dqn_atari.cleanrl_model"]), frames, spaces.Discrete(4), tmp_path) == (
        1,
        1,
    )


def test_a_plain_mlp(tmp_path):
    torch.save(
        nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)).state_dict(), tmp_path / "policy.pt"
    )
    checkpoint = load([tmp_path / "policy.pt"])
    checkpoint = checkpoint.answering(
        {one.key: one.choices[0] for one in checkpoint.card.settings if not one.value and one.choices}
    )
    assert crossings(checkpoint, spaces.Box(-1, 1, (4,)), spaces.Discrete(2), tmp_path) == (1, 1)
