"""A small model that imitates a fitted classifier, and knows when to leave a text to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from kpt.classify.head import Head, Logits, with_ones
from kpt.errors import InputError
from kpt.models import SentenceEncoder

FEWEST_TEXTS = 100
_HELD_BACK = 5
_SHRINKAGES = (0.01, 0.05, 0.2, 1, 5)


class TooFewTexts(InputError):
    pass


class Distillation(NamedTuple):
    """Measured on texts that the student has not learned from."""

    agreement: float
    """The share of texts that get the full model's label."""
    share: float
    """The share that the student labels alone."""
    texts: int

    def __str__(self) -> str:
        return (
            f"On {self.texts:,} held-back texts, the student labelled {self.share:.0%} alone, "
            f"and {self.agreement:.1%} of all labels were the full model's."
        )


@dataclass(frozen=True)
class Student:
    encoders: tuple[SentenceEncoder, ...]
    head: Head
    """Reads the encoders' vectors and a 1."""
    least_margin: float

    def read(self, texts: Sequence[str], max_windows: int) -> tuple[Logits, list[bool]]:
        """The logits, and which texts were cut."""
        rows = [each.encode(texts, max_windows) for each in self.encoders]
        vectors = [each.unit_vectors(own) for each, own in zip(self.encoders, rows, strict=True)]
        return self.head(with_ones(vectors)), [each.cut for each in rows[0]]


def margins(scores: Tensor, multi_label: bool) -> Tensor:
    """(rows,): by how much the logits would have to move to change the answer."""
    if multi_label:
        return scores.abs().amin(dim=1)
    best = scores.topk(2).values
    return best[:, 0] - best[:, 1]


def teach(
    vectors: Mapping[SentenceEncoder, Tensor],
    teacher: Logits,
    teacher_cost: int,
    multi_label: bool,
    agreement: float,
) -> tuple[Student | None, Distillation]:
    """The student that reaches `agreement` at the least cost, if any is cheaper than the teacher.

    The rows must be in random order, because the first fifth are held back.
    """
    held = len(teacher.scores) // _HELD_BACK
    if len(teacher.scores) < FEWEST_TEXTS:
        raise TooFewTexts(
            f"A student needs {FEWEST_TEXTS} different texts or more, but got "
            f"{len(teacher.scores)}; label so few with the full model."
        )
    answers, class_count = _answers(teacher.scores, multi_label), teacher.scores.shape[1]
    # Adding the same to every logit changes no probability, so the student need not learn that.
    scores = teacher.scores - (0 if multi_label else teacher.scores.mean(dim=1, keepdim=True))
    targets = torch.cat([scores, *([] if teacher.fit is None else [teacher.fit[:, None]])], dim=1)
    best, least_cost = None, float(teacher_cost)
    for encoders in [*combinations(vectors, 1), *combinations(vectors, 2)]:
        features = with_ones([vectors[each] for each in encoders])
        matrix, left_out = _ridge(features[held:], targets[held:])
        ranked = margins(left_out[:, :class_count], multi_label).sort(descending=True)
        is_wrong = (_answers(left_out[:, :class_count], multi_label) != answers[held:]).any(dim=1)
        sure = int(
            (is_wrong[ranked.indices].cumsum(dim=0) <= (1 - agreement) * len(is_wrong)).sum()
        )
        cost = sum(each.cost for each in encoders) + (1 - sure / len(is_wrong)) * teacher_cost
        if cost < least_cost:
            head = Head(matrix[:, :class_count], None if teacher.fit is None else matrix[:, -1:])
            best, least_cost = Student(encoders, head, float(ranked.values[sure - 1])), cost
    if best is None:
        return None, Distillation(1.0, 0.0, held)
    guesses = best.head(with_ones([vectors[each][:held] for each in best.encoders])).scores
    is_sure = margins(guesses, multi_label) >= best.least_margin
    differs = is_sure & (_answers(guesses, multi_label) != answers[:held]).any(dim=1)
    return best, Distillation(1 - int(differs.sum()) / held, int(is_sure.sum()) / held, held)


def _answers(scores: Tensor, multi_label: bool) -> Tensor:
    return scores > 0 if multi_label else scores.argmax(dim=1, keepdim=True)


def _ridge(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The (features, targets) matrix, and each row's prediction from all the other rows."""
    points, wanted = features[:, :-1].double(), targets.double()
    centre, mean = points.mean(dim=0), wanted.mean(dim=0)
    left, singular, right = torch.linalg.svd(points - centre, full_matrices=False)
    squares, aligned = singular.square(), left.T @ (wanted - mean)

    def fitted(shrinkage: float) -> tuple[Tensor, Tensor]:
        damped = squares + shrinkage * squares.mean() + 1e-12
        leverage = left.square() @ (squares / damped) + 1 / len(points)
        errors = wanted - mean - left @ (aligned * (squares / damped)[:, None])
        weight = right.T @ (aligned * (singular / damped)[:, None])
        matrix = torch.cat([weight, (mean - centre @ weight)[None]])
        return matrix.float(), (wanted - errors / (1 - leverage)[:, None]).float()

    fits = map(fitted, _SHRINKAGES)
    return min(fits, key=lambda fit: float((fit[1] - targets).square().sum()))
