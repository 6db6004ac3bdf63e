"""Build a classifier from the arguments, and fit it on the files."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any, NamedTuple

from kpt.cli.classes import read_classes, read_label_words, read_shares
from kpt.cli.console import say
from kpt.cli.texts import Texts, open_input
from kpt.errors import InputError, listing
from kpt.tables import Table
from kpt.template import Template

if TYPE_CHECKING:
    from kpt import PromptClassifier
    from kpt.knowledge import Source
    from kpt.models.encoder import Progress


class Job(NamedTuple):
    """An unfitted classifier and all that it will be fitted on."""

    classifier: PromptClassifier
    texts: Texts
    shots: list[list[str]]
    labels: list[Any]

    def fit(self, given: Namespace, progress: Progress) -> PromptClassifier:
        classifier = self.classifier.set_params(progress=progress)
        classifier.fit(self.shots, self.labels, unlabeled=self.texts.unlabelled())
        describe(given, classifier)
        return classifier


def prepare(given: Namespace, table: Table) -> Job:
    """Read and check everything that needs no model."""
    texts = Texts(given, table, fields_of(given), None if given.train else given.label_column)
    shots, labels = read_train(given) if given.train else texts.labelled(given.multi_label)
    return Job(make_classifier(given, labels), texts, shots, labels)


def read_train(given: Namespace) -> tuple[list[list[str]], list[Any]]:
    with open_input(given, given.train, is_train=True) as table:
        train = Texts(given, table, fields_of(given), given.label_column or "label")
        shots, labels = train.labelled(given.multi_label)
    if not labels:
        raise InputError(f"{given.train} has no labels; fill in its label column first.")
    return shots, labels


def fields_of(given: Namespace) -> tuple[str, ...]:
    return ("text",) if given.template is None else Template(given.template).fields


def make_classifier(given: Namespace, labels: list[Any]) -> PromptClassifier:
    classes = read_classes(given)
    if classes is None and not given.label_words and not labels:
        raise InputError("There are no classes; name them with --classes or --classes-file.")

    from kpt import PromptClassifier
    from kpt.classify.labels import as_label_sets
    from kpt.labels import distinct_labels

    if classes is None and not given.label_words:
        classes = distinct_labels(as_label_sets(labels, given.multi_label))
    classifier = PromptClassifier(
        classes,
        given.model,
        given.template,
        read_label_words(given.label_words) if given.label_words else None,
        method=given.method,
        precision=given.precision or "auto",
        max_length=given.max_length,
        multi_label=given.multi_label,
        abstain=given.abstain,
        class_shares=read_shares(given.class_shares) if given.class_shares else None,
        finetune=given.finetune,
        encoders=given.encoders,
        extra_sources=extra_sources(given),
        device=given.device,
        random_state=given.seed,
    )
    say_classes(given, classifier)
    return classifier


def load_classifier(given: Namespace) -> PromptClassifier:
    from kpt import PromptClassifier

    classifier = PromptClassifier.load(
        given.classifier, precision=given.precision, device=given.device
    )
    say_classes(given, classifier)
    return classifier


def extra_sources(given: Namespace) -> list[Source]:
    from kpt.knowledge import ConceptNet, SentimentLexicon

    readers: list[Any] = [
        (ConceptNet, given.conceptnet),
        (SentimentLexicon.from_afinn, given.afinn),
        (SentimentLexicon.from_hu_liu, given.hu_liu),
    ]
    return [read(path) for read, path in readers if path]


def say_classes(given: Namespace, classifier: PromptClassifier) -> None:
    say(given, f"{len(classifier.classes_)} classes: {listing(classifier.classes_.tolist())}")


def describe(given: Namespace, classifier: PromptClassifier) -> None:
    say(
        given, f"Template: {classifier.template_.source!r}; models: {', '.join(classifier.models_)}"
    )
