"""The command evaluate."""

import json
from argparse import Namespace
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from kpt import PromptClassifier
from kpt.caching import cache_folder, caching
from kpt.classify.fitted import Result
from kpt.classify.labels import as_label_sets, draw_shots, positions_of
from kpt.classify.metrics import Scores, measure
from kpt.cli.console import print_columns, progress_bar
from kpt.cli.report import reporting
from kpt.cli.texts import Texts, open_input
from kpt.cli.training import describe, fields_of, load_classifier, make_classifier, read_train
from kpt.errors import InputError

Labelled = tuple[list[list[str]], list[Any]]


def evaluate(given: Namespace) -> None:
    if given.classifier and (given.shots or given.train or given.classes or given.classes_file):
        raise InputError(
            "A saved classifier is scored as it is; drop --classifier, or the classes and shots."
        )
    with open_input(given, given.file, "label") as table:
        saved = load_classifier(given) if given.classifier else None
        fields = saved.template_.fields if saved else fields_of(given)
        texts = Texts(given, table, fields, given.label_column or "label")
        test = texts.labelled(saved.multi_label if saved else given.multi_label)
    if not test[0]:
        raise InputError(f"{table.name} has no labels to score against; fill in its label column.")
    train = read_train(given) if given.train else None
    classifier = saved or make_classifier(given, test[1] + (train[1] if train else []))
    truth = as_label_sets(test[1], classifier.multi_label)
    positions_of({label for own in truth for label in own or []}, classifier.classes_.tolist())
    runs: list[Scores] = []
    with (
        reporting(given, classifier) as report,
        # Every draw reads the same texts.
        TemporaryDirectory() as scratch,
        caching(cache_folder() or scratch),
        progress_bar(given, len(test[0])) as progress,
    ):
        classifier.set_params(progress=progress)
        for (own, labels), results in _runs(given, classifier, train, test):
            if not runs:
                report(own, results, labels)
            runs.append(measure(results, as_label_sets(labels, classifier.multi_label)))
    describe(given, classifier)
    (_print_json if given.json else _print)(runs, classifier.multi_label)


def _runs(
    given: Namespace, classifier: PromptClassifier, train: Labelled | None, test: Labelled
) -> Iterator[tuple[Labelled, list[Result]]]:
    """The labels of the scored texts never reach `fit`."""
    for seed in range(given.seed, given.seed + (given.seeds if given.shots else 1)):
        shots, scored = train or ([], []), test
        if given.shots:
            drawn = draw_shots((train or test)[1], given.shots, seed)
            shots = _take(train or test, drawn)
            scored = test if train else _take(test, sorted(set(range(len(test[0]))) - set(drawn)))
        if not scored[0]:
            raise InputError("The shots leave no text to score; lower --shots, or give --train.")
        if not given.classifier:
            classifier.set_params(random_state=seed).fit(*shots, unlabeled=scored[0])
        yield scored, classifier.classify(scored[0])


def _take(labelled: Labelled, positions: list[int]) -> Labelled:
    return [labelled[0][i] for i in positions], [labelled[1][i] for i in positions]


def _summary(runs: list[Scores]) -> dict[str, Any]:
    def mean(name: str) -> Any:
        return np.mean([getattr(run, name) for run in runs], axis=0).tolist()

    columns = {name: mean(name) for name in ("precision", "recall", "f1", "support")}
    summary: dict[str, Any] = {"runs": len(runs)}
    for name in ("accuracy", "macro_f1"):
        deviation = np.std([getattr(run, name) for run in runs], ddof=1) if runs[1:] else None
        summary |= {name: mean(name), f"{name}_std": deviation}
    summary["per_class"] = {
        label: {name: values[i] for name, values in columns.items()}
        for i, label in enumerate(runs[0].classes)
    }
    return summary


def _print_json(runs: list[Scores], multi_label: bool) -> None:
    confusion = None if multi_label else sum(run.confusion for run in runs).tolist()  # type: ignore[union-attr]
    print(json.dumps({**_summary(runs), "confusion": confusion}, ensure_ascii=False))


def _print(runs: list[Scores], multi_label: bool) -> None:
    summary = _summary(runs)
    for title, name in [("Accuracy", "accuracy"), ("Macro-F1", "macro_f1")]:
        spread = f" ± {summary[f'{name}_std']:.3f} over {len(runs)} draws" if runs[1:] else ""
        print(f"{title}: {summary[name]:.3f}{spread}")
    print()
    rows = [
        [
            label,
            *(f"{own[name]:.3f}" for name in ("precision", "recall", "f1")),
            f"{own['support']:.0f}",
        ]
        for label, own in summary["per_class"].items()
    ]
    print_columns([["class", "precision", "recall", "F1", "texts"], *rows])
    if not multi_label:
        print("\nTrue classes in rows and predictions in columns, over all draws:")
        classes, confusion = runs[0].classes, np.sum([run.confusion for run in runs], axis=0)
        rows = [[f"{i + 1} {label}", *confusion[i]] for i, label in enumerate(classes)]
        print_columns([["", *range(1, len(classes) + 1), "none"], *rows])
