"""Adapt the score from the names to the clusters of unlabelled texts."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kpt.classify.corpus import Corpus
from kpt.classify.head import Head, shifted

_ROUNDS = 15
# Multiplies a score from the names into a logit: as evidence in the mixture, and as a verdict.
_EVIDENCE, _VERDICT = 2, 5
_FIT_SLOPE = 6


def adapt(corpus: Corpus, by_names: Tensor, shares: Tensor | None, may_be_even: bool) -> Head:
    """Fit a Gaussian mixture that keeps (features, classes) `by_names` as evidence throughout."""
    features = corpus.features
    scores = features @ by_names
    smooth = corpus.smoothed(scores)
    # With few texts a class, the clusters are mostly chance.
    trust = (len(features) / (len(features) + 4 * by_names.shape[1])) ** 2

    @cache
    def mixture(evenness: float) -> tuple[Tensor, Tensor]:
        # Centring on the corpus removes the bias of the names, but only if the classes are even.
        offset, gain = _standardisation(scores, evenness)
        standard, evidence = shifted(by_names, -offset) * gain, (smooth - offset) * gain
        membership = (_VERDICT * evidence).softmax(dim=1)
        for _ in range(_ROUNDS):
            membership = 0.8 * membership + 0.2 * corpus.of_neighbours(membership)
            weight, bias = discriminant(corpus.points, membership, 0.8 + 100 / len(features), 5)
            sizes = membership.sum(dim=0) + 2
            bias += (sizes / sizes.sum() if shares is None else shares).log()
            membership = (corpus.points @ weight + bias + _EVIDENCE * evidence).softmax(dim=1)
        adapted = shifted(_EVIDENCE * standard + corpus.projection @ weight, bias)
        return torch.lerp(_EVIDENCE * by_names, adapted, trust), standard

    if not may_be_even:
        evenness = 0.0
    elif shares is not None:
        evenness = _evenness(shares.log()[None])
    else:
        # A bias in the names can make skewed classes look even, so ask the clusters too.
        uncentred, _ = mixture(0.0)
        evenness = min(_evenness(_VERDICT * smooth), _evenness(_VERDICT * features @ uncentred))
    matrix, standard = mixture(evenness)
    # A mixture is far too sure of itself; it should be only as sure as the names agree with it.
    matrix = tempered(matrix, features, (features @ standard).argmax(dim=1), smoothing=0.01)
    return Head(matrix, fit_gauge(corpus, scores, evenness))


def discriminant(
    points: Tensor, membership: Tensor, shrinkage: float, pseudo_count: float
) -> tuple[Tensor, Tensor]:
    """The weight and bias of Gaussians that share a covariance, from (points, classes) weights."""
    sizes, sums = membership.sum(dim=0), membership.T @ points
    means = sums / (sizes[:, None] + pseudo_count)
    around_zero = (points.T * membership.sum(dim=1)) @ points
    covariance = (around_zero - (means.T * (sizes + 2 * pseudo_count)) @ means) / sizes.sum()
    floor = shrinkage * covariance.diagonal().mean() + 1e-9
    weight = torch.linalg.solve(covariance + floor * torch.eye(len(covariance)), means.T)
    return weight, -(means.T * weight).sum(dim=0) / 2


def tempered(matrix: Tensor, features: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
    """Scale `matrix` so that its probabilities best fit `targets`, as labels or probabilities."""
    logits, low, high = features @ matrix, 0.01, 3.0
    for _ in range(20):
        # The loss is convex in the scale.
        near, far = low + (high - low) / 3, high - (high - low) / 3
        losses = [
            cross_entropy(s * logits, targets, label_smoothing=smoothing) for s in (near, far)
        ]
        low, high = (low, far) if losses[0] < losses[1] else (near, high)
    return matrix * (low + high) / 2


def with_shares(matrix: Tensor, features: Tensor, shares: Tensor) -> Tensor:
    """Shift `matrix` until its mean probabilities over the texts are `shares`."""
    logits, offsets = features @ matrix, torch.zeros_like(shares)
    for _ in range(100):
        offsets += (
            shares.log() - (logits + offsets).softmax(dim=1).mean(dim=0).clamp(min=1e-9).log()
        )
    return shifted(matrix, offsets)


def fit_gauge(corpus: Corpus, scores: Tensor, evenness: float) -> Tensor:
    """A text fits if its neighbourhood scores at least half as high as a typical text's does."""
    points, smooth = corpus.points, corpus.smoothed(scores)
    ridge = points.T @ points + 5 * torch.eye(points.shape[1])
    weight = torch.linalg.solve(ridge, points.T @ smooth)
    matrix = shifted(corpus.projection @ weight, smooth.mean(dim=0))
    offset, gain = _standardisation(corpus.features @ matrix, evenness)
    matrix = shifted(matrix, -offset) * gain
    typical = (corpus.features @ matrix).amax(dim=1).median().clamp(min=0.05)
    return _FIT_SLOPE * shifted(matrix / typical, -0.5)


def _standardisation(scores: Tensor, extent: float) -> tuple[Tensor, Tensor]:
    """Each class's offset and gain, from none at `extent` 0 to equal means and spreads at 1."""
    spread = scores.std(dim=0).clamp(min=1e-6)
    return extent * scores.mean(dim=0), (spread.mean() / spread) ** extent


def _evenness(logits: Tensor) -> float:
    """1 if the predicted classes are about equally common, and 0 if they are clearly not."""
    shares = logits.softmax(dim=1).mean(dim=0)
    in_use = (torch.special.entr(shares).sum().exp() - 1) / (len(shares) - 1)
    return float(((in_use - 0.65) / 0.25).clamp(0, 1))
