"""Tables, JSON lines, `step:value` lines and evaluations.npz."""

import io
import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common import logger
from stable_baselines3.common.monitor import Monitor, load_results

from rollscope.curves import find_curves, main_curve
from rollscope.files import limits
from rollscope.files.bundle import gather


def assert_curve(curve, steps, values):
    np.testing.assert_array_equal(curve.steps, steps)
    np.testing.assert_allclose(curve.values, values, rtol=1e-6)


def npz(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("path", "steps", "values", "source"),
    [
        ("rllib/ray1-multiagent-atari/progress.csv", "timesteps_total", "episode_reward_mean", "training"),
        ("rllib/ray2.0-lstm-torch/progress.csv", "timesteps_total", "episode_reward_mean", "training"),
        ("tdmpc2/cartpole-balance/eval.csv", "step", "episode_reward", "evaluation"),
        ("mlagents/tf_ppo_normal_s0/Simple.csv", "Steps", "Environment/Cumulative Reward", "training"),
    ],
)
def test_real_tables_match_pandas_clean_or_resaved(fixtures, curves_in, path, steps, values, source):
    table = pd.read_csv(fixtures / path)
    expected = table.dropna(subset=values)
    resaved = "Results;\r\n\r\n" + table.rename(columns=str.upper).to_csv(sep=";", decimal=",")
    for content in ((fixtures / path).read_bytes(), resaved.encode("utf-8-sig")):
        found = curves_in({"renamed": content})
        assert_curve(main_curve(found), expected[steps], expected[values])
        assert main_curve(found).source == source and not found.problems


def test_real_result_json_matches_its_progress_csv(fixtures):
    for log in sorted(fixtures.glob("rllib/ray[12]*/result.json")):
        table = pd.read_csv(log.with_name("progress.csv")).dropna(subset="episode_len_mean")
        assert_curve(
            main_curve(find_curves(gather([log])), "length"), table.timesteps_total, table.episode_len_mean
        )


def test_real_evaluations_match_numpy(fixtures):
    for log in sorted(fixtures.glob("sb3/*/evaluations.npz")):
        found, arrays = find_curves(gather([log])), np.load(log)
        assert_curve(main_curve(found), arrays["timesteps"], arrays["results"].mean(axis=1).ravel())
        assert (main_curve(found, "success") is not None) == ("successes" in arrays)


def test_only_logs_are_claimed_and_a_lone_workers_monitor_is_doubted(fixtures):
    found = find_curves(gather([fixtures / "sb3" / "ppo-Acrobot-v1"]))
    assert [file.name.name for file in found.files] == ["0.monitor.csv", "evaluations.npz"]
    assert main_curve(found).file.name == "evaluations.npz"
    [doubt] = found.problems
    assert "62,671 steps, but training ran for 1,000,000" in doubt


def test_sb3s_own_logger(tmp_path):
    log = logger.configure(str(tmp_path / "run"), ["csv", "json"])
    for n in range(1, 5):
        log.record("time/total_timesteps", 100 * n)
        log.record("rollout/ep_rew_mean" if n % 2 else "eval/mean_reward", n / 2)
        log.dump()
    log.close()
    for name in ("progress.csv", "progress.json"):
        training, evaluation = find_curves(gather([tmp_path / "run" / name])).curves
        assert_curve(training, [100, 300], [0.5, 1.5])
        assert_curve(evaluation, [200, 400], [1, 2])
        assert evaluation.label == f"eval/mean_reward in {name}"


def test_workers_monitors_merge_as_sb3_merges_them(tmp_path):
    workers = [Monitor(gym.make("CartPole-v1"), str(tmp_path / str(rank))) for rank in range(3)]
    for seed in range(12):
        worker = workers[seed * seed % 5 % 3]
        worker.reset(seed=seed)
        while not worker.step(seed % 2)[2]:
            pass
    for worker in workers:
        worker.close()
    expected, found = load_results(str(tmp_path)), find_curves(gather([tmp_path]))
    assert len(found.curves) == 2 and len(found.files) == 3
    assert_curve(main_curve(found), expected.l.cumsum(), expected.r)


MONITOR = '#{"t_start": 100.5, "env_id": "A-v0"}\nr,l,t,is_success\n1,10,1.0,False\n2,20,3.0,True\n'


def test_a_resaved_monitor_keeps_its_start_time(curves_in):
    resaved = '"#{""t_start"": 101.5";" ""env_id"": ""A-v0""}";\nR;L;T;is_success\n5;7;0,5;WAHR\n'
    found = curves_in({"0.monitor.csv": MONITOR, "1.monitor.csv": resaved})
    assert_curve(main_curve(found), [10, 17, 37], [1, 5, 2])
    assert_curve(main_curve(found, "success"), [10, 17, 37], [0, 1, 1])


def test_a_resumed_monitor_keeps_its_order(curves_in):
    assert_curve(main_curve(curves_in({"monitor.csv": MONITOR + "3,5,0.5,True\n"})), [10, 30, 35], [1, 2, 3])


@pytest.mark.parametrize(
    "names",
    [
        ("a/monitor.csv", "b/monitor.csv"),
        ("seed1.monitor.csv", "seed2.monitor.csv"),
        ("m (1).csv", "m (2).csv"),
    ],
)
def test_monitors_of_different_runs_stay_apart(names, curves_in):
    found = curves_in(dict.fromkeys(names, MONITOR))
    assert [curve.steps[-1] for curve in found.curves if curve.metric == "return"] == [30, 30]


@pytest.mark.parametrize("streamed", [False, True])
def test_rllibs_new_stack_with_a_half_written_line(streamed, curves_in, monkeypatch):
    reports = [
        {
            "env_runners": {"episode_return_mean": 10.0 * n},
            "evaluation": {"env_runners": {"episode_return_mean": 11.0 * n}} if n == 2 else {},
            "num_env_steps_sampled_lifetime": 4000 * n,
        }
        for n in (1, 2, 3)
    ]
    if streamed:
        monkeypatch.setattr(limits, "TEXT_BYTES", 200 << 4)
    found = curves_in({"result.json": "\n".join(map(json.dumps, reports))[:-9]})
    assert_curve(found.curves[0], [4000, 8000], [10, 20])
    assert_curve(found.curves[1], [8000], [22])
    assert not found.problems


def test_step_value_lines(curves_in):
    text = "step:value\r\n1000: -1,5\r\n\r\n2000:2,25\r\n3000:"
    assert_curve(main_curve(curves_in({"rewards.txt": text})), [1000, 2000], [-1.5, 2.25])
    assert curves_in({"episode_length.txt": text}).curves[0].metric == "length"
    assert "taken for returns" in curves_in({"run3.txt": text}).problems[0]
    assert not curves_in({"value_loss.txt": text}).files


def test_files_that_only_mention_a_logs_names_are_not_claimed(curves_in):
    files = {
        "stdout.log": "| rollout/ep_rew_mean | 22.5 |\n",
        "params.json": '{"metric": "episode_reward_mean", "stop": {"timesteps_total": 1000}}',
        "notes.txt": "Started at\n12:30\nand finished later\n",
    }
    found = curves_in(files)
    assert not found.files and not found.problems


def test_tensorboards_csv_export(curves_in):
    text = "Wall time,Step,Value\n1.7e9,2048,21.5\n"
    assert_curve(main_curve(curves_in({"run-PPO_1-tag-rollout_ep_rew_mean.csv": text})), [2048], [21.5])
    assert not curves_in({"run-PPO_1-tag-train_loss.csv": text}).files


def test_evaluations_of_unequal_size(curves_in):
    results = np.array([[1.0, 3.0], [5.0]], object)
    found = curves_in({"log": npz(timesteps=[5, 10], results=results, successes=[[1, 0]])})
    assert_curve(main_curve(found), [5, 10], [2, 5])
    assert main_curve(found, "success") is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("progress.csv", "", "is empty"),
        ("progress.csv", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("result.json", "<!DOCTYPE html>", "web page"),
        ("progress.csv", "episode_reward_mean,training_iteration\n1,1\n", "no column of environment steps"),
        ("eval.csv", "step,episode_reward\n1,#DIV/0!\n", "line 2"),
        ("evaluations.npz", npz(timesteps=[1], results=[[1]])[:-40], "cut off"),
        ("evaluations.npz", npz(timesteps=[1, 2], results=[[1]]), "1 evaluations for 2 steps"),
        ("events.out.tfevents.1.host", b"\x01" * 40, "damaged"),
        ("eval.monitor.csv", MONITOR, "evaluation episodes"),
        ("monitor.csv", MONITOR + "1,,4.0,True\n", "line 5"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_log_is_named_and_costs_no_other(name, content, cause, curves_in):
    found = curves_in({name: content, "good/eval.csv": "step,episode_reward\n1,2\n"})
    [problem] = found.problems
    assert name in problem and cause in problem
    assert [str(curve.file) for curve in found.curves] == ["good/eval.csv"]
