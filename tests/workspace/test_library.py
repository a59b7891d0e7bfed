import shutil
from dataclasses import replace

import numpy as np
import pytest

from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of, gather
from rollscope.jobs.planning import Request
from rollscope.workspace import Order
from tests.working import EXAMPLES, played, start_batch, toy_file

pytest_plugins = ["tests.working"]
GP = EXAMPLES / "gp-pendulum" / "gp_pendulum_matern12_rank1.pt"
DEMONSTRATIONS = EXAMPLES / "gp-pendulum" / "demonstrations.npz"


def upload(workspace, **files):
    return workspace.library.add(bundle_of({name + path.suffix: path for name, path in files.items()}))


def stored_files(workspace):
    return list((workspace.store.folder / "files").iterdir())


def test_the_same_bytes_are_stored_once_under_any_name(inline, tmp_path):
    first = inline.library.add(gather([EXAMPLES / "cartpole-weak"]))
    files = stored_files(inline)
    again = inline.library.add(gather([shutil.copytree(EXAMPLES / "cartpole-weak", tmp_path / "copy")]))
    assert (first.known, again.known) == (0, 1)
    assert [replace(entry, created=0) for entry in again.entries] == [replace(first.entries[0], created=0)]
    assert stored_files(inline) == files


@pytest.mark.parametrize("demonstrations_first", [True, False])
def test_a_gp_meets_its_demonstrations_in_either_order(inline, demonstrations_first):
    uploads = [{"gp_rbf": GP}, {"gp_matern12": GP}]
    uploads.insert(0 if demonstrations_first else 2, {"swings": DEMONSTRATIONS})
    *_, last = (upload(inline, **files) for files in uploads)
    entries = inline.store.library.entries()
    assert [(entry.name, entry.card.blockers) for entry in entries] == [("gp_matern12", []), ("gp_rbf", [])]
    assert len(last.completed) == (0 if demonstrations_first else 2)
    assert len(stored_files(inline)) == 2
    assert inline.plan(Order(entries[0].id, Request())).spec.env.id == "Pendulum-v1"


def test_between_two_sets_of_demonstrations_the_user_chooses(inline, tmp_path):
    np.savez(tmp_path / "other.npz", **np.load(DEMONSTRATIONS), note=np.zeros(1))
    upload(inline, swings=DEMONSTRATIONS, other=tmp_path / "other.npz")
    (entry,) = upload(inline, gp_rbf=GP).entries
    assert entry.card.needs
    for shared in inline.library.shared_for(entry):
        chosen = inline.library.use_shared(entry.id, shared.hash)
        assert not chosen.card.blockers and sorted(chosen.source.files) == ["gp_rbf.pt", shared.name]
    assert len(inline.library.shared_for(entry)) == 2


def test_answers_are_checked_kept_and_taken_back(inline):
    upload(inline, swings=DEMONSTRATIONS)
    (entry,) = upload(inline, gp_pendulum=GP).entries
    with pytest.raises(BadInput, match="kernel"):
        inline.plan(Order(entry.id, Request()))
    before = inline.library.revision()
    assert not inline.library.answer(entry.id, {"kernel": "matern12"}).card.blockers
    assert inline.library.revision() != before
    with pytest.raises(BadInput, match="Choose one of"):
        inline.library.answer(entry.id, {"kernel": "cosine"})
    (again,) = upload(inline, gp_pendulum=GP).entries
    assert (again.id, again.source.answers) == (entry.id, {"kernel": "matern12"})
    assert inline.library.answer(entry.id, {"kernel": None}).card.blockers


def test_a_split_makes_one_entry_per_choice(inline):
    (entry,) = upload(inline, gp=GP, swings=DEMONSTRATIONS).entries
    parts = inline.library.split(entry.id, "kernel")
    assert {part.source.answers["kernel"] for part in parts} == {"matern12", "matern32", "matern52", "rbf"}
    assert [part.id for part in inline.library.split(entry.id, "kernel")] == [part.id for part in parts]


def test_missing_statistics_are_attached_later(inline, fixtures):
    folder = fixtures / "sb3" / "ppo-Acrobot-v1"
    (entry,) = upload(inline, ppo=folder / "Acrobot-v1.zip").entries
    assert entry.card.needs
    with pytest.raises(BadInput, match="add nothing"):
        inline.library.attach(entry.id, bundle_of({"swings.npz": DEMONSTRATIONS}))
    files = bundle_of({"vecnormalize.pkl": folder / "Acrobot-v1" / "vecnormalize.pkl"})
    assert not inline.library.attach(entry.id, files).card.blockers
    (run,) = inline.store.runs.of_batch(start_batch(inline, [entry.id], Request("Acrobot-v1", episodes=4)))
    inline.jobs.play(run.id)
    assert inline.results.get(run).returns.tolist() == [-64, -71, -71, -71]  # by Stable-Baselines3 itself


def test_deleting_frees_only_what_nothing_else_needs(inline):
    (first,) = upload(inline, gp_rbf=GP, swings=DEMONSTRATIONS).entries
    (second,) = upload(inline, gp_matern12=GP).entries
    result = played(inline, EXAMPLES / "cartpole-weak", None, episodes=2)
    for id in (first.id, result.run.checkpoint):
        inline.library.delete(id)
    assert len(stored_files(inline)) == 2 and not inline.library.checkpoint(second.id).card.blockers
    for id in (second.id, inline.store.library.shared_files()[0].hash):
        inline.library.delete(id)
    assert not stored_files(inline)
    assert inline.results.get(result.run.id).complete
    with pytest.raises(BadInput, match="deleted from the library"):
        inline.jobs.extend(result.run.id, 5)


def test_logs_alone_are_kept_and_anything_else_is_refused(inline, tmp_path):
    (tmp_path / "log.csv").write_text("step,episode_reward\n0,1.5\n1000,7.5\n")
    (log,) = inline.library.add(bundle_of({"walker/eval.csv": tmp_path / "log.csv"})).logs
    assert log.name == "walker" and len(inline.library.curves(log.files).curves) == 1
    (tmp_path / "letter.txt").write_text("Dear reviewer")
    with pytest.raises(BadInput):
        upload(inline, letter=tmp_path / "letter.txt")
    assert len(stored_files(inline)) == 1


def test_an_experiment_s_runs_are_named_by_their_folders(inline, tmp_path):
    for index, name in enumerate(["ppo_s0", "ppo_s1", "sac_s0"]):
        toy_file(tmp_path / "experiment" / name / "final.toy", index / 4)
    added = inline.library.add(gather([tmp_path / "experiment"]))
    assert [entry.name for entry in added.entries] == ["ppo_s0", "ppo_s1", "sac_s0"]


def test_a_batch_crosses_environments_and_says_what_does_not_fit(inline):
    (entry,) = inline.library.add(gather([EXAMPLES / "cartpole-weak"])).entries
    batch = start_batch(inline, [entry.id, "baseline:random"], Request(), ["CartPole-v0", "Acrobot-v1"])
    runs = inline.store.runs.of_batch(batch)
    assert [(run.name, run.spec.env.id) for run in runs] == [
        ("cartpole-weak", "CartPole-v0"),
        ("baseline:random", "CartPole-v0"),
    ]
    assert [notice.code for notice in runs[0].warnings] == ["env-differs"]
    (skipped,) = inline.store.runs.batch(batch).skipped
    assert skipped.env == "Acrobot-v1" and "Box(6)" in skipped.reason

    inline.store.library.remember_env(entry.id, EnvSpec("CartPole-v0", {"sutton_barto_reward": True}))
    assert inline.plan(Order(entry.id, Request())).spec.env.args == {"sutton_barto_reward": True}


def test_statistics_that_come_with_a_log_go_to_the_entry_that_waits(inline, tmp_path):
    folder = EXAMPLES / "fetch-reach"
    (entry,) = inline.library.add_files({"model.zip": folder / "model.zip"}).entries
    assert entry.card.blockers
    (tmp_path / "monitor.csv").write_text("r,l,t\n1,1,1\n2,2,2\n")
    files = {path.name: path for path in (tmp_path / "monitor.csv", *folder.glob("*.[py][km]l"))}
    assert inline.library.add_files({"monitor.csv": files["monitor.csv"]}, entry.id).logs
    assert not inline.library.add_files(files, entry.id).attached.card.blockers


@pytest.mark.parametrize("other", ["ppo-Acrobot-v1/Acrobot-v1.zip", "ddpg-Pendulum-v1/Pendulum-v1.zip"])
def test_another_model_never_takes_the_place_of_a_cards_own(inline, fixtures, other):
    folder, other = fixtures / "sb3" / "trpo-Hopper-v3", fixtures / "sb3" / other
    (entry,) = inline.library.add_files({"Hopper-v3.zip": folder / "Hopper-v3.zip"}).entries
    for name in (other.name, "Hopper-v3.zip"):
        with pytest.raises(BadInput, match="a checkpoint of its own"):
            inline.library.attach(entry.id, bundle_of({name: other}))
    assert inline.library.entries() == [entry]
    whole = {"Hopper-v3.zip": folder / "Hopper-v3.zip", "vecnormalize.pkl": next(folder.rglob("vecn*.pkl"))}
    assert not inline.library.attach(entry.id, bundle_of(whole)).card.blockers
