"""Compare results with labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kpt.classify.fitted import Result
from kpt.errors import InputError
from kpt.labels import LabelSet, positions_of


class Scores(NamedTuple):
    """Arrays follow `classes`. Under `multi_label`, a text is right if all its labels are."""

    classes: list[Any]
    accuracy: float
    macro_f1: float
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray
    confusion: np.ndarray
    """(true class, predicted class), with a last column for texts that got no label."""


def is_right(results: Sequence[Result], truth: Sequence[LabelSet]) -> list[bool | None]:
    """None for a text with no true label."""
    actual, predicted = _indicators(results, truth)
    hits = iter((actual == predicted).all(axis=1).tolist())
    return [None if own is None else next(hits) for own in truth]


class Tally:
    """Counts, which take no more memory as results are added."""

    def __init__(self, classes: Sequence[Any]) -> None:
        self._classes, self._texts, self._right = list(classes), 0, 0
        self._true, self._predicted = np.zeros((2, len(classes)), dtype=int)
        self._confusion = np.zeros((len(classes), len(classes) + 1), dtype=int)

    def add(self, results: Sequence[Result], truth: Sequence[LabelSet]) -> None:
        """Texts with no true label are left out."""
        actual, predicted = _indicators(results, truth)
        self._texts += len(actual)
        self._right += int((actual == predicted).all(axis=1).sum())
        self._true += actual.sum(axis=0)
        self._predicted += predicted.sum(axis=0)
        outcomes = np.column_stack([predicted, ~predicted.any(axis=1)])
        self._confusion += (actual.T.astype(float) @ outcomes).astype(int)

    def scores(self) -> Scores:
        hits, true, predicted = self._confusion.diagonal(), self._true, self._predicted
        f1 = 2 * hits / (true + predicted).clip(min=1)
        return Scores(
            self._classes,
            self._right / self._texts,
            float(f1[true + predicted > 0].mean()),
            hits / predicted.clip(min=1),
            hits / true.clip(min=1),
            f1,
            true,
            self._confusion,
        )


def _indicators(
    results: Sequence[Result], truth: Sequence[LabelSet]
) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted classes of the labelled texts, each (texts, classes)."""
    if len(results) != len(truth):
        raise InputError(
            f"Got {len(results)} texts but {len(truth)} labels; give one for each text."
        )
    pairs = [
        (own, result.labels) for own, result in zip(truth, results, strict=True) if own is not None
    ]
    if not pairs:
        raise InputError("No text has a label to compare with; give some.")
    classes = list(results[0].probabilities)
    used = list({label: None for own, _ in pairs for label in own} | dict.fromkeys(classes))
    position = dict(zip(used, positions_of(used, classes), strict=True))
    actual, predicted = np.zeros((2, len(pairs), len(classes)), dtype=bool)
    for row, (own, guessed) in enumerate(pairs):
        actual[row, [position[each] for each in own]] = True
        predicted[row, [position[each] for each in guessed]] = True
    return actual, predicted
