"""Zero-shot accuracy of the defaults, beside MiniLM similarity and bart-large-mnli."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks import peers
from benchmarks.data import CORE, Set, load, parser
from benchmarks.scoring import accuracy, macro_f1, print_table
from kpt import PromptClassifier

Loader = Callable[..., Set]
NLI_TEXTS = 50


def core(get: Loader) -> None:
    def row(name: str) -> list[Any]:
        texts, labels, classes = get(name, CORE[name])
        classifier = PromptClassifier(classes)
        unfitted = classifier.predict(texts)
        results = classifier.fit(texts).classify(texts)
        predicted = [each.label for each in results]
        errors = np.array(
            [r.confidence - (r.label == y) for r, y in zip(results, labels, strict=True)]
        )
        bins = [min(9, int(10 * each.confidence)) for each in results]
        calibration = 100 * np.abs(np.bincount(bins, errors)).sum() / len(texts)
        similarity = accuracy(peers.by_similarity(texts, classes), labels)
        return [
            name,
            accuracy(predicted, labels),
            macro_f1(predicted, labels),
            accuracy(unfitted, labels),
            calibration,
            similarity,
        ]

    header = ["Set", "Accuracy", "Macro-F1", "No `fit`", "Calibration error, %", "MiniLM"]
    print_table(header, map(row, CORE), mean=True)


def shortcuts(get: Loader) -> None:
    """The student learns from one half of the texts, and is scored on the other."""

    def row(name: str) -> list[Any]:
        texts, labels, classes = get(name, CORE[name])
        classifier, half = PromptClassifier(classes), len(texts) // 2
        full = classifier.fit_predict(texts)
        report = classifier.distill(texts[:half]).distillation_
        quick = classifier.predict(texts[half:])
        int8 = PromptClassifier(classes, precision="int8").fit_predict(texts)
        return [
            name,
            accuracy(int8, labels) - accuracy(full, labels),
            accuracy(quick, labels[half:]) - accuracy(full[half:], labels[half:]),
            accuracy(quick, full[half:]),
            100 * report.share,
        ]

    header = ["Set", "int8, change", "Student, change", "Agreement", "By the student alone"]
    print_table(header, map(row, CORE), mean=True)


def entailment(get: Loader) -> None:
    def row(name: str) -> list[Any]:
        texts, labels, classes = get(name, CORE[name])
        ours = PromptClassifier(classes).fit_predict(texts)[:NLI_TEXTS]
        theirs = peers.by_entailment(texts[:NLI_TEXTS], classes)
        return [name, *(accuracy(each, labels[:NLI_TEXTS]) for each in (ours, theirs))]

    names = [name for name in CORE if name != "banking77"]
    print_table([f"First {NLI_TEXTS} texts", "kpt", "bart-large-mnli"], map(row, names), mean=True)


def few_texts(get: Loader) -> None:
    def row(name: str) -> Iterator[Any]:
        texts, labels, classes = get(name, CORE[name])
        yield name
        for count in (0, 10, 50, 200):
            classifier = PromptClassifier(classes).fit(texts[:count])
            yield accuracy(classifier.predict(texts[200:]), labels[200:])

    header = ["Fitted on", "0 texts", "10", "50", "200"]
    print_table(header, (list(row(name)) for name in CORE), mean=True)


def skew(get: Loader) -> None:
    cases = defaultdict(list)
    for name, count in CORE.items():
        data = get(name, count)
        if len(data.classes) > 10:
            continue
        classifier = PromptClassifier(data.classes)
        unfitted, even = classifier.predict(data.texts), classifier.fit_predict(data.texts)
        for kind, rows in _skewed(data):
            texts, labels, _ = data.take(rows)
            predictions = (classifier.fit_predict(texts), even[rows], unfitted[rows])
            cases[kind].append([accuracy(each, labels) for each in predictions])
    header = [
        "One class",
        "Fitted on that file",
        "Fitted on the whole",
        "No `fit`",
        "Worst case against no `fit`",
    ]
    rows = (
        [kind, *np.mean(own, axis=0), min(a - c for a, _, c in own)] for kind, own in cases.items()
    )
    print_table(header, rows)


def _skewed(data: Set) -> Iterator[tuple[str, list[int]]]:
    for chosen in Random(0).sample(data.classes, min(3, len(data.classes))):
        own = [i for i, label in enumerate(data.labels) if label == chosen]
        rest = [i for i, label in enumerate(data.labels) if label != chosen]
        for kind, ratio in [("at 50%", 1), ("at 80%", 4)]:
            others = min(len(rest), len(own) // ratio)
            yield kind, own[: ratio * others] + rest[:others]
        yield "absent", rest
        yield "alone", own


def withheld(get: Loader) -> None:
    def scores(data: Set, seed: int) -> list[float]:
        kept = Random(seed).sample(data.classes, len(data.classes) - round(len(data.classes) / 4))
        results = PromptClassifier(kept).fit(data.texts).classify(data.texts)
        truth = [label if label in kept else "other" for label in data.labels]
        auroc = roc_auc_score(
            [label in kept for label in data.labels], [each.fit for each in results]
        )
        return [
            100 * auroc,
            accuracy(PromptClassifier([*kept, "other"]).fit_predict(data.texts), truth),
        ]

    rows = (
        [name, *np.mean([scores(get(name, CORE[name]), seed) for seed in range(3)], axis=0)]
        for name in ("dbpedia", "snips", "stackoverflow")
    )
    print_table(
        ["A quarter of the classes withheld", "AUROC of `fit`, %", 'Accuracy with "other"'],
        rows,
        mean=True,
    )


def other_sets(get: Loader) -> None:
    def row(name: str, count: int, model: str | None = None, **meanings: str) -> list[Any]:
        texts, labels, classes = get(name, count)
        classifier = PromptClassifier({each: meanings.get(each) for each in classes}, model)
        predicted = classifier.fit_predict(texts)
        return [
            name,
            len(texts),
            classifier.models_[0],
            accuracy(predicted, labels),
            macro_f1(predicted, labels),
        ]

    rows = [
        row(name, CORE[name], "FacebookAI/roberta-large")
        for name in ("agnews", "dbpedia", "amazon")
    ]
    rows += [row("imdb", 500), row("sentiment3", 2000), row("thucnews", 2000), row("nsmc", 2000)]
    rows += [row("sms_spam", 2630, ham="an ordinary personal message")]
    print_table(["Set", "Texts", "Model", "Accuracy", "Macro-F1"], rows)


def multi_label(get: Loader) -> None:
    texts, labels, classes = get("goemotions", 3000)
    matrix = MultiLabelBinarizer(classes=classes).fit_transform

    def score(predicted: Any) -> float:
        return 100 * f1_score(matrix(labels[: len(predicted)]), matrix(predicted), average="macro")

    ours = [each or [] for each in PromptClassifier(classes, multi_label=True).fit_predict(texts)]
    theirs = peers.by_entailment(texts[:300], classes, multi_label=True)
    header = ["goemotions", "kpt, 3,000 texts", "kpt, first 300", "bart-large-mnli, first 300"]
    print_table(header, [["Macro-F1", score(ours), score(ours[:300]), score(theirs)]])


if __name__ == "__main__":
    parts = {
        f.__name__: f
        for f in (core, shortcuts, few_texts, skew, withheld, other_sets, multi_label, entailment)
    }
    arguments = parser(__doc__, parts)
    arguments.add_argument("--split", default="test", help="choose designs on train")
    given = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* too long")
    for part in given.only:
        parts[part](partial(load, given.data, split=given.split))
