"""Runs the examples of docs/plugins.md as they are written."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.plugins.loading import load_plugins
from tests.working import EXAMPLES, played, run_command

pytest_plugins = ["tests.working"]
PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    for code in blocks("python"):
        (tmp_path / code.split()[1]).write_text(code)
    monkeypatch.chdir(tmp_path)


def documented(plugin, *more):
    """The output of the page's first command that names `plugin`."""
    line = next(line for line in blocks("sh") if f"--plugin {plugin}" in line)
    ended = run_command(*shlex.split(line)[1:], *more, "--workers", 1, "--json")
    assert ended.status == 0, ended.err
    return ended.json


def test_an_environment_from_a_file():
    document = documented("reach.py")
    assert (document["horizon"], document["env_args"], len(document["videos"])) == (30, {"speed": 0.5}, 1)
    assert 0 < document["summary"]["success_rate"] < 1


def test_facts_of_a_catalogued_task():
    episodes = documented("pole_tip.py")["episodes"]
    tips = [one["facts"]["end.cart_position"] + np.sin(one["facts"]["end.pole_angle"]) for one in episodes]
    assert [one["success"] for one in episodes] == [tip > 0 for tip in tips]


def test_an_old_environment_from_a_module():
    for episode in documented("corridor")["episodes"]:
        draws = np.random.default_rng(np.random.SeedSequence(episode["seed"], spawn_key=(1,))).random(12)
        arrives = np.random.RandomState(episode["seed"]).randint(5) + (draws >= 0.5).sum() >= 9
        assert (episode["success"], episode["terminated"], episode["truncated"]) == (
            arrives,
            arrives,
            not arrives,
        )


def test_a_wrapper(command):
    from stable_baselines3 import PPO

    folder = Path(shutil.copytree(EXAMPLES / "cartpole-weak", "scaled-agent"))
    with (folder / "config.yml").open("a") as config:
        config.write(blocks("yaml")[0])
    refused = command("eval", folder)
    assert refused.status == 2 and "my_lab.wrappers.Scale" in refused.err
    model = PPO.load(folder / "model.zip")
    expected = rollscope.evaluate(
        lambda seen: model.predict(2 * seen, deterministic=True)[0], "CartPole-v1", episodes=5
    )
    assert documented("scale.py")["episodes"] == expected.episodes


def test_a_format():
    Path("strong.gain").write_text("10")
    assert documented("gains.py")["summary"]["successes"] == 100


def test_an_entry_point_reaches_the_workers(tmp_path):
    ((group, entries),) = tomllib.loads(blocks("toml")[0])["project"]["entry-points"].items()
    installed = tmp_path / "my_lab-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: my_lab\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))
    words = ("eval", "baseline:zero", "--env", "Reach-v0", "--episodes", 2, "--workers", 1, "--json")
    assert run_command(*words, env={"PYTHONPATH": str(tmp_path)}).json["summary"]["mean_length"] == 30


def test_live_policies(capsys):
    made = runpy.run_path("live.py")
    assert capsys.readouterr().out.startswith("lean_in is better than before training")
    assert [made[name].summary.played for name in ("by_function", "by_act", "by_predict")] == [5, 5, 5]


def test_a_plugin_does_not_stand_in_for_a_library_of_its_name(registries, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    Path("wave.py").write_text("import wave\nassert wave.open")
    load_plugins(["wave.py"])
    assert hasattr(sys.modules["wave"], "Wave_read")


def test_a_script_that_exits_is_bad_input(registries):
    Path("train.py").write_text("raise SystemExit(1)")
    with pytest.raises(rollscope.BadInput, match="failed to load"):
        load_plugins(["train.py"])


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: rollscope.register_env("Made", gym.make("CartPole-v1")), "cannot be called"),
        (lambda: rollscope.register_env(gym.Env, "Swapped"), "name first"),
        (lambda: rollscope.register_env("Brief", gym.Env, horizon=0), "whole number"),
        (lambda: rollscope.register_wrapper("Scale", "my_lab.Scale"), "cannot be called"),
        (lambda: rollscope.register_format("Gain", "*.gain", None), "cannot be called"),
    ],
)
def test_a_wrong_registration_is_refused_at_once(registries, register, message):
    with pytest.raises(rollscope.BadInput, match=message):
        register()


def test_an_id_from_gymnasium_s_registry(inline, toys, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Listed-v0", toys.Counter, max_episode_steps=3)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert played(inline, env=spec.id, episodes=5).returns.tolist() == [1, 2, 3, 3, 3]
    assert played(inline, env=spec.id, episodes=5, horizon=9).returns.tolist() == [1, 2, 3, 4, 5]


def test_a_reset_that_takes_any_keyword_is_seeded(inline, toys):
    class Loose(toys.Counter):
        def reset(self, **options):
            return super().reset(**options)

    rollscope.register_env("Loose", Loose)
    assert played(inline, env="Loose", episodes=3).returns.tolist() == [1, 2, 3]


def test_an_old_environment_behind_an_old_wrapper_draws(registries):
    corridor = runpy.run_path("corridor.py")["Corridor"]

    class Drawn(corridor):
        def render(self, mode="human"):
            return np.ones((8, 8, 3)) if mode == "rgb_array" else None

    class Wrapper:
        def __init__(self, env):
            self.unwrapped = env

        def __getattr__(self, name):
            found = getattr(self.unwrapped, name)
            return (lambda *args, **kwargs: found(*args, **kwargs)) if callable(found) else found

    rollscope.register_env("Drawn", lambda **args: Wrapper(Drawn(**args)))
    env = catalogue.make(EnvSpec("Drawn"), render=True)
    assert env.reset(seed=3)[0] == np.random.RandomState(3).randint(5) and env.render().shape == (8, 8, 3)
