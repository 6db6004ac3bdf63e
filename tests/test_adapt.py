"""Adaptation, on synthetic clusters whose score from the names is noisy and biased."""

import pytest
import torch

from kpt.classify.adapt import adapt
from kpt.classify.corpus import Corpus

WIDTH = 24


def world(sizes, named=4):
    random = torch.Generator().manual_seed(0)
    centres = 3.2 * torch.eye(WIDTH)[: len(sizes)]
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    points = centres[labels] + torch.randn(len(labels), WIDTH, generator=random)
    features = torch.cat([points, torch.ones(len(points), 1)], dim=1)
    by_names = 0.3 * (
        torch.eye(WIDTH + 1, named) + 0.25 * torch.randn(WIDTH + 1, named, generator=random)
    )
    head = adapt(Corpus(features, [slice(0, WIDTH)], named), by_names, None, may_be_even=True)
    return features, labels, by_names, head


@pytest.mark.parametrize(
    "sizes", [[150] * 4, [480, 40, 40, 40], [200, 200, 200, 0], [300, 0, 0, 0]]
)
def test_adapting_helps_at_any_skew(sizes):
    features, labels, by_names, head = world(sizes)
    before, after = (
        ((features @ m).argmax(dim=1) == labels).float().mean() for m in (by_names, head.scores)
    )
    assert after > max(before + 0.03, 0.9)


def test_texts_of_an_unnamed_class_fit_less():
    features, labels, _, head = world([150] * 5)
    fits = (features @ head.fit).amax(dim=1)
    assert fits[labels == 4].median() < fits[labels < 4].quantile(0.15)
