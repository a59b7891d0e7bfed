"""A data folder that also holds the user's own things, is read-only, or is damaged."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from rollscope.errors import RunFailed
from rollscope.rollout.episode import Episode
from rollscope.store.folder import Store
from rollscope_dashboard.server.routes import routes
from rollscope_dashboard.tabs import checkpoints, results
from tests.compatibility.released import JUDGED, unpack_store
from tests.dashboard.using import User
from tests.working import COMMAND, EXAMPLES, finish, played, toy_file

pytest_plugins = ["tests.working"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_what_rollscope_made_is_removed(data_dir, request):
    # Some are named just as Rollscope names its own.
    digest = hashlib.sha256(b"0.25").hexdigest()
    names = [f"{folder}/{name}" for folder in ("uploads", "downloads") for name in ("a/b", f"{'0' * 32}/0")]
    names += ["files/notes.txt", "files/.hidden", f"files/{digest}", "files.lock", "videos/a/seed-0.mp4"]
    for name in names:
        os.utime(toy_file(data_dir / name, 0.25), (0, 0))
        os.utime((data_dir / name).parent, (0, 0))
    toy_file(data_dir / "files" / "mine.toy", 0.5)
    before = contents(data_dir)
    user = User(request.getfixturevalue("inline"))

    client = TestClient(FastAPI(routes=routes(user.site).routes))
    assert client.post("/rollscope/upload", files={"a.toy": b"0.25"}).json()["message"] == "Added a.toy."
    result = played(user.workspace, data_dir / "files" / "mine.toy", episodes=2)
    assert result.returns.tolist() == [1.5, 3]
    assert user.do(results, "download", ids=result.run.id, kind="csv")["download"]
    user.do(results, "delete", id=result.run.id)
    for entry in user.workspace.store.library.entries():
        user.do(checkpoints, "delete", id=entry.id)
    assert contents(data_dir).items() >= before.items()
    assert set((data_dir / "files").iterdir()) == {path for path in before if path.parent.name == "files"}


def test_the_files_of_an_older_folder_can_still_be_deleted(data_dir):
    store = Store(unpack_store(data_dir))
    assert list((data_dir / "files").iterdir())
    store.delete_older_than(2e9)
    for run in store.runs.all():
        store.delete_run(run.id)
    store.delete_older_than(2e9)
    assert not list((data_dir / "files").iterdir())


@pytest.mark.parametrize("is_old", [False, True])
def test_the_database_shrinks(data_dir, is_old, request):
    if is_old:
        unpack_store(data_dir)
    workspace, path = request.getfixturevalue("inline"), data_dir / "rollscope.sqlite"
    store, run = workspace.store, played(workspace, episodes=1).run
    size, others = path.stat().st_size, [one for one in store.runs.all() if one.id != run.id]
    store.episodes.add(run.id, [Episode(9, np.zeros((10**5, 4)), np.zeros(10**5))])
    assert path.stat().st_size > size + 4e6
    store.delete_run(run.id)
    store.free_space()
    assert path.stat().st_size < size + 20_000 and store.runs.all() == others


def unprivileged(*words):
    """Root may write anywhere, unless it gives that up."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to meet a read-only folder")
    limited = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return finish(subprocess.Popen([*limited, *COMMAND, *map(str, words)], **pipes))


@pytest.fixture
def freeze(data_dir):
    yield lambda: subprocess.run(["chmod", "-R", "a-w", data_dir], check=True)
    subprocess.run(["chmod", "-R", "u+w", data_dir], check=True)


def test_a_read_only_folder_is_listed_and_exported(inline, data_dir, freeze, tmp_path):
    run = played(inline, EXAMPLES / "cartpole-weak", env=None, episodes=2).run
    inline.store.runs.update(run.id, status="running")
    freeze()
    before = contents(data_dir)
    (listed,) = unprivileged("runs", "--json").json["runs"]
    assert (listed["summary"]["mean_return"], listed["status"]) == (85, "running")
    assert unprivileged("export", run.id, "--output", tmp_path / "a.mp4").status == 0
    assert (tmp_path / "a.mp4").read_bytes()[4:8] == b"ftyp"
    refused = unprivileged("eval", EXAMPLES / "cartpole-weak")
    assert refused.status == 2 and "is read-only" in refused.err
    assert contents(data_dir) == before


def test_an_older_read_only_folder_is_exported_whole(data_dir, freeze, command, tmp_path):
    unpack_store(data_dir)
    freeze()
    before = contents(data_dir)
    assert unprivileged("export", JUDGED, "--output", tmp_path / "a.zip").status == 0
    assert contents(data_dir) == before
    command("import", tmp_path / "a.zip", "--data-dir", tmp_path / "other")
    other = Store(tmp_path / "other")
    assert other.episodes.outcomes(JUDGED).returns.tolist() == [83, 87, 125, 132, 139]
    assert set(other.recordings(JUDGED)) == {path.name for path in (data_dir / "videos" / JUDGED).iterdir()}


DAMAGE = {
    "nothing": lambda data: b"",
    "one byte": lambda data: data[:1],
    "half": lambda data: data[: len(data) // 8192 * 4096],
    "all but the end": lambda data: data[:-100],
    "zeroed pages": lambda data: data[:4096] + bytes(len(data) - 4096),
    "another file": lambda data: b"no database" * 999,
    "a value": lambda data: data.replace(b'{"env"', b'{"\x01nv"'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_named_and_left_alone(command, data_dir, damage):
    command("eval", "baseline:zero", "--env", "Counter", "--episodes", 2)
    path = data_dir / "rollscope.sqlite"
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    ended = command("runs")
    assert ended.status == 3 and "is damaged" in ended.err and "backup" in ended.err
    assert "space" not in ended.err and path.read_bytes() == damaged


def test_starting_afresh_keeps_the_files_of_the_lost_database(inline, data_dir, tmp_path):
    played(inline, toy_file(tmp_path / "a.toy", 0.5), episodes=1)
    (data_dir / "rollscope.sqlite").rename(tmp_path / "moved")
    Store().free_space()
    assert list(contents(data_dir / "files").values()) == [b"0.5"]


def test_a_full_disk_is_not_called_damage(inline):
    database, run = inline.store.database, played(inline, episodes=1).run
    database.rows("PRAGMA max_page_count = 1")
    with pytest.raises(RunFailed, match="Free some space"):
        inline.results.annotate(run.id, "long " * 100_000)


def test_a_database_that_could_not_be_made_is_not_left_empty(data_dir, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RunFailed):
        patch.setattr("rollscope.store.schema.MIGRATIONS", ("NONSENSE",))
        Store()
    assert Store().runs.all() == []
    with closing(sqlite3.connect(data_dir / "rollscope.sqlite")) as connection:
        assert connection.execute("PRAGMA auto_vacuum").fetchone() == (1,)
