"""`module:Env-v0` imports the module when the operator names it, and at no other time."""

import shlex
import sys

import gymnasium as gym
import pytest

import rollscope
from rollscope.checkpoints.card import Card, EnvHint
from rollscope.envs import catalogue
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from rollscope.plugins.env_modules import load_env_module
from tests.working import played, run_command

pytest_plugins = ["tests.working"]

MODULE = """
import pathlib
import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

pathlib.Path(__file__).with_name("imported").touch()

class Paid(PendulumEnv):
    def step(self, action):
        return super().step(action)[0], 2.0, False, False, {}

for name in ("Paid-v0", "Acrobot-v1", "highway-v0"):
    gym.register(name, Paid, max_episode_steps=4)
"""
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture
def imported(tmp_path, monkeypatch, registries):
    """The file that importing `paid_envs` leaves."""
    (tmp_path / "paid_envs.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    catalogue.families()  # which read the registry once, and must not keep what this module puts there
    before = dict(gym.registry)
    yield tmp_path / "imported"
    sys.modules.pop("paid_envs", None)
    gym.registry.clear()
    gym.registry.update(before)


def test_the_command_line_plays_and_films_it_in_workers(imported, data_dir):
    words = ["eval", "baseline:zero", "--episodes", 2, "--workers", 1, "--json"]
    run = run_command(*words, "--env", "paid_envs:Paid-v0", "--videos", 1).json
    assert run["summary"]["mean_return"] == 8 and list(data_dir.rglob("*.mp4"))
    assert shlex.split(run["command"])[-2:] == ["--plugin", str(imported.with_name("paid_envs.py"))]


def test_python_plays_it(imported):
    result = rollscope.evaluate("baseline:zero", "paid_envs:Paid-v0", episodes=1)
    assert result.returns.tolist() == [8] and "--plugin" in result.to_dict()["command"]


def test_a_catalogued_namesake_is_told_apart(imported):
    load_env_module("paid_envs:Acrobot-v1")
    assert catalogue.match("paid_envs:Acrobot-v1").task.id == "paid_envs:Acrobot-v1"
    assert [catalogue.match(name).task.horizon for name in ("paid_envs:Acrobot-v1", "Acrobot-v1")] == [4, 500]
    assert catalogue.match("highway-v0").task.horizon == 4


def test_neither_a_file_nor_a_request_imports_it(imported, inline):
    card = Card("Any", "any", None, None, 0, env=EnvHint("paid_envs:Paid-v0", "config.yml"))
    with pytest.raises(BadInput, match="--plugin paid_envs"):
        choose_env(card, "", None, {})
    with pytest.raises(BadInput, match="--plugin paid_envs"):
        played(inline, env="paid_envs:Paid-v0")
    assert not imported.exists()

    load_env_module("paid_envs:Paid-v0")
    choice = choose_env(card, "", None, {})
    assert (choice.spec.id, choice.departure) == ("Paid-v0", "")


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("ale_py:ALE/Pong-v5", "ALE/Pong-v5"),
        ("pybullet_envs:AntBulletEnv-v0", "AntBulletEnv-v0"),
        ("gym_pusht:gym_pusht/PushT-v0", "gym_pusht/PushT-v0"),
    ],
)
def test_a_well_known_module_needs_no_permission(name, env):
    assert catalogue.match(name).task.id == env


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_such.envs:Paid-v0", "neither installed"), ("envs/paid.py:Paid-v0", "--plugin FILE.py")],
)
def test_a_module_that_cannot_be_imported(registries, name, message):
    with pytest.raises(BadInput, match=message):
        load_env_module(name)
