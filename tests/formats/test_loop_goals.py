"""Loops on tasks whose observations are a dictionary with goals."""

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from rollscope.policies.protocol import Setup
from rollscope.rollout.loop import play
from rollscope.workspace import Request
from tests.formats.loop_scripts import (
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    recording,
    run_script,
)

pytest_plugins = ["tests.working"]

REACH = "gym.make('FetchReach-v4')"
REGISTERS = (
    "import gymnasium_robotics\nfrom gymnasium.wrappers import FilterObservation, FlattenObservation\n"
)
PARTS = "[(key, env.observation_space[key]) for key in ('observation', 'desired_goal')]"
ACT = "action = net(torch.tensor({})).numpy()"
JOINED = "np.concatenate([state['observation'], state['desired_goal']])"


def actor(inputs):
    return (
        "from collections import OrderedDict\n"
        + REGISTERS
        + network(f"nn.Linear({inputs}, 8), nn.ReLU(), nn.Linear(8, 4), nn.Tanh()")
    )


@pytest.mark.parametrize(
    ("inputs", "env", "seen"),
    [
        (13, REACH, JOINED),
        (13, REACH, "np.append(state['desired_goal'] - state['achieved_goal'], state['observation'])"),
        (16, REACH, "np.concatenate(list(state.values()))"),
        (16, REACH, "np.hstack([state[key] for key in env.observation_space.spaces])"),
        (16, REACH, "gym.spaces.flatten(env.observation_space, state)"),
        (13, REACH, f"gym.spaces.flatten(gym.spaces.Dict(dict({PARTS})), state)"),
        (13, REACH, f"gym.spaces.flatten(gym.spaces.Dict(OrderedDict({PARTS})), state)"),
        (13, REACH, f"{JOINED} * (state['observation'].dtype == np.float64)"),
        (13, f"FlattenObservation(FilterObservation({REACH}, ['observation', 'desired_goal']))", "state"),
    ],
)
def test_the_parts_are_joined_as_the_script_joins_them(tmp_path, inputs, env, seen):
    assert_plays_as_its_script(project(tmp_path, actor(inputs), loop(env, ACT.format(seen))), 8)


@pytest.mark.parametrize("goal", ["state['desired_goal']", "np.clip(state['desired_goal'] - 1, -5, 5)"])
def test_a_goal_that_is_read_once(tmp_path, goal):
    rest = loop(REACH, ACT.format("np.append(state['observation'], goal)"), f"goal = {goal}")
    assert_plays_as_its_script(project(tmp_path, actor(13), rest), 30)


def test_nothing_else_is_taken_to_be_kept_for_ever(tmp_path):
    act = f"old.append(state['achieved_goal'])\n{ACT.format('np.append(state[key], old[0])')}"
    start = "key, old = 'observation', deque([state['achieved_goal']] * 40, 40)"
    assert not loops_of(project(tmp_path, actor(13), loop(REACH, act, start)))


def bare_actions(path, names):
    checkpoint = load([path], {"activation": "relu", "head": "tanh", "observations": names})
    env = catalogue.make(choose_env(checkpoint.card, "", "FetchReach-v4", {}).spec)
    actions = recording(env, 8)
    play([env], checkpoint.build(Setup(env.observation_space, env.action_space, None)), 0, horizon=8)
    return actions


def test_statistics_of_each_part_that_lie_with_the_weights(tmp_path):
    loading = "*moments, saved = torch.load('policy.pt')\nnet = Net().double()\nnet.load_state_dict(saved)\n"
    act = """
    o_mean, o_std, g_mean, g_std = (one.numpy() for one in moments)
    parts = (state['observation'] - o_mean) / o_std, (state['desired_goal'] - g_mean) / g_std
    action = net(torch.tensor(np.clip(np.concatenate(parts), -5, 5))).numpy()
    """
    path = project(tmp_path, actor(13), loop(REACH, act), loading)
    torch.save([*(torch.rand(size) + 0.1 for size in (10, 10, 3, 3)), torch.load(path)], path)
    assert not load([path]).card.blockers
    assert_plays_as_its_script(path, 8)
    expected = run_script(tmp_path / "play.py", 8)
    (tmp_path / "play.py").unlink()
    np.testing.assert_allclose(bare_actions(path, "observation,desired_goal"), expected, atol=1e-5)


def test_a_script_that_resets_until_it_likes_the_start_plays_each_seed(tmp_path):
    path = project(tmp_path, actor(13), loop(REACH, ACT.format(JOINED)))
    expected = run_script(tmp_path / "play.py", 8)
    again = "while np.linalg.norm(state['desired_goal']) < 9:\n    state, _ = env.reset()"
    project(tmp_path, actor(13), loop(REACH, ACT.format(JOINED), again))
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_resets_that_change_more_leave_no_loop(tmp_path):
    again = "gain = 1\nwhile state['desired_goal'][0] < 1.3:\n    state, _ = env.reset()\n    gain = gain / 2"
    assert not loops_of(project(tmp_path, actor(13), loop(REACH, f"{ACT.format(JOINED)} * gain", again)))


def test_a_goal_of_the_script_s_own_leaves_no_loop(tmp_path):
    seen = "np.append(state['observation'], env.unwrapped._sample_goal())"
    assert not loops_of(project(tmp_path, actor(13), loop(REACH, ACT.format(seen))))


@pytest.mark.parametrize("names", ["observation,desired_goal", "observation,achieved_goal,desired_goal"])
def test_without_a_script_the_ways_to_join_them_are_readings(tmp_path, names):
    seen = f"np.concatenate([state[key] for key in {names.split(',')}])"
    path = project(tmp_path, actor(10 + 3 * names.count(",")), loop(REACH, ACT.format(seen)))
    expected = run_script(tmp_path / "play.py", 8)
    (tmp_path / "play.py").unlink()
    checkpoint = load([path], {"activation": "relu", "head": "tanh"})
    assert names in next(one.likely for one in checkpoint.card.settings if one.key == "observations")
    np.testing.assert_allclose(bare_actions(path, names), expected, atol=1e-5)


def test_missing_statistics_are_not_reported_as_other_sizes(inline, tmp_path):
    path = project(tmp_path, actor(13), "")
    (tmp_path / "play.py").unlink()
    torch.save([torch.rand(3)] * 5, tmp_path / "goal_normalizer.pth")
    with pytest.raises(BadInput, match="pth is named like observation statistics"):
        inline.trials.answers(load([path]), Request("FetchReach-v4"))
