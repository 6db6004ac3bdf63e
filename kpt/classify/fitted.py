"""All that a classifier has learned, and how it labels texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kpt.classify.head import Featurizer, Head
from kpt.classify.inputs import joined
from kpt.classify.language import check_readable, is_in_another_script, reads_only_english
from kpt.classify.reader import Reader
from kpt.models.encoder import Progress
from kpt.template import Row
from kpt.verbalizer import KnowledgeableVerbalizer


class Result(NamedTuple):
    label: Any
    """None if the text was empty, unreadable or abstained on. A list under `multi_label`."""
    confidence: float | None
    probabilities: dict[Any, float]
    fit: float | None
    """From 0 to 1: how well the text fits any of the classes."""
    empty: bool
    cut: bool
    abstained: bool
    unreadable: bool
    """The text is in a script that the model does not read."""

    @property
    def labels(self) -> list[Any]:
        """`label` as a list, whether there are none, one or several."""
        return (
            self.label if isinstance(self.label, list) else [self.label] * (self.label is not None)
        )


@dataclass(frozen=True)
class Fitted:
    """Never changed, so a failed fit leaves the previous one, and threads can share it."""

    reader: Reader
    verbalizer: KnowledgeableVerbalizer
    head: Head
    """Its columns follow the verbalizer's classes."""
    multi_label: bool = False
    leftover: int | None = None

    @cached_property
    def featurize(self) -> Featurizer:
        return Featurizer(self.reader.model, self.verbalizer)

    @cached_property
    def _reads_only_english(self) -> bool:
        return reads_only_english(self.reader.model.tokenizer)

    def classify(
        self, rows: Sequence[Row], least_fit: float = 0, progress: Progress | None = None
    ) -> list[Result]:
        texts = [joined(row) for row in rows]
        foreign = [self._reads_only_english and is_in_another_script(text) for text in texts]
        usable = [i for i, text in enumerate(texts) if text and not foreign[i]]
        vectors, cut = self.reader.read([rows[i] for i in usable], progress)
        features = self.featurize(vectors)
        labelled = dict(zip(usable, self._results(features, cut, least_fit), strict=True))
        classes = sorted(self.verbalizer.classes)
        blank = dict.fromkeys(classes, 0.0 if self.multi_label else 1 / len(classes))
        return [
            labelled.get(i)
            or Result(None, None, dict(blank), None, not text, False, False, foreign[i])
            for i, text in enumerate(texts)
        ]

    def check_language(self, rows: Sequence[Row]) -> None:
        if self._reads_only_english:
            check_readable([joined(row) for row in rows])

    def probabilities(self, features: Tensor) -> Tensor:
        logits = (features @ self.head.scores).double()
        return logits.sigmoid() if self.multi_label else logits.softmax(dim=1)

    def _results(self, features: Tensor, cut: Sequence[bool], least_fit: float) -> list[Result]:
        classes, probabilities = self.verbalizer.classes, self.probabilities(features)
        order = sorted(range(len(classes)), key=classes.__getitem__)
        labels = [classes[i] for i in order]
        confidences, best = probabilities.max(dim=1)
        if self.multi_label:
            confidences = torch.maximum(probabilities, 1 - probabilities).amin(dim=1)
        fits: list[float | None] = [None] * len(features)
        if self.head.fit is not None:
            fits = (features @ self.head.fit).amax(dim=1).sigmoid().tolist()
        results = []
        for row, confidence, top, fit, was_cut in zip(
            probabilities[:, order].tolist(),
            confidences.tolist(),
            best.tolist(),
            fits,
            cut,
            strict=True,
        ):
            by_class = dict(zip(labels, row, strict=True))
            label = [c for c in labels if by_class[c] > 0.5] if self.multi_label else classes[top]
            # A class such as "other" is the user's own answer for texts that fit nothing.
            abstained = fit is not None and fit < least_fit and top != self.leftover
            label, confidence = (None, None) if abstained else (label, confidence)
            results.append(
                Result(label, confidence, by_class, fit, False, was_cut, abstained, False)
            )
        return results
