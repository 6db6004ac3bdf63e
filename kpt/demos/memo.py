"""Keep a model's outputs as they come, so that an interrupted run resumes.

An output is filed under a hash of the model and the whole prompt, so a changed model, template
or pool never finds an old one.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kpt.errors import InputError
from kpt.models.encoder import Progress
from kpt.models.requests import Request
from kpt.store import open_store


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

        def send(part: list[Request]) -> list[str]:
            self.sent += len(part)
            outputs = list(map(json.dumps, compute(part)))
            if self._progress:
                self._progress(len(part))
            return outputs

        with open_store(self._folder, "outputs") as store:
            missing = list(store.missing(keys, requests).items())
            self.check_allowance(len(missing))
            for start in range(0, len(missing), self._step):
                part = dict(missing[start : start + self._step])
                store.through(list(part), list(part.values()), send)
            return list(map(json.loads, store.through(keys, requests, send)))
