import gymnasium as gym
import numpy as np
import pytest

from rollscope.envs import catalogue
from rollscope.envs.families.masked import FAMILY
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec


def observations(env, seed, steps=8):
    env.action_space.seed(seed)
    return np.array(
        [env.reset(seed=seed)[0], *(env.step(env.action_space.sample())[0] for _ in range(steps))]
    )


def test_stateless_cartpole_replays_rllibs_episodes(fixtures):
    reference = np.load(fixtures / "rllib/ray2.0-lstm-torch/reference.npz")
    env = catalogue.make(EnvSpec("StatelessCartPole"))
    for seed in (0, 1):
        rows = reference["episode"] == seed
        seen = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in reference["actions"][rows][:-1])]
        np.testing.assert_allclose(seen, reference["observations"][rows], atol=1e-6)
    np.testing.assert_allclose(env.observation_space.high, [4.8, 0.41887903])
    assert catalogue.match("StatelessCartPole").task.horizon == 500


@pytest.mark.parametrize(
    ("name", "full", "visible"),
    [
        ("CartPoleNoVel-v1", "CartPole-v1", [1, 0, 1, 0]),
        ("MountainCarNoVel-v0", "MountainCar-v0", [1, 0]),
        ("MountainCarContinuousNoVel-v0", "MountainCarContinuous-v0", [1, 0]),
        ("PendulumNoVel-v1", "Pendulum-v1", [1, 1, 0]),
        ("LunarLanderNoVel-v3", "LunarLander-v3", [1, 1, 0, 0, 1, 0, 1, 1]),
        ("LunarLanderContinuousNoVel-v3", "LunarLanderContinuous-v3", [1, 1, 0, 0, 1, 0, 1, 1]),
    ],
)
def test_the_zoos_tasks_zero_the_velocities(name, full, visible):
    seen = observations(catalogue.make(EnvSpec(name)), 4)
    np.testing.assert_array_equal(seen, observations(gym.make(full), 4) * visible)
    assert catalogue.match(name).task.horizon == gym.spec(full).max_episode_steps


@pytest.mark.parametrize("task", FAMILY.tasks(), ids=lambda task: task.id)
def test_the_catalogue_describes_each_task(task):
    env = task.build({}, False)
    assert Layout.of(env.observation_space) == task.variants[0].observations
    assert Layout.of(env.action_space) == task.variants[0].actions
    if task.reusable:
        observations(env, 1)
        np.testing.assert_array_equal(observations(env, 2), observations(task.build({}, False), 2))


def test_a_retired_id_is_substituted_with_a_notice():
    found = catalogue.match("LunarLanderNoVel-v2")
    assert found.task.id == "LunarLanderNoVel-v3"
    assert [notice.code for notice in found.notices] == ["env-substituted"]


@pytest.mark.parametrize("name", ["stateless_cartpole", "StatelessCartPole-v1", "stateless-cartpole"])
def test_other_spellings_of_rllibs_class(name):
    assert catalogue.match(name).task.id == "StatelessCartPole"
