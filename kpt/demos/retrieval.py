"""Find similar examples, with no matrix of all pairs."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_SCORES_AT_ONCE = 20_000_000


def question_key(text: str) -> str:
    """Questions that differ only in case, spacing or closing punctuation are the same question."""
    return " ".join(text.casefold().split()).rstrip(" ?.!")


def median_band(vectors: Tensor, count: int) -> list[int]:
    """The rows whose mean similarity to all others is nearest the median, the nearest first."""
    similarities = vectors @ vectors.sum(dim=0)
    return (similarities - similarities.median()).abs().argsort(stable=True)[:count].tolist()


def nearest(
    queries: Tensor, query_keys: Sequence[str], vectors: Tensor, keys: Sequence[str], count: int
) -> list[list[int]]:
    """For each query, up to `count` rows that are not the query itself; the most similar is last."""
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    found, step = [], max(1, _SCORES_AT_ONCE // max(1, len(vectors)))
    for start in range(0, len(queries), step):
        scores = queries[start : start + step] @ vectors.T
        for own, key in zip(scores, query_keys[start : start + step], strict=True):
            own[rows_of.get(key, [])] = -torch.inf
            best = own.topk(min(count, len(own)))
            found.append(best.indices[best.values > -torch.inf].flip(0).tolist())
    return found
