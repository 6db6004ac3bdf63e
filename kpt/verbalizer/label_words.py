"""A table of label words and their token ids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kpt.knowledge import Word


@dataclass(frozen=True)
class LabelWords:
    """The words of all classes in one list. Refinements choose from it by position."""

    words: Sequence[Word]
    owners: Sequence[int]
    """The class of each word."""
    pieces: Sequence[Sequence[int]]
    """All the token ids of each word."""
    anchors: Sequence[Sequence[Sequence[int]]]
    """For each class, the token ids of the words that stand for its name."""
    first_piece_only: bool

    def take(self, positions: Sequence[int]) -> LabelWords:
        return replace(
            self,
            words=[self.words[i] for i in positions],
            owners=[self.owners[i] for i in positions],
            pieces=[self.pieces[i] for i in positions],
        )

    def by_class(self) -> list[list[int]]:
        """The positions of each class's words."""
        positions: list[list[int]] = [[] for _ in self.anchors]
        for position, owner in enumerate(self.owners):
            positions[owner].append(position)
        return positions

    def scored_pieces(self) -> tuple[Tensor, Tensor]:
        """Token ids and each one's share in its word, both (words, most pieces)."""
        return _padded([self._scored(ids) for ids in self.pieces])

    def logits(self, logits: Tensor) -> Tensor:
        """(..., vocabulary) to (..., words)."""
        return gather(logits, *self.scored_pieces())

    def anchor_logits(self, logits: Tensor) -> Tensor:
        """(..., vocabulary) to (..., classes)."""
        return gather(logits, *_padded(self.scored_anchors()))

    def scored_anchors(self) -> list[list[int]]:
        return [[i for ids in anchor for i in self._scored(ids)] for anchor in self.anchors]

    def _scored(self, ids: Sequence[int]) -> Sequence[int]:
        return ids[:1] if self.first_piece_only else ids


def gather(logits: Tensor, ids: Tensor, shares: Tensor) -> Tensor:
    return (logits[..., ids.to(logits.device)] * shares.to(logits.device)).sum(dim=-1)


def _padded(lists: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    longest = max(map(len, lists))
    ids = torch.tensor([[*each, *[each[0]] * (longest - len(each))] for each in lists])
    lengths = torch.tensor([[len(each)] for each in lists])
    return ids, (torch.arange(longest) < lengths) / lengths
