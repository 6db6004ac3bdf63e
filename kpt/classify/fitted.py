"""All that a classifier has learned, and how it labels texts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kpt.classify.head import Featurizer, Head, Logits
from kpt.classify.reader import Reader
from kpt.classify.student import Distillation, Student, margins
from kpt.inputs import joined
from kpt.language import check_readable, is_in_another_script, reads_only_english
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
    student: Student | None = None
    distillation: Distillation | None = None

    @property
    def identity(self) -> str:
        """Changes whenever the results may."""
        reader, student = self.reader, self.student
        models = [*reader.models, *(student.encoders if student else ())]
        tensors = [
            *self.head,
            *(student.head if student else ()),
            *self.verbalizer.state_dict().values(),
        ]
        digest = hashlib.sha256(
            b"".join(each.numpy().tobytes() for each in tensors if each is not None)
        )
        settings = (
            reader.template,
            reader.max_length,
            reader.max_windows,
            self.multi_label,
            self.leftover,
        )
        words = (self.verbalizer.classes, self.verbalizer.words, self.verbalizer.average)
        digest.update(
            ascii(
                (settings, words, [m.identity for m in models], student and student.least_margin)
            ).encode()
        )
        return digest.hexdigest()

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
        labelled = self._by_student({i: texts[i] for i in usable}, least_fit)
        if progress and labelled:
            progress(len(labelled))
        rest = [i for i in usable if i not in labelled]
        vectors, cut = self.reader.read([rows[i] for i in rest], progress)
        results = self._results(self.head(self.featurize(vectors)), cut, least_fit)
        labelled.update(zip(rest, results, strict=True))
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

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.double().sigmoid() if self.multi_label else scores.double().softmax(dim=1)

    def _by_student(self, texts: dict[int, str], least_fit: float) -> dict[int, Result]:
        """The results of which a student is sure."""
        if not self.student:
            return {}
        logits, cut = self.student.read(list(texts.values()), self.reader.max_windows)
        is_sure = margins(logits.scores, self.multi_label) >= self.student.least_margin
        if logits.fit is not None:
            # Abstaining is left to the full model, with room for the student's error.
            is_sure &= (logits.fit - 1).sigmoid() >= least_fit
        found = zip(texts, self._results(logits, cut, least_fit), is_sure.tolist(), strict=True)
        return {place: result for place, result, sure in found if sure}

    def _results(self, logits: Logits, cut: Sequence[bool], least_fit: float) -> list[Result]:
        classes, probabilities = self.verbalizer.classes, self.probabilities(logits.scores)
        order = sorted(range(len(classes)), key=classes.__getitem__)
        labels = [classes[i] for i in order]
        confidences, best = probabilities.max(dim=1)
        if self.multi_label:
            confidences = torch.maximum(probabilities, 1 - probabilities).amin(dim=1)
        fits: list[Any] = [None] * len(cut) if logits.fit is None else logits.fit.sigmoid().tolist()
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
