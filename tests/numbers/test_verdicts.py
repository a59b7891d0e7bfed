"""A verdict follows the rule in force, rests on a confirmation, and compares only like with like."""

import csv
import signal

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor

import rollscope
from rollscope import api
from rollscope.analysis.comparison import compare
from rollscope.analysis.json_output import comparison_document
from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope.store.folder import Store
from rollscope.workspace.sweeps import start_sweep
from rollscope.workspace.watching import Watcher
from rollscope_dashboard.tabs import compare as compare_tab
from rollscope_dashboard.tabs import results
from tests.dashboard.using import User
from tests.numbers.making import STRONG, play
from tests.working import TOYS, finish, played, start_command, toy_file, wait_until

pytest_plugins = ["tests.working"]


@pytest.fixture
def training(tmp_path):
    for step, action in {1: 0, 2: 1}.items():
        toy_file(tmp_path / "training" / f"model_{step}.toy", action)
    return tmp_path / "training"


@pytest.mark.parametrize("changed_on", ["sweep", "confirmation"])
def test_the_confirmation_follows_the_sweep_s_rule(command, inline, training, tmp_path, changed_on):
    """The flag is up for two steps, so it is still up at the end of two episodes in five."""
    user, request = User(inline), Request(episodes=5, env_args={"flag": "success"})
    batch = start_sweep(inline, [load([file]) for file in training.iterdir()], request)
    user.play()
    inline.confirm_best(batch)
    user.play()
    sweep = inline.results.sweep(batch)
    runs = sweep.points if changed_on == "sweep" else [sweep.confirmation]
    for fields, rate in (({"rule": "return", "amount": "-0.1"}, 1), ({"rule": "final"}, 0.4)):
        user.do(results, "rule", id=",".join(one.run.id for one in runs), **fields)
        sweep = inline.results.sweep(batch)
        assert [one.summary.success_rate for one in (*sweep.points, sweep.confirmation)] == [rate] * 3
        assert f"it has {rate:.0%} success" in sweep.verdict
        command("export", sweep.confirmation.run.id, "-o", tmp_path / "run.csv")
        rows = list(csv.DictReader((tmp_path / "run.csv").read_text("utf-8-sig").splitlines()))
        assert sum(row["success"].lower() == "true" for row in rows) == 5 * rate


@pytest.mark.parametrize(("minimum", "status", "word"), [(4, 1, "Failed"), (2, 0, "Passed")])
def test_a_watch_s_gate_is_judged_on_the_confirmation(training, minimum, status, word):
    """The best scores 9 on the seeds that chose it, and 3 on those that follow."""
    store, options = Store(), ("--episodes", 2, "--seed", 3, "--workers", 1, "--min-return", minimum)
    with start_command("sweep", training, "--watch", "--plugin", TOYS, *options) as process:
        try:
            wait_until(lambda: len(list(store.videos.glob("*/seed-3.json"))) == 2)
        finally:
            process.send_signal(signal.SIGINT)
        ended = finish(process)
    assert "On fresh seeds (5–6)" in ended.out and "not yet confirmed" not in ended.out
    assert ended.status == status and word in ended.out


def test_a_watch_s_new_checkpoints_take_the_rule_in_force(inline, training):
    user, watcher = User(inline), Watcher(inline, training, Request(episodes=5, success="return:1"), {}, None)
    runs = [*watcher.look(), *watcher.look()]
    user.play()
    inline.results.rejudge([runs[0].id], "return:6")
    toy_file(training / "model_3.toy", 0.5)
    assert [*watcher.look(), *watcher.look()]
    user.play()
    assert [one.summary.success_rate for one in inline.results.sweep(watcher.batch).points] == [0, 0.6, 0.4]


@pytest.fixture
def evaluate(registries):
    yield lambda env: rollscope.evaluate("baseline:zero", env, episodes=5)
    while api._workspaces:
        api._workspaces.popitem()[1].close()


def heavier():
    env = gym.make("Pendulum-v1")
    env.unwrapped.m = 2.0
    return env


def faster():
    """No short episode reaches the limit that it changes."""
    env = gym.make("Pendulum-v1")
    env.unwrapped.max_speed = 80
    return env


@pytest.mark.parametrize(
    "other",
    [
        lambda: gym.make("Pendulum-v1", g=13),
        heavier,
        faster,
        lambda: gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: reward / 2),
    ],
)
def test_python_factories_of_different_tasks_are_not_ranked(evaluate, other):
    usual, same = evaluate(lambda: gym.make("Pendulum-v1", g=10)), evaluate(gym.make("Pendulum-v1"))
    assert rollscope.compare(usual, same).pairs[0]["ranked"]
    (pair,) = rollscope.compare(usual, evaluate(other)).pairs
    assert (pair["ranked"], pair["better"], pair["return_difference"]) == (False, None, None)


def with_goal(place):
    env = gym.make("MountainCar-v0")
    env.unwrapped.goal = np.array([place])
    return env


def with_bonus(size):
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward * size)


@pytest.mark.parametrize("make", [with_goal, with_bonus])
def test_a_difference_that_no_random_episode_meets_tells_tasks_apart(evaluate, make):
    one, same, other = (evaluate(make(value)) for value in (1, 1.0, 10))
    assert [rollscope.compare(one, two).pairs[0]["ranked"] for two in (same, other)] == [True, False]


def test_an_instance_is_the_same_task_each_time_and_its_monitor_sees_only_the_runs(evaluate):
    env = Monitor(gym.make("CartPole-v1"), allow_early_resets=False)
    first, second = evaluate(env), evaluate(env)
    assert rollscope.compare(first, second).pairs[0]["ranked"]
    assert env.get_episode_rewards() == [*first.returns, *second.returns]


def test_pairs_of_different_tasks_get_no_test_and_cost_no_confidence(inline, training):
    alike = [played(inline, file, episodes=10) for file in sorted(training.iterdir())]
    apart = played(inline, episodes=10, env_args={"steps": 3})
    (alone,) = comparison_document(compare(alike))["pairs"]
    first, *others = comparison_document(compare([*alike, apart]))["pairs"]
    # Facts and conditions are given only for exactly two runs.
    assert first == {key: value for key, value in alone.items() if key not in ("facts", "conditions")}
    for pair in others:
        fields = "return_difference", "return_p_value", "adjusted_p_value", "success_difference", "better"
        assert [pair[field] for field in fields] == [None] * 5


def test_one_policy_under_several_arguments_is_no_experiment(inline, fixtures):
    folder = fixtures / "sb3" / "sac-Pendulum-v1"
    runs = [play(inline, folder, None, env_args={"g": g}).run.id for g in (2, 5, 13, 16)]
    page = "".join(User(inline).see(compare_tab, ids=",".join(runs)).values())
    assert page.count("g=13") and "IQM" not in page and "Training on" not in page


def test_a_killed_run_s_exports_say_that_it_is_incomplete(command, inline, tmp_path):
    run = play(inline, STRONG).run
    inline.jobs.extend(run.id, 100)
    inline.store.runs.update(run.id, status="running", holder=None)
    for name in ("card.md", "run.csv", "run.json", "run.html"):
        assert command("export", run.id, "-o", tmp_path / name).status == 0
        assert "incomplete: it stands at 3 of 100 episodes" in (tmp_path / name).read_text(), name
