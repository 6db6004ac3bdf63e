"""The benchmark sets: from a folder, or the paper's five through `datasets`."""

import gzip
import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple

# How many test texts of each set are scored.
CORE = {
    "agnews": 2000, "amazon": 800, "banking77": 2000, "bbc": 600, "dbpedia": 2000, "emotion": 1500,
    "snippets": 1500, "snips": 697, "sst2": 1000, "stackoverflow": 1500, "yahoo_titles": 2000,
}  # fmt: skip

# The hub name, the text columns, the label column, and class names where the hub's differ.
_SENTIMENT = ["negative", "positive"]
_HUB = {
    "agnews": (
        "fancyzhx/ag_news",
        ["text"],
        "label",
        ["world politics", "sports", "business", "science and technology"],
    ),
    "amazon": ("fancyzhx/amazon_polarity", ["title", "content"], "label", _SENTIMENT),
    "dbpedia": ("fancyzhx/dbpedia_14", ["title", "content"], "label", None),
    "imdb": ("stanfordnlp/imdb", ["text"], "label", _SENTIMENT),
    "yahoo": (
        "community-datasets/yahoo_answers_topics",
        ["question_title", "question_content", "best_answer"],
        "topic",
        None,
    ),
    "yahoo_titles": ("community-datasets/yahoo_answers_topics", ["question_title"], "topic", None),
}


class Set(NamedTuple):
    texts: list[Any]
    labels: list[Any]
    classes: list[str]

    def take(self, positions: Any) -> "Set":
        return Set(
            [self.texts[i] for i in positions], [self.labels[i] for i in positions], self.classes
        )


def parser(description: str | None, parts: Any = ()) -> ArgumentParser:
    made = ArgumentParser(description=description)
    made.add_argument("--data", type=Path, help="a folder laid out as docs/benchmarks.md describes")
    if parts:
        made.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    return made


def read_records(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def load(folder: Path | None, name: str, count: int | None = None, split: str = "test") -> Set:
    if folder is None:
        return _from_hub(name, count, split)
    records = read_records(folder / "classification" / name / f"{split}.jsonl.gz")
    labels = [each.pop("labels") if "labels" in each else each.pop("label") for each in records]
    classes = {label for own in labels for label in (own if isinstance(own, list) else [own])}
    return Set(
        [each.get("text", each) for each in records[:count]], labels[:count], sorted(classes)
    )


def _from_hub(name: str, count: int | None, split: str) -> Set:
    from datasets import load_dataset

    if name not in _HUB:
        raise SystemExit(f"Without --data, only {', '.join(_HUB)} can be loaded, and not {name}.")
    path, columns, label, names = _HUB[name]
    rows = load_dataset(path, split=split).shuffle(seed=0)
    names = names or rows.features[label].names
    rows = rows.select(range(min(count or 5000, len(rows))))
    texts = [" ".join(row[column] for column in columns) for row in rows]
    return Set(texts, [names[number] for number in rows[label]], sorted(names))


def many_classes(folder: Path | None, count: int) -> list[str]:
    """Real class names, gathered from several sets."""
    sets = [
        "dbpedia",
        "banking77",
        "stackoverflow",
        "yahoo",
        "snips",
        "snippets",
        "goemotions",
        "trec",
        "bbc",
        "agnews",
    ]
    names = {name.lower(): name for each in sets for name in load(folder, each, 1).classes}
    return list(names.values())[:count]
