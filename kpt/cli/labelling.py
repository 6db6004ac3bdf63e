"""The commands classify, fit, predict and export."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kpt.caching import cache_folder, caching
from kpt.cli.console import progress_bar, say, warn
from kpt.cli.report import reporting
from kpt.cli.resuming import remembering, workspace
from kpt.cli.texts import Texts, open_input
from kpt.cli.training import load_classifier, prepare
from kpt.store import open_store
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
            classifier = job.fit(given, progress)
            if given.fast:
                _distill(given, classifier, job.texts)
            classifier.save(given.output, given.include_models)
    say(given, f"Saved {given.output}")


def predict(given: Namespace) -> None:
    with open_input(given, given.file) as table:
        classifier = load_classifier(given)
        texts = Texts(given, table, classifier.template_.fields)
        _label(given, classifier, texts, lambda progress: classifier.set_params(progress=progress))


def export(given: Namespace) -> None:
    from kpt import PromptClassifier

    PromptClassifier.load(given.classifier, precision="fp32", device="cpu").export_onnx(
        given.output, given.student
    )
    say(given, f"Wrote {given.output}, and checked it against torch")


def _distill(given: Namespace, classifier: PromptClassifier, texts: Texts) -> None:
    from kpt.classify.student import TooFewTexts

    try:
        say(given, str(classifier.distill(texts).distillation_))
    except TooFewTexts:
        say(given, "There are too few different texts for a student; the full model labels all.")


def _label(
    given: Namespace,
    classifier: PromptClassifier,
    texts: Texts,
    start: Callable[[Progress], object],
) -> None:
    """`start` does the slow preparation, once the output is known to be writable."""
    from kpt.classify.estimator import MOST_UNLABELLED, notes

    classes = classifier.classes_.tolist()
    shown = classes if given.probabilities else []
    added = {"prediction": classes[:1] if classifier.multi_label else classes[0], "confidence": 1.0}
    added |= {f"p({label})": 1.0 for label in shown}
    shares: Counter[Any] = Counter()
    flags: Counter[str] = Counter()
    with (
        workspace(given, texts.count) as folder,
        reporting(given, classifier) as report,
        writing(texts.table, given.output, added) as write,
        progress_bar(given, texts.count) as progress,
    ):
        # A job that continues fits again, but from the vectors that it has already computed.
        with caching(cache_folder() or (given.output and folder)):
            start(progress)
            # A student learns from the full model's labels, so a smaller file has nothing to gain.
            is_large = texts.count > MOST_UNLABELLED
            if given.fast and is_large and not classifier.fitted_.student:
                _distill(given, classifier, texts)
        with open_store(folder, "results") as store:
            label = remembering(classifier, store, given.probabilities)
            for chunk in texts.table.chunks():
                own = [texts.of(row) for row in chunk.rows]
                results = label(own)
                write(chunk, [_cells(result, shown) for result in results])
                report(
                    own,
                    results,
                    [texts.label_of(row, classifier.multi_label) for row in chunk.rows],
                )
                shares.update(each for result in results for each in result.labels)
                flags.update(name for result in results for name in _FLAGS if getattr(result, name))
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
