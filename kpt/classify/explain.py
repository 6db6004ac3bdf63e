"""Trace a class's score back to the label words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from kpt.classify.fitted import Fitted
from kpt.errors import InputError
from kpt.inputs import joined
from kpt.labels import positions_of
from kpt.template import Row


class Contribution(NamedTuple):
    word: str
    owner: Any
    """The class whose label word it is."""
    value: float


@dataclass(frozen=True)
class Explanation:
    """The values of all `words`, plus `elsewhere`, add up to `score`."""

    label: Any
    probability: float
    score: float
    """The class's logit, less the mean over the classes unless they are multi-label."""
    words: list[Contribution]
    """From the strongest for the class to the strongest against it."""
    elsewhere: float
    """From the sentence encoders, the clusters of the fitted texts, and the labels."""

    @property
    def words_for(self) -> list[Contribution]:
        return [word for word in self.words if word.value > 0]

    @property
    def words_against(self) -> list[Contribution]:
        return [word for word in reversed(self.words) if word.value < 0]

    def __str__(self) -> str:
        def top(words: list[Contribution]) -> str:
            return ", ".join(f"{each.word} {each.value:+.3f}" for each in words[:8])

        return (
            f"{self.label}: probability {self.probability:.2f}, score {self.score:+.2f} "
            f"({self.score - self.elsewhere:+.2f} from label words, {self.elsewhere:+.2f} from "
            f"elsewhere)\n  for: {top(self.words_for)}\n  against: {top(self.words_against)}"
        )


@torch.no_grad()
def explain(fitted: Fitted, row: Row, label: Any) -> Explanation:
    verbalizer, model = fitted.verbalizer, fitted.reader.model
    if not joined(row):
        raise InputError("An empty text gets no label, so there is nothing to explain.")
    if verbalizer.average != "logits":
        raise InputError('Words add up to a score only in a verbalizer with average="logits".')
    vectors = fitted.reader.read([row]).vectors
    features = fitted.featurize(vectors)[0]
    probabilities = fitted.probabilities(fitted.head(features[None]).scores)[0]
    index = (
        int(probabilities.argmax())
        if label is None
        else positions_of([label], verbalizer.classes)[0]
    )
    # Adding the same to every logit changes no probability.
    matrix = fitted.head.scores
    column = matrix[:, index] - (0 if fitted.multi_label else matrix.mean(dim=1))
    rows = fitted.featurize.verbalizer_rows
    calibrated = verbalizer.word_values(model.logits(vectors[0, : model.width])) - verbalizer.prior
    values = (calibrated * (verbalizer.word_weights() @ column[rows])).tolist()
    table = verbalizer.words
    words = [
        Contribution(word.text, verbalizer.classes[owner], value)
        for word, owner, value in zip(table.words, table.owners, values, strict=True)
    ]
    score = float(features @ column)
    return Explanation(
        verbalizer.classes[index],
        float(probabilities[index]),
        score,
        sorted(words, key=lambda word: -word.value),
        score - float(features[rows] @ column[rows]),
    )


@torch.no_grad()
def word_use(fitted: Fitted, rows: Sequence[Row], labels: Sequence[Any]) -> dict[Any, Counter[str]]:
    verbalizer, model, table = fitted.verbalizer, fitted.reader.model, fitted.verbalizer.words
    vectors = replace(fitted.reader, encoders={}).read(rows).vectors
    counts: dict[Any, Counter[str]] = {}
    for vector, owner in zip(vectors, positions_of(labels, verbalizer.classes), strict=True):
        calibrated = verbalizer.word_values(model.logits(vector)) - verbalizer.prior
        top = calibrated.topk(min(5, len(calibrated))).indices.tolist()
        own = counts.setdefault(verbalizer.classes[owner], Counter())
        own.update(table.words[i].text for i in top if table.owners[i] == owner)
    return counts
