"""A sweep's runs hold their own snapshot, and are read as they are among all the others."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.checkpoints.narrowing import each_snapshot
from rollscope.workspace import Request, Workspace, export, import_runs, sweep_folder
from tests.numbers.making import save_zip, vec_normalize

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.filterwarnings("ignore")
STEPS = range(1000, 9000, 1000)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """Each snapshot has statistics of its own, but for one."""
    folder = tmp_path_factory.mktemp("runs") / "CartPole-v1_1"
    with zipfile.ZipFile(save_zip(folder.with_name("model.zip"))) as model:
        members = {name: model.read(name) for name in model.namelist()}
    folder.mkdir()
    for step in STEPS:
        with zipfile.ZipFile(folder / f"rl_model_{step}_steps.zip", "w") as saved:
            data = json.dumps(json.loads(members["data"]) | {"num_timesteps": step})
            for name, content in (members | {"data": data}).items():
                saved.writestr(name, content)
        if step != 3000:
            statistics = vec_normalize(mean=np.full(4, step / 1e5), std=np.ones(4))
            statistics.save(folder / f"rl_model_vecnormalize_{step}_steps.pkl")
    return folder


def outline(card):
    return replace(card, snapshots=(), settings=[(one.key, one.value) for one in card.settings])


def test_every_snapshot_is_read_as_in_the_whole_run(training, fixtures):
    for run in (load([training]), load([fixtures / "mlagents" / "ppo_normal_s0"])):
        found = dict(each_snapshot(run, ""))
        assert list(found) == list(run.card.snapshots)
        for snapshot, narrow in found.items():
            assert outline(narrow.card) == outline(run.answering({"checkpoint": snapshot.value}).card)
    second = dict(each_snapshot(load([training]), ""))[load([training]).card.snapshots[1]]
    assert {file.name.parts[1] for file in second.bundle} == {
        name
        for step in (2000, 8000)
        for name in (f"rl_model_{step}_steps.zip", f"rl_model_vecnormalize_{step}_steps.pkl")
    }


def test_an_imported_sweep_is_one_checkpoint_again(inline, training, tmp_path):
    batch, _ = sweep_folder(inline, str(training), Request("CartPole-v1", episodes=1, horizon=2), {}, None)
    runs = inline.results.runs(batch)
    assert max(len(run.card.snapshots) for run in runs if run.step != 3000) == 2
    assert {run.source.hash for run in runs} == {inline.library.get(runs[0].checkpoint).source.hash}
    export([(inline, runs[0])], tmp_path / "first.zip")
    export([(inline, run) for run in runs], tmp_path / "sweep.zip")
    with Workspace(tmp_path / "elsewhere", inline=True) as other:
        import_runs(other, tmp_path / "first.zip")
        imported = import_runs(other, tmp_path / "sweep.zip").runs
        entry, _ = other.library.entries()
        assert {run.step for run in runs} <= {one.step for one in entry.card.snapshots}
        other.store.free_space()
        assert all(map(other.results.has_checkpoint, imported))
