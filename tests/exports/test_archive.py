import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rollscope.checkpoints import registry
from rollscope.errors import BadInput, RunFailed
from rollscope.store.runs import Batch, Gate, Skipped
from rollscope.workspace.exporting import export
from rollscope.workspace.importing import import_runs, is_run_archive
from rollscope.workspace.workspace import Workspace
from tests.working import EXAMPLES, TOYS, bits, played, toy_file

pytest_plugins = ["tests.working"]
COMMITTED = Path(__file__).parents[1] / "data" / "exports" / "cartpole-format-1.zip"
MANIFEST = "rollscope-runs.json"


@pytest.fixture
def other(toys, tmp_path):
    with Workspace(tmp_path / "other", inline=True) as opened:
        yield opened


@pytest.fixture
def sweep(inline, tmp_path):
    """Two runs of one sweep, the second confirming the first."""
    runs, toy = inline.store.runs, toy_file(tmp_path / "secret" / "logs" / "a.toy", 0.5)
    batch = runs.add_batch(Batch("lr sweep", "sweep", "", (Skipped("b", "", f"{toy} is odd"),), str(toy)))
    arguments = {"flag": "success", "fault": "raise", "at": 3}
    ids = [played(inline, toy, episodes=5, seed=seed, env_args=arguments).run.id for seed in (0, 5)]
    runs.update(ids[0], batch=batch, step=10, notes="good", success="any", gate=Gate(1.5, 0.5, 3, True))
    runs.update(ids[1], batch=batch, step=10, success="any", confirms=ids[0])
    runs.edit(batch, notes="about the sweep")
    return [(inline, runs.get(id)) for id in ids]


@pytest.fixture
def archive(sweep, tmp_path):
    export(sweep, tmp_path / "runs.zip")
    return tmp_path / "runs.zip"


def contents(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def rewrite(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, data in members.items():
            opened.writestr(name, data)


def is_empty(workspace):
    store = workspace.store
    files = [*store.videos.iterdir(), *(store.folder / "files").iterdir(), *store.cache.glob("import-*")]
    return not (files or store.runs.all() or store.runs.batches() or store.library.entries())


def test_runs_arrive_whole(inline, other, sweep, tmp_path):
    first = sweep[0][1]
    video = inline.recorder.video(first, 2)
    video.path.with_name("seed-2-traces.json").write_text('{"value": [1.0, 2.0, 3.0]}')
    export(sweep, tmp_path / "runs.zip")
    imported = import_runs(other, tmp_path / "runs.zip").runs
    for (_, run), copy in zip(sweep, imported, strict=True):
        assert copy == replace(run, checkpoint=other.store.library.entries()[0].id, holder=None, activity="")
        assert bits(other, copy) == bits(inline, run)
        assert other.results.get(copy).summary == inline.results.get(run).summary
    assert other.store.runs.batches() == [replace(inline.store.runs.batch(first.batch), watch_key=None)]
    assert other.recorder.stored_video(first, 2).path.read_bytes() == video.path.read_bytes()
    assert other.recorder.stored_diagnostics(first, 2) == {"value": [1, 2, 3]}

    other.store.free_space()
    other.jobs.extend(imported[1].id, 6)
    other.jobs.play(imported[1].id)
    assert other.results.get(imported[1].id).returns.tolist() == [1.5, 3, 4.5, 6, 7.5, 1.5]


def test_the_committed_archive_opens_without_replay(other, monkeypatch):
    monkeypatch.setattr("rollscope.envs.catalogue.make", lambda *_, **__: pytest.fail("it was replayed"))
    [run] = import_runs(other, COMMITTED).runs
    result = other.results.get(run)
    assert result.returns.tolist() == [83, 87, 125, 132, 139]
    assert (run.spec.env.id, run.status, run.success, run.gate) == (
        "CartPole-v1",
        "done",
        "return:100",
        Gate(50),
    )
    assert run.notes == "Stopped early, on purpose." and result.summary.successes == 3
    assert other.recorder.video(run, result.showcase()["worst"]).length == min(result.returns)


def test_without_the_checkpoint_no_path_leaves(inline, other, sweep, archive, tmp_path):
    run, bare = sweep[0][1], tmp_path / "bare.zip"
    inline.store.runs.update(run.id, error=f"{run.source.given[0]} and {TOYS} failed")
    inline.store.database.change("UPDATE episodes SET error = ? WHERE seed = 3", f"No {run.source.given[0]}")
    for suffix in (".json", ".csv", ".npz", ".zip"):
        path = bare.with_suffix(suffix)
        export([(inline, inline.store.runs.get(run.id))], path, with_checkpoint=False)
        data = b"".join(contents(path).values()) if zipfile.is_zipfile(path) else path.read_bytes()
        text = data.replace(b"\0", b"").decode(errors="replace")
        assert "No a.toy" in text and not any(
            one in text for one in ("secret", str(TOYS.parent), str(tmp_path))
        )
    assert not any(name.startswith("files/") for name in contents(bare))
    [copy] = import_runs(other, bare).runs
    assert copy.source.hash == run.source.hash and not other.store.blobs.has(copy.source)
    completed = import_runs(other, archive).runs[0]
    assert completed.id == copy.id and other.store.blobs.checkpoint(completed.source).card == run.card


def test_a_checkpoint_whose_plugin_is_missing_is_kept(other, archive):
    registry._registered.clear()
    run = import_runs(other, archive).runs[0]
    other.store.free_space()
    assert other.store.blobs.has(run.source)


def edited(ending, change):
    """Changes the last such member, so that a sound run comes before it."""

    def apply(members):
        name = [name for name in members if ending in name][-1]
        members[name] = change(members[name])

    return apply


def field(ending, *keys, value):
    def change(data):
        first, *rest = data.splitlines()
        inner = document = json.loads(first)
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = value
        return b"\n".join([json.dumps(document).encode(), *rest])

    return edited(ending, change)


def recording(name, data):
    def apply(members):
        members[f"runs/{json.loads(members[MANIFEST])['runs'][0]}/videos/{name}"] = data

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (field(MANIFEST, "format_version", value=3), "newer Rollscope .archive format 3"),
        (field(MANIFEST, "format_version", value="1"), "no format version"),
        (field(MANIFEST, "runs", 0, value="../../elsewhere"), "id is malformed"),
        (field(MANIFEST, "runs", 0, value="0" * 20), "is missing"),
        (edited(MANIFEST, lambda _: b"[" * 100_000), "damaged"),
        (field("run.json", "id", value="../elsewhere"), "not the one"),
        (field("run.json", "status", value="odd"), "status"),
        (field("run.json", "load_s", value=float("nan")), "not finite"),
        (field("run.json", "gate", value={"min_return": "inf"}), "finite"),
        (field("run.json", "progress", value=10**30), "too large"),
        (field("run.json", "created", value=1e18), "date"),
        (field("run.json", "success", value="maybe"), "success rule"),
        (field("run.json", "spec", "width", value=0), "width"),
        (field("run.json", "card", "actions", value={"kind": "box", "sizes": [-1]}), "space"),
        (field("run.json", "source", "files", value={"a": "../rollscope.sqlite"}), "name is malformed"),
        (field("run.json", "source", "files", value={"../a": "0" * 64}), "name is malformed"),
        (field("episodes.jsonl", "action_dtype", value="|O"), "action_dtype"),
        (field("episodes.jsonl", "action_shape", value=[2**30, 2**30]), "larger than"),
        (field("episodes.jsonl", "seed", value=6), "seed is repeated"),
        (field("episodes.jsonl", "length", value=0), "no steps"),
        (edited("traces.bin", lambda data: data[:-1]), "cut off"),
        (edited("traces.bin", lambda data: np.float64("nan").tobytes() + data[8:]), "not finite"),
        (edited("traces.bin", lambda data: np.float64(1e300).tobytes() + data[8:]), "return is too large"),
        (edited("files/", lambda data: b"0.7"), "does not match its hash"),
        (recording("seed-0.mp4", b"<html>"), "not an MP4"),
        (recording("seed-99.mp4", b"\0\0\0\0ftyp"), "of no episode"),
        (recording("seed-0.json", b'{"steps_per_second": 0, "length": 1, "total_reward": 1}'), "steps_per"),
        (recording("seed-0-traces.json", b'{"value": ["nan"]}'), "damaged"),
    ],
)
def test_damage_is_refused_and_nothing_is_kept(other, archive, damage, message):
    members = contents(archive)
    damage(members)
    rewrite(archive, members)
    with pytest.raises(BadInput, match=message):
        import_runs(other, archive)
    assert is_empty(other)


def test_changed_bytes_give_runs_or_a_refusal(other, archive):
    sound, random, refused = archive.read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        data = bytearray(sound)
        data[random.integers(len(data))] = random.integers(256)
        archive.write_bytes(data)
        try:
            assert [run.progress for run in import_runs(other, archive).runs] == [5, 5]
        except BadInput:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize("status", ["queued", "running"])
def test_no_run_arrives_active(other, archive, status):
    members = contents(archive)
    field("run.json", "status", value=status)(members)
    rewrite(archive, members)
    assert [run.status for run in import_runs(other, archive).runs] == ["done", "cancelled"]


def test_a_failure_while_storing_takes_everything_back(other, sweep, archive, monkeypatch):
    add = other.store.episodes.add

    def failing(run, episodes):
        if run == sweep[1][1].id:
            raise RunFailed("The disk is full.")
        add(run, episodes)

    monkeypatch.setattr(other.store.episodes, "add", failing)
    with pytest.raises(RunFailed, match="full"):
        import_runs(other, archive)
    assert is_empty(other)


def test_the_callers_limits(other, archive):
    rewrite(archive, {**contents(archive), "padding": bytes(2**21)})
    with pytest.raises(BadInput, match="more than 1 MiB"):
        import_runs(other, archive, most_bytes=2**20)
    assert is_empty(other)


def test_recognised_by_content_even_if_zipped_again(other, archive, tmp_path):
    again, model = tmp_path / "download (2)", EXAMPLES / "cartpole-weak" / "model.zip"
    members = {f"runs 2/{name}": data for name, data in contents(archive).items()}
    rewrite(again, {"__MACOSX/._runs": b"", "../stray": b"", **members})
    assert is_run_archive(again) and len(import_runs(other, again).runs) == 2
    assert not list(tmp_path.rglob("stray"))
    archive.write_bytes(archive.read_bytes()[:-30])
    assert not any(map(is_run_archive, [archive, model, tmp_path, TOYS]))
    with pytest.raises(BadInput, match="not a run archive"):
        import_runs(other, model)
