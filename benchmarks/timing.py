"""Seconds and peak memory of each feature, each in a process of its own. It needs a quiet machine."""

import csv
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

from benchmarks.data import load, many_classes, parser
from benchmarks.scoring import print_table

EXAMPLES = Path(__file__).parents[1] / "examples"
IN_PYTHON = """
import csv, json, sys, time, warnings
from kpt import PromptClassifier
warnings.simplefilter("ignore")
texts = [row["text"] for row in csv.DictReader(open(sys.argv[1], encoding="utf-8"))]
classifier, seconds = PromptClassifier(sys.argv[2].split(",")), []
steps = [classifier.fit_predict, lambda own: classifier.explain(own[0]), classifier.suggest]
for step in steps + [classifier.distill] * (len(texts) > 1000):
    start = time.perf_counter()
    step(texts)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""


def measure(*arguments: Any) -> tuple[float, int, bytes]:
    """Seconds, megabytes at the peak, and what was printed."""
    start = time.perf_counter()
    # Through a small process, because a child's peak counts from the size of its parent.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, *map(str, arguments)]
    printed, _, kilobytes = subprocess.check_output(command).rstrip().rpartition(b"\n")
    return time.perf_counter() - start, int(kilobytes) // 1024, printed


def kpt(*arguments: Any) -> list[Any]:
    return list(measure("-m", "kpt", *arguments, "--quiet")[:2])


def write(path: Path, rows: Iterable[Any], header: Iterable[str] = ("text",)) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def classifying(data: Path, scratch: Path) -> None:
    short, long = (load(data, name, None, "train").texts for name in ("sms_spam", "imdb"))
    short += load(data, "trec", None, "train").texts
    inputs = {"1": short[:1], "100": short[:100], "5,000": short[:5000], "300 long": long[:300]}

    def rows() -> Iterator[list[Any]]:
        for count in (2, 150):
            classes = ",".join(many_classes(data, count))
            for size, texts in inputs.items():
                path = write(scratch / "texts.csv", zip(texts))
                _, memory, printed = measure("-c", IN_PYTHON, path, classes)
                steps = [*json.loads(printed), None][:4]
                yield [
                    size,
                    count,
                    *steps,
                    memory,
                    *kpt("classify", path, "--classes", classes, "-o", scratch / "out.csv"),
                ]

    python = ["`fit_predict`", "`explain`", "`suggest`", "`distill`", "MB"]
    print_table(["Texts", "Classes", *python, "`kpt classify`", "MB"], rows())


def commands(data: Path, scratch: Path) -> None:
    texts, labels, _ = load(data, "trec", 100, "train")
    path, saved = (
        write(scratch / "texts.csv", zip(texts, labels, strict=True), ["text", "label"]),
        scratch / "saved",
    )
    orders, tracker = EXAMPLES / "pizza.jsonl", scratch / "tracker"
    cases = {
        "`fit`, 100 labels": ["fit", path, "--label-column", "label", "-o", saved],
        "`predict --report`, 100 texts": [
            "predict",
            saved,
            path,
            "--report",
            scratch / "report.html",
        ],
        "`evaluate --shots 2`, 100 texts": ["evaluate", path, "--shots", 2],
        "`words`, 2 classes": ["words", "sports", "business"],
        "`export`": ["export", saved, "-o", scratch / "saved.onnx"],
        "`demos`, 100 examples": ["demos", path, "--kind", "random", "--cache", scratch],
        "`dialogue fit`, 16 dialogues": [
            "dialogue",
            "fit",
            orders,
            "--schema",
            EXAMPLES / "pizza.yaml",
            "-o",
            tracker,
        ],
        "`dialogue predict`, 16 dialogues": ["dialogue", "predict", tracker, orders],
    }
    print_table(["Command", "Seconds", "MB"], ([name, *kpt(*own)] for name, own in cases.items()))


def growth(data: Path, scratch: Path) -> None:
    """With a tiny random model, so that everything but the model shows."""
    name, tiny = "FacebookAI/roberta-base", scratch / "tiny"
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(AutoConfig.from_pretrained(name, **sizes)).save_pretrained(
        tiny
    )
    AutoTokenizer.from_pretrained(name).save_pretrained(tiny)
    texts = load(data, "trec", None, "train").texts
    options = [
        "--classes",
        "people,places",
        "--model",
        tiny,
        "--encoders",
        "-o",
        scratch / "out.csv",
    ]

    def row(count: int) -> list[Any]:
        rows = ([f"{text} {number}"] for number, text in enumerate(islice(cycle(texts), count)))
        return [f"{count:,}", *kpt("classify", write(scratch / "rows.csv", rows), *options)]

    print_table(["Rows", "Seconds", "MB"], map(row, [10**4, 10**5, 10**6]))


def main() -> None:
    parts = {each.__name__: each for each in (classifying, commands, growth)}
    given = parser(__doc__, parts).parse_args()
    os.environ.pop("KPT_VECTOR_CACHE", None)
    for part in given.only:
        with TemporaryDirectory() as scratch:
            parts[part](given.data, Path(scratch))


if __name__ == "__main__":
    main()
