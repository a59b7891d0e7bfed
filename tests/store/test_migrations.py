import sqlite3
from contextlib import closing

import pytest

from rollscope.errors import BadInput, RunFailed
from rollscope.store import schema
from rollscope.store.folder import Store
from tests.working import bits, played

pytest_plugins = ["tests.working"]
ADD_A_COLUMN = "ALTER TABLE runs ADD COLUMN later TEXT DEFAULT 'one; two'"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def release(monkeypatch):
    """Makes this a later version, with further migrations."""
    released = schema.MIGRATIONS

    def with_migrations(*scripts):
        monkeypatch.setattr(schema, "MIGRATIONS", (*released, *scripts))
        monkeypatch.setattr(schema, "VERSION", len(released) + len(scripts))

    return with_migrations


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_newer_store_is_refused_untouched(command, data_dir, journal):
    data_dir.mkdir()
    with closing(sqlite3.connect(data_dir / "rollscope.sqlite")) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
        connection.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    before = contents(data_dir)
    ended = command("runs")
    assert ended.status == 2 and "newer Rollscope" in ended.err
    assert contents(data_dir) == before and len(list(data_dir.iterdir())) == 1


def test_a_store_that_a_newer_version_takes_over_is_no_longer_written(inline, release):
    run = played(inline, episodes=1).run
    release(ADD_A_COLUMN)
    Store()
    release()
    with pytest.raises(BadInput, match="newer Rollscope"):
        inline.results.annotate(run.id, "too late")
    assert inline.store.runs.get(run.id).notes == ""


def test_each_missing_migration_runs_once_and_in_order(inline, release):
    run = played(inline, episodes=3).run
    release(ADD_A_COLUMN, "UPDATE runs SET later = later || '; three';")
    for store in (Store(), Store()):
        assert store.runs.get(run.id) == run
        assert store.database.rows("SELECT later FROM runs")[0][0] == "one; two; three"


def test_a_table_can_be_rebuilt_without_losing_what_refers_to_it(inline, release):
    """SQLite's own recipe for changing a column."""
    run = played(inline, episodes=3).run
    before = bits(inline, run)
    ((definition,),) = inline.store.database.rows("SELECT sql FROM sqlite_master WHERE name = 'runs'")
    release(
        f"{definition.replace('runs', 'rebuilt', 1)}; INSERT INTO rebuilt SELECT * FROM runs; "
        "DROP TABLE runs; ALTER TABLE rebuilt RENAME TO runs"
    )
    store = Store()
    assert len(before) == 3 and bits(inline, run) == before
    store.delete_run(run.id)
    assert not store.database.rows("SELECT 1 FROM episodes")


@pytest.mark.parametrize("fault", ["DROP TABLE traces; NONSENSE", "DELETE FROM runs", "SELECT 'unfinished"])
def test_a_failed_migration_changes_nothing(inline, data_dir, release, fault):
    played(inline, episodes=3)
    before = (data_dir / "rollscope.sqlite").read_bytes()
    release(ADD_A_COLUMN, fault)
    with pytest.raises(RunFailed):
        Store()
    assert (data_dir / "rollscope.sqlite").read_bytes() == before
