import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue, point_goal_picture
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from tests.driving import episodes

ID = "PointGoal-v0"
NOISE = {"long-n": slice(4, 14), "longpre-n": slice(2, 12)}


def test_every_recorded_episode_is_reproduced(fixtures):
    recorded = np.load(fixtures / "mlagents" / "env_reference.npz")
    names = {key.rpartition(".")[0] for key in recorded}
    assert len(names) == 20
    for name in names:
        obs, variant, label = name.split(".")
        want = {key.rpartition(".")[2]: recorded[key] for key in recorded if key.startswith(f"{name}.")}
        env = gym.make(
            ID, obs=obs, goal="easy" if variant == "easy" else "hard", discrete=variant == "discrete"
        )
        first, _ = env.reset(seed=0, options={"start": want["start"], "goal": want["goal"]})
        seen, rewards, terminated, truncated, infos = zip(*map(env.step, want["actions"]), strict=True)

        observations = np.array([first, *seen])
        if obs in NOISE:
            observations[:, NOISE[obs]] = want["observations"][:, NOISE[obs]]
        np.testing.assert_allclose(observations, want["observations"], atol=1e-6, err_msg=name)
        np.testing.assert_allclose(env.unwrapped.trail, want["positions"], atol=1e-12, err_msg=name)
        np.testing.assert_allclose(rewards, want["rewards"], err_msg=name)
        assert np.logical_or(terminated, truncated).tolist() == want["done"].tolist(), name
        assert truncated[-1] == (label == "timeout") != terminated[-1], name
        assert infos[-1]["success"] == (label not in ("timeout", "wrong_corner")), name


@pytest.mark.parametrize("obs", NOISE)
def test_distractors_are_standard_normal_and_new_at_each_step(obs):
    env = catalogue.make(EnvSpec(ID, {"obs": obs}))
    env.reset(seed=1)
    noise = np.array([env.step(np.zeros(2))[0][NOISE[obs]] for _ in range(1000)])
    assert np.abs(noise.mean(axis=0)).max() < 0.15
    assert np.abs(noise.std(axis=0) - 1).max() < 0.1


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_catalogue_lists_the_spaces_of_every_variant():
    variants = catalogue.match(ID).task.variants
    assert len({tuple(variant.args.items()) for variant in variants}) == 10
    for variant in variants:
        env = catalogue.make(EnvSpec(ID, variant.args))
        assert (Layout.of(env.observation_space), Layout.of(env.action_space)) == (
            variant.observations,
            variant.actions,
        )
        check_env(env, skip_render_check=True)


def test_random_actions_succeed_as_often_as_in_the_original(fixtures, cache):
    recorded = json.loads((fixtures / "mlagents" / "env_reference.json").read_text())["random_continuous"]
    played = episodes(load(["baseline:random"]), EnvSpec(ID), cache, 200)
    # Three standard errors of the difference between two samples of 200.
    assert np.mean([one.flags[-1] for one in played]) == pytest.approx(recorded["success_rate"], abs=0.145)
    assert all(one.truncated and len(one.rewards) == 500 for one in played if not one.flags[-1])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"obs": "long"}, "no public definition.*--plugin"),
        ({"obs": "longpre"}, "no public definition.*--plugin"),
        ({"obs": "rich"}, "Did you mean rich"),
        ({"goal": "medium"}, "hard or easy"),
        ({"discrete": "no"}, "true or false"),
    ],
)
def test_unknown_arguments_are_refused(args, message):
    with pytest.raises(BadInput, match=message):
        catalogue.make(EnvSpec(ID, args))


def test_the_picture_shows_the_goal_its_tolerance_and_the_trail():
    def centre(frame, colour):
        rows, columns = np.nonzero((frame[70:] == colour).all(axis=2))
        return np.array([columns.mean(), rows.mean()])

    env = catalogue.make(EnvSpec(ID), render=True)
    env.reset(seed=0, options={"start": (-0.5, -0.5), "goal": (0.5, 0.5)})
    first = env.render()
    right, down = centre(first, point_goal_picture.GOAL_AREA) - centre(first, point_goal_picture.POINT)
    assert right == pytest.approx(-down, abs=2) and right > 150
    side = np.ptp(np.nonzero((first == point_goal_picture.GOAL_AREA).all(axis=2))[1])
    assert side / right == pytest.approx(0.2, abs=0.03)

    while not env.step(np.ones(2))[2]:
        pass
    last = env.render()
    assert not (last == point_goal_picture.GOAL_AREA).all(axis=2).any()
    assert (last == point_goal_picture.REACHED_AREA).all(axis=2).any()
    assert np.ptp(np.nonzero((last == point_goal_picture.POINT).all(axis=2))[1]) > 0.8 * right
