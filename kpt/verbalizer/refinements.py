"""Refinements choose the words to keep, from the logits of some unlabelled texts."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from kpt.verbalizer.label_words import LabelWords

Refinement = Callable[[LabelWords, Tensor], Iterable[int]]
"""Takes the words and (texts, vocabulary) logits, and gives the positions of the words to keep."""


def frequency(words: LabelWords, support_logits: Tensor) -> list[int]:
    """Keep the words with no piece in the less likely half of the vocabulary."""
    prior = support_logits.mean(dim=0)
    rare = set(prior.argsort()[: len(prior) // 2].tolist())
    return [position for position, ids in enumerate(words.pieces) if rare.isdisjoint(ids)]


def relevance(words: LabelWords, support_logits: Tensor) -> list[int]:
    """Keep the same best fraction of each class: the one that cuts nearest to a score of 1."""
    scores = relevance_scores(words, support_logits).tolist()
    ranked = [sorted(own, key=lambda position: -scores[position]) for own in words.by_class()]
    largest = max(map(len, ranked))

    def misfit(fraction: float) -> float:
        return float(sum((scores[own[int(fraction * len(own))]] - 1) ** 2 for own in ranked))

    best = min((step / largest for step in range(largest)), key=misfit)
    return [position for own in ranked for position in own[: max(1, int(best * len(own)))]]


def relevance_scores(words: LabelWords, support_logits: Tensor) -> Tensor:
    """(words,): the cosine with the own anchor, over a power mean of those with the others."""
    own, others = anchor_cosines(words, support_logits)
    class_count = others.shape[1]
    exponent = 1 + 10 / (class_count - 2 + 0.01)
    # With two classes the exponent is 1001, so scale the largest term to 1 against underflow.
    largest = others.abs().amax(dim=1).clamp(min=1e-9)
    powers = (others.abs() / largest[:, None]) ** exponent
    power_mean = largest * (powers.sum(dim=1) / (class_count - 1)) ** (1 / exponent)
    return torch.where(own < 0, -100, own / power_mean.clamp(min=1e-9))


def anchor_cosines(words: LabelWords, support_logits: Tensor) -> tuple[Tensor, Tensor]:
    """How each word's logit moves with its own anchor's, (words,), and with the other anchors',
    (words, classes), where the own class holds 0."""

    def profiles(logits: Tensor) -> Tensor:
        return normalize(logits - logits.mean(dim=0), dim=0).cpu()

    cosines = profiles(words.logits(support_logits)).T @ profiles(
        words.anchor_logits(support_logits)
    )
    is_own = one_hot(torch.tensor(words.owners), len(words.anchors)).bool()
    return cosines[is_own], cosines.masked_fill(is_own, 0)


BUILT_IN: dict[str, Refinement] = {"frequency": frequency, "relevance": relevance}
