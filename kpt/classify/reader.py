"""The costly step: each row goes through the models once and becomes a vector."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kpt.inputs import joined
from kpt.models import LanguageModel, SentenceEncoder
from kpt.models.encoder import Encoder, Progress
from kpt.template import Row, Template, Windows

_ROWS_A_PART = 1024


class Reading(NamedTuple):
    vectors: Tensor
    """(rows, width): the vector at the mask, then that of each sentence encoder."""
    cut: list[bool]


@dataclass(frozen=True)
class Reader:
    model: LanguageModel
    encoders: Mapping[SentenceEncoder, float]
    """Each one's say in the score from the names, where the language model's is 1."""
    template: Template
    max_length: int
    max_windows: int
    # So that the texts that `fit` has read are not read again when they are labelled.
    _memory: dict[bytes, tuple[Tensor, bool]] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memory": {}}

    @property
    def models(self) -> tuple[Encoder, ...]:
        return (self.model, *self.encoders)

    @property
    def views(self) -> list[slice]:
        """Each model's columns in a vector."""
        bounds = accumulate((each.width for each in self.models), initial=0)
        return [slice(*pair) for pair in pairwise(bounds)]

    def read(
        self, rows: Sequence[Row], progress: Progress | None = None, remember: bool = False
    ) -> Reading:
        """`progress` is told, bit by bit, how many rows went through the models."""
        keys = [digest(row) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._memory}
        fresh = dict(
            zip(new, zip(*self._read(list(new.values()), progress), strict=True), strict=True)
        )
        if remember:
            self._memory.update(fresh)
        found = [fresh.get(key) or self._memory[key] for key in keys]
        vectors = torch.stack([each[0] for each in found]) if found else self._read([]).vectors
        return Reading(vectors, [each[1] for each in found])

    def _read(self, rows: Sequence[Row], progress: Progress | None = None) -> Reading:
        parts = [rows[start : start + _ROWS_A_PART] for start in range(0, len(rows), _ROWS_A_PART)]
        if len(parts) <= 1:
            return self._run(self._encode(rows), progress)
        # Tokenizing runs ahead, so that an accelerator does not wait for it.
        ahead = ThreadPoolExecutor(1)
        try:
            readings = [self._run(each, progress) for each in ahead.map(self._encode, parts)]
        finally:
            ahead.shutdown(cancel_futures=True)
        cut = [each for reading in readings for each in reading.cut]
        return Reading(torch.cat([reading.vectors for reading in readings]), cut)

    def _encode(self, rows: Sequence[Row]) -> list[list[Windows]]:
        texts = [joined(row) for row in rows]
        prompts = self.model.encode(self.template, rows, self.max_length, self.max_windows)
        return [prompts, *(each.encode(texts, self.max_windows) for each in self.encoders)]

    def _run(self, encoded: Sequence[list[Windows]], progress: Progress | None) -> Reading:
        prompts, total_cost = encoded[0], sum(each.cost for each in self.models)

        def part(model: Encoder) -> Progress | None:
            return progress and (
                lambda done: progress(done * len(prompts) * model.cost / total_cost)
            )

        others = zip(self.encoders, encoded[1:], strict=True)
        vectors = [
            self.model.pooled(prompts, part(self.model)),
            *(each.unit_vectors(rows, part(each)) for each, rows in others),
        ]
        return Reading(torch.cat(vectors, dim=1), [each.cut for each in prompts])


def digest(row: Row, seed: int = 0) -> bytes:
    return hashlib.blake2b("\n".join([str(seed), *row.values()]).encode(), digest_size=16).digest()


def sample(rows: Iterable[Row], size: int, seed: int) -> list[tuple[int, Row]]:
    """Up to `size` distinct, non-empty rows and their positions, in bounded memory.

    The same rows are chosen, whatever their order.
    """
    kept: dict[bytes, tuple[int, Row]] = {}
    for position, row in enumerate(rows):
        if joined(row):
            kept.setdefault(digest(row, seed), (position, row))
        if len(kept) == 2 * size:
            kept = {key: kept[key] for key in sorted(kept)[:size]}
    return [kept[key] for key in sorted(kept)[:size]]
