"""Results of slow work, kept in an SQLite file under a hash of all that went into them."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from kpt.errors import InputError

T = TypeVar("T")


class Store:
    def __init__(self, connection: sqlite3.Connection, table: str) -> None:
        self._connection, self._table = connection, table

    def missing(self, keys: Sequence[bytes], items: Sequence[T]) -> dict[bytes, T]:
        query = f"SELECT 1 FROM {self._table} WHERE key = ?"
        pairs = dict(zip(keys, items, strict=True)).items()
        return {k: item for k, item in pairs if not self._connection.execute(query, [k]).fetchone()}

    def through(
        self, keys: Sequence[bytes], items: Sequence[T], compute: Callable[[list[T]], Sequence[Any]]
    ) -> list[Any]:
        """Each item's text or bytes. Those not yet stored are computed, and stored all or none."""
        query = f"SELECT * FROM {self._table} WHERE key = ?"
        found = dict(row for key in keys for row in self._connection.execute(query, [key]))
        if todo := {key: item for key, item in zip(keys, items, strict=True) if key not in found}:
            fresh = dict(zip(todo, compute(list(todo.values())), strict=True))
            with self._connection:
                insert = f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?)"
                self._connection.executemany(insert, fresh.items())
            found |= fresh
        return [found[key] for key in keys]


@contextmanager
def open_store(folder: Any, table: str) -> Iterator[Store]:
    """Without a folder, it lasts only as long as the block."""
    path = Path(folder, f"{table}.sqlite") if folder else None
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        # It may repeat the user's data.
        path.touch(0o600)
    try:
        with closing(sqlite3.connect(path or ":memory:", timeout=60)) as connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table} (key BLOB PRIMARY KEY, value)")
            yield Store(connection, table)
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot use {path} ({error})") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot use {path} ({error}); delete it.") from error
