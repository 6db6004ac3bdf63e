"""What people would use in place of kpt."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import pipeline

from kpt.knowledge.names import readable
from kpt.models import SentenceEncoder, load
from kpt.models.hardware import DTYPES, choose_device, choose_precision

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"


def embed(model: str, texts: Sequence[str]) -> np.ndarray:
    return load(SentenceEncoder, model).embed([" ".join(text.split()) for text in texts]).numpy()


def by_similarity(texts: Sequence[str], classes: Sequence[str]) -> list[str]:
    cosines = embed(MINILM, texts) @ embed(MINILM, [readable(name) for name in classes]).T
    return [classes[index] for index in cosines.argmax(axis=1)]


def by_regression(shots: Sequence[str], labels: Sequence[str], texts: Sequence[str]) -> Any:
    # Vectors of length 1 need far less shrinkage than scikit-learn's default.
    head = LogisticRegression(C=100, max_iter=1000).fit(embed(MPNET, shots), labels)
    return head.predict(embed(MPNET, texts))


def by_entailment(
    texts: Sequence[str], classes: Sequence[str], multi_label: bool = False
) -> list[Any]:
    """The transformers zero-shot pipeline, on about as much of each text as fits in 256 tokens."""
    names = {readable(name): name for name in classes}
    starts = [" ".join(text.split()[:190]) for text in texts]
    answers = _entailment()(starts, list(names), multi_label=multi_label, batch_size=len(names))
    if not multi_label:
        return [names[each["labels"][0]] for each in answers]
    return [
        [
            names[name]
            for name, score in zip(each["labels"], each["scores"], strict=True)
            if score > 0.5
        ]
        for each in answers
    ]


@cache
def _entailment() -> Any:
    dtype: torch.dtype = DTYPES[choose_precision("auto", choose_device(None))]
    return pipeline("zero-shot-classification", "facebook/bart-large-mnli", dtype=dtype)
