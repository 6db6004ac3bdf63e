"""Learn from two labels a class: on a frozen model, and by the paper's full fine-tuning."""

import csv
from pathlib import Path

from kpt import PromptClassifier, draw_shots

with Path(__file__).with_name("news.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))

drawn = draw_shots([row["label"] for row in rows], shots=2)
shots, shot_labels = ([rows[i][name] for i in drawn] for name in ("text", "label"))
rest = [row for i, row in enumerate(rows) if i not in drawn]
texts, labels = ([row[name] for row in rest] for name in ("text", "label"))

frozen = PromptClassifier().fit(shots, shot_labels, unlabeled=texts)
print(f"Frozen model: {frozen.score(texts, labels):.0%}")

tuned = PromptClassifier(template="A {mask} news : {text}", method="kpt", finetune="full")
tuned.fit(shots, shot_labels, unlabeled=texts)
print(f"Fine-tuned: {tuned.score(texts, labels):.0%}")
