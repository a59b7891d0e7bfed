import shlex
import signal

import gymnasium as gym
import numpy as np

from rollscope.store.folder import Store
from tests.working import TOYS, finish, start_command, toy_file, wait_until

pytest_plugins = ["tests.working"]
TASK = ("--env-arg", "steps=20", "--episodes", 12)


def test_given_levels_are_ordinary_runs_and_gates_judge_each(command, tmp_path):
    words = ("stress", toy_file(tmp_path / "full.toy", 1), *TASK, "--perturb", "action-delay=15,0,2")
    ended = command(*words, "--min-return", 25, "--json")
    (found,) = ended.json["perturbations"]
    assert [(one["level"], one["summary"]["mean_return"]) for one in found["points"]] == [
        (0, 40),
        (2, 38),
        (15, 25),
    ]
    assert (ended.status, found["breaks_at"], found["sides"][0]["survives"]) == (0, 15, 2)
    assert command(*shlex.split(ended.json["command"])[1:], "--json").json["verdict"] == ended.json["verdict"]

    stored = {run["run"]: run for run in command("runs", "--json").json["runs"]}
    point = stored[found["points"][1]["run"]]
    assert (
        point["perturbations"] == {"action-delay": 2} and stored[ended.json["clean"]]["perturbations"] == {}
    )
    assert command(*shlex.split(point["command"])[1:], "--json").json["summary"] == point["summary"]
    (pair,) = command("compare", point["run"], ended.json["clean"], "--json").json["pairs"]
    assert (pair["return_difference"], pair["paired"], pair["ranked"], pair["better"]) == (
        -2,
        True,
        False,
        None,
    )

    missed = command(*words, "--min-return", 26)
    assert missed.status == 1 and missed.out.count("Failed with") == 1
    assert "Failed with 15 steps of action delay" in missed.out
    assert command(*words, "--until", "decided").status == 2


def test_a_perturbed_baseline_matches_a_plain_loop(command):
    env, returns = gym.make("Pendulum-v1", g=12), []
    env.unwrapped.m *= 2
    for seed in range(3):
        env.reset(seed=seed)
        returns.append(sum(env.step(np.zeros(1, np.float32))[1] for _ in range(200)))
    words = (
        "--env",
        "Pendulum-v1",
        "--episodes",
        3,
        "--perturb",
        "mass=2",
        "--perturb",
        "arg:g=12",
        "--json",
    )
    document = command("eval", "baseline:zero", *words).json
    assert np.allclose([one["return"] for one in document["episodes"]], returns)
    assert "--perturb mass=2 --perturb arg:g=12" in document["command"]


def test_two_tests_compare_and_make_one_report(command, tmp_path):
    ids = [
        command(
            "stress",
            toy_file(tmp_path / f"{name}.toy", action),
            *TASK,
            "--perturb",
            "action-delay",
            "--success",
            "return:33",
            "--json",
        ).json["stress"]
        for name, action in (("full", 1), ("less", 0.75))
    ]
    assert command("compare", *ids).out.startswith("full.toy withstands action delay better than less.toy.")
    assert [one["stress"] for one in command("compare", *ids, "--json").json["stresses"]] == ids
    assert all(id in command("runs").out for id in ids)
    mixed = command("compare", ids[0], command("runs", "--json").json["runs"][0]["run"])
    assert mixed.status == 2 and "Give only stress tests" in mixed.err
    command("export", ids[1], "--videos", "showcase", "--output", tmp_path / "one.html")
    page = (tmp_path / "one.html").read_text()
    assert page.count("data:video/mp4") == 2 and "With 3 steps of action delay" in page
    command("export", *ids, "--videos", "none", "--output", tmp_path / "both.html")
    assert "full.toy withstands" in (tmp_path / "both.html").read_text()


def test_a_pair_in_a_perturbed_world_names_that_world(command, tmp_path):
    paths = toy_file(tmp_path / "full.toy", 1), toy_file(tmp_path / "less.toy", 0.5)
    ended = command("eval", *paths, *TASK, "--perturb", "action-delay=2", "--until", "decided")
    assert "Counter (steps=20) with action-delay=2" in ended.out


def test_the_help_gives_its_own_defaults_and_leaves_those_of_eval(command):
    own, other = command("stress", "--help").out, command("eval", "--help").out
    assert "default: 25" in own and "--until" not in own
    assert "default: 100" in other and "--until" in other


def test_ctrl_c_cancels_every_run_and_keeps_those_that_are_played(data_dir, tmp_path):
    stall = f"arg:wait_for={tmp_path / 'a'},{tmp_path / 'b'},{tmp_path / 'c'}"
    process = start_command(
        "stress",
        toy_file(tmp_path / "full.toy", 1),
        "--episodes",
        1,
        "--perturb",
        stall,
        "--plugin",
        TOYS,
        "--workers",
        2,
    )
    wait_until(lambda: (tmp_path / "a.stalled").exists() and (tmp_path / "b.stalled").exists())
    process.send_signal(signal.SIGINT)
    assert finish(process).status == 130
    assert [run.status for run in Store(data_dir).runs.all()] == ["done"] * 2 + ["cancelled"] * 3
