"""What a run says about repeating it, about its rule and gate, and about code that is missing."""

import shlex

import gymnasium as gym
import pytest

import rollscope
from rollscope.analysis.json_output import run_document
from rollscope.checkpoints import registry
from rollscope.envs.families import user_envs
from rollscope.errors import BadInput
from rollscope.plugins import loading
from rollscope.store.runs import Gate
from rollscope_dashboard.tabs import checkpoints, results
from tests.dashboard.using import User
from tests.working import EXAMPLES, TOYS, played, toy_file

pytest_plugins = ["tests.working"]


@pytest.fixture
def user(inline):
    return User(inline)


def test_the_command_repeats_the_gate(inline, command):
    gate = Gate(-1234567.25, 0.75, last=4, lower_bound=True)
    first = run_document(played(inline, episodes=5, success="return:3", gate=gate))
    again = command(*shlex.split(first["command"])[1:], "--json")
    assert again.status == 1 and again.json["gates"] == first["gates"] and len(first["gates"]) == 2


@pytest.mark.parametrize("env", [lambda: gym.make("CartPole-v1"), "Mine"], ids=["object", "registered"])
def test_no_command_is_given_for_a_scripts_environment(user, env):
    rollscope.register_env("Mine", lambda: gym.make("CartPole-v1"))
    run = rollscope.evaluate(EXAMPLES / "cartpole-weak", env, episodes=2, seed=7)
    assert run.to_dict()["command"] == ""
    record = user.see(results, id=run.id)["record"]
    assert "rollscope.evaluate" in record and "episodes=2, seed=7" in record and "<pre>" not in record


def test_a_plugins_environment_keeps_its_command_from_python(user):
    run = rollscope.evaluate("baseline:zero", "Counter", episodes=1)
    assert run.to_dict()["command"].endswith(f"--plugin {TOYS}")


def test_a_missing_plugin_is_named_by_everything_that_needs_it(user, tmp_path):
    run = played(user.workspace, toy_file(tmp_path / "a.toy", 0.5), episodes=2).run
    for table in (user_envs.REGISTERED, registry._registered, loading._loaded):
        table.clear()
    replies = [
        user.do(results, "video", run=run.id, seed=0),
        user.do(results, "extend", id=run.id, episodes=4),
        user.do(results, "download", ids=run.id, kind="npz"),
        user.do(results, "alike", id=run.id, checkpoint="baseline:zero"),
        user.see(checkpoints, id=run.checkpoint),
    ]
    for reply in map(str, replies):
        assert f"--plugin {TOYS}" in reply and "Did you mean" not in reply


def test_a_catalogued_namesake_does_not_stand_in_for_a_plugins_environment(user, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_loading", [True])
    rollscope.register_env("CartPole-v1", lambda: gym.make("CartPole-v1", sutton_barto_reward=True))
    run = played(user.workspace, env="CartPole-v1", episodes=2).run
    del user_envs.REGISTERED["CartPole-v1"]
    with pytest.raises(BadInput, match="came from a plugin"):
        user.workspace.jobs.extend(run.id, 4)


def test_a_rule_that_no_episode_can_meet(inline):
    options = {"env_args": {"flag": "success"}, "episodes": 3, "horizon": 50}
    with pytest.raises(BadInput, match="horizon of 50"):
        played(inline, success="steps:51", **options)
    result = played(inline, success="steps:50", **options)
    assert [notice.code for notice in result.warnings] == ["rule-out-of-reach"]
    with pytest.raises(BadInput, match="horizon of 50"):
        inline.results.rejudge([result.run.id], "steps:51")
    inline.results.rejudge([result.run.id], "steps:3")
    assert not inline.results.get(result.run.id).warnings


def test_a_success_gate_waits_while_there_is_no_rule_but_fails_where_the_flag_never_came(inline):
    run = played(inline, episodes=3, success="return:99", gate=Gate(0, 0.5)).run
    for rule, passed in (("none", [True]), ("return:99", [True, False])):
        inline.results.rejudge([run.id], rule)
        assert [gate["passed"] for gate in run_document(inline.results.get(run.id))["gates"]] == passed
    silent = run_document(played(inline, episodes=3, gate=Gate(min_success=0.5)))
    assert [gate["passed"] for gate in silent["gates"]] == [False]
