"""The wrappers against those of Stable-Baselines3 and sb3-contrib, or against values worked out by hand."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from rollscope.envs import catalogue
from rollscope.envs.preprocessing.zoo import STEPS
from rollscope.envs.spec import EnvSpec, Step
from rollscope.errors import BadInput
from tests.formats.sb3.saving import VECTOR, Noise

TASK = replace(catalogue.match("Pendulum-v1").task, horizon=5)
IMAGE = spaces.Box(0, 255, (6, 5, 3), np.uint8)


class Counter(gym.Env):
    """Observes its step, counted from 1, and pays the action."""

    observation_space = action_space = spaces.Box(-9, 9, (1,))

    def __init__(self):
        self.metadata = {"render_fps": 30}

    def reset(self, *, seed=None, options=None):
        self.count = 1
        return np.float32([self.count]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), float(action[0]), False, False, {}


def observe(env, actions):
    return [env.reset(seed=0)[0], *(env.step(np.float32(action))[0] for action in actions)]


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "FetchReach-v4"])
@pytest.mark.parametrize("args", [{}, {"test_mode": True}, {"max_steps": 7}])
def test_time_feature(env_id, args):
    ours = catalogue.make(EnvSpec(env_id, preprocessing=(Step("time_feature", args),)))
    theirs = TimeFeatureWrapper(gym.make(env_id), **args)
    actions = np.full((4, *ours.action_space.shape), 0.3)
    assert ours.observation_space == theirs.observation_space
    for _ in range(2):
        assert data_equivalence(observe(ours, actions), observe(theirs, actions), exact=True)


@pytest.mark.parametrize(
    ("space", "order"),
    [
        (VECTOR, None),
        (IMAGE, None),
        (spaces.Box(0, 255, (3, 6, 5), np.uint8), None),
        (spaces.Box(0, 1, (3, 6, 5)), "first"),
        (spaces.Dict(a=VECTOR, b=IMAGE), None),
    ],
)
def test_frame_stack(space, order):
    ours = STEPS["frame_stack"](Noise(space), TASK, n_stack=3, channels_order=order)
    theirs = VecFrameStack(DummyVecEnv([lambda: Noise(space)]), 3, order)
    assert ours.observation_space == theirs.observation_space
    for _ in range(2):
        seen = observe(ours, np.zeros((4, 2)))
        theirs.seed(0)
        for step, observation in enumerate(seen):
            batch = theirs.step(np.zeros((1, 2)))[0] if step else theirs.reset()
            expected = {key: rows[0] for key, rows in batch.items()} if isinstance(batch, dict) else batch[0]
            assert data_equivalence(observation, expected, exact=True)


def test_history_is_observations_then_actions():
    env = STEPS["history"](Counter(), TASK, horizon=2)
    for _ in range(2):
        assert np.array_equal(observe(env, [[7], [8]]), [[0, 1, 0, 0], [1, 2, 0, 7], [2, 3, 7, 8]])
    assert env.observation_space.shape == (4,)


def test_frame_skip_sums_rewards_and_counts_the_limit_in_frames():
    env = STEPS["frame_skip"](Counter(), TASK, skip=2)
    for _ in range(2):
        env.reset()
        steps = [env.step(np.ones(1)) for _ in range(3)]
        assert [(one[0][0], one[1], one[3]) for one in steps] == [(3, 2, False), (5, 2, False), (6, 1, True)]
    assert (env.metadata["render_fps"], env.unwrapped.metadata["render_fps"]) == (15, 30)


def test_action_smoothing_starts_from_zero():
    env = STEPS["action_smoothing"](Counter(), TASK, smoothing_coef=0.75)
    for _ in range(2):
        env.reset()
        assert [env.step(np.float32([8]))[1] for _ in range(2)] == [2, 3.5]


def test_gymnasiums_wrappers_take_old_and_new_arguments():
    grey = Noise(spaces.Box(0, 255, (8, 8, 1), np.uint8))
    assert STEPS["resize"](grey, TASK, shape=4).reset(seed=0)[0].shape == (4, 4, 1)
    assert STEPS["frame_stack_axis"](Counter(), TASK, num_stack=2).reset()[0].tolist() == [[1], [1]]
    rescaled = STEPS["rescale_action"](Counter(), TASK, min_action=-1, max_action=1)
    rescaled.reset()
    assert rescaled.step(np.float32([0.5]))[1] == pytest.approx(4.5)


def test_ant_v4_gets_zeros_in_place_of_the_forces_that_it_leaves_out():
    padded = catalogue.make(EnvSpec("Ant-v4", preprocessing=(Step("zero_contact_forces", {"width": 111}),)))
    plain = catalogue.make(EnvSpec("Ant-v4")).reset(seed=0)[0]
    assert np.array_equal(padded.reset(seed=0)[0], np.r_[plain, np.zeros(84)])


@pytest.mark.parametrize(
    ("env_id", "step", "cause"),
    [
        ("FrozenLake-v1", Step("time_feature"), "does not apply to Discrete"),
        ("CartPole-v1", Step("history"), "does not apply to Discrete"),
        ("CartPole-v1", Step("frame_stack", {"n_stack": 10**9}), "n_stack=1000000000"),
        ("CartPole-v1", Step("zero_contact_forces", {"width": 111}), "Choose the v4 environment"),
    ],
)
def test_a_wrapper_that_does_not_fit_says_so(env_id, step, cause):
    with pytest.raises(BadInput, match=cause):
        catalogue.make(EnvSpec(env_id, preprocessing=(step,)))
