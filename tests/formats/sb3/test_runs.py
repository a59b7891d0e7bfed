"""Which files make up a run, however they arrive."""

import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of, gather
from tests import driving
from tests.formats.sb3.saving import VECTOR, make_model, sample

OBSERVATIONS = sample(VECTOR, 16)[:, :3] / 5
CONFIG = "!!python/object/apply:collections.OrderedDict\n"
CONFIG += "- - - n_timesteps\n    - 128\n  - - normalize\n    - true\n"
CONFIG += "  - - policy\n    - MlpPolicy\n"


def normalised():
    return VecNormalize(make_vec_env("Pendulum-v1", seed=0))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A Zoo run with snapshots at 40, 80 and 120 steps, its best model and its final one."""
    folder = tmp_path_factory.mktemp("zoo") / "Pendulum-v1_1"
    model = make_model(PPO, normalised(), n_epochs=1)
    best = EvalCallback(normalised(), None, None, 1, 100, str(folder), str(folder), verbose=0)
    model.learn(128, [CheckpointCallback(40, str(folder), save_vecnormalize=True), best])
    model.save(folder / "Pendulum-v1.zip")
    (folder / "Pendulum-v1").mkdir()
    model.env.save(folder / "Pendulum-v1" / "vecnormalize.pkl")
    (folder / "Pendulum-v1" / "config.yml").write_text(CONFIG)
    (folder / "Pendulum-v1" / "args.yml").write_text("algo: ppo\nenv: Pendulum-v1\nenv_kwargs:\n  g: 9.0\n")
    (folder / "replay_buffer.pkl").write_bytes(b"\x80\x04N.")
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / trained.name)


def library_actions(folder, model="Pendulum-v1.zip", statistics="Pendulum-v1/vecnormalize.pkl"):
    env = VecNormalize.load(folder / statistics, make_vec_env("Pendulum-v1"))
    return PPO.load(folder / model).predict(env.normalize_obs(OBSERVATIONS), deterministic=True)[0]


def actions_of(checkpoint):
    policy = driving.build(checkpoint, driving.env_spec(checkpoint, "Pendulum-v1"), None)
    return pytest.approx(driving.first_actions(policy, OBSERVATIONS, 16), abs=1e-5)


def codes(checkpoint):
    return [notice.code for notice in checkpoint.card.warnings]


def test_a_zoo_folder_is_one_run_with_snapshots(trained):
    checkpoint = load([trained])
    card = checkpoint.card
    snapshots = [(one.value, one.step) for one in card.snapshots]
    assert snapshots == [("40", 40), ("80", 80), ("best", 100), ("120", 120), ("last", 128)]
    assert (checkpoint.path, card.step, card.env.id, card.env.args) == (
        trained.name,
        128,
        "Pendulum-v1",
        {"g": 9},
    )
    assert checkpoint.bundle.named("evaluations.npz") and not checkpoint.bundle.named("replay_buffer.pkl")
    assert library_actions(trained) == actions_of(checkpoint) and not codes(checkpoint)


def test_a_snapshot_uses_the_statistics_of_its_own_step(trained):
    expected = library_actions(trained, "rl_model_40_steps.zip", "rl_model_vecnormalize_40_steps.pkl")
    for checkpoint in (load([trained], {"checkpoint": "40"}), load([trained / "rl_model_40_steps.zip"])):
        assert expected == actions_of(checkpoint) and not codes(checkpoint)
        assert checkpoint.card.env.origin == "args.yml"


def test_the_best_model_says_that_its_statistics_are_later_ones(trained):
    for checkpoint in (load([trained], {"checkpoint": "best"}), load([trained / "best_model.zip"])):
        assert library_actions(trained, "best_model.zip") == actions_of(checkpoint)
        assert codes(checkpoint) == ["statistics-other-step"]


def test_no_earlier_snapshot_stands_in_unasked_for_a_damaged_last_one(run):
    (run / "Pendulum-v1.zip").unlink()
    newest = run / "rl_model_120_steps.zip"
    newest.write_bytes(newest.read_bytes()[:2000])
    (question,) = load([run]).card.blockers
    assert "rl_model_120_steps.zip, is cut off" in question and "40, 80, best" in question
    checkpoint = load([run], {"checkpoint": "80"})
    assert (checkpoint.card.step, codes(checkpoint)) == (80, ["snapshot-damaged"])


def test_a_run_never_borrows_from_its_neighbours(trained, tmp_path):
    for name in ("a", "b", "c"):
        shutil.copytree(trained, tmp_path / "logs" / name, ignore=shutil.ignore_patterns("rl_model*"))
    (tmp_path / "logs" / "b" / "Pendulum-v1" / "vecnormalize.pkl").unlink()
    for saved in (tmp_path / "logs" / "c").glob("*.zip"):
        saved.unlink()
    found = find(gather([tmp_path / "logs"])).checkpoints
    assert [(one.path, len(one.card.needs)) for one in found] == [("logs/a", 0), ("logs/b", 1)]


def test_unrelated_zips_are_separate_and_keep_their_own_statistics(trained, tmp_path):
    pairs = {"early": ("rl_model_40_steps.zip", "rl_model_vecnormalize_40_steps.pkl")}
    pairs["late"] = ("Pendulum-v1.zip", "Pendulum-v1/vecnormalize.pkl")
    for name, (model, statistics) in pairs.items():
        shutil.copy(trained / model, tmp_path / f"{name}.zip")
        shutil.copy(trained / statistics, tmp_path / f"{name}_stats.pkl")
    make_model(PPO, "Pendulum-v1").learn(8).save(tmp_path / "plain.zip")
    early, late, plain = find(gather([tmp_path])).checkpoints
    assert library_actions(trained, *pairs["early"]) == actions_of(early)
    assert library_actions(trained) == actions_of(late)
    assert library_actions(trained) == actions_of(load([tmp_path / "late.zip"]))
    assert plain.card.normalisation == "none"

    # Without telling names, the statistics are told apart by the last observation that both files hold.
    (tmp_path / "early_stats.pkl").rename(tmp_path / "1.pkl")
    (tmp_path / "late_stats.pkl").rename(tmp_path / "2.pkl")
    early, late, plain = find(gather([tmp_path])).checkpoints
    assert library_actions(trained) == actions_of(late)
    assert early.card.blockers and "1.pkl, 2.pkl" in early.card.blockers[0]
    assert plain.card.normalisation.startswith("none") and not plain.card.blockers
    assert library_actions(trained) == actions_of(load([tmp_path / "late.zip"]))


def test_another_frameworks_logs_stay_its_own(trained, tmp_path):
    (tmp_path / "ours").write_text("rollout/ep_rew_mean,time/total_timesteps\n")
    (tmp_path / "theirs").write_text("episode_reward_mean,timesteps_total\n")
    ours = {"log/progress.csv": tmp_path / "ours", "tb/PPO_1/events.out.tfevents.1": tmp_path / "ours"}
    theirs = {"ray/progress.csv": tmp_path / "theirs", "ray/events.out.tfevents.1": tmp_path / "theirs"}
    (checkpoint,) = find(bundle_of({"model.zip": trained / "Pendulum-v1.zip", **ours, **theirs})).checkpoints
    assert {str(file) for file in checkpoint.bundle.named("*.csv", "events.*")} == set(ours)


def test_settings_that_contradict_the_zip_do_not_win(run):
    (run / "Pendulum-v1" / "vecnormalize.pkl").unlink()
    (run / "Pendulum-v1" / "config.yml").write_text("policy: MlpPolicy\nn_timesteps: 128\n")
    assert load([run / "Pendulum-v1.zip"]).card.normalisation == "statistics missing"
    (run / "Pendulum-v1" / "args.yml").write_text("algo: sac\nenv: Pendulum-v1\n")
    with pytest.raises(BadInput, match="from a sac run"):
        load([run]).require_ready()


def test_a_hugging_face_repository(trained, tmp_path):
    repository = tmp_path / "ppo-Pendulum-v1"
    shutil.copytree(trained / "Pendulum-v1", repository)
    (repository / "vecnormalize.pkl").rename(repository / "vec_normalize.pkl")
    (repository / "env_kwargs.yml").write_text("g: 8.0\nrender_mode: rgb_array\n")
    saved = shutil.copy(trained / "Pendulum-v1.zip", repository / "ppo-Pendulum-v1.zip")
    shutil.unpack_archive(saved, repository / "ppo-Pendulum-v1")
    with zipfile.ZipFile(repository / "train_eval_metrics.zip", "w") as archive:
        archive.write(trained / "evaluations.npz", "evaluations.npz")
    assert load([repository]).bundle.named("evaluations.npz")
    for checkpoint in (load([repository]), load([saved])):
        assert (checkpoint.card.env.args, checkpoint.card.snapshots) == ({"g": 8}, ())
        assert library_actions(trained) == actions_of(checkpoint)


@pytest.mark.parametrize("name", ["best_model (2).zip", "MODÈLE FINAL.ZIP", "model", "unpacked/", "/"])
def test_renamed_and_loose_files(name, trained, tmp_path):
    settings = trained / "Pendulum-v1"
    (tmp_path / "config").write_bytes(b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode())
    (tmp_path / "args").write_text((settings / "args.yml").read_text(), encoding="utf-16")
    files = {
        "stats": settings / "vecnormalize.pkl",
        "config (1)": tmp_path / "config",
        "ARGS.YAML": tmp_path / "args",
    }
    if name.endswith("/"):
        shutil.unpack_archive(trained / "Pendulum-v1.zip", tmp_path / "inside")
        files |= {name + path.name: path for path in (tmp_path / "inside").iterdir()}
    else:
        files[name] = trained / "Pendulum-v1.zip"
    (checkpoint,) = find(bundle_of(files)).checkpoints
    assert checkpoint.card.env.origin == "ARGS.YAML" and checkpoint.bundle.named("config*")
    assert library_actions(trained) == actions_of(checkpoint)


def rewrite_weights(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    buffer = io.BytesIO()
    torch.save(change(torch.load(io.BytesIO(members["policy.pth"]))), buffer)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "policy.pth": buffer.getvalue()}.items():
            archive.writestr(name, content)


def test_compiled_and_half_precision_weights(trained, run):
    rewrite_weights(
        run / "Pendulum-v1.zip", lambda state: {f"_orig_mod.{k}": v.half() for k, v in state.items()}
    )
    np.testing.assert_allclose(actions_of(load([run])).expected, library_actions(trained), atol=0.02)


def test_damage_is_named(run):
    config, statistics = run / "Pendulum-v1" / "config.yml", run / "Pendulum-v1" / "vecnormalize.pkl"
    for path, content, cause in [
        (statistics, statistics.read_bytes()[:300], "vecnormalize.pkl is cut off"),
        (statistics, b"version https://git-lfs", "Git LFS pointer"),
        (config, CONFIG[: CONFIG.index("  - - normalize")].encode(), "config.yml is cut off"),
        (config, CONFIG.replace("true", "__import__('os').getcwd()").encode(), "has the expression"),
    ]:
        path.write_bytes(content)
        with pytest.raises(BadInput, match=cause):
            load([run]).require_ready()
    rewrite_weights(
        run / "Pendulum-v1.zip", lambda state: {key: value * np.nan for key, value in state.items()}
    )
    with pytest.raises(BadInput, match="NaN"):
        load([run]).require_ready()


def test_fragments_are_named(trained, tmp_path):
    with zipfile.ZipFile(trained / "Pendulum-v1.zip") as archive:
        archive.extract("data", tmp_path)
    with pytest.raises(BadInput, match="statistics, but no policy"):
        load([trained / "Pendulum-v1" / "vecnormalize.pkl"])
    with pytest.raises(BadInput, match=r"policy\.pth is missing"):
        load([tmp_path])
    (tmp_path / "parameter_list").write_text("[]")
    with pytest.raises(BadInput, match="Stable-Baselines 2"):
        load([tmp_path])


@pytest.mark.parametrize(
    ("name", "guess"),
    [
        ("ppo_pendulum_v1_final.zip", "Pendulum-v1"),
        ("Pendulum-v0_3/model.zip", "Pendulum-v0"),
        ("CartPole-v1/model.zip", None),
        ("model.zip", None),
    ],
)
def test_a_name_suggests_the_environment_only_if_it_fits(name, guess, trained):
    (checkpoint,) = find(bundle_of({name: trained / "Pendulum-v1.zip"})).checkpoints
    hint = checkpoint.card.env
    assert (hint and (hint.id, hint.guessed)) == (guess and (guess, True))


def test_reading_imports_no_framework(trained):
    script = (
        "import sys; from pathlib import Path; from rollscope.files.bundle import gather\n"
        "from rollscope.formats.sb3 import FORMAT; from rollscope.checkpoints.questions import Questions\n"
        "FORMAT.read(gather([Path(sys.argv[1])]), Questions())\n"
        "print(sorted({'torch', 'stable_baselines3', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, trained], text=True).strip() == "[]"


def test_the_examples_run_with_nothing_typed():
    examples = Path(__file__).parents[3] / "checkpoints"
    played = {}
    for name in ("cartpole-weak", "cartpole-strong", "fetch-reach"):
        checkpoint = load([examples / name])
        assert not checkpoint.card.warnings and not checkpoint.card.env.guessed
        played[name] = driving.episodes(checkpoint, driving.env_spec(checkpoint), None, 20)
    weak, strong = ([one.rewards.sum() for one in played[f"cartpole-{kind}"]] for kind in ("weak", "strong"))
    assert np.mean(weak) < 350 < 475 < np.mean(strong) and np.std(weak) > 30
    assert 0.5 < np.mean([episode.flags[-1] for episode in played["fetch-reach"]]) < 1
