"""Every format acts on a device as it does on the CPU, and as its own framework did."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector.utils import batch_space, create_empty_array

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.policies.protocol import Setup, Streams
from tests.driving import build, env_spec, space_of
from tests.formats.gp.gpytorch_models import Independent, Multitask, Variational, save, setup_for, steps
from tests.formats.tdmpc2 import test_networks as tdmpc2

DATA = Path(__file__).parents[2] / "data"
ROWS, STEPS = 5, 3

pytestmark = pytest.mark.usefixtures("device")
either_mode = pytest.mark.parametrize("stochastic", [False, True])


def assert_same_actions(checkpoint, seen, acted, cache, device, stochastic):
    def actions_on(where):
        policy = checkpoint.build(Setup(seen, acted, cache, where, stochastic, env_horizon=500))
        batches, state = batch_space(seen, ROWS), policy.start(Streams(range(ROWS)))
        batches.seed(0)
        history = [create_empty_array(acted, ROWS)]
        for _ in range(STEPS):
            actions, state = policy.act(batches.sample(), history[-1], np.ones(ROWS), state)
            history.append(np.array(actions, acted.dtype).reshape(history[0].shape))
        return history[1:]

    np.testing.assert_allclose(actions_on(device), actions_on("cpu"), atol=1e-4)


@either_mode
@pytest.mark.parametrize(
    "path",
    [
        *(
            f"rllib/ray-2.61.0/{name}.zip"
            for name in ("vision-lstm", "layer-norm", "dqn-dueling-atoms", "sac")
        ),
        *(
            f"rllib/ray-2.0.1/{name}.zip"
            for name in ("vision-tf", "attention-torque-torch", "lstm-multi-tf2")
        ),
        *(f"mlagents/torch_0.23_{name}/checkpoint.pt" for name in ("sac", "memory")),
        *(f"sb3/{name}.zip" for name in ("ppo-sde-net", "sac-sde-net", "shared-layers")),
    ],
)
def test_networks(device, tmp_path, path, stochastic):
    checkpoint = load([DATA / path], {"action_bounds": "keep"} if path.startswith("sb3") else {})
    seen, acted = space_of(checkpoint.card.observations), space_of(checkpoint.card.actions)
    assert_same_actions(checkpoint, seen, acted, tmp_path, device, stochastic)


@either_mode
@pytest.mark.parametrize(
    "path",
    [
        "sb3/ppo-CartPole-v1",
        "sb3/qrdqn-CartPole-v1",
        "sb3/sac-Pendulum-v1",
        "rllib/ray2.0-lstm-tf",
        "dapg/door-v0.pickle",
    ],
)
def test_real_checkpoints(device, fixtures, tmp_path, path, stochastic):
    checkpoint = load([fixtures / path])
    env = catalogue.make(env_spec(checkpoint))
    assert_same_actions(checkpoint, env.observation_space, env.action_space, tmp_path, device, stochastic)


@either_mode
@pytest.mark.parametrize("kind", [Multitask, Independent, Variational])
def test_gaussian_processes(device, tmp_path, kind, stochastic):
    data, setup = None if kind is Variational else steps(), setup_for(tmp_path)
    checkpoint = load([save(tmp_path / "run", kind(data), data)])
    assert_same_actions(checkpoint, setup.observation_space, setup.action_space, tmp_path, device, stochastic)


def test_the_door_against_gpytorch(gpu, fixtures, tmp_path):
    checkpoint, reference = load([fixtures / "gp/door"]), np.load(fixtures / "gp/door/reference.npz")
    policy = build(checkpoint, env_spec(checkpoint), tmp_path, device=gpu)
    for quantity in ("mean", "variance"):
        found = getattr(policy, quantity)(reference["observations"])
        np.testing.assert_allclose(found, reference[quantity], atol=1e-6, rtol=0)


def test_the_planner_against_upstreams_recorded_calls(device, fixtures):
    tdmpc2.check_every_iteration(fixtures, device)
