"""The classifier's public face."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin

from kpt.classify import fitting, setup, storage
from kpt.classify.explain import Explanation, explain, word_use
from kpt.classify.export import export_onnx
from kpt.classify.finetune import FineTuning
from kpt.classify.fitted import Fitted, Result
from kpt.classify.labels import Examples, as_examples, as_label_sets
from kpt.classify.metrics import is_right
from kpt.classify.reader import sample
from kpt.classify.student import Distillation
from kpt.classify.suggest import suggest
from kpt.errors import InputError
from kpt.inputs import as_list, as_rows, joined
from kpt.knowledge import Source
from kpt.labels import distinct_labels
from kpt.language import choose_language
from kpt.models.encoder import Progress
from kpt.template import Row, Template
from kpt.verbalizer import KnowledgeableVerbalizer
from kpt.verbalizer.classes import Classes, define_classes

MOST_UNLABELLED, MOST_LABELLED = 5000, 20_000
_ROWS_AT_ONCE = 4096


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Labels texts from class names alone, and gets better with unlabelled and labelled texts.

    docs/api.md describes every argument.
    """

    def __init__(
        self,
        classes: Classes | None = None,
        model: Any = None,
        template: Template | str | None = None,
        verbalizer: KnowledgeableVerbalizer | Mapping[Any, Any] | None = None,
        *,
        method: str = "auto",
        precision: str = "auto",
        max_length: int = 256,
        multi_label: bool = False,
        abstain: bool | float = False,
        class_shares: Mapping[Any, float] | None = None,
        finetune: str | FineTuning | None = None,
        demonstrations: Sequence[Sequence[Any]] | None = None,
        encoders: Any = None,
        extra_sources: Sequence[Source] | None = None,
        device: str | torch.device | None = None,
        random_state: int | None = 0,
        progress: Progress | None = None,
    ) -> None:
        self.classes = classes
        self.model = model
        self.template = template
        self.verbalizer = verbalizer
        self.method = method
        self.precision = precision
        self.max_length = max_length
        self.multi_label = multi_label
        self.abstain = abstain
        self.class_shares = class_shares
        self.finetune = finetune
        self.demonstrations = demonstrations
        self.encoders = encoders
        self.extra_sources = extra_sources
        self.device = device
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, texts: Any, labels: Any = None, *, unlabeled: Any = None, validation: Any = None
    ) -> Self:
        """Learn from texts, and from `labels` wherever they are not None.

        `validation`, a pair of texts and labels, picks the best epoch of `finetune`.
        """
        setup.check_arguments(self)
        definitions, fields = setup.given_classes(self), self._fields()
        rows = as_rows(texts, fields)
        known = [each.label for each in definitions or []]
        label_sets = [] if labels is None else as_label_sets(labels, self.multi_label, known)
        if definitions is None:
            if not any(label_sets):
                raise InputError(
                    "There are no classes; give `classes`, or labels to take them from."
                )
            definitions = sorted(define_classes(distinct_labels(label_sets)), key=lambda d: d.label)
        classes = [each.label for each in definitions]
        listed = [] if labels is None else list(rows)
        labelled = as_examples(listed, label_sets, classes, MOST_LABELLED, self.seed)
        rest = (row for row, own in zip(listed, label_sets, strict=True) if own is None)
        more = () if unlabeled is None else as_rows(unlabeled, fields)
        unlabelled = [row for _, row in sample(chain(rows, rest, more), MOST_UNLABELLED, self.seed)]
        language = choose_language(
            definitions, [joined(row) for row in [*labelled.rows, *unlabelled]]
        )
        held_out = None if validation is None else self._validation(validation, classes)
        self.fitted_ = fitting.fit(
            self, fitting.Data(definitions, language, unlabelled, labelled, held_out)
        )
        return self

    def fit_predict(self, texts: Any, labels: Any = None, **more: Any) -> np.ndarray:
        """`fit`, then `predict`. Each text goes through the models once."""
        rows = list(as_rows(texts, self._fields()))
        return self.fit(rows, labels, **more).predict(rows)

    def distill(self, texts: Any, agreement: float = 0.985) -> Self:
        """Train a small student on this classifier's labels for up to 5,000 of the texts.

        From then on, only the texts that it is unsure of go to the full model, enough of them that
        about `agreement` of all labels stay the same. `distillation_` says how that came out.
        """
        if not 0 < agreement <= 1:
            raise InputError(f"agreement must be above 0 and at most 1, but is {agreement!r}.")
        rows = [
            row for _, row in sample(as_rows(texts, self._fields()), MOST_UNLABELLED, self.seed)
        ]
        self.fitted_ = fitting.distill(self, self._state(rows), rows, agreement)
        return self

    def predict(self, texts: Any) -> np.ndarray:
        """A label for each text: None if it has none, and a list under `multi_label`."""
        labels = [result.label for result in self._reported(texts)]
        if all(isinstance(label, int | float) for label in labels):
            return np.array(labels)
        return np.fromiter(labels, dtype=object, count=len(labels))

    def predict_proba(self, texts: Any) -> np.ndarray:
        """(texts, classes), with columns in the order of `classes_`."""
        rows = [np.array(list(each.probabilities.values())) for each in self._reported(texts)]
        return np.array(rows).reshape(-1, len(self.classes_))

    def classify(self, texts: Any) -> list[Result]:
        """For each text, its label, its probabilities, and what else befell it."""
        return list(self._results(texts))

    def explain(self, text: Any, label: Any = None) -> Explanation:
        """The label words for and against a class; by default, the likeliest one."""
        rows = list(as_rows([text], self._fields()))
        return explain(self._state(rows), rows[0], label)

    def word_use(self, texts: Any, labels: Any) -> dict[Any, Counter[str]]:
        """The paper's diversity count: how often each word is among a text's five likeliest."""
        rows = list(as_rows(texts, self._fields()))
        return word_use(self._state(rows), rows, as_list(labels))

    def suggest(self, texts: Any, count: int = 40) -> list[int]:
        """The positions of the texts to label next. Empty texts and repeats are passed over."""
        numbered = sample(as_rows(texts, self._fields()), MOST_UNLABELLED, self.seed)
        rows = [row for _, row in numbered]
        return [
            numbered[i][0]
            for i in suggest(self._state(rows), rows, count, self.seed, self.progress)
        ]

    def score(self, texts: Any, labels: Any, sample_weight: Any = None) -> float:
        """Accuracy over the labelled texts. A text that gets no label counts as wrong."""
        results = self.classify(texts)
        hits = is_right(results, as_label_sets(labels, self.multi_label, self.classes_.tolist()))
        weights = np.ones(len(hits)) if sample_weight is None else np.asarray(sample_weight)
        return float(
            np.average([bool(h) for h in hits], weights=weights * [h is not None for h in hits])
        )

    def save(self, folder: str | os.PathLike[str], include_models: bool = False) -> None:
        """With `include_models`, the folder loads with no network and no model cache."""
        storage.save(self, self._state([]), Path(folder), include_models)

    def export_onnx(self, path: str | os.PathLike[str], student: bool = False) -> None:
        """Write one file for onnxruntime: the full classifier, or the student from `distill`."""
        export_onnx(self._state([]), Path(path).expanduser(), student)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], *, precision: str | None = None, device: Any = None
    ) -> Self:
        arguments, fitted = storage.load(Path(folder).expanduser(), precision, device)
        classifier = cls(**arguments)
        classifier.fitted_ = fitted
        return classifier

    @property
    def classes_(self) -> np.ndarray:
        if hasattr(self, "fitted_"):
            labels = self.fitted_.verbalizer.classes
        else:
            labels = [each.label for each in setup.given_classes(self) or []]
        if not labels:
            raise AttributeError(
                "There are no classes until `classes` is given or `fit` sees labels."
            )
        return np.array(sorted(labels), dtype=object if isinstance(labels[0], str) else None)

    @property
    def template_(self) -> Template:
        return self.fitted_.reader.template

    @property
    def verbalizer_(self) -> KnowledgeableVerbalizer:
        return self.fitted_.verbalizer

    @property
    def models_(self) -> list[str]:
        """The name of the language model, then those of the sentence encoders."""
        return [each.name for each in self.fitted_.reader.models]

    @property
    def distillation_(self) -> Distillation | None:
        return self.fitted_.distillation

    @property
    def seed(self) -> int:
        return int(self.random_state or 0)

    @property
    def least_fit(self) -> float:
        return 0.5 if self.abstain is True else float(self.abstain)

    def __sklearn_clone__(self) -> Self:
        # Fitting changes no argument, so they can be shared, and loaded models are not copied.
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = False
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _fields(self) -> tuple[str, ...]:
        template = setup.given_template(self)
        return template.fields if template else ("text",)

    def _validation(self, validation: Any, classes: Sequence[Any]) -> Examples:
        if not self.finetune or not isinstance(validation, tuple | list) or len(validation) != 2:
            raise InputError('validation is a pair of texts and labels, and needs finetune="full".')
        rows = list(as_rows(validation[0], self._fields()))
        label_sets = as_label_sets(validation[1], False)
        return as_examples(rows, label_sets, classes, MOST_LABELLED, self.seed)

    def _results(self, texts: Any) -> Iterator[Result]:
        fitted: Fitted | None = getattr(self, "fitted_", None)
        rows = as_rows(texts, fitted.reader.template.fields if fitted else self._fields())
        chunk = list(islice(rows, _ROWS_AT_ONCE))
        fitted = self._state(chunk)
        while chunk:
            yield from fitted.classify(chunk, self.least_fit, self.progress)
            chunk = list(islice(rows, _ROWS_AT_ONCE))

    def _reported(self, texts: Any) -> Iterator[Result]:
        """For calls that have no place for a result's flags."""
        cut = unreadable = 0
        for result in self._results(texts):
            cut, unreadable = cut + result.cut, unreadable + result.unreadable
            yield result
        for note in notes(cut, unreadable):
            warnings.warn(note, stacklevel=4)

    def _state(self, rows: Sequence[Row]) -> Fitted:
        """What `fit` learned, or else a classifier from the names, for the language of `rows`."""
        setup.check_arguments(self)
        fitted: Fitted = getattr(self, "fitted_", None) or self._from_names(rows)
        fitted.check_language(rows)
        return fitted

    def _from_names(self, rows: Sequence[Row]) -> Fitted:
        definitions = setup.given_classes(self)
        if definitions is None:
            raise InputError("There are no classes; give `classes`, or call fit with labels first.")
        language = choose_language(definitions, [joined(row) for row in rows])
        # The arguments may have been set anew since. Holding them keeps their ids their own.
        arguments = list(self.get_params(deep=False).values())
        key, made = (definitions, *map(id, arguments)), self.__dict__.setdefault("_unfitted", {})
        if language not in made or made[language][0] != key:
            nothing = Examples([], torch.empty(0, len(definitions)))
            fitted = fitting.fit(self, fitting.Data(definitions, language, [], nothing))
            made[language] = key, arguments, fitted
        return made[language][-1]


def notes(cut: int, unreadable: int) -> list[str]:
    """What users should know about a run."""
    messages = [
        (cut, "too long, and only the start was read; raise max_length to read more"),
        (unreadable, "in a script that the model does not read, and got no label"),
    ]
    return [f"{n:,} {'text was' if n == 1 else 'texts were'} {what}." for n, what in messages if n]
