"""An opt-in store of vectors, so that a text goes through a model only once across runs."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from kpt.caching import cache_folder
from kpt.template import Prompt


def through_cache(
    identity: str, prompts: Sequence[Prompt], compute: Callable[[Sequence[Prompt]], Tensor]
) -> Tensor:
    """`compute(prompts)`, reusing stored rows. `identity` names weights that cannot change."""
    folder = cache_folder()
    if not folder:
        return compute(prompts)
    Path(folder).mkdir(parents=True, exist_ok=True)
    keys = [hashlib.sha256(repr((identity, *prompt)).encode()).digest() for prompt in prompts]
    with closing(sqlite3.connect(Path(folder, "vectors.sqlite"), timeout=60)) as store, store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        query = "SELECT key, vector FROM vectors WHERE key = ?"
        found = dict(row for key in keys for row in store.execute(query, [key]))
        missing = {key: each for key, each in zip(keys, prompts, strict=True) if key not in found}
        if missing:
            vectors = compute(list(missing.values())).numpy()
            fresh = {key: row.tobytes() for key, row in zip(missing, vectors, strict=True)}
            store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", fresh.items())
            found |= fresh
    joined = bytearray().join(found[key] for key in keys)
    return torch.frombuffer(joined, dtype=torch.float32).view(len(keys), -1)
