"""Finding runs, choosing among their agents, and files as people bring them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import find, load
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.bundle import gather
from rollscope.formats.tdmpc2 import FORMAT
from tests.driving import build, env_spec, first_actions

DATA = Path(__file__).parents[2] / "data/tdmpc2"


def put(root, name, source="episodic.pt"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(DATA / source, root / name)


def tensors(source="episodic.pt"):
    saved = torch.load(DATA / source, weights_only=True)["model"]
    return {key: value for key, value in saved.items() if isinstance(value, torch.Tensor)}


def saved(tmp_path, content, name="mujoco-walker-1.pt"):
    torch.save(content, tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize(
    "path",
    [
        "cartpole-balance",
        "cartpole-balance/models/final.pt",
        "cartpole-balance-layout-2023-10/final.pt",
        "cartpole-balance-layout-2024-11",
    ],
)
def test_the_fixtures_need_nothing_typed(fixtures, path):
    checkpoint = load([fixtures / "tdmpc2" / path])
    card = checkpoint.card
    assert (checkpoint.format, card.env.id, card.env.guessed) == ("tdmpc2", "cartpole-balance", True)
    assert (card.observations, card.actions) == (Layout.box(5), Layout.box(1))
    assert (card.workload, card.blockers, card.warnings) == ("planner", [], ())
    assert not checkpoint.bundle.named("reference.*")


def test_no_other_frameworks_files_are_claimed(fixtures):
    found = FORMAT.find(gather([fixtures / "gp", fixtures / "mlagents", fixtures / "tdmpc2"]))
    assert {one.path.as_posix() for one in found} == {
        f"fixtures/tdmpc2/{folder.name}" for folder in (fixtures / "tdmpc2").iterdir() if folder.is_dir()
    }


def test_reading_does_not_import_torch():
    code = (
        "import sys; from rollscope.checkpoints.checkpoint import load;"
        "load(sys.argv[1:]).card; sys.exit('torch' in sys.modules or 'dm_control' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, DATA / "mt80.pt"]).returncode == 0


def test_a_runs_agents_are_its_snapshots(fixtures):
    checkpoint = load([fixtures / "tdmpc2/cartpole-balance"])
    snapshots = [(snapshot.value, snapshot.step) for snapshot in checkpoint.card.snapshots]
    assert snapshots == [("0", 0), ("3000", 3000), ("6000", 6000), ("final", 10_000)]
    assert checkpoint.card.step == 10_000
    assert checkpoint.answering({"checkpoint": "3000"}).card.step == 3000


def test_last_is_by_number_and_best_is_by_the_log(tmp_path):
    for step in (900, 1000, 10_000):
        put(tmp_path, f"models/{step}.pt")
    assert load([tmp_path]).card.step == 10_000
    with pytest.raises(BadInput, match=r"none is the best. Add its eval\.csv"):
        _ = load([tmp_path], {"checkpoint": "best"}).card
    log = "\ufeffstep,episode_reward\r\n500.0,99\r\n900.0,nan\r\n1000.0,7\r\n10000.0,5\r\n"
    (tmp_path / "eval.csv").write_bytes(log.encode())
    assert load([tmp_path / "models"], {"checkpoint": "best"}).card.step == 1000


def test_a_half_written_final_agent_is_not_passed_over(tmp_path):
    put(tmp_path, "models/100.pt")
    (tmp_path / "models/final.pt").write_bytes((DATA / "episodic.pt").read_bytes()[:5000])
    with pytest.raises(BadInput, match=r"final\.pt.*--set checkpoint"):
        _ = load([tmp_path]).card
    assert load([tmp_path], {"checkpoint": "100"}).card.step == 100


def test_seeds_and_runs_are_separate_checkpoints(tmp_path):
    names = [
        "dog-run-1.pt",
        "dog-run-2.pt",
        "logs/1/default/models/final.pt",
        "logs/2/default/models/final.pt",
    ]
    for name in names:
        put(tmp_path / "all", name)
    paths = [checkpoint.path for checkpoint in find(gather([tmp_path / "all"])).checkpoints]
    assert paths == ["all/dog-run-1.pt", "all/dog-run-2.pt", "all/logs/1/default", "all/logs/2/default"]


@pytest.mark.parametrize(
    ("path", "source", "env", "args"),
    [
        ("logs/walker-walk/cheetah-run-1.pt", "episodic.pt", "cheetah-run", {}),
        ("Cheetah_Run (2).PT", "episodic.pt", "cheetah-run", {}),
        ("cheetah-run-backwards-3.pt", "episodic.pt", "cheetah-run-backwards", {}),
        ("logs/mujoco-walker/1/default/models/final", "episodic.pt", "Walker2d-v4", {}),
        ("cartpole-swingup-sparse-1.pt", "pixels.pt", "cartpole-swingup-sparse", {"obs": "rgb"}),
        ("dog-run-1.pt", "episodic.pt", None, None),
        ("final.pt", "episodic.pt", None, None),
    ],
)
def test_the_task_is_guessed_from_the_path_if_it_fits(tmp_path, path, source, env, args):
    hint = load([put(tmp_path, path, source)]).card.env
    assert (hint and (hint.id, hint.args)) == (env and (env, args))


@pytest.mark.parametrize(
    ("resave", "tolerance"),
    [
        (lambda state: state, 0),
        (lambda state: {"model": {f"_orig_mod.{key}": value for key, value in state.items()}}, 0),
        (lambda state: {"model": {f"module.{key}": value for key, value in state.items()}}, 0),
        (lambda state: {f"model.{key}": value for key, value in state.items()}, 0),
        (lambda state: {"model": {key: value.half() for key, value in state.items()}}, 0.01),
        (lambda state: {"model": {key: value.double() for key, value in state.items()}}, 0),
    ],
)
def test_other_ways_of_saving_act_alike(tmp_path, cache, resave, tolerance):
    def act(path):
        checkpoint = load([path], {"planner": "off"})
        return first_actions(
            build(checkpoint, env_spec(checkpoint, "Walker2d-v4"), cache), np.ones((1, 17)), 1
        )

    np.testing.assert_allclose(
        act(saved(tmp_path, resave(tensors()))), act(DATA / "episodic.pt"), atol=tolerance
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("_pi.0.bias", torch.full((12,), torch.nan), "NaN or infinite values in _pi.0.bias"),
        ("_pi.0.bias", None, "it lacks '0.bias'"),
        ("_dynamics.0.weight", torch.zeros(12, 5), "its dynamics network has other layers"),
        ("_encoder.depth.0.weight", torch.zeros(2, 2), "exactly one encoder"),
        ("_Qs.params.0.bias", torch.zeros(2, 12), "Q ensemble"),
    ],
)
def test_a_network_that_is_not_upstreams_is_refused(tmp_path, key, value, message):
    with pytest.raises(BadInput, match=message):
        _ = load([saved(tmp_path, {"model": {**tensors(), key: value}})]).card


def test_doubtful_files_are_asked_or_warned_about(tmp_path, fixtures):
    extended = saved(tmp_path, {"model": {**tensors(), "_critic.0.weight": torch.zeros(2, 2)}})
    with pytest.raises(BadInput, match=r"_critic.*--set unused_weights="):
        load([extended]).require_ready()
    told = load([extended], {"unused_weights": "ignore"}).card
    assert ([notice.code for notice in told.warnings], told.blockers) == (["unused-weights"], [])
    prerelease = load([fixtures / "tdmpc2/cartpole-balance-layout-prerelease-renamed"])
    assert [notice.code for notice in prerelease.card.warnings] == ["unconfirmed-layout"]


def test_a_task_set_of_ones_own_asks_for_the_tasks_place(tmp_path):
    state = tensors("mt80.pt")
    state |= {key: state[key][:3] for key in ("_task_emb.weight", "_action_masks")}
    checkpoint = load([saved(tmp_path, {"model": state})])
    assert "one of: 0, 1, 2" in checkpoint.card.blockers[0]
    assert checkpoint.answering({"task": "2"}).card.blockers == []


def values(checkpoint, *keys):
    by_key = {setting.key: setting.value for setting in checkpoint.card.settings}
    return [by_key[key] for key in keys]


def test_the_presets_are_the_default_planner_a_cheap_one_and_the_prior():
    checkpoint = load([DATA / "episodic.pt"])
    default, cheap, prior = (checkpoint.answering(preset.answers) for preset in checkpoint.card.presets)
    keys = ("num_samples", "num_elites", "num_pi_trajs", "iterations")
    assert values(default, *keys) == ["512", "64", "24", "6"]
    assert values(cheap, *keys) == ["64", "8", "8", "2"]
    assert [one.card.workload for one in (default, cheap, prior)] == ["planner", "planner", "small"]
    assert load([DATA / "pixels.pt"], {"planner": "off"}).card.workload == "convolution"


def test_twenty_actions_get_two_more_iterations(tmp_path):
    state = tensors()
    state |= {"_pi.2.weight": torch.zeros(40, 12), "_pi.2.bias": torch.zeros(40)}
    for key in ("_dynamics.0.weight", "_reward.0.weight", "_Qs.params.0.weight"):
        state[key] = torch.nn.functional.pad(state[key], (0, 14))
    assert values(load([saved(tmp_path, state)]), "iterations") == ["8"]


@pytest.mark.parametrize(
    "answers",
    [
        {"num_samples": "16", "num_elites": "17"},
        {"min_std": "3"},
        {"simnorm_dim": "5"},
        {"vmin": "10"},
        {"discount": "2"},
        {"planner": "maybe"},
    ],
)
def test_impossible_settings_are_refused_by_name(answers):
    with pytest.raises(BadInput, match=list(answers)[-1]):
        _ = load([DATA / "episodic.pt"], answers).card
