"""One SQLite file, shared by threads and processes."""

from __future__ import annotations

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rollscope.errors import BadInput, RunFailed
from rollscope.store import schema

_BUSY_TIMEOUT_S = 60
_KEPT_JOURNAL_BYTES = 1 << 18


def new_id() -> str:
    """Unguessable, since an id in a link is what grants access to a result."""
    return secrets.token_hex(10)


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit the transaction that a migration runs in."""
    statement = ""
    for part in script.split(";"):
        statement += f"{part};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


class Database:
    """Keeps SQLite's rollback journal: WAL needs shared memory, which a mounted volume may not give."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._local = threading.local()
        # On a connection without this version's settings, which would change a newer store's journal.
        with self._errors(), closing(self._connect()) as connection:
            if self._version(connection) < schema.VERSION:
                self._migrate(connection)

    def rows(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        with self._errors():
            return self._connection().execute(sql, parameters).fetchall()

    def change(self, sql: str, *parameters: Any) -> int:
        """Returns how many rows changed."""
        with self.transaction() as connection:
            return connection.execute(sql, parameters).rowcount

    def insert(self, table: str, **values: Any) -> None:
        marks = ", ".join("?" * len(values))
        self.change(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", *values.values())

    def update(self, table: str, id: str, **values: Any) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.change(f"UPDATE {table} SET {assignments} WHERE id = ?", *values.values(), id)

    def insert_many(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Rows whose key exists already are left as they are."""
        if rows:
            with self.transaction() as connection:
                marks = ", ".join("?" * len(rows[0]))
                connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", rows)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the write lock; an inner transaction joins the outer one."""
        with self._errors():
            connection = self._connection()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                # A newer Rollscope may have migrated the store since this process opened it.
                self._version(connection)
                yield connection

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, _BUSY_TIMEOUT_S, isolation_level=None)

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = self._connect()
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            # Creating and deleting the journal would be most of the cost of a small commit.
            connection.execute("PRAGMA journal_mode = PERSIST")
            connection.execute(f"PRAGMA journal_size_limit = {_KEPT_JOURNAL_BYTES}")
            self._local.connection = connection
        return self._local.connection

    def _version(self, connection: sqlite3.Connection) -> int:
        """Refuses a version that is newer than this one."""
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > schema.VERSION:
            raise BadInput(
                f"{self._path.parent} was written by a newer Rollscope (store version {version}; this one "
                f"reads up to {schema.VERSION}). Upgrade Rollscope, or choose another --data-dir."
            )
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        """All the way or not at all."""
        # SQLite changes a table by copying and dropping it, and dropping `runs` would delete every episode.
        connection.execute("PRAGMA foreign_keys = OFF")
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            # Read again under the lock: another process may have just done it.
            for script in schema.MIGRATIONS[self._version(connection) :]:
                for statement in _statements(script):
                    connection.execute(statement)
            if connection.execute("PRAGMA foreign_key_check").fetchone():
                raise sqlite3.DatabaseError("a migration would leave rows without their run or batch")
            connection.execute(f"PRAGMA user_version = {schema.VERSION}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise RunFailed(
                f"The store in {self._path.parent} cannot be used: {error}. "
                "Check the folder's free space and permissions, or choose another --data-dir."
            ) from error
