"""Keep a model's outputs as they come, so that an interrupted run resumes.

An output is filed under a hash of the model and the whole prompt, so a changed model, template
or pool never finds an old one.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kpt.errors import InputError
from kpt.models.encoder import Progress
from kpt.models.requests import Request


class Memo:
    """`folder` is a path, "auto" for the user's cache folder, or None to keep nothing."""

    def __init__(self, folder: Any, step: int, most: int | None, progress: Progress | None) -> None:
        if folder == "auto":
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kpt")
        self._folder, self._step, self._most, self._progress = folder, step, most, progress
        self.sent = 0

    def check_allowance(self, count: int) -> None:
        if self._most is not None and self.sent + count > self._most:
            raise InputError(
                f"This takes {self.sent + count:,} requests, but the cap is {self._most:,}; raise "
                "max_requests, or use fewer candidates, sets or queries."
            )

    def outputs(
        self,
        identity: str,
        requests: Sequence[Request],
        compute: Callable[[list[Request]], list[Any]],
    ) -> list[Any]:
        keys = [hashlib.sha256(json.dumps([identity, each]).encode()).digest() for each in requests]
        with self._opened() as store:
            query = "SELECT key, output FROM outputs WHERE key = ?"
            found = dict(row for key in keys for row in store.execute(query, [key]))
            missing = list(
                {k: r for k, r in zip(keys, requests, strict=True) if k not in found}.items()
            )
            self.check_allowance(len(missing))
            for start in range(0, len(missing), self._step):
                part = dict(missing[start : start + self._step])
                self.sent += len(part)
                fresh = dict(zip(part, map(json.dumps, compute(list(part.values()))), strict=True))
                with store:
                    store.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", fresh.items())
                found |= fresh
                if self._progress:
                    self._progress(len(part))
        return [json.loads(found[key]) for key in keys]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        path = Path(self._folder, "outputs.sqlite") if self._folder else None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Outputs may repeat the user's data.
            path.touch(0o600)
        try:
            with closing(sqlite3.connect(path or ":memory:", timeout=60)) as store:
                store.execute(
                    "CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, output TEXT)"
                )
                yield store
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use {path} ({error}); delete it, or choose another cache."
            ) from error
