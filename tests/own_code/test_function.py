"""`--policy FILE.py:NAME`."""

import re
import shlex
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.errors import BadInput
from rollscope.workspace import Order, Request, Watcher, allow_code, load
from tests.own_code.looping import CARTPOLE, linear_returns, returns_in, returns_of
from tests.serving import CHECKOUT
from tests.working import bits

pytest_plugins = ["tests.working"]

MINE = ("--policy", "mine.py:load")


def play(workspace, path, policy="mine.py:load", env="CartPole-v1", **request):
    checkpoint = load([path], {}, code=allow_code(policy))
    request = Request(env, **{"episodes": 3, "horizon": 200, **request})
    (run,) = workspace.submit([Order(checkpoint, request)]).runs
    workspace.play(run.id)
    return workspace.results.get(run.id)


def extend(workspace, result, episodes):
    workspace.extend([result.run.id], episodes)
    workspace.play(result.run.id)
    return workspace.results.get(result.run.id)


def test_it_plays_like_the_users_loop_and_its_command_repeats_it(command, linear, monkeypatch):
    first = command("eval", linear.name, *MINE, *CARTPOLE, "--json").json
    assert returns_in(first) == linear_returns(0, 0, 1, 0.1)
    monkeypatch.chdir(linear.parents[1])
    again = command(*shlex.split(first["command"])[1:], "--json").json
    assert returns_in(again) == returns_in(first)
    assert command("compare", first["run"], again["run"], "--json").json["pairs"][0]["paired"]


def test_the_example_in_the_manual(command, project):
    page = (CHECKOUT / "docs" / "own-code.md").read_text()
    project("my_policy.py", re.search(r"```python\n(.*?)```", page, re.S)[1])
    project("agent.txt", re.search(r"`agent.txt` holds `(.*?)`", page)[1])
    assert command(*shlex.split(re.search(r"```sh\n(.*)", page)[1])[1:]).status == 0


def test_inspecting_runs_nothing(command, linear):
    card = command("inspect", linear, *MINE, "--json").json
    assert card["algorithm"] == "mine.py:load"
    assert not linear.with_name("ran").exists()


def test_the_keywords_in_python(linear, toys):
    options = {"env": gym.make("CartPole-v1"), "episodes": 3, "horizon": 200}
    expected = linear_returns(0, 0, 1, 0.1)
    assert rollscope.evaluate(linear, policy="mine.py:load", **options).returns.tolist() == expected
    assert (
        rollscope.evaluate(rollscope.load(linear, policy="mine.py:load"), **options).returns.tolist()
        == expected
    )
    assert rollscope.evaluate(policy=lambda _: 0, **options).returns.tolist() == returns_of(lambda _: 0)


def test_a_folder_and_an_archive_arrive_as_they_are_even_once_the_originals_are_gone(inline, project):
    project("run/deep/weights", "0 0 1 0.1")
    shutil.make_archive("packed", "zip", "run")
    project("scale.txt", "1")
    project(
        "mine.py",
        """
        import zipfile
        import numpy as np

        def load(path):
            root = zipfile.Path(path) if path.suffix == ".zip" else path
            weights = np.array((root / "deep" / "weights").read_text().split(), float)
            weights *= float(path.with_name("scale.txt").read_text())
            return lambda observation: weights @ observation > 0
        """,
    )
    results = [play(inline, "run"), play(inline, "packed.zip")]
    project("run/deep/weights", "1 0 0 0")
    Path("packed.zip").unlink()
    for result in results:
        assert extend(inline, result, 5).returns.tolist() == linear_returns(0, 0, 1, 0.1, episodes=5)


@pytest.mark.parametrize("edited", ["mine.py", "rules.py", "sign.json"])
def test_an_edit_never_mixes_two_policies(workspace, linear, project, edited):
    project("sign.json", "1")
    code = Path("mine.py").read_text()
    project("mine.py", code.replace(", float)", ", float) * int(path.with_name('sign.json').read_text())"))
    result, before = play(workspace, linear), Path(edited).read_text()
    played = bits(workspace, result.run)
    project(edited, before.replace("> 0", "< 0").replace("* int", "*-int") if edited != "sign.json" else "-1")
    with pytest.raises(BadInput, match=f"{edited} has changed since this run began"):
        extend(workspace, result, 5)
    assert bits(workspace, result.run) == played
    # The same warm workers play the edit in a new run, and the original once it is back.
    assert play(workspace, linear).returns.tolist() == linear_returns(0, 0, -1, -0.1)
    project(edited, before)
    assert extend(workspace, result, 5).returns.tolist() == linear_returns(0, 0, 1, 0.1, episodes=5)


def test_two_projects_keep_their_modules_of_one_name_apart(inline, linear, project):
    project("other/mine.py", Path("mine.py").read_text())
    project("other/rules.py", "def decide(weights, observation):\n    return 0\n")
    assert play(inline, linear).returns.tolist() == linear_returns(0, 0, 1, 0.1)
    assert play(inline, linear, "other/mine.py:load").returns.tolist() == returns_of(lambda _: 0)


def test_a_sweep_finds_numbered_files_or_folders_or_takes_a_pattern(command, linear, project):
    for step, weights in ((100, "1 0 0 0"), (200, "0 0 1 0.1")):
        project(f"files/actor_{step}.w", weights)
        project(f"files/critic_{step}.w", "no policy")
        project(f"folders/checkpoints/{step:06}/model/weights", weights)
    project("files/log_1.csv", "step")
    project("deep.py", "import mine\nload = lambda path: mine.load(path / 'model' / 'weights')\n")
    for folder, policy in (("files", "mine.py"), ("files/actor_*", "mine.py"), ("folders", "deep.py")):
        runs = command("sweep", folder, "--policy", f"{policy}:load", *CARTPOLE, "--json").json["runs"]
        assert [run["step"] for run in runs] == [100, 200]
        assert list(map(returns_in, runs)) == [linear_returns(1, 0, 0, 0), linear_returns(0, 0, 1, 0.1)]


def test_a_watch_plays_each_new_file_once(inline, linear, project):
    folder = project("run/seed_1/actor_100.pt", "1 0 0 0").parents[1]
    request = Request("CartPole-v1", episodes=3, horizon=200)
    watcher = Watcher(inline, folder, request, {}, None, allow_code("mine.py:load"))
    runs = watcher.look() + watcher.look()
    project("run/seed_2/actor_100.pt", "0 0 1 0.1")
    runs += watcher.look() + watcher.look() + watcher.look()
    for run in runs:
        inline.play(run.id)
    returns = [inline.results.get(run.id).returns.tolist() for run in runs]
    assert returns == [linear_returns(1, 0, 0, 0), linear_returns(0, 0, 1, 0.1)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def load(path)\n", r"not valid Python.*mine.py, line 1"),
        ("\nimport no_such_module\n", r"failed as it was imported.*no_such_module.*mine.py, line 1"),
        ("import sys\nsys.exit(2)\n", r"line 2.*__main__"),
        ("def loads(path): pass\n", r"has no load. Did you mean loads\?"),
        ("def load(): pass\n", "one argument, the path"),
        ("def load(path):\n    return {}['actor']\n", r"KeyError.*mine.py, line 2: return \{\}\['actor'\]"),
        (
            "def load(path):\n    return {'weight': 1}\n",
            "returned a dict, which cannot act. Load the weights",
        ),
        ("def load(path):\n    return lambda observation: 7\n", "returned 7, but .* from 0 to 1"),
    ],
)
def test_a_mistake_is_shown_where_it_is(inline, linear, project, code, expected):
    project("mine.py", code)
    with pytest.raises(BadInput, match=expected):
        play(inline, linear)


def test_an_error_while_acting_names_its_line(inline, linear, project):
    project("rules.py", "def decide(weights, observation):\n    return weights[9]\n")
    assert "rules.py, line 2: return weights[9]" in play(inline, linear).outcomes.errors[0]


@pytest.mark.parametrize(
    ("env", "outputs", "ending"),
    [
        ("CartPole-v1", 2, "x"),
        ("CartPole-v1", 1, "x.sigmoid()"),
        ("CartPole-v1", 2, "x, x.sum()"),
        ("CartPole-v1", 2, "torch.distributions.Categorical(logits=x)"),
        ("Pendulum-v1", 2, "x"),
        ("Pendulum-v1", 1, "{'value': x.sum(), 'action': x}"),
    ],
)
def test_the_fix_for_an_output_that_is_no_action_works(inline, linear, project, env, outputs, ending):
    code = f"""
        import torch

        class Network(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.LazyLinear({outputs}))

            def forward(self, x):
                x = self.layers(x.flatten(1))
                return {ending}

        def load(path):
            network = Network()
            return network
        """
    project("mine.py", code)
    with pytest.raises(BadInput, match="as in: return lambda") as refusal:
        play(inline, linear, env=env, horizon=5)
    project("mine.py", code.replace("return network", str(refusal.value).partition("as in: ")[2]))
    assert play(inline, linear, env=env, horizon=5).complete


def test_a_network_acts_without_its_dropout(inline, linear, project):
    project(
        "mine.py",
        """
        import torch

        def load(path):
            network = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(4, 1, bias=False))
            network[1].weight.data = torch.tensor([[0, 0, 1, 0.1]])
            return lambda observation: network(observation) > 0
        """,
    )
    assert np.array_equal(play(inline, linear).returns, linear_returns(0, 0, 1, 0.1))


def test_the_scripts_beside_it_give_the_environment_its_arguments(inline, linear):
    code = f"gym.make('CartPole-v1', sutton_barto_reward=True)\nsave('{linear.name}')"
    linear.with_name("train.py").write_text(code)
    assert play(inline, linear).run.spec.env.args == {"sutton_barto_reward": True}
