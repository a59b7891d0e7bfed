"""What checkpoints, runs and methods are called, whichever way they came in."""

import shutil

import pytest

from rollscope.analysis.experiment import has_groups, method_of
from rollscope.checkpoints.checkpoint import load
from rollscope.files.bundle import bundle_of
from rollscope.jobs.planning import Request
from rollscope.workspace.sweeps import start_sweep, sweep_entries, sweep_folder
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.charts.style import shortened
from rollscope_dashboard.tabs import checkpoints, compare, results
from tests.dashboard.using import User
from tests.working import EXAMPLES, start, start_batch, toy_file

pytest_plugins = ["tests.working"]


@pytest.fixture
def user(inline):
    return User(inline)


def upload(user, folder):
    """As from a browser, which tells nothing of the folders above."""
    files = {str(path.relative_to(folder.parent)): path for path in folder.rglob("*") if path.is_file()}
    return user.workspace.library.add(bundle_of(files)).entries


def names(user):
    return sorted(user.workspace.store.library.names())


@pytest.fixture
def zoo(tmp_path):
    for algorithm, example in (("ppo", "cartpole-strong"), ("ppo_lstm", "cartpole-weak")):
        shutil.copytree(EXAMPLES / example, tmp_path / "zoo" / algorithm / "CartPole-v1_1")
    return tmp_path / "zoo"


def test_a_zoo_run_is_named_with_its_algorithm(user, zoo):
    run = start(user.workspace, load([zoo / "ppo_lstm" / "CartPole-v1_1"]), Request(episodes=1))
    assert (run.name, method_of(user.workspace.results.get(run))) == ("ppo_lstm/CartPole-v1_1", "ppo_lstm")
    assert upload(user, zoo / "ppo" / "CartPole-v1_1")[0].name == "ppo/CartPole-v1_1"


def test_the_whole_folder_mends_the_names_of_what_came_alone(user, zoo):
    for algorithm in ("ppo", "ppo_lstm"):
        (entry,) = upload(user, zoo / algorithm / "CartPole-v1_1")
        start_batch(user.workspace, [entry.id], Request(episodes=1))
    assert names(user) == ["ppo/CartPole-v1_1", "ppo/CartPole-v1_1 (2)"]
    upload(user, zoo)
    assert names(user) == ["ppo/CartPole-v1_1", "ppo_lstm/CartPole-v1_1"]
    runs = user.workspace.store.runs.all()
    assert [method_of(user.workspace.results.get(run)) for run in runs] == ["ppo", "ppo_lstm"]


def test_a_name_that_the_user_chose_stays(user, zoo):
    (entry,) = upload(user, zoo / "ppo" / "CartPole-v1_1")
    user.do(checkpoints, "label", id=entry.id, name="champion")
    upload(user, zoo)
    assert names(user) == ["champion", "ppo_lstm/CartPole-v1_1"]


def test_two_zoo_algorithms_on_one_task(user, fixtures, tmp_path):
    for algorithm in ("a2c", "ddpg"):
        folder = tmp_path / algorithm / "Pendulum-v1_1"
        upload(user, shutil.copytree(fixtures / "sb3" / f"{algorithm}-Pendulum-v1", folder))
    assert names(user) == ["a2c/Pendulum-v1_1", "ddpg/Pendulum-v1_1"]


def test_one_method_on_two_tasks_stays_one_method(user, tmp_path):
    for example in ("cartpole-weak", "fetch-reach"):
        (entry,) = upload(user, shutil.copytree(EXAMPLES / example, tmp_path / example / "ours"))
        start_batch(user.workspace, [entry.id], Request(episodes=1))
    runs = user.workspace.store.runs.all()
    assert len(names(user)) == 2 and {method_of(user.workspace.results.get(run)) for run in runs} == {"ours"}


def sweep(user, folder, *actions):
    files = [toy_file(folder / f"model_{step}", action) for step, action in enumerate(actions, 1)]
    found = [load([file.rename(file.with_suffix(".toy"))]) for file in files]
    batch = start_sweep(user.workspace, found, Request(episodes=3), name=f"{folder.name}/model_1")
    user.play()
    return batch


def test_a_sweeps_checkpoints_are_no_methods_and_no_seeds(user, tmp_path):
    batch = sweep(user, tmp_path / "ppo_s1", 0.1, 0.2, 0.3)
    points = Visit.of(user.site, None).results(batch)
    assert {method_of(point) for point in points} == {"ppo"} and not has_groups(points)
    shown = user.see(compare, ids=batch)
    assert "experiment" not in shown and "model_3" in shown["verdict Counter"]


def test_each_of_several_sweeps_counts_once_with_its_latest_checkpoint(user, tmp_path):
    actions = {"ppo_s1": (0.9, 0.1), "ppo_s2": (0.8, 0.2), "sac_s1": (0.15, 0.5), "sac_s2": (0.25, 0.6)}
    ids = [sweep(user, tmp_path / name, *own) for name, own in actions.items()]
    verdict = user.see(compare, ids=",".join(ids))["experiment"]
    assert "<p>sac " in verdict and "2 methods" in verdict


def test_a_superseded_confirmation_says_so_wherever_it_shows(user, tmp_path):
    workspace, batch = user.workspace, sweep(user, tmp_path / "ppo", 0.1, 0.2)
    old = workspace.confirm_best(batch)
    user.play()
    assert not workspace.results.get(old.id).warnings
    user.do(results, "extend", id=workspace.store.runs.ids_of_batch(batch)[0], episodes=5)
    new = workspace.confirm_best(batch)
    user.play()
    assert [notice.code for notice in workspace.results.get(old.id).warnings] == ["confirmation-superseded"]
    assert not workspace.results.get(new.id).warnings
    shown = user.see(results, id=batch)
    assert [shown[section].count(">superseded<") for section in ("list", "table")] == [1, 1]
    assert "is superseded" in user.see(results, id=old.id)["headline"]


def test_numbered_files_are_swept_under_their_runs_name_which_follows_a_rename(user):
    models = {5000: "cartpole-weak", 10000: "cartpole-strong"}
    files = {f"ppo_s1_{step}_steps.zip": EXAMPLES / name / "model.zip" for step, name in models.items()}
    (entry,) = user.workspace.library.add_files(files).entries
    batch = sweep_entries(user.workspace, [entry.id], Request("CartPole-v1", episodes=1))
    for name, method in (("ppo_s1", "ppo"), ("ours_s1", "ours")):
        points = Visit.of(user.site, None).results(batch)
        assert [point.run.name for point in points] == [f"{name} @ 5000", f"{name} @ 10000"]
        assert {method_of(point) for point in points} == {method}
        user.workspace.library.label(entry.id, "ours_s1", [])


def test_names_that_differ_only_in_their_middles_stay_apart_on_a_chart():
    names = [f"a_very_long_method_name_with_lr3e-4_{letter}_batch256_clip0.2_net64x64" for letter in "ab"]
    assert shortened(names) == ["…r3e-4_a_batch…", "…r3e-4_b_batch…"]
    assert shortened(["ppo", "ppo", "sac"]) == ["ppo", "ppo", "sac"]


def test_a_folder_is_swept_under_its_own_name_and_not_its_twins(user, tmp_path):
    first, second = (shutil.copytree(EXAMPLES / "cartpole-weak", tmp_path / name) for name in ("one", "two"))
    upload(user, first)
    batch, _ = sweep_folder(user.workspace, str(second), Request(episodes=1), {}, None)
    assert [run.name for run in user.workspace.results.runs(batch)] == ["two"]
