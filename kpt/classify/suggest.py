"""Choose the texts whose labels would teach the most."""

from collections.abc import Sequence

import torch
from sklearn.cluster import KMeans

from kpt.classify.corpus import Corpus
from kpt.classify.fitted import Fitted
from kpt.models.encoder import Progress
from kpt.template import Row


def suggest(
    fitted: Fitted, rows: Sequence[Row], count: int, seed: int, progress: Progress | None
) -> list[int]:
    """The middle text of each cluster of doubtful texts, the largest cluster first.

    The least sure texts alone would be near copies of each other, or fit no class.
    """
    if len(rows) <= count:
        return list(range(len(rows)))
    features = fitted.featurize(fitted.reader.read(rows, progress).vectors)
    points = Corpus(features, fitted.reader.views, len(fitted.verbalizer.classes)).points
    probabilities = fitted.probabilities(fitted.head(features).scores)
    doubt = (probabilities * (1 - probabilities)).sum(dim=1).float() + 1e-6
    clusters = KMeans(count, n_init=1, random_state=seed).fit(points, sample_weight=doubt)
    distances = torch.from_numpy(clusters.transform(points)) / doubt[:, None] ** 0.1
    sizes = torch.bincount(torch.from_numpy(clusters.labels_), doubt, count)
    chosen: list[int] = []
    for cluster in sizes.argsort(descending=True, stable=True):
        chosen.append(int(distances[:, cluster].argmin()))
        distances[chosen[-1]] = torch.inf
    return chosen
