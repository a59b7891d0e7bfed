"""A run beside what training recorded for its checkpoint, and no result where that bears out a doubt."""

import csv
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import rollscope
from rollscope import api
from rollscope.checkpoints.checkpoint import find, load
from rollscope.files.bundle import gather
from rollscope.formats.live import live_checkpoint
from rollscope.jobs.planning import Request
from rollscope.stats.agreement import Sample, is_below
from rollscope.workspace.sweeps import start_sweep
from rollscope_dashboard.tabs import compare, results
from tests.dashboard.using import User
from tests.numbers.making import (
    FALLEN,
    STRONG,
    actor,
    copy,
    play,
    save_onnx,
    save_torch,
    save_zip,
    score,
    vec_normalize,
    write,
)
from tests.working import EXAMPLES, start

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.filterwarnings("ignore")

LEFT, DOWN, RIGHT, UP = range(4)


def crossing():
    """A layer from each square to the move that leads across the lake."""
    moves = torch.full((16,), LEFT)
    moves[[0, 4, 8, 9, 13, 14]] = torch.tensor([DOWN, DOWN, RIGHT, DOWN, RIGHT, RIGHT])
    return {"weight": 20 * torch.eye(4)[moves].T, "bias": torch.zeros(4)}


def recording(model, returns, path):
    model.ep_info_buffer = deque({"r": value, "l": 6, "t": 0.0} for value in returns)
    model.save(path)
    return path


@pytest.fixture
def lake(tmp_path):
    """It crosses the lake every time, if the ice is not slippery."""
    model = sb3.DQN("MlpPolicy", gym.make("FrozenLake-v1"), policy_kwargs={"net_arch": []}, buffer_size=1)
    model.q_net.q_net[0].load_state_dict(crossing())
    model.num_timesteps = 5000
    return recording(model, [1.0] * 19 + [0.0], tmp_path / "lake.zip")


@pytest.fixture
def stale(tmp_path):
    """The best model of a run, beside statistics that have moved on since."""
    model = save_zip(tmp_path / "run" / "best_model.zip")
    vec_normalize(mean=np.zeros(4), std=np.ones(4)).save(model.with_name("vecnormalize.pkl"))
    steps = [25_600, 51_200]
    np.savez(model.with_name("evaluations.npz"), timesteps=steps, results=[[90, 110] * 3, [500] * 6])
    return model


def test_a_policy_trained_with_other_arguments_gets_no_result_and_the_fix(command, lake):
    words = "eval", lake, "--env", "FrozenLake-v1", "--episodes", 30
    ended = command(*words, "--min-return", 0, "--json")
    assert ended.status == 2 and "--env-arg is_slippery=false" in ended.err
    document = ended.json
    assert document["withheld"] and not document["gates"][0]["passed"]
    assert (document["summary"]["mean_return"], document["summary"]["success_rate"]) == (None, None)
    assert document["training_record"][0]["mean_return"] == 0.95
    assert "Mean return" not in command(*words).out

    fixed = command(*words, "--env-arg", "is_slippery=false", "--json")
    assert (fixed.status, fixed.json["summary"]["mean_return"]) == (0, 1)
    for on_purpose in (["--ignore-record"], ["--env-arg", "is_slippery=true"]):
        shown = command(*words, *on_purpose, "--json")
        assert shown.status == 0 and shown.json["summary"]["mean_return"] < 0.2


def test_a_perturbation_excuses_a_gap_to_the_record_only_if_there_is_none_without_it(command, lake):
    words = lake, "--env", "FrozenLake-v1", "--episodes", 30, "--perturb", "random-action=0.9", "--json"
    for kind in ("eval", "stress"):
        ended = command(kind, *words)
        assert ended.status == 2 and "--env-arg is_slippery=false" in ended.err
    assert ended.json["perturbations"][0]["points"][0]["summary"]["played"] == 0
    fixed = command("eval", *words, "--env-arg", "is_slippery=false")
    assert fixed.status == 0 and fixed.json["summary"]["mean_return"] < 0.2


def test_python_raises_in_place_of_a_result(lake, registries):
    try:
        with pytest.raises(rollscope.BadInput, match=r"is_slippery=false.*ignore_record=True"):
            rollscope.evaluate(lake, "FrozenLake-v1", episodes=30, workers=1)
        shown = rollscope.evaluate(lake, "FrozenLake-v1", episodes=30, workers=1, ignore_record=True)
    finally:
        api._workspaces.popitem()[1].close()
    assert shown.summary.mean_return < 0.2 and "Training recorded 0.95" in repr(shown)


def test_a_model_in_memory_is_withheld_only_with_a_known_fix(inline, lake):
    def result_of(model, env):
        policy = live_checkpoint(model)
        run = start(inline, policy, Request(env, episodes=20))
        inline.jobs.play(run.id)
        return inline.results.get(run.id)

    assert (
        "is_slippery=false" in result_of(sb3.DQN.load(lake, device="cpu"), "FrozenLake-v1").withheld.message
    )
    collapsed = sb3.PPO.load(save_zip(lake.with_name("model.zip"), keep_record=True), device="cpu")
    collapsed._last_original_obs = None
    result = result_of(collapsed, "CartPole-v1")
    assert result.summary.mean_return < FALLEN < result.run.card.records[0].returns.mean


def test_a_record_of_shaped_rewards_withholds_only_a_policy_without_skill(inline, lake):
    path = recording(sb3.DQN.load(lake, device="cpu"), [9.0, 10.0] * 10, lake.with_name("shaped.zip"))
    assert play(inline, path, "FrozenLake-v1", episodes=20).withheld
    write(lake.with_name("train.py"), "gym.make('FrozenLake-v1', is_slippery=False)\nmodel.save('shaped')")
    result = play(inline, path, "FrozenLake-v1", episodes=20)
    assert (result.summary.mean_return, result.departure) == (1, "It was trained with other rewards")


def test_a_sweep_has_no_best_while_its_settings_are_refuted(command, lake, tmp_path):
    model = sb3.DQN.load(lake, device="cpu")
    (tmp_path / "run").mkdir()
    for step, recorded in ((1000, 0.0), (2000, 1.0)):
        model.num_timesteps = step
        recording(model, [recorded] * 20, tmp_path / "run" / f"rl_model_{step}_steps.zip")
    ended = command("sweep", tmp_path / "run", "--env", "FrozenLake-v1", "--min-return", 0, "--json")
    assert [run["withheld"] for run in ended.json["runs"]] == [False, True]
    assert (ended.status, ended.json["best"], ended.json["confirmation"]) == (2, None, None)


@pytest.mark.parametrize(("logged", "scale"), [(500, 1), (500 / 25, 25)])
def test_an_evaluation_in_normalised_rewards_contradicts_nothing(inline, tmp_path, logged, scale):
    model, statistics = save_zip(tmp_path / "run" / "best_model.zip", keep_record=True), vec_normalize()
    statistics.ret_rms.var = np.float64(25**2)
    statistics.save(model.with_name("vecnormalize.pkl"))
    np.savez(model.with_name("evaluations.npz"), timesteps=[51_200], results=[[logged] * 6])
    result = play(inline, model, episodes=10)
    assert (result.summary.mean_return, result.run.card.records[0].scale) == pytest.approx((500, scale))


def test_the_page_follows_the_lead_or_shows_the_result(inline, lake):
    user, run = User(inline), play(inline, lake, "FrozenLake-v1", episodes=30).run
    shown = user.see(results, id=run.id)
    assert "Run it on FrozenLake-v1 (is_slippery=" in shown["headline"] and "charts" not in shown
    user.do(results, "lead", id=run.id)
    (again,) = (one for one in inline.store.runs.all() if one.id != run.id)
    assert inline.results.get(again).summary.mean_return == 1
    assert "Left out" in user.see(compare, ids=f"{run.id},{again.id}")["withheld"]
    user.do(results, "accept", id=run.id)
    assert inline.results.get(run.id).summary.mean_return < 0.2


def test_statistics_of_another_step_are_named_as_the_cause(inline, stale):
    result = play(inline, stale, episodes=10)
    assert result.summary.mean_return is None
    assert "training recorded 500" in result.withheld.message
    assert (
        "The likely cause: Nothing shows that vecnormalize.pkl was saved together" in result.withheld.message
    )
    vec_normalize().save(stale.with_name("vecnormalize.pkl"))
    assert score(inline, stale) == 500


def test_a_withheld_result_stays_so_in_every_export(command, inline, stale, tmp_path):
    run, other = (play(inline, path, episodes=10).run.id for path in (stale, STRONG))
    for words in (("export", run, "-o", tmp_path / "card.md"), ("compare", run, other)):
        ended = command(*words)
        assert ended.status == 2 and "There is no result" in ended.err
    for suffix in ("csv", "html", "zip"):
        assert command("export", run, "-o", tmp_path / f"run.{suffix}").status == 0
    row = next(csv.DictReader((tmp_path / "run.csv").read_text("utf-8-sig").splitlines()))
    assert (
        "There is no result" in row["warnings"]
        and "There is no result" in (tmp_path / "run.html").read_text()
    )
    command("import", tmp_path / "run.zip", "--data-dir", tmp_path / "other")
    assert command("runs", "--json", "--data-dir", tmp_path / "other").json["runs"][0]["withheld"]


@pytest.mark.parametrize("log", ["progress.csv", "monitor"])
def test_logs_beside_an_exported_policy_are_its_record(inline, tmp_path, log):
    folder = save_onnx(tmp_path / "run" / "policy.onnx", actor()).parent
    if log == "progress.csv":
        write(folder / log, "time/total_timesteps,rollout/ep_rew_mean\n1000,30\n2000,490\n")
    else:
        write(
            folder / "0.monitor.csv",
            '#{"t_start": 0}\nr,l,t\n' + "20,20,1\n" * 30 + "480,480,2\n500,500,3\n" * 10,
        )
    result = play(inline, folder, episodes=10)
    assert [record.returns.mean for record in result.run.card.records] == [490]
    assert "normalis" in result.withheld.message
    vec_normalize().save(folder / "vecnormalize.pkl")
    assert score(inline, folder) == 500


@pytest.mark.parametrize(
    ("names", "recorded"),
    [
        (["policy_1000"], 30),
        (["policy_2k"], 490),
        (["policy_64x64"], 490),
        (["policy_20261230"], 490),
        (["best", "final"], 490),
        (["policy_1000", "policy_2000"], 30),
        (["policy_epoch1", "policy_epoch2"], None),
        (["ppo", "sac"], None),
    ],
)
def test_which_point_of_a_log_is_a_file_s(tmp_path, names, recorded):
    first, *_ = (save_torch(tmp_path / "run" / f"{name}.pt", actor().state_dict()) for name in names)
    write(first.with_name("progress.csv"), "time/total_timesteps,rollout/ep_rew_mean\n1000,30\n2000,490\n")
    assert [one.returns.mean for one in load([first]).card.records] == ([recorded] if recorded else [])


def test_an_argument_excuses_a_gap_only_if_it_causes_it(inline, lake):
    result = play(inline, lake, "FrozenLake-v1", episodes=30, env_args={"map_name": "4x4"})
    assert "is_slippery=false" in result.withheld.message
    changed = play(inline, STRONG, episodes=10, env_args={"sutton_barto_reward": True})
    lone = play(
        inline,
        copy(STRONG, lake.with_name("lone") / "model.zip"),
        episodes=10,
        env_args=changed.run.spec.env.args,
    )
    assert lone.summary.mean_return == changed.summary.mean_return == 0


def test_event_files_are_a_record(tmp_path):
    file = save_onnx(tmp_path / "run" / "policy_6000_steps.onnx", actor())
    copy(EXAMPLES.parent / "tests/data/curves/sb3.events", file.with_name("events.out.tfevents.1.host"))
    assert [(one.kind, one.returns.mean) for one in load([file]).card.records] == [("evaluation", 6)]


def test_every_run_is_shown_beside_its_record(command):
    ended = command("eval", EXAMPLES / "cartpole-strong", "--episodes", 2)
    returns = [one["r"] for one in sb3.PPO.load(STRONG, device="cpu").ep_info_buffer][-20:]
    (line,) = (line for line in ended.out.splitlines() if "Training recorded" in line)
    assert float(line.split()[2]) == pytest.approx(np.mean(returns), abs=0.5)


def test_without_a_doubt_a_policy_is_as_bad_as_it_measures(inline, tmp_path):
    for name in ("args.yml", "config.yml"):
        copy(EXAMPLES / "cartpole-weak" / name, tmp_path / "run" / name)
    model = sb3.PPO.load(save_zip(tmp_path / "collapsed.zip"), device="cpu")
    model._last_original_obs = None
    assert (
        score(inline, recording(model, [500, 490] * 10, tmp_path / "run" / "model.zip"), episodes=10) < FALLEN
    )


def misled(tmp_path, move, square, weight, returns):
    """It crosses firm ice, but slightly prefers a wrong move on one square."""
    model = sb3.PPO("MlpPolicy", gym.make("FrozenLake-v1"), policy_kwargs={"net_arch": []})
    layer = crossing()
    layer["weight"][move, square] = weight
    model.policy.action_net.load_state_dict(layer)
    folder = write(tmp_path / "run" / "env_kwargs.yml", "is_slippery: false").parent
    return recording(model, returns, folder / "model.zip")


def test_a_policy_that_needs_its_noise_is_not_withheld(inline, tmp_path):
    """Its likeliest first move is into the wall, so only the sampled actions of training get across."""
    result = play(inline, misled(tmp_path, UP, 0, 20.1, [1.0] * 20), "FrozenLake-v1", episodes=10)
    assert (result.summary.mean_return, result.run.audit.other_mode.mean) == (0, 1)


def test_a_short_horizon_is_no_contradiction(inline):
    result = play(inline, STRONG, episodes=10, horizon=30)
    assert (result.summary.mean_return, result.departure) == (30, "Its horizon is 30")


def test_controls_last_as_long_as_training_s_episodes(inline, tmp_path):
    """Its likeliest moves end in a hole at once, and its sampled ones cross the lake in six steps."""
    path = misled(tmp_path, RIGHT, 4, 20.01, [1.0, 1.0, 0.0] * 6)
    usual, other = (play(inline, path, "FrozenLake-v1", episodes=10, horizon=one) for one in (None, 3))
    assert usual.run.audit.other_mode.mean > 0 and usual.summary.mean_return == 0
    assert other.run.audit == usual.run.audit and other.summary.mean_return == 0


def test_in_a_sweep_one_checkpoint_vouches_for_the_settings_of_all(inline, tmp_path):
    (tmp_path / "run").mkdir()
    for step, collapsed in ((1000, False), (2000, True)):
        model = sb3.PPO.load(save_zip(tmp_path / "model.zip", normalised=collapsed), device="cpu")
        model._last_original_obs, model.num_timesteps = None, step
        recording(model, [500, 490] * 10, tmp_path / "run" / f"rl_model_{step}_steps.zip")
    assert play(inline, tmp_path / "run" / "rl_model_2000_steps.zip", episodes=10).withheld
    batch = start_sweep(
        inline, find(gather([tmp_path / "run"])).checkpoints, Request("CartPole-v1", episodes=10)
    )
    User(inline).play()
    good, bad = (point.summary.mean_return for point in inline.results.sweep(batch).points)
    assert good == 500 and bad < FALLEN


def test_no_real_run_is_withheld(inline, fixtures):
    for name in ("a2c-Pendulum-v1", "dqn-Acrobot-v1", "ppo-LunarLander-v2", "tqc-FetchReach-v1"):
        result = play(inline, load([fixtures / "sb3" / name]), None, episodes=5)
        assert result.run.card.records and result.scored, name


def test_chance_seldom_looks_like_a_gap():
    """For a policy that fails one episode in five, against the five episodes of an evaluation."""
    random = np.random.default_rng(0)

    def sample(count):
        return Sample.of(np.where(random.random(count) < 0.2, 10, 1000) + random.normal(0, 5, count))

    for count in (1, 3, 10, 100):
        assert np.mean([is_below(sample(count), sample(5), 0.5) for _ in range(1000)]) < 0.1
