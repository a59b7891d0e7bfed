"""What schema 6 and archive format 2 hold beyond the first release opens whole.

The expected values do not come from Rollscope. They follow from the rules in tests/toys.py and
tests/planted.py, and CartPole's are those of the script's own loop. They never change.
"""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from rollscope.checkpoints.card import Card
from rollscope.exports.archive_format import MANIFEST, Manifest
from rollscope.store.blobs import Source
from rollscope.store.runs import _CODED, Run
from rollscope.store.serialise import from_json, to_json
from rollscope.workspace import Order, Request
from rollscope.workspace.importing import import_runs
from rollscope.workspace.workspace import Workspace
from tests.compatibility.released import DATA, NoWorkers, lost, page, unpack_store

pytest_plugins = ["tests.working"]

EXPORT = DATA / "exports" / "additions-format-2.zip"
FOLLOWED = [38, 97, 102]


@pytest.fixture(params=["stored", "imported"])
def folder(request, data_dir):
    if request.param == "stored":
        return unpack_store(data_dir, 6)
    with Workspace(executors=NoWorkers()) as workspace:
        import_runs(workspace, EXPORT)
    return data_dir


@pytest.fixture
def opened(folder):
    with Workspace(folder, executors=NoWorkers()) as workspace:
        yield workspace


def named(workspace, name):
    (run,) = [run for run in workspace.store.runs.all() if run.name == name]
    return workspace.results.get(run)


def batch_of(workspace, kind):
    (batch,) = [one for one in workspace.store.runs.batches() if one.kind == kind]
    return batch


def test_facts_and_a_hunt(planted, opened):
    result, hunt = named(opened, "planted"), named(opened, "Hunt in planted")
    assert result.facts["start.obs[3]"].tolist() == [planted.start_of(seed)[3] for seed in range(60)]
    assert result.successes.tolist() == [not planted.fails("low", seed) for seed in range(60)]
    assert opened.explainer.hunt_of(result.run).run.id == hunt.run.id and len(hunt.seeds) == 8
    assert hunt.successes.tolist() == [not planted.fails("low", seed) for seed in hunt.seeds]


def test_chosen_seeds_an_early_stop_and_own_code(opened):
    chosen, decided, own = (named(opened, name) for name in ("chosen", "decided", "own code"))
    assert (chosen.seeds.tolist(), chosen.returns.tolist(), chosen.summary.return_ci) == (
        [3, 11],
        [6, 3],
        None,
    )
    assert decided.returns.tolist() == [1.5, 3, 4.5, 6, 7.5] * 2
    assert (decided.run.schedule.until.question, decided.run.schedule.until.budget) == ("gate", 400)
    assert own.returns.tolist() == [1.25, 2.5] and own.run.source.format.endswith("mine.py:load")


def test_a_stress_test(opened):
    stress = opened.stresses.get(batch_of(opened, "stress").id)
    assert stress.is_finished and stress.clean.returns.tolist() == [1.5, 3, 4.5, 6, 7.5]
    assert {tuple(one.run.spec.perturbed.items()): one.returns.tolist() for one in stress.perturbed} == {
        (("action-delay", 1),): [1, 2.5, 4, 5.5, 7],
        (("action-delay", 3),): [1, 2, 3, 4.5, 6],
        (("arg:steps", 1),): [1.5] * 5,
        (("arg:steps", 2),): [3] * 5,
    }


def test_a_suite(opened):
    batch = batch_of(opened, "suite")
    results = map(opened.results.get, opened.results.runs(batch.id))
    means = {(one.run.method, one.run.training_seed): one.summary.mean_return for one in results}
    assert means == pytest.approx({("high", 1): 6, ("high", 2): 5.4, ("low", 1): 3, ("low", 2): 3.6})
    (gate,) = batch.suite.regressions
    assert (gate.candidate, gate.reference, gate.margin.amount) == ("high", "low", 0.05)
    assert batch.references == {"Counter": (3, 6)} and "seed_{seed}.toy" in batch.suite.text


def test_everything_has_a_page(opened):
    everything = (*opened.store.runs.all(), *opened.store.runs.batches())
    assert len(everything) == 24
    for one in everything:
        assert one.name in page(opened, f"?tab=results&id={one.id}")


def test_a_script_s_loop_still_plays_without_the_script(folder):
    with Workspace(folder, inline=True) as workspace:
        stored = named(workspace, "followed")
        (run,) = workspace.submit([Order(stored.run.checkpoint, Request(episodes=3))]).runs
        workspace.jobs.play(run.id)
        assert stored.returns.tolist() == workspace.results.get(run.id).returns.tolist() == FOLLOWED


def without_retired(fields):
    """No release had these two, whose place `script_args` has taken. They count if they hold anything."""
    return {key: one for key, one in fields.items() if one or key not in ("open_args", "disputed_args")}


def test_no_stored_field_is_ignored(data_dir):
    tables = {"runs": _CODED, "batches": _CODED, "checkpoints": {"source": Source, "card": Card}}
    with closing(sqlite3.connect(unpack_store(data_dir, 6) / "rollscope.sqlite")) as connection:
        connection.row_factory = sqlite3.Row
        texts = [
            (text, kinds[column])
            for table, kinds in tables.items()
            for row in connection.execute(f"SELECT * FROM {table}")
            for column, text in dict(row).items()
            if text and column in kinds
        ]
    with zipfile.ZipFile(EXPORT) as archive:
        texts += [(archive.read(name), Run) for name in archive.namelist() if name.endswith("/run.json")]
        texts += [(archive.read(MANIFEST), Manifest)]
    assert len(texts) > 200
    for text, kind in texts:
        written = json.loads(text, object_hook=without_retired)
        assert not lost(written, json.loads(to_json(from_json(text, kind), kind)))
