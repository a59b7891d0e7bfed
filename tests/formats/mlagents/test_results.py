"""Results folders as people bring them."""

import codecs
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import find, load
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of, gather
from tests.driving import build, first_actions

DATA = Path(__file__).parents[2] / "data" / "mlagents"
STEPS = [15988, 31980, 47986, 63985, 64011]


@pytest.fixture
def runs(fixtures):
    return fixtures / "mlagents"


@pytest.fixture
def run(runs, tmp_path):
    return Path(shutil.copytree(runs / "ppo_normal_s1", tmp_path / "run", copy_function=shutil.copyfile))


def actions(checkpoint, cache):
    observations = np.random.default_rng(0).uniform(-1, 1, (8, 4)).astype(np.float32)
    return first_actions(build(checkpoint, EnvSpec("PointGoal-v0"), cache), observations, 8)


def test_a_folder_of_runs_gives_one_checkpoint_each(runs):
    found = find(gather([runs])).checkpoints
    assert [one.path for one in found] == sorted(
        f"mlagents/{one.name}" for one in runs.iterdir() if one.is_dir()
    )
    for one in found:
        assert one.format == "mlagents" and one.card.warnings == () and one.card.blockers == []
        assert one.card.algorithm == ("SAC" if "sac" in one.path else "PPO")
        assert (one.card.normalisation != "none") == (
            "normalize: true" in one.bundle.named("*.yaml")[0].read().decode()
        )
        assert one.bundle.named("events.out.tfevents.*") and not one.bundle.named("reference.*")
    assert found[-1].bundle.named("Simple.csv")


def test_snapshots_are_in_numeric_order(runs):
    card = load([runs / "ppo_discrete_s0"]).card
    assert [one.step for one in card.snapshots] == [24991, 49998, 74989, 99994, 100032]
    assert card.step == 100032
    card = load([runs / "tf_ppo_normal_s0"]).card
    assert [one.step for one in card.snapshots] == [15971, 31977, 47994, 63995, 64026]


def test_each_snapshot_is_the_policy_of_its_own_files(run, cache):
    seen = []
    for step in STEPS[:4]:
        seen.append(actions(load([run], {"checkpoint": str(step)}), cache))
        alone = load([run / "Simple" / f"Simple-{step}.pt"])
        assert (alone.card.step, alone.card.snapshots) == (step, ())
        np.testing.assert_allclose(seen[-1], actions(alone, cache), atol=1e-5)
    assert len(np.unique(seen, axis=0)) == 4
    with pytest.raises(BadInput, match="Choose one of: last, best, 15988"):
        load([run], {"checkpoint": "16000"}).require_ready()


def test_best_follows_the_logged_reward_through_a_bom_and_crlf(run):
    status = run / "run_logs" / "training_status.json"
    text = status.read_text().replace("-1.9985711979014533", "7.5").replace("\n", "\r\n")
    status.write_bytes(codecs.BOM_UTF8 + text.encode())
    assert load([run], {"checkpoint": "best"}).card.step == 31980


def test_a_stale_final_export_is_not_the_last_policy(run):
    shutil.copyfile(run / "Simple" / "Simple-31980.onnx", run / "Simple.onnx")
    card = load([run]).card
    assert (card.step, dict(card.details)["Read from"]) == (64011, "Simple-64011.onnx")


def test_a_final_export_without_its_checkpoint_comes_last(run):
    for path in [*run.glob("Simple/Simple-6*"), run / "Simple" / "checkpoint.pt"]:
        path.unlink()
    card = load([run]).card
    assert [one.value for one in card.snapshots] == ["15988", "31980", "47986", "last"]
    assert [notice.code for notice in card.warnings] == ["checkpoint-unnumbered"]


def test_half_written_checkpoints_are_left_out_and_named(run):
    for name in ("Simple-70000.onnx", "Simple-70000.pt"):
        (run / "Simple" / name).write_bytes(
            (run / "Simple" / name.replace("70000", "64011")).read_bytes()[:6000]
        )
    (only,) = find(gather([run])).checkpoints
    with pytest.raises(BadInput, match=r"Simple-70000.*--set checkpoint="):
        only.require_ready()
    only = only.answering({"checkpoint": "64011"})
    assert (only.card.step, only.card.blockers) == (64011, [])
    assert "Simple-70000.onnx, Simple-70000.pt" in only.card.warnings[0].message


@pytest.mark.parametrize("name", ["ppo_normal_s1", "tf_ppo_normal_s0"])
def test_files_dropped_together_or_packed(runs, tmp_path, cache, name):
    clean = load([runs / name])
    loose = bundle_of({path.name: path for path in (runs / name).rglob("*") if path.is_file()})
    packed = gather([Path(shutil.make_archive(tmp_path / "résultats (2)", "gztar", runs, name))])
    for bundle in (loose, packed):
        (only,) = find(bundle).checkpoints
        assert (only.card.snapshots, only.card.warnings) == (clean.card.snapshots, ())
        assert only.bundle.named("events.*") and only.bundle.named("configuration.yaml")
        np.testing.assert_array_equal(actions(only, cache), actions(clean, cache))


@pytest.mark.parametrize("name", ["my agent (2).ONNX", "download", "seed-3.bin"])
@pytest.mark.parametrize(
    "source",
    [
        "ppo_normal_s1/Simple.onnx",
        "ppo_normal_s1/Simple/checkpoint.pt",
        "tf_ppo_normal_s0/Simple/frozen_graph_def.pb",
    ],
)
def test_renamed_files(runs, cache, source, name):
    (only,) = find(bundle_of({name: runs / source})).checkpoints
    assert (only.format, only.path, only.card.env) == ("mlagents", name, None)
    np.testing.assert_array_equal(actions(only, cache), actions(load([runs / source]), cache))


def test_separate_policies_stay_separate(runs):
    def paths(*names):
        named = {name: runs / f"ppo_normal_s{i}" / "Simple.onnx" for i, name in enumerate(names)}
        return [one.path for one in find(bundle_of(named)).checkpoints]

    assert paths("seed-1.onnx", "seed-2.onnx") == ["seed-1.onnx", "seed-2.onnx"]
    two_behaviours = (
        "run/Goalie.onnx",
        "run/Goalie/Goalie-5.onnx",
        "run/Striker.onnx",
        "run/Striker/Striker-5.onnx",
    )
    assert paths(*two_behaviours) == ["run/Goalie", "run/Striker"]


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("checkpoint.pt", ("torch_0.22_continuous", "torch_0.23_sac")),
        ("frozen_graph_def.pb", ("tf_sac/Simple", "tf_memory/Simple")),
    ],
)
def test_two_downloads_of_one_name_stay_separate(name, sources):
    names = [name.replace(".", " (1)."), name]
    named = {given: DATA / source / name for given, source in zip(names, sources, strict=True)}
    found = find(bundle_of(named)).checkpoints
    assert [one.path for one in found] == names
    assert {one.card.algorithm for one in found} == {"PPO", "SAC"}


def test_final_exports_must_agree():
    def read(other):
        named = {"Simple.onnx": DATA / other / "Simple.onnx"}
        named["frozen_graph_def.pb"] = DATA / "tf_sac" / "Simple" / "frozen_graph_def.pb"
        (only,) = find(bundle_of(named)).checkpoints
        return only.card

    assert read("tf_sac").algorithm == "SAC"
    with pytest.raises(BadInput, match="different policies"):
        read("tf_memory")


def test_bare_behaviour_folders_are_named_by_their_runs():
    graph = DATA / "tf_transfer" / "Simple" / "frozen_graph_def.pb"
    names = ["normal_transfer_bisim_to_long-n_s0", "long-n_s1"]
    found = find(bundle_of({f"{name}/Simple/frozen_graph_def.pb": graph for name in names})).checkpoints
    assert [one.path for one in found] == sorted(names)


def test_a_meta_file_serves_as_the_graph(runs, cache):
    folder = runs / "tf_ppo_normal_s0" / "Simple"
    (only,) = find(bundle_of({path.name: path for path in folder.glob("model-64026.*")})).checkpoints
    np.testing.assert_array_equal(actions(only, cache), actions(load([folder]), cache))


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (["Simple.nn"], "Barracuda.*Upload Simple/frozen_graph_def.pb"),
        (["Simple/raw_graph_def.pb"], "without its weights"),
        (["Simple/model-15971.*"], "not its graph. Add frozen_graph_def.pb"),
        (["Simple/model-15971.*x", "Simple/raw*"], r"Add model-15971\.ckpt\.data-00000-of-00001"),
    ],
)
def test_incomplete_tensorflow_files_name_what_is_missing(runs, patterns, message):
    named = {path.name: path for pattern in patterns for path in (runs / "tf_ppo_normal_s0").glob(pattern)}
    with pytest.raises(BadInput, match=message):
        find(bundle_of(named)).checkpoints[0].require_ready()


def test_a_checkpoint_of_another_graph_is_refused(runs):
    named = {path.name: path for path in (DATA / "tf_transfer" / "Simple").glob("model-900.*")}
    named["raw_graph_def.pb"] = runs / "tf_ppo_normal_s0" / "Simple" / "raw_graph_def.pb"
    with pytest.raises(BadInput, match="graph of its own run"):
        find(bundle_of(named)).checkpoints[0].require_ready()


def test_wrapped_half_precision_and_diverged_weights(run, tmp_path, cache):
    saved = torch.load(run / "Simple" / "checkpoint.pt")
    saved["Policy"] = {f"_orig_mod.{key}": value.half() for key, value in saved["Policy"].items()}
    torch.save(saved, tmp_path / "half.pt")
    np.testing.assert_allclose(
        actions(load([tmp_path / "half.pt"]), cache), actions(load([run]), cache), atol=0.01
    )
    saved["Policy"]["_orig_mod.action_model._continuous_distribution.mu.bias"][0] = np.nan
    torch.save(saved, tmp_path / "nan.pt")
    with pytest.raises(BadInput, match="NaN"):
        load([tmp_path / "nan.pt"]).require_ready()


def test_reading_imports_no_runtime(runs):
    script = (
        "import sys; from pathlib import Path; from rollscope.checkpoints.checkpoint import find, gather;"
        f"[one.card for one in find(gather([Path({str(runs)!r})])).checkpoints];"
        "assert not {'torch', 'onnxruntime', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
