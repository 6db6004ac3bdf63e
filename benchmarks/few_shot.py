"""Few-shot accuracy. Shots come from the train files; the test texts are given unlabelled."""

import json
import subprocess
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.data import CORE, Set, load, parser
from benchmarks.paper import TEMPLATES, authors_words
from benchmarks.scoring import accuracy, print_table, spread
from kpt import FineTuning, PromptClassifier, draw_shots

SHOTS = (1, 8, 16, 64)


def draws(given: Namespace, name: str, shots: int) -> Iterator[Set]:
    train = load(given.data, name, split="train")
    return (train.take(draw_shots(train.labels, shots, seed)) for seed in range(given.seeds))


def curve(given: Namespace) -> None:
    def cell(name: str, test: Set, shots: int) -> np.ndarray:
        scores = []
        for texts, labels, classes in draws(given, name, shots):
            both = (
                PromptClassifier(classes)
                .fit(texts, labels, unlabeled=test.texts)
                .predict(test.texts)
            )
            alone = PromptClassifier(classes).fit(texts, labels).predict(test.texts)
            regression = peers.by_regression(texts, labels, test.texts)
            scores.append([accuracy(each, test.labels) for each in (both, alone, regression)])
        return np.mean(scores, axis=0)

    def row(name: str) -> list[Any]:
        test = load(given.data, name, CORE.get(name))
        zero = accuracy(PromptClassifier(test.classes).fit_predict(test.texts), test.labels)
        return [name, zero, *np.transpose([cell(name, test, shots) for shots in SHOTS]).flat]

    header = ["Set", "0", *(f"{kind}{k}" for kind in ("", "labels only ", "mpnet ") for k in SHOTS)]
    print_table(header, map(row, CORE), mean=True)
    print_table(header, [row("trec")])


def suggestions(given: Namespace) -> None:
    def row(name: str) -> list[Any]:
        test, pool = load(given.data, name, CORE[name]), load(given.data, name, 1500, "train")

        def score(chosen: list[int]) -> float:
            texts, labels, classes = pool.take(chosen)
            fitted = PromptClassifier(classes).fit(texts, labels, unlabeled=test.texts)
            return accuracy(fitted.predict(test.texts), test.labels)

        start = PromptClassifier(pool.classes).fit(pool.texts)
        seeds = range(given.seeds)
        suggested = [score(start.set_params(random_state=s).suggest(pool.texts, 40)) for s in seeds]
        random = [score(Random(s).sample(range(len(pool.texts)), 40)) for s in seeds]
        return [name, np.mean(suggested), np.mean(random)]

    print_table(["40 labels", "Suggested", "Random"], map(row, CORE), mean=True)


def full(given: Namespace) -> None:
    test = load(given.data, "agnews", 500)
    many, one = authors_words(given.data, "agnews"), authors_words(given.data, "agnews", "manual")
    variants = [(many, FineTuning()), (many, FineTuning(word_rate=0)), (one, FineTuning())]

    def cell(shots: int, words: Any, settings: FineTuning) -> str:
        scores = []
        # As in the paper, as many labels again choose the best epoch.
        for seed, drawn in enumerate(draws(given, "agnews", 2 * shots)):
            half = len(drawn.texts) // 2
            classifier = PromptClassifier(
                None,
                None,
                TEMPLATES["agnews"],
                words,
                method="kpt",
                finetune=settings,
                random_state=seed,
            )
            validation = drawn.texts[half:], drawn.labels[half:]
            classifier.fit(
                drawn.texts[:half], drawn.labels[:half], unlabeled=test.texts, validation=validation
            )
            scores.append(accuracy(classifier.predict(test.texts), test.labels))
        return spread(scores)

    rows = ([shots, *(cell(shots, *each) for each in variants)] for shots in (1, 5, 10, 20))
    print_table(["Labels a class", "Learned word weights", "Equal word weights", "One word"], rows)


def setfit(given: Namespace) -> None:
    if not given.setfit:
        print("\nSetFit is left out: --setfit names the Python of its environment.")
        return

    def row(name: str, shots: int) -> list[Any]:
        test, (texts, labels, classes) = (
            load(given.data, name, CORE[name]),
            next(draws(given, name, shots)),
        )
        start = time.perf_counter()
        classifier = PromptClassifier(classes).fit(texts, labels)
        seconds = time.perf_counter() - start
        script = Path(__file__).with_name("peer_setfit.py")
        job = json.dumps([texts, labels, test.texts])
        printed = subprocess.run(
            [given.setfit, script], input=job, text=True, stdout=subprocess.PIPE, check=True
        ).stdout
        theirs, their_seconds = json.loads(printed.splitlines()[-1])
        return [
            name,
            accuracy(classifier.predict(test.texts), test.labels),
            accuracy(theirs, test.labels),
            seconds,
            their_seconds,
        ]

    # Neither side's time holds the loading of its models.
    PromptClassifier(["warm", "cold"]).fit([])
    for shots in (1, 8):
        header = [f"{shots} a class", "kpt", "SetFit", "kpt `fit`, s", "SetFit `train`, s"]
        print_table(
            header,
            (row(name, shots) for name in ("agnews", "amazon", "emotion", "snips")),
            mean=True,
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (curve, suggestions, full, setfit)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--setfit", metavar="PYTHON", help="time it with no vector cache")
    given = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* too long|The number of unique classes")
    for part in given.only:
        parts[part](given)
