"""The four kinds of demonstration, the two studies, and the speed of probing and comparing."""

import resource
import time
from argparse import Namespace
from collections import Counter
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.data import load, parser, read_records
from benchmarks.scoring import print_table
from kpt import DemoSelector, InputError, models
from kpt.demos.comparison import Comparison
from kpt.demos.pool import Example, Pool
from kpt.demos.retrieval import median_band
from kpt.demos.sets import KINDS
from kpt.models.hardware import DTYPES
from kpt.models.requests import Request, first_line

_NLI = "{premise}\nQuestion: {hypothesis} True, False%s?\nAnswer: {mask}"
LABEL_SETS = {
    "yahoo_titles": ("Question: {text}\nTopic: {mask}", None),
    "snli": (
        _NLI % " or Neither",
        {"entailment": "True", "contradiction": "False", "neutral": "Neither"},
    ),
    "rte": (
        _NLI.replace(", False%s", " or False"),
        {"entailment": "True", "not_entailment": "False"},
    ),
}


def solved(
    given: Namespace, name: str, split: str, count: int | None = None
) -> tuple[list[str], list[Any]]:
    records = read_records(given.data / "qa" / name / f"{split}.jsonl.gz")[:count]
    answers = [
        each.get("answers") or f"{each['rationale']} #### {each['answer']}" for each in records
    ]
    return [each["question"] for each in records], answers


def show(title: str, comparison: Comparison, selector: DemoSelector) -> None:
    rows = (
        [
            name,
            100 * score,
            f"{100 * lead.estimate:+.1f} ({100 * lead.low:+.1f} to {100 * lead.high:+.1f})",
        ]
        for name, (score, lead, _) in comparison.outcomes.items()
    )
    print_table([title, "Score", f"Against {comparison.baseline}"], rows)
    print(f"\nProbed: {selector.counts_}. {comparison.verdict}", flush=True)


def compare(title: str, selector: DemoSelector, questions: Any, answers: Any, sets: int) -> None:
    kinds = []
    for kind in KINDS:
        try:
            selector.demonstrations(kind, sets - 1)
            kinds.append(kind)
        except InputError as error:
            print(f"\n{title}, {kind}: {error}")
    show(
        f"{title}, {sets} sets",
        selector.compare(questions, answers, kinds=kinds, sets=sets),
        selector,
    )


def qa(given: Namespace) -> None:
    for name, split in [("webquestions", "test"), ("ambigqa", "dev")]:
        selector = DemoSelector(given.model, candidates=512).fit(*solved(given, name, "train"))
        compare(name, selector, *solved(given, name, split, 200), sets=4)


def labels(given: Namespace) -> None:
    for name, (template, words) in LABEL_SETS.items():
        train, test = load(given.data, name, split="train"), load(given.data, name, 200)
        words = words or {label: label.split()[0] for label in train.classes}
        # Each class needs its own known and unknown examples.
        candidates = max(120, 40 * len(words))
        selector = DemoSelector(
            given.model, template=template, verbalizer=words, candidates=candidates
        )
        compare(name, selector.fit(train.texts, train.labels), test.texts, test.labels, sets=2)
        print(f"Majority class: {max(Counter(test.labels).values()) / 2:.1f}")


def studies(given: Namespace) -> None:
    selector = DemoSelector(given.model, candidates=1).fit(*solved(given, "ambigqa", "train", 600))
    test = solved(given, "ambigqa", "dev", 100)
    show("ambigqa, one answer", selector.study_single_answers(*test), selector)
    show("ambigqa, answer order", selector.study_orders(*test), selector)


def reasoning(given: Namespace) -> None:
    selector = DemoSelector(given.model, candidates=100).fit(*solved(given, "gsm8k", "train"))
    compare("gsm8k", selector, *solved(given, "gsm8k", "test", 30), sets=1)


def speed(given: Namespace) -> None:
    selector = DemoSelector(given.model, candidates=1).fit(*solved(given, "webquestions", "train"))
    questions = solved(given, "webquestions", "test", 64)[0]
    jobs = {
        "A fixed set": [selector.request(each, "random") for each in questions],
        "Probing": [selector.request(each, "random", retrieve=True) for each in questions],
    }

    def row(name: str, precision: str) -> list[Any]:
        model: Any = models.load(models.LanguageModel, given.model, precision)
        model.generate(jobs[name][:1], 2)
        start = time.perf_counter()
        ours = model.generate(jobs[name], 64)
        seconds = time.perf_counter() - start
        theirs, their_seconds = _batched_generate(given.model, precision, jobs[name])
        same = sum(a == b for a, b in zip(ours, theirs, strict=True))
        return [
            name,
            precision,
            len(ours) / seconds,
            len(ours) / their_seconds,
            their_seconds / seconds,
            f"{same} of {len(ours)}",
        ]

    header = ["Job", "Precision", "kpt, queries/s", "`generate`", "Ratio", "Same answers"]
    print_table(
        header,
        (
            row(*each)
            for each in [("A fixed set", "fp32"), ("A fixed set", "bf16"), ("Probing", "bf16")]
        ),
    )


def retrieval(given: Namespace) -> None:
    """It runs first, since the peak is the whole process's."""
    questions, answers = solved(given, "webquestions", "train")
    pool = [f"{questions[i % len(questions)]} ({i})" for i in range(100_000)]
    vectors = torch.randn(len(pool), 384)
    start = time.perf_counter()
    # Random vectors of MiniLM's width stand in for the encoder, whose cost is linear.
    found = Pool([Example({"question": each}, answers[0]) for each in pool], lambda _: vectors)
    found.neighbours(median_band(found.vectors, 1000), 5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print_table(
        ["Examples", "Seconds", "Peak memory, GB"], [[len(pool), time.perf_counter() - start, peak]]
    )


def _batched_generate(
    name: str, precision: str, requests: list[Request]
) -> tuple[list[str], float]:
    """Whole prompts in batches of 16, each of which stops once all its lines have ended."""
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[precision])
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    stops = [tokenizer.eos_token_id, *(token for token, text in enumerate(texts) if "\n" in text)]
    start, lines = time.perf_counter(), []
    for first in range(0, len(requests), 16):
        batch = tokenizer(
            [each.text() for each in requests[first : first + 16]],
            padding=True,
            return_tensors="pt",
        )
        with torch.inference_mode():
            ids = model.generate(
                **batch,
                max_new_tokens=64,
                do_sample=False,
                eos_token_id=stops,
                pad_token_id=stops[0],
            )
        lines += tokenizer.batch_decode(
            ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True
        )
    return [first_line(line) for line in lines], time.perf_counter() - start


if __name__ == "__main__":
    parts = {each.__name__: each for each in (retrieval, qa, labels, studies, reasoning, speed)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M")
    given = arguments.parse_args()
    for part in given.only:
        parts[part](given)
