"""Texts a second, side by side in one run. It needs a quiet machine and no vector cache."""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, pipeline
from transformers.utils import cached_file

from benchmarks.data import load, many_classes, parser
from benchmarks.paper import TEMPLATES, authors_words
from benchmarks.scoring import print_table
from kpt import PromptClassifier
from kpt.models.hardware import DTYPES
from kpt.models.kernels import fastest_linear

MODEL, SLOW_TEXTS, FAST_TEXTS = "FacebookAI/roberta-base", 300, 20_000
LOADING = """
import sys
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer
for kind, name in zip([AutoModelForMaskedLM, AutoModel, AutoModel], sys.argv[1:]):
    kind.from_pretrained(name), AutoTokenizer.from_pretrained(name)
"""


def seconds(run: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - start


def rate(run: Callable[[Any], object], texts: Sequence[str]) -> float:
    return len(texts) / seconds(run, texts)


def careful_transformers(template: str, precision: str) -> Callable[[list[str]], None]:
    """Sorted by length, in small batches, with no head."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL, dtype=DTYPES[precision], add_pooling_layer=False)

    @torch.inference_mode()
    def run(texts: list[str]) -> None:
        prompts = [template.format(mask=tokenizer.mask_token, text=text) for text in texts]
        ordered = sorted(tokenizer(prompts, truncation=True, max_length=256)["input_ids"], key=len)
        for start in range(0, len(ordered), 16):
            model(**tokenizer.pad({"input_ids": ordered[start : start + 16]}, return_tensors="pt"))

    run(["warm"])
    return run


def openprompt(python: str, words: dict[str, list[str]], texts: list[str]) -> float:
    job = {
        "model": str(Path(cached_file(MODEL, "config.json")).parent),
        "words": words,
        "texts": texts,
    }
    script = Path(__file__).with_name("peer_openprompt.py")
    printed = subprocess.run(
        [python, script], input=json.dumps(job), text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    found = json.loads(printed.splitlines()[-1])
    print(f"Inside PromptForClassification, our verbalizer gave {found['agree']} of its 30 labels.")
    return len(texts) / found["seconds"]


@torch.inference_mode()
def ceiling(classifier: PromptClassifier, texts: list[str]) -> float:
    """Texts a second, if the layers' matrix products at their best rate were all the work."""
    reader = classifier.fitted_.reader
    model, config = reader.model, reader.model.module.config
    inputs = torch.randn(2048, config.hidden_size).to(model.dtype)
    weight = torch.randn(config.intermediate_size, config.hidden_size).to(model.dtype)
    product = fastest_linear(weight, weight[:, 0].clone())
    products_a_second = (
        len(inputs) * weight.numel() / min(seconds(product, inputs) for _ in range(50))
    )
    tokens = np.mean([len(row.prompts[0].ids) for row in model.encode(reader.template, texts)])
    weights = sum(each.numel() for each in model.module.base_model.encoder.parameters())
    return float(products_a_second / (tokens * weights))


def by_the_paper(given: Any, name: str, precision: str = "auto") -> PromptClassifier:
    """Fitted on other texts than those that are timed, which would not be read again."""
    words, support = authors_words(given.data, name), load(given.data, name, 40, "train").texts
    return PromptClassifier(
        None, MODEL, TEMPLATES[name], words, method="kpt", precision=precision
    ).fit(support)


def routes(given: Any) -> None:
    rates: dict[str, dict[str, float]] = {"agnews": {}, "imdb": {}}
    for name, count in [("agnews", 1000), ("imdb", 200)]:
        texts, own, labels = load(given.data, name, count).texts, rates[name], {}
        if given.openprompt and name == "agnews":
            own["OpenPrompt"] = openprompt(
                given.openprompt, authors_words(given.data, name), texts[:SLOW_TEXTS]
            )
        for precision, some in [("fp32", texts[: int(0.3 * count)]), ("bf16", texts)]:
            own[f"Careful transformers, {precision}"] = rate(
                careful_transformers(TEMPLATES[name], precision), some
            )
        for precision in ("fp32", "auto", "int8"):
            classifier, start = by_the_paper(given, name, precision), time.perf_counter()
            labels[precision] = classifier.predict(texts)
            own[f'`predict`, `method="kpt"`, {precision}'] = count / (time.perf_counter() - start)
            kept = np.mean(labels[precision] == labels["fp32"])
            print(f"{name}: {precision} keeps {kept:.1%} of fp32's labels.")
        own["The matrix-product ceiling, auto"] = ceiling(by_the_paper(given, name), texts)
    news, (texts, _, classes) = rates["agnews"], load(given.data, "agnews", 2000)
    PromptClassifier(["warm", "cold"]).fit([])
    classifier = PromptClassifier(classes)
    news["`fit_predict`, defaults"] = rate(classifier.fit_predict, texts)
    print(classifier.distill(texts).distillation_)
    others = [
        *load(given.data, "agnews", None).texts[2000:],
        *load(given.data, "agnews", None, "train").texts,
    ]
    # The set is smaller than that; a number makes each repeat a text of its own.
    many = [f"{others[i % len(others)]} {i // len(others) or ''}" for i in range(FAST_TEXTS)]
    news["`predict` after `distill`"] = rate(classifier.predict, many)
    slowest = next(iter(news))
    print_table(
        ["Texts a second", "agnews", f"Times {slowest}", "imdb"],
        (
            [route, own, own / news[slowest], rates["imdb"].get(route)]
            for route, own in news.items()
        ),
    )


def class_count(given: Any) -> None:
    texts, classes = load(given.data, "agnews", 450).texts, many_classes(given.data, 150)
    few, many = (PromptClassifier(classes[:count]).fit([]) for count in (2, 150))
    times = [[seconds(each.predict, texts[start::3]) for each in (few, many)] for start in range(3)]
    print(f"\n150 classes take {median(own[1] / own[0] for own in times):.2f} times as long as 2.")


def one_text(given: Any) -> None:
    classifier, texts = by_the_paper(given, "agnews"), load(given.data, "agnews", 40).texts
    ours = median(seconds(classifier.predict, [text]) for text in texts)
    print(f"\nOne text, warm: {1000 * ours:.1f} ms.")
    for precision in ("fp32", "bf16"):
        fill = pipeline("fill-mask", MODEL, dtype=DTYPES[precision])
        theirs = median(
            seconds(fill, TEMPLATES["agnews"].format(mask="<mask>", text=text)) for text in texts
        )
        print(f"The fill-mask pipeline in {precision} takes {theirs / ours:.1f} times as long.")


def start_up(given: Any) -> None:
    def process(*arguments: Any) -> float:
        return seconds(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
        )

    classifier = PromptClassifier(["sports", "business"]).fit([])
    with TemporaryDirectory() as scratch:
        classifier.save(scratch)
        Path(scratch, "one.txt").write_text("A late goal decided the final.\n")
        commands = [
            ["-m", "kpt", "predict", scratch, Path(scratch, "one.txt")],
            ["-c", LOADING, *classifier.models_],
        ]
        ours, theirs = np.median([[process(*each) for each in commands] for _ in range(3)], axis=0)
    print(
        f"\n`kpt predict` on one text takes {ours:.1f} s, {ours / theirs:.2f} times loading its models."
    )
    print(f"`kpt --help` takes {process('-m', 'kpt', '--help'):.2f} s.")


def main() -> None:
    parts = {each.__name__: each for each in (routes, class_count, one_text, start_up)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--openprompt", metavar="PYTHON", help="the Python of its environment")
    given = arguments.parse_args()
    os.environ.pop("KPT_VECTOR_CACHE", None)
    warnings.filterwarnings("ignore", ".* too long")
    for part in given.only:
        parts[part](given)


if __name__ == "__main__":
    main()
