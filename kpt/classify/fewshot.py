"""Learn from labels on a frozen model. Labelled rows come first in every tensor."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from kpt.classify.adapt import discriminant, tempered
from kpt.classify.corpus import balanced
from kpt.classify.head import shifted
from kpt.models import LanguageModel
from kpt.verbalizer import KnowledgeableVerbalizer

_MOST_TEXTS_FOR_WORDS = 1024
_UNLABELLED_WEIGHT = 0.1


def learn_word_weights(
    verbalizer: KnowledgeableVerbalizer, model: LanguageModel, vectors: Tensor, targets: Tensor
) -> None:
    """Train the word weights by cross-entropy, held near where they start."""
    vectors, targets = vectors[:_MOST_TEXTS_FOR_WORDS], targets[:_MOST_TEXTS_FOR_WORDS]
    values = torch.cat([verbalizer.word_values(model.logits(v)) for v in vectors.split(128)])
    start, log_scale = verbalizer.weights.detach().clone(), torch.zeros(1)

    def loss() -> Tensor:
        logits = verbalizer.pool(values) * log_scale.exp()
        penalty = (verbalizer.weights - start).square().sum() + log_scale.square().sum()
        return cross_entropy(logits, targets, reduction="sum") + penalty / 2

    _minimise(loss, [verbalizer.weights, log_scale], steps=12)


def learn_head(
    features: Tensor, views: Sequence[slice], zero_shot: Tensor, targets: Tensor, multi_label: bool
) -> Tensor:
    """Correct the (features, classes) `zero_shot` matrix where the labels disagree with it."""
    count, class_count = targets.shape
    projection = balanced(features, views) / len(views) ** 0.5
    points, anchor = features @ projection, features[:count] @ zero_shot
    # One label a class may be an odd one, so few labels get little room.
    room = min(12, 4 * (count / class_count) ** 0.5)
    correction, reliance = torch.zeros(points.shape[1], class_count), torch.zeros(1)
    # Who labels more of one class says little about how common it is.
    sizes = targets.sum(dim=0).clamp(min=1)
    evening = (sizes.mean() / sizes).sqrt()

    def loss() -> Tensor:
        # Names that mislead drive `reliance` down, and the labels then decide alone.
        logits = room * (points[:count] @ correction) + (0.7 + reliance / 2) * anchor
        if multi_label:
            misfit = binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        else:
            misfit = cross_entropy(logits, targets, evening, reduction="sum")
        return misfit + (correction.square().sum() + reliance.square().sum()) / 2

    _minimise(loss, [correction, reliance], steps=40)
    matrix = room * projection @ correction + (0.7 + reliance / 2) * zero_shot
    if multi_label:
        return matrix
    guesses = (features @ matrix).softmax(dim=1)
    membership = torch.cat([targets, _UNLABELLED_WEIGHT * guesses[count:]])
    weight, bias = discriminant(points, membership, shrinkage=7, pseudo_count=0.5)
    # Labelled texts alone lie too close to their own class means to show their spread.
    trust = 0.7 * len(points) / (len(points) + 16 * class_count)
    return tempered(matrix + trust * shifted(projection @ weight, bias), features, guesses)


def left_out_hits(vectors: Tensor, views: Sequence[slice], targets: Tensor) -> Tensor:
    """(rows,): whether ridge regression on all the other rows gets a row's label right."""
    features = torch.cat([vectors, torch.ones(len(vectors), 1)], dim=1)
    points = features @ balanced(features, views)
    inverse = torch.linalg.inv(points @ points.T + torch.eye(len(points)))
    spread = targets - targets.mean(dim=0)
    guesses = spread - inverse @ spread / inverse.diagonal()[:, None]
    return targets.gather(1, guesses.argmax(dim=1)[:, None])[:, 0] > 0


def _minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
    optimizer = torch.optim.LBFGS(
        [each.requires_grad_() for each in parameters],
        max_iter=steps,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    optimizer.step(evaluate)
    optimizer.zero_grad()
