"""The commands classify, fit and predict."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kpt.cli.console import progress_bar, say, warn
from kpt.cli.report import reporting
from kpt.cli.texts import Texts, open_input
from kpt.cli.training import load_classifier, prepare
from kpt.tables import writing

if TYPE_CHECKING:
    from kpt import PromptClassifier
    from kpt.classify.fitted import Result
    from kpt.models.encoder import Progress

_FLAGS = ("cut", "unreadable", "empty", "abstained")


def classify(given: Namespace) -> None:
    with open_input(given, given.file) as table:
        job = prepare(given, table)
        _label(given, job.classifier, job.texts, lambda progress: job.fit(given, progress))


def fit(given: Namespace) -> None:
    with open_input(given, given.file) as table:
        job = prepare(given, table)

        from kpt.classify.estimator import MOST_UNLABELLED
        from kpt.folders import check_savable

        check_savable(given.output)
        with progress_bar(
            given, min(job.texts.count, MOST_UNLABELLED + len(job.shots))
        ) as progress:
            job.fit(given, progress).save(given.output, given.include_models)
    say(given, f"Saved {given.output}")


def predict(given: Namespace) -> None:
    with open_input(given, given.file) as table:
        classifier = load_classifier(given)
        texts = Texts(given, table, classifier.template_.fields)
        _label(given, classifier, texts, lambda progress: classifier.set_params(progress=progress))


def _label(
    given: Namespace,
    classifier: PromptClassifier,
    texts: Texts,
    start: Callable[[Progress], object],
) -> None:
    """`start` does the slow preparation, once the output is known to be writable."""
    from kpt.classify.estimator import notes

    classes = classifier.classes_.tolist()
    shown = classes if given.probabilities else []
    added = {"prediction": classes[:1] if classifier.multi_label else classes[0], "confidence": 1.0}
    added |= {f"p({label})": 1.0 for label in shown}
    shares: Counter[Any] = Counter()
    flags: Counter[str] = Counter()
    with (
        reporting(given, classifier) as report,
        writing(texts.table, given.output, added) as write,
        progress_bar(given, texts.count) as progress,
    ):
        start(progress)
        for chunk in texts.table.chunks():
            own = [texts.of(row) for row in chunk.rows]
            results = classifier.classify(own)
            write(chunk, [_cells(result, shown) for result in results])
            report(
                own, results, [texts.label_of(row, classifier.multi_label) for row in chunk.rows]
            )
            for result in results:
                shares.update(result.labels)
                flags.update(name for name in _FLAGS if getattr(result, name))
    counts = [f"{label} {count:,}" for label, count in shares.most_common(8)]
    counts += ["…"] if len(shares) > 8 else []
    counts += [f"({name} {flags[name]:,})" for name in ("empty", "abstained") if flags[name]]
    say(given, f"Labelled {texts.count:,} rows: {', '.join(counts)}")
    for note in notes(flags["cut"], flags["unreadable"]):
        warn(note)


def _cells(result: Result, shown: list[Any]) -> list[Any]:
    numbers = [result.confidence, *(result.probabilities[label] for label in shown)]
    was_read = not (result.empty or result.unreadable)
    return [result.label, *(round(n, 4) if was_read and n is not None else None for n in numbers)]
