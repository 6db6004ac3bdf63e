"""Every method ends in a matrix over the same features."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kpt.models import LanguageModel
from kpt.verbalizer import KnowledgeableVerbalizer


class Logits(NamedTuple):
    scores: Tensor
    """(rows, classes)."""
    fit: Tensor | None
    """(rows,)."""


class Head(NamedTuple):
    """Both matrices are (features, classes)."""

    scores: Tensor
    """Gives logits."""
    fit: Tensor | None = None
    """Its largest output is the log-odds that a text belongs to any class at all."""

    def __call__(self, features: Tensor) -> Logits:
        fit = None if self.fit is None else (features @ self.fit).amax(dim=1)
        return Logits(features @ self.scores, fit)


class Featurizer:
    """Extends (rows, width) vectors by the verbalizer's score for each class, and by a 1.

    The scores follow from the vectors. They are features of their own so that a prediction can
    be traced back to the label words.
    """

    def __init__(self, model: LanguageModel, verbalizer: KnowledgeableVerbalizer) -> None:
        self._model, self._verbalizer = model, verbalizer
        self.verbalizer_rows = slice(-1 - len(verbalizer.classes), -1)
        with torch.no_grad():
            folds = verbalizer.average == "logits"
            self._folded = verbalizer.fold(model.weight, model.bias) if folds else None

    @torch.no_grad()
    def __call__(self, vectors: Tensor) -> Tensor:
        at_mask = vectors[:, : self._model.width]
        if self._folded:
            scores = torch.nn.functional.linear(at_mask, *self._folded)
        else:
            scores = torch.cat(
                [self._verbalizer(self._model.logits(v)) for v in at_mask.split(256)]
            )
        return with_ones([vectors, scores])

    @torch.no_grad()
    def fold(self, matrix: Tensor) -> Tensor:
        """The matrix that gives the same outputs from just the vectors and a 1."""
        weight, bias = self._verbalizer.fold(self._model.weight, self._model.bias)
        own = matrix[self.verbalizer_rows]
        folded = torch.cat([matrix[: self.verbalizer_rows.start], matrix[-1:] + bias @ own])
        folded[: self._model.width] += weight.T @ own
        return folded


def with_ones(vectors: Sequence[Tensor]) -> Tensor:
    return torch.cat([*vectors, torch.ones(len(vectors[0]), 1)], dim=1)


def shifted(matrix: Tensor, offsets: Tensor | float) -> Tensor:
    """The matrix whose outputs are larger by (outputs,) `offsets`."""
    return torch.cat([matrix[:-1], matrix[-1:] + offsets])


def centred(matrix: Tensor, features: Tensor) -> Tensor:
    """The matrix whose outputs have a mean of 0 over (rows, features) `features`."""
    return shifted(matrix, -features.mean(dim=0) @ matrix)


def placed(block: Tensor, rows: slice | Sequence[int], feature_count: int) -> Tensor:
    """A (features, outputs) matrix that reads only the given features."""
    matrix = torch.zeros(feature_count, block.shape[1])
    matrix[rows] = block
    return matrix
