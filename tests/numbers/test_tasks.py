"""The task is the one that was trained on or asked for, and its truth values are read as such."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import rollscope
from rollscope.checkpoints.checkpoint import baseline, load
from rollscope.envs.arguments import parse_arguments
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.store.runs import Gate
from tests.numbers.making import STRONG, copy, play, save_zip, score, write
from tests.working import EXAMPLES, played

pytest_plugins = ["tests.working"]
TIME_LIMIT = "env_wrapper:\n- gymnasium.wrappers.TimeLimit: {max_episode_steps: 120}"


@pytest.mark.parametrize(
    ("setting", "steps"), [("env_kwargs: {max_episode_steps: 2000}", 2000), (TIME_LIMIT, 120)]
)
def test_training_s_time_limit_is_the_default(inline, tmp_path, setting, steps):
    model = save_zip(tmp_path / "run" / "model.zip", normalised=False)
    write(model.with_name("config.yml"), f"policy: MlpPolicy\nn_timesteps: 1\n{setting}")
    result = play(inline, model, episodes=1)
    assert (result.run.spec.horizon, result.summary.mean_return) == (steps, steps)
    other = play(inline, model, episodes=1, horizon=40)
    assert other.summary.mean_return == 40 and "training-horizon" in [one.code for one in other.warnings]


def test_a_time_limit_that_is_no_number_is_named(tmp_path):
    model = copy(STRONG, tmp_path / "run" / "model.zip")
    write(model.with_name("config.yml"), TIME_LIMIT.replace("120", "long"))
    with pytest.raises(BadInput, match="max_episode_steps='long'"):
        load([model]).require_ready()


@pytest.mark.parametrize(
    ("env", "steps"),
    [("pen-human-v1", 100), ("pen-v0", 100), ("AdroitHandPen-v1", 200), ("door-human-v1", 200)],
)
def test_a_retired_id_keeps_its_time_limit(inline, env, steps):
    assert inline.jobs.plan(baseline("baseline:zero"), Request(env)).spec.horizon == steps


def test_a_wrapper_that_ends_episodes_at_success_is_applied(inline, tmp_path):
    for file in (EXAMPLES / "fetch-reach").iterdir():
        copy(file, tmp_path / "run" / file.name)
    config = tmp_path / "run" / "config.yml"
    whole = play(inline, config.parent, None)
    write(config, config.read_text() + "vec_env_wrapper: rl_zoo3.wrappers.TruncatedOnSuccessWrapper\n")
    ended = play(inline, config.parent, None)
    # Each step before the first success costs 1.
    assert ended.outcomes.lengths.tolist() == (1 - ended.returns).tolist()
    assert ended.outcomes.lengths.max() < whole.outcomes.lengths.min() == 50


def test_a_path_that_names_two_environments_is_not_guessed_from(inline, tmp_path):
    model = copy(STRONG, tmp_path / "CartPole-v0" / "CartPole-v1.zip")
    with pytest.raises(BadInput, match="names both"):
        play(inline, model, None)
    assert score(inline, load([model]), "CartPole-v1") == 500


def reporting(**reported):
    class Reporting(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            info = {"success": reported["flag"]} if "flag" in reported else {}
            return 0, 1.0, reported.get("terminated", False), reported.get("truncated", False), info

    rollscope.register_env("Reporting", Reporting, horizon=4)
    return "Reporting"


@pytest.mark.parametrize(
    ("flag", "rate"),
    [
        *((one, 1) for one in (True, 1.0, np.float32(1), "True", np.array([True]), torch.tensor(1.0))),
        *((one, 0) for one in (False, 0, "False", "no", "0", None, np.array([0.0]), [False])),
    ],
)
def test_success_flags(inline, flag, rate):
    assert played(inline, env=reporting(flag=flag), episodes=2).summary.success_rate == rate


@pytest.mark.parametrize("value", [np.nan, 0.5, "maybe", [True, False], np.array([np.nan])])
@pytest.mark.parametrize("key", ["flag", "terminated", "truncated"])
def test_what_is_neither_true_nor_false_fails_its_episode(inline, key, value):
    result = played(inline, env=reporting(**{key: value}), episodes=2, gate=Gate(min_return=0))
    assert (result.summary.played, result.summary.errors) == (0, 2)
    assert "true or false" in result.outcomes.errors[0]


def test_a_run_without_the_flag_s_rule_does_not_need_the_flag(inline):
    assert played(inline, env=reporting(flag=0.25), episodes=2, success="none").summary.mean_return == 4


def test_the_word_false_does_not_end_an_episode(inline):
    assert played(inline, env=reporting(terminated="False"), episodes=1).summary.mean_length == 4


def test_a_flag_of_nan_passes_no_gate(command, tmp_path):
    plugin = write(
        tmp_path / "odd.py",
        "import gymnasium as gym, rollscope\n"
        "class Odd(gym.Wrapper):\n"
        "    def step(self, action):\n"
        "        return *self.env.step(action)[:4], {'is_success': float('nan')}\n"
        "rollscope.register_env('Odd', lambda: Odd(gym.make('CartPole-v1')))\n",
    )
    ended = command(
        "eval", "baseline:zero", "--env", "Odd", "--plugin", plugin, "--min-success", 0.5, "--json"
    )
    assert ended.status == 3 and ended.json["summary"]["success_rate"] is None


@pytest.mark.parametrize(
    ("word", "mean"), [*((one, 500) for one in ("no", "Off", "n", "false", "0")), ("yes", 0), ("ON", 0)]
)
def test_words_for_a_switch(inline, word, mean):
    assert (
        score(inline, STRONG, env_args=parse_arguments([f"sutton_barto_reward={word}"]), episodes=1) == mean
    )


def test_a_word_that_could_be_text_is_never_played_as_true(inline):
    with pytest.raises(BadInput, match="Give true or false"):
        play(inline, STRONG, env_args=parse_arguments(["sutton_barto_reward=nope"]))
    with pytest.raises(BadInput, match=r'flag=false or, for the text, flag="no"'):
        played(inline, env_args=parse_arguments(["flag=no"]))
    assert played(inline, env_args=parse_arguments(['flag="no"']), episodes=1).run.spec.env.args == {
        "flag": "no"
    }
