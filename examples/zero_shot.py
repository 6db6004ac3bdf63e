"""Label texts from class names alone, and see which words decided."""

import csv
from pathlib import Path

from kpt import PromptClassifier

with Path(__file__).with_name("news.csv").open(encoding="utf-8") as file:
    texts = [row["text"] for row in csv.DictReader(file)]

classifier = PromptClassifier(["world politics", "sports", "business", "science and technology"])
for text, label in zip(texts, classifier.fit_predict(texts), strict=True):
    print(f"{label:24}{text}")
print(classifier.explain(texts[0]))
