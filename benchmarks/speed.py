"""Texts a second, side by side in one run. It needs a quiet machine and no vector cache."""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

from benchmarks.data import load, parser
from benchmarks.paper import TEMPLATES, authors_words
from benchmarks.scoring import print_table
from kpt import PromptClassifier
from kpt.models.hardware import DTYPES

MODEL, TEMPLATE, SLOW_TEXTS = "FacebookAI/roberta-base", TEMPLATES["agnews"], 300


def rate(run: Callable[[list[str]], object], texts: list[str]) -> float:
    start = time.perf_counter()
    run(texts)
    return len(texts) / (time.perf_counter() - start)


def careful_transformers(precision: str) -> Callable[[list[str]], None]:
    """Sorted by length, in small batches, with no head."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL, dtype=DTYPES[precision], add_pooling_layer=False)

    @torch.inference_mode()
    def run(texts: list[str]) -> None:
        prompts = [TEMPLATE.format(mask=tokenizer.mask_token, text=text) for text in texts]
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


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--openprompt", metavar="PYTHON", help="the Python of its environment")
    given = arguments.parse_args()
    os.environ.pop("KPT_VECTOR_CACHE", None)
    warnings.filterwarnings("ignore", ".* too long")
    everything, _, classes = load(given.data, "agnews", 2200)
    # Texts that `fit` has seen would not be read again.
    texts, support = everything[:2000], everything[2000:]
    words, rates, labels = authors_words(given.data, "agnews"), {}, {}
    if given.openprompt:
        rates["OpenPrompt"] = openprompt(given.openprompt, words, texts[:SLOW_TEXTS])
    for precision in DTYPES:
        rates[f"Careful transformers, {precision}"] = rate(
            careful_transformers(precision), texts[:SLOW_TEXTS]
        )
    for precision in ("fp32", "auto"):
        classifier = PromptClassifier(
            None, MODEL, TEMPLATE, words, method="kpt", precision=precision
        ).fit(support)
        start = time.perf_counter()
        labels[precision] = classifier.predict(texts[:1000])
        rates[f'`predict`, `method="kpt"`, {precision}'] = 1000 / (time.perf_counter() - start)
    PromptClassifier(["warm", "cold"]).fit([])
    rates["`fit_predict`, defaults"] = rate(PromptClassifier(classes).fit_predict, texts)
    slowest = next(iter(rates))
    print_table(
        ["Route", "Texts a second", f"Times {slowest}"],
        ([name, own, own / rates[slowest]] for name, own in rates.items()),
    )
    print(
        f"\nDefault precision keeps {np.mean(labels['auto'] == labels['fp32']):.1%} of fp32's labels."
    )
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kpt", "--help"], capture_output=True, check=True)
    print(f"`kpt --help` takes {time.perf_counter() - start:.2f} s.")


if __name__ == "__main__":
    main()
