"""A zip does not record its environment's arguments, but its script, its name or its last observation may."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.box2d.bipedal_walker import BipedalWalkerHeuristics
from stable_baselines3 import PPO

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.choosing import choose_env
from rollscope.jobs.open_arguments import AmbiguousArgument
from tests.formats.sb3.saving import make_model

WALKER = "BipedalWalker-v3"
HARD, PLAIN = f"env = gym.make('{WALKER}', hardcore=True)\n", f"env = gym.make('{WALKER}')\n"


@pytest.fixture(scope="module")
def model():
    return make_model(PPO, gym.make(WALKER))


def chosen(path, **args):
    checkpoint = load([path])
    choice = choose_env(checkpoint.card, checkpoint.hint, WALKER, args)
    codes = [one.code for one in (*checkpoint.card.warnings, *choice.notices)]
    return choice.spec.args, "env-argument-guessed" in codes


def project(folder, model, code, name="walker"):
    (folder / "train.py").write_text(f"from stable_baselines3 import PPO\n{code}model.save('walker')")
    model.save(folder / name)
    return folder / f"{name}.zip"


@pytest.mark.parametrize(
    "code", [HARD, f"env = make_vec_env('{WALKER}', 4, env_kwargs=dict(hardcore=True))\n"]
)
def test_those_of_the_script_hold_unless_the_user_gives_others(tmp_path, model, code):
    path = project(tmp_path, model, code)
    assert chosen(path) == ({"hardcore": True}, True)
    assert chosen(path, hardcore=False)[0] == {"hardcore": False}
    assert chosen(project(tmp_path, model, PLAIN)) == ({}, False)


@pytest.mark.parametrize(("code", "name"), [(HARD + PLAIN, "walker"), (HARD, "other"), ("", "ppo_hardcore")])
def test_a_sign_that_settles_nothing_is_a_question(tmp_path, model, code, name):
    path = project(tmp_path, model, code, name)
    with pytest.raises(AmbiguousArgument, match="--env-arg hardcore=true or --env-arg hardcore=false"):
        chosen(path)
    assert chosen(path, hardcore=False)[0] == {"hardcore": False}


@pytest.mark.parametrize("hardcore", [False, True])
def test_the_last_observation_shows_obstacles(tmp_path, hardcore):
    env, walker, seen = gym.make(WALKER, hardcore=hardcore), BipedalWalkerHeuristics(), []
    observation, _ = env.reset(seed=0)
    for _ in range(400):
        seen.append(observation := env.step(walker.step_heuristic(observation))[0])
    model = make_model(PPO, env)
    model._last_obs = np.array(seen)
    model.save(tmp_path / "walker")
    assert chosen(tmp_path / "walker.zip") == (({"hardcore": True}, True) if hardcore else ({}, False))


def test_a_project_that_is_named_after_the_harder_task_gives_a_warning(tmp_path, model):
    model.save(path := tmp_path / "Walker-Hardcore" / "models" / "first.zip")
    checkpoint = load([path])
    choice = choose_env(checkpoint.card, checkpoint.hint, WALKER, {})
    assert (choice.spec.args, [one.code for one in choice.notices]) == ({}, ["env-differs"])
