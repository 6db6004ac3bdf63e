"""Compare results with labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from kpt.classify.fitted import Result
from kpt.classify.labels import LabelSet, positions_of
from kpt.errors import InputError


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


def measure(results: Sequence[Result], truth: Sequence[LabelSet]) -> Scores:
    """Texts with no true label are left out."""
    actual, predicted = _indicators(results, truth)
    precision, recall, f1, support = precision_recall_fscore_support(
        actual, predicted, zero_division=0
    )
    outcomes = np.column_stack([predicted, ~predicted.any(axis=1)])
    return Scores(
        list(results[0].probabilities),
        float((actual == predicted).all(axis=1).mean()),
        float(f1[(actual | predicted).any(axis=0)].mean()),
        precision,
        recall,
        f1,
        support,
        actual.T.astype(int) @ outcomes,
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
