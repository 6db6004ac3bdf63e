"""The command evaluate."""

import json
from argparse import Namespace
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from kpt import PromptClassifier
from kpt.caching import cache_folder, caching
from kpt.classify.labels import as_label_sets, draw_shots
from kpt.classify.metrics import Scores, Tally
from kpt.cli.console import print_columns, progress_bar
from kpt.cli.report import Add, reporting
from kpt.cli.resuming import remembering
from kpt.cli.texts import Texts, open_input
from kpt.cli.training import describe, fields_of, load_classifier, make_classifier, read_train
from kpt.errors import InputError
from kpt.labels import distinct_labels, positions_of
from kpt.store import open_store
from kpt.tables.table import in_chunks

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
        multi_label = saved.multi_label if saved else given.multi_label
        count, spellings = 0, dict[str, Any]()
        for _, label in texts.pairs(multi_label):
            count += 1
            spellings[repr(label)] = label
        if not count:
            raise InputError(
                f"{table.name} has no labels to score against; fill in its label column."
            )
        train, labels = read_train(given) if given.train else None, list(spellings.values())
        classifier = saved or make_classifier(given, labels + (train[1] if train else []))
        positions_of(
            distinct_labels(as_label_sets(labels, multi_label)), classifier.classes_.tolist()
        )
        with (
            reporting(given, classifier) as report,
            # Every draw reads the same texts.
            TemporaryDirectory() as scratch,
            caching(cache_folder() or (given.shots and scratch)),
            progress_bar(given, count) as progress,
        ):
            classifier.set_params(progress=progress)
            seeds = range(given.seed, given.seed + (given.seeds if given.shots else 1))
            runs = [
                _run(
                    given,
                    classifier.set_params(random_state=seed),
                    texts,
                    train,
                    None if place else report,
                )
                for place, seed in enumerate(seeds)
            ]
    describe(given, classifier)
    (_print_json if given.json else _print)(runs, multi_label)


def _run(
    given: Namespace,
    classifier: PromptClassifier,
    texts: Texts,
    train: Labelled | None,
    report: Add | None,
) -> Scores:
    """The labels of the scored texts never reach `fit`."""
    multi_label, shots, held = classifier.multi_label, train or ([], []), set[int]()
    if given.shots:
        pool = train or texts.labelled(multi_label)
        drawn = draw_shots(pool[1], given.shots, classifier.seed)
        shots = [pool[0][i] for i in drawn], [pool[1][i] for i in drawn]
        held = set() if train else set(drawn)
        if len(held) == len(pool[0]):
            raise InputError("The shots leave no text to score; lower --shots, or give --train.")

    def scored() -> Iterator[tuple[list[str], Any]]:
        return (pair for place, pair in enumerate(texts.pairs(multi_label)) if place not in held)

    if not given.classifier:
        classifier.fit(*shots, unlabeled=(text for text, _ in scored()))
    tally = Tally(classifier.classes_.tolist())
    with TemporaryDirectory() as scratch, open_store(scratch, "results") as store:
        label = remembering(classifier, store, all_probabilities=True)
        for chunk in in_chunks(scored()):
            own, labels = zip(*chunk, strict=True)
            results = label(own)
            tally.add(results, as_label_sets(labels, multi_label))
            if report:
                report(own, results, labels)
    return tally.scores()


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
