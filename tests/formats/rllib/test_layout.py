"""Experiments, trials, checkpoints and bare files, as people bring them."""

import csv
import json
import shutil

import pytest

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import gather

TF, LSTM, ATARI = "ray2.0-framestack-tf", "ray2.0-lstm-torch", "ray1-multiagent-atari"
MODULE = "learner_group/learner/rl_module/default_policy"


def chosen(path, **answers):
    checkpoint = load([path], answers)
    checkpoint.require_ready()
    return dict(checkpoint.card.details)["Checkpoint"]


def setting(card, key):
    return next(one for one in card.settings if one.key == key)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        (ATARI, "checkpoint_10"),
        (ATARI, "checkpoint_10/checkpoint-10"),
        (LSTM, "checkpoint_000011"),
        (LSTM, "checkpoint_000011/checkpoint-11"),
        ("ray2.9-meanstd", "checkpoint"),
        ("ray2.9-meanstd", "checkpoint/algorithm_state.pkl"),
        ("ray2.9-meanstd", "checkpoint/policies/default_policy"),
        ("ray2.9-meanstd", "checkpoint/policies/default_policy/policy_state.pkl"),
        ("ray-current-rlmodule/pendulum", "checkpoint"),
        ("ray-current-rlmodule/pendulum", "checkpoint/learner_group/learner/rl_module"),
        ("ray-current-rlmodule/pendulum", f"checkpoint/{MODULE}"),
        ("ray-current-rlmodule/pendulum", f"checkpoint/{MODULE}/module_state.pkl"),
    ],
)
def test_a_part_brings_what_it_needs_from_above(fixtures, name, part):
    whole, card = load([fixtures / "rllib" / name]).card, load([fixtures / "rllib" / name / part]).card
    assert not card.blockers and not card.warnings
    facts = ("env", "observations", "actions", "parameters", "normalisation", "step", "details")
    assert [getattr(card, fact) for fact in facts] == [getattr(whole, fact) for fact in facts]


def test_a_bare_module_finds_its_filter(unpack):
    module = unpack("ray-2.61.0/filter") / "checkpoint_000000" / MODULE
    assert load([module / "module_state.pkl"]).card.normalisation == "MeanStdFilter, frozen"


def test_a_folder_of_different_runs_gives_one_checkpoint_each(fixtures):
    found = find(gather([fixtures / "rllib"])).checkpoints
    expected = sorted(path.parent for path in (fixtures / "rllib").rglob("reference.json"))
    assert sorted(fixtures / one.path for one in found) == expected
    names = {file.name.name for one in found for file in one.bundle}
    assert {"progress.csv", "result.json"} <= names and not any("reference" in name for name in names)


def test_checkpoints_are_ordered_as_integers(fixtures):
    trial = fixtures / "rllib" / ATARI
    assert chosen(trial) == chosen(trial, checkpoint="last") == "checkpoint_10"
    assert chosen(trial, checkpoint="2") == chosen(trial, checkpoint="000002") == "checkpoint_2"
    with pytest.raises(BadInput, match="Choose one of: last, best, 2, 10"):
        chosen(trial, checkpoint="3")


def test_nan_is_never_the_best(fixtures):
    # Checkpoint 2 has no reward yet, and checkpoint 10 a negative one.
    assert chosen(fixtures / "rllib" / ATARI, checkpoint="best") == "checkpoint_10"


@pytest.mark.parametrize("without", [(), ("progress.csv",), ("progress.csv", "result.json")])
def test_the_best_need_not_be_the_last(copy, without):
    trial = copy(TF)
    shutil.rmtree(trial / "checkpoint_000015")
    for name in without:
        (trial / name).unlink()
    assert (chosen(trial), chosen(trial, checkpoint="best")) == ("checkpoint_000003", "checkpoint_000002")


def test_best_without_any_reward_asks_for_the_log(copy):
    trial = copy(ATARI)
    (trial / "progress.csv").unlink()
    (trial / "result.json").write_text("")
    with pytest.raises(BadInput, match=r"Add its progress\.csv"):
        chosen(trial, checkpoint="best")


def test_an_experiment_runs_its_best_trial(copy, tmp_path):
    copy(LSTM, "experiment/PPO_a")
    shutil.rmtree(copy(TF, "experiment/PPO_b") / "checkpoint_000015")
    (tmp_path / "experiment/PPO_c").mkdir()
    shutil.copy(tmp_path / "experiment/PPO_a/params.pkl", tmp_path / "experiment/PPO_c")
    trial = setting(load([tmp_path / "experiment"]).card, "trial")
    assert (trial.value, trial.choices) == ("PPO_a", ("PPO_a", "PPO_b"))
    assert chosen(tmp_path / "experiment") == "checkpoint_000011"
    assert chosen(tmp_path / "experiment", trial="PPO_b", checkpoint="best") == "checkpoint_000002"
    with pytest.raises(BadInput, match="Choose one of: PPO_a, PPO_b"):
        chosen(tmp_path / "experiment", trial="PPO")


def test_todays_tune_numbers_folders_by_save_and_not_by_iteration(unpack):
    experiment = unpack("runs/experiment")
    rewards = {}
    for log in experiment.glob("*/progress.csv"):
        rows = list(csv.DictReader(log.read_text().splitlines()))
        rewards[log.parent.name] = float(rows[3]["env_runners/episode_return_mean"])
    card = load([experiment]).card
    assert setting(card, "trial").value == max(rewards, key=rewards.get)
    assert float(dict(card.details)["Training reward"]) == pytest.approx(max(rewards.values()), rel=1e-5)
    assert [(one.value, one.step) for one in card.snapshots] == [("0", 1200), ("1", 2400)]


@pytest.mark.parametrize("keep", [0, 40, 200_000, None])
def test_a_half_written_last_checkpoint_offers_the_others(copy, keep):
    trial = copy(LSTM)
    file = trial / "checkpoint_000011/checkpoint-11"
    file.unlink() if keep is None else file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(BadInput, match=r"checkpoint_000011.*Set checkpoint to one of: 2, 7"):
        chosen(trial)
    with pytest.raises(BadInput, match=r"checkpoint_000011.*set checkpoint to one of: 2, 7"):
        chosen(trial, checkpoint="11")
    assert chosen(trial, checkpoint="7") == "checkpoint_000007"


def test_a_half_written_module_checkpoint_offers_the_others(unpack):
    trial = next(unpack("runs/experiment").glob("PPO_*"))
    shutil.rmtree(trial / "checkpoint_000001/learner_group")
    with pytest.raises(BadInput, match=r"checkpoint_000001 holds no weights.*one of: 0"):
        chosen(trial)


def test_a_clone_without_git_lfs_says_so(copy):
    trial = copy(LSTM)
    for file in trial.glob("*/checkpoint-*"):
        file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 420683\n")
    with pytest.raises(BadInput, match="checkpoint-11 is a Git LFS pointer"):
        chosen(trial)


def test_a_trial_without_a_checkpoint_says_what_to_add(copy):
    trial = copy(LSTM)
    for folder in trial.glob("checkpoint_*"):
        shutil.rmtree(folder)
    with pytest.raises(BadInput, match="RLlib trial without a checkpoint"):
        load([trial])


def test_ray_1_needs_params_and_takes_either_file(copy, tmp_path):
    trial = copy(ATARI)
    shutil.move(trial / "params.json", tmp_path / "elsewhere.json")
    (trial / "params.pkl").unlink()
    with pytest.raises(BadInput, match=r"Add the params\.pkl"):
        chosen(trial, policy="policy_first_0")
    assert "params.pkl" in load([trial], {"policy": "policy_first_0"}).card.blockers[0]

    (tmp_path / "other").mkdir()
    text = (tmp_path / "elsewhere.json").read_text().replace("\n", "\r\n")
    (tmp_path / "other/Params (1).JSON").write_text(text, encoding="utf-8-sig")
    card = load([trial, tmp_path / "other"]).card
    assert not card.blockers and card.observations.sizes == (84, 84, 4)


def test_without_an_agent_id_the_policy_is_asked_for(copy):
    trial = copy(ATARI)
    (trial / "params.pkl").unlink()
    params = json.loads((trial / "params.json").read_text())
    del params["env_config"]["agent_id"]
    (trial / "params.json").write_text(json.dumps(params))
    with pytest.raises(BadInput, match="Set policy to one of: policy_first_0, policy_second_0"):
        chosen(trial)
    assert chosen(trial, policy="policy_second_0") == "checkpoint_10"


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        (LSTM, ["checkpoint_000011/checkpoint-11"]),
        ("ray2.9-meanstd", ["checkpoint/policies/default_policy/policy_state.pkl"]),
        (
            "ray-current-rlmodule/pendulum",
            [
                f"checkpoint/{MODULE}/module_state.pkl",
                f"checkpoint/{MODULE}/class_and_ctor_args.pkl",
                "checkpoint/class_and_ctor_args.pkl",
            ],
        ),
    ],
)
def test_renamed_loose_files_are_known_by_content(fixtures, tmp_path, name, parts):
    trial = fixtures / "rllib" / name
    paths = [shutil.copy(trial / part, tmp_path / f"mon modèle ({n})") for n, part in enumerate(parts)]
    card, whole = load(paths).card, load([trial]).card
    assert not card.blockers
    assert (card.env, card.parameters, card.normalisation) == (
        whole.env,
        whole.parameters,
        whole.normalisation,
    )


def test_unrelated_policies_in_one_folder_are_separate_checkpoints(fixtures, unpack, tmp_path):
    (tmp_path / "drop").mkdir()
    shutil.copy(next((fixtures / "rllib/ray2.9-meanstd").rglob("policy_state.pkl")), tmp_path / "drop/a.pkl")
    shutil.copy(next(unpack("ray-2.9.3/lstm-torch").rglob("policy_state.pkl")), tmp_path / "drop/b.pkl")
    found = find(gather([tmp_path / "drop"])).checkpoints
    assert [(one.path, one.card.env.id) for one in found] == [
        ("drop/a.pkl", "Pendulum-v1"),
        ("drop/b.pkl", "Toy"),
    ]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(copy, tmp_path, kind):
    copy(LSTM, "nested/a b/trial")
    assert chosen(shutil.make_archive(tmp_path / "run", kind, tmp_path / "nested")) == "checkpoint_000011"


def test_a_module_without_its_surroundings(unpack, tmp_path):
    checkpoint = unpack("ray-2.61.0/filter") / "checkpoint_000000"
    alone = shutil.copytree(checkpoint / MODULE, tmp_path / "alone")
    with pytest.raises(BadInput, match="--set connectors="):
        load([alone]).require_ready()
    told = load([alone], {"connectors": "none"}).card
    assert ([notice.code for notice in told.warnings], told.blockers) == (["connectors-unknown"], [])
    (alone / "class_and_ctor_args.pkl").unlink()
    with pytest.raises(BadInput, match=r"Add the class_and_ctor_args\.pkl"):
        chosen(alone)

    (checkpoint / "env_runner/env_to_module_connector/MeanStdFilter/state.pkl").unlink()
    with pytest.raises(BadInput, match="statistics are missing"):
        chosen(checkpoint)
    shutil.rmtree(checkpoint / "env_runner")
    with pytest.raises(BadInput, match="env_runner folder"):
        chosen(checkpoint)


def test_another_library_with_the_same_names_is_left_alone(tmp_path):
    (tmp_path / "checkpoint-500").write_bytes(b"\x80\x04K\x01.")
    (tmp_path / "params.json").write_text('{"lr": 0.1}')
    with pytest.raises(BadInput) as refusal:
        load([tmp_path])
    assert "RLlib trial" not in str(refusal.value)
